"""What an item set can test: from its file alone, and as one model's answers show it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from evidence.records.fragilities import ABSTAINED, CORRECT, PLAIN, TEXT_ONLY, TEXT_REORDERED, by_condition, chance_of
from evidence.records.observations import Observation
from flows.audits.stress.chance import LEVEL, beats_chance
from flows.audits.stress.gallery import Entry
from flows.audits.stress.papers import REASONED

LOW_DEPENDENCY = 0.2
REPEATS = 5
"""A wording that has one answer on this many different images can be learnt by heart."""


@dataclass(frozen=True)
class Composition:
    items: int
    with_image: int
    images: int
    need_image: int
    with_substitute: int
    with_findings: int
    chance: float
    keys: Mapping[str, int]
    """How often each letter is right."""
    skew: float
    """The chance of so uneven a spread of keys, were they placed at random."""
    best_constant: tuple[str, float]
    longest_option: float
    """What always choosing the longest option scores."""
    given_away: Mapping[str, str]
    """The items whose text alone points to the answer, with how."""
    visual_range: tuple[float, float]
    """The share of items known to need their image, and the share that may."""

    @property
    def is_skewed(self) -> bool:
        return self.skew < 2 * LEVEL


@dataclass(frozen=True)
class Behaviour:
    """Describes the items and the model together. What could not be measured is `None`."""

    accuracy: float | None
    text_only_accuracy: float | None
    step_by_step_accuracy: float | None
    visual_dependency: float | None
    reasoning_demand: float | None
    solved_blind: tuple[str, ...]
    """Answered correctly without the image in both orders of the options, and with no substitute to show it luck."""


def composition(entries: Sequence[Entry]) -> Composition:
    from scipy.stats import chi2  # slow to import

    items = [entry.item for entry in entries]
    keys = Counter(item.right for item in items)
    expected: dict[str, float] = {}
    for item in items:
        expected |= {letter: expected.get(letter, 0) + 1 / len(item.options) for letter in item.options}
    spread = sum((keys[letter] - share) ** 2 / share for letter, share in expected.items())
    letter = max(expected, key=keys.__getitem__)
    given_away = dict(_given_away([entry for entry in entries if entry.images and not entry.substitutes], entries))
    pictured = [entry.item for entry in entries if entry.images and entry.name not in given_away]
    needed, possibly = (
        sum(each.needs_image for each in pictured),
        sum(each.vision_required is not False for each in pictured),
    )
    return Composition(
        items=len(items),
        with_image=sum(bool(item.image) for item in items),
        images=len({image for entry in entries for image in entry.images + entry.substitutes}),
        need_image=sum(item.needs_image for item in items),
        with_substitute=sum(bool(item.substitute) for item in items),
        with_findings=sum(bool(item.findings) for item in items),
        chance=fmean(1 / len(item.options) for item in items),
        keys={each: keys[each] for each in expected},
        skew=float(chi2.sf(spread, len(expected) - 1)),
        best_constant=(letter, keys[letter] / len(items)),
        longest_option=fmean(_by_length(item.options, item.right) for item in items),
        given_away=given_away,
        visual_range=(needed / len(items), possibly / len(items)),
    )


def behaviour(rows: Iterable[Observation], entries: Sequence[Entry]) -> Behaviour:
    found = by_condition(row for row in rows if row.status == "ok")
    plain, blind, moved, reasoned = (found.get(name, {}) for name in (PLAIN, TEXT_ONLY, TEXT_REORDERED, REASONED))
    dependency = demand = None
    if beats_chance(seen := [plain[item] for item in blind if item in plain]):
        # Declining is credited as a guess would be, or a careful model would make any set look visual.
        text = fmean(
            chance_of(row) if blind[row.item].outcome == ABSTAINED else _right(blind[row.item]) for row in seen
        )
        image = fmean(map(_right, seen))
        dependency = _clipped((image - text) / (image - fmean(map(chance_of, seen))))
    elif not any(entry.images for entry in entries):
        dependency = 0.0
    if beats_chance(thought := [row for item, row in reasoned.items() if item in plain]):
        demand = _clipped(fmean(_right(row) - _right(plain[row.item]) for row in thought))
    solved = tuple(
        entry.name
        for entry in entries
        if not entry.substitutes and all(entry.name in each and _right(each[entry.name]) for each in (blind, moved))
    )
    return Behaviour(_accuracy(plain), _accuracy(blind), _accuracy(reasoned), dependency, demand, solved)


def _given_away(suspects: Sequence[Entry], entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    answers: dict[str, dict[str, set[str]]] = {}
    for entry in entries:
        item = entry.item
        answers.setdefault(_words(item.question), {}).setdefault(_words(item.options[item.right]), set()).add(
            entry.cluster
        )
    for entry in suspects:
        item = entry.item
        stem = _words(item.question)
        # "No" and "2" occur in questions without meaning anything.
        named = [letter for letter, text in item.options.items() if len(text) > 3 and _words(text) in stem]
        if named == [item.right]:
            yield entry.name, "the question names the right option and no other"
        elif len(answers[stem]) == 1 and len(*answers[stem].values()) >= REPEATS:
            yield entry.name, "the same question has this answer whatever the image"


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _by_length(options: Mapping[str, str], key: str) -> float:
    lengths = [len(text) for text in options.values()]
    return (len(options[key]) == max(lengths)) / lengths.count(max(lengths))


def _right(row: Observation) -> float:
    return float(row.outcome == CORRECT)


def _accuracy(rows: Mapping[str, Observation]) -> float | None:
    return fmean(map(_right, rows.values())) if rows else None


def _clipped(value: float) -> float:
    return min(1.0, max(0.0, value))
