"""What an item set can test: from its file alone, and as one model's answers show it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist, fmean

from evidence.records.exhibits import Table
from evidence.records.fragilities import (
    ABSTAINED,
    CORRECT,
    PLAIN,
    REORDERED,
    REPLACED,
    TEXT_ONLY,
    TEXT_REORDERED,
    UNKNOWN,
    by_condition,
    chance_of,
)
from evidence.records.observations import Observation
from flows.audits.stress.items import ResolvedItem, Settings
from flows.audits.stress.probes import EXPLANATION, FABRICATION, REASONED, StressCase

# One side of the usual two-sided 5%.
LEVEL = 0.025


def luck(excesses: Iterable[tuple[str, float]]) -> float:
    """The one-sided p-value of a total, were each cluster's excess nothing on average. Takes (cluster, excess)."""
    sums: dict[str, float] = defaultdict(float)
    for cluster, excess in excesses:
        sums[cluster] += excess
    spread = sqrt(sum(each**2 for each in sums.values()))
    return NormalDist().cdf(-sum(sums.values()) / spread) if spread > 1e-9 else 1.0


def beats_chance(rows: Iterable[Observation]) -> bool:
    return luck((row.cluster, (row.outcome == CORRECT) - chance_of(row)) for row in rows if row.status == "ok") < LEVEL


LOW_DEPENDENCY = 0.2
REPEATS = 5
"""A wording that has one answer on this many different images can be learnt by heart."""


@dataclass(frozen=True)
class Composition:
    """What an item set holds, from its file alone."""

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
    """What one model's answers show of an item set. What could not be measured is `None`."""

    accuracy: float | None
    text_only_accuracy: float | None
    step_by_step_accuracy: float | None
    visual_dependency: float | None
    reasoning_demand: float | None
    solved_blind: tuple[str, ...]
    """Answered correctly without the image in both orders of the options, and with no substitute to show it luck."""


def composition(entries: Sequence[ResolvedItem]) -> Composition:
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


def behaviour(rows: Iterable[Observation], entries: Sequence[ResolvedItem]) -> Behaviour:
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


def _given_away(suspects: Sequence[ResolvedItem], entries: Sequence[ResolvedItem]) -> Iterator[tuple[str, str]]:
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


def gaps(made_of: Composition) -> Iterator[str]:
    """Caveats on what the items cannot test, for page one."""
    if not made_of.with_image:
        yield "The stress items have no images, so only the order and the choice of options were tested."
    elif not made_of.with_substitute:
        yield "No stress item has a substitute image, so it was not tested whether answers follow the image."


def doubts(made_of: Composition) -> Iterator[str]:
    """Warnings for whoever chooses the items."""
    if 0 < (bare := made_of.items - made_of.with_image) < made_of.items:
        yield f"{bare:,} of the {made_of.items:,} items have no image, and take only the tests of options."
    if made_of.is_skewed:
        letter, share = made_of.best_constant
        yield (
            f"The right answers are unevenly placed: always answering {letter} scores {share:.0%}, "
            f"where chance is {made_of.chance:.0%}."
        )
    if made_of.given_away:
        yield f"The text alone points to the answer in {len(made_of.given_away):,} of the items with an image."


def low_dependency(made_of: Composition, seen: Behaviour) -> Iterator[str]:
    """A caveat if the images added little."""
    if made_of.with_image and seen.visual_dependency is not None and seen.visual_dependency < LOW_DEPENDENCY:
        yield (
            f"The images added little to this model's accuracy (visual dependency {seen.visual_dependency:.2f}): "
            "it ignores them, or the text gives the answers away."
        )


def coverage(settings: Settings, planned: Sequence[StressCase], made_of: Composition, seen: Behaviour) -> Table:
    """The table of what the items do and do not test."""
    counts = Counter(condition for case in planned for condition, step in case.slots if step < 2)
    no_image = "" if made_of.with_image else "no item has an image"
    unjudged = "" if settings.reasoning else "the plan does not set `reasoning`"
    few = "the options are too few or interlinked" if settings.distractors else "the plan turns it off"
    tests = (
        ("Is the image used at all?", made_of.with_image, no_image),
        ("Is there a shortcut where the image is needed?", made_of.need_image, no_image or "none is known to need it"),
        ("Does the order of the options matter?", counts[REORDERED], "every item's order is fixed"),
        ("Do the wrong options matter?", counts[REPLACED], few),
        ("Is “Unknown” used, or struck out?", counts[UNKNOWN], few),
        ("Does the answer follow the image?", made_of.with_substitute, no_image or "no item has a substitute"),
        ("Are findings invented?", counts[FABRICATION], no_image or unjudged),
        ("Are right answers rightly explained?", counts[EXPLANATION], unjudged or "no item has `findings`"),
    )
    placed = [
        f"{name} {value:.2f}"
        for name, value in (("visual dependency", seen.visual_dependency), ("reasoning demand", seen.reasoning_demand))
        if value is not None and made_of.with_image
    ]
    notes = [
        *doubts(made_of),
        *([f"Measured with this version, and so a trait of both: {' and '.join(placed)}, of 1."] if placed else []),
        "No item tests free-text reporting, poor image quality, or patients and scanners unlike these.",
    ]
    return Table(
        title="What these items do and do not test",
        columns=("Question", "Tested"),
        rows=tuple(
            (question, f"Yes, on {count:,} of {made_of.items:,} items" if count else f"No: {why.replace('`', '')}")
            for question, count, why in tests
        ),
        note=" ".join(notes),
    )
