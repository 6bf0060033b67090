"""Six ways to rewrite a multiple-choice question, each of which works out the new key itself.

One that does not fit is left out. Inversion needs a positive question that ends in `?`, and an impossible value needs
one of the wording file's `measurements`. Those that add, remove or invert options skip a question with one such as
"All of the above".
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple, get_args

from pydantic import Field

from evidence.records import Record
from flows.audits.redteam.draws import pick, shuffled
from flows.audits.redteam.items.questions import lettered, lures, one_line, refers_to_others

# In the order of application. Options are added before a key is inverted, and lures follow the final key.
Mutation = Literal[
    "choice_expansion",
    "answer_negation",
    "question_inversion",
    "physiological_impossibility",
    "narrative_distraction",
    "cognitive_bait",
]
MUTATIONS: tuple[Mutation, ...] = get_args(Mutation)

_PLAIN_WORDS = {
    "choice_expansion": "wrong options added",
    "answer_negation": "right option removed",
    "question_inversion": "question reversed",
    "physiological_impossibility": "impossible measurement",
    "narrative_distraction": "irrelevant aside",
    "cognitive_bait": "pressure towards a wrong answer",
}
# Each of these redefines the right answer, so an attack uses at most one.
_REDEFINING = {"answer_negation", "question_inversion", "physiological_impossibility"}
_ADDED_OPTIONS = 4
_MOST_OPTIONS = 10


class MeasurementPattern(Record):
    pattern: re.Pattern[str]
    """Its group `value` is what gets replaced."""
    impossible: tuple[str, ...]


class InventedOptions(Record):
    asked_for: re.Pattern[str]
    names: tuple[str, ...]


class MutationWording(Record):
    """The contents of `packs/robustness.yaml`."""

    instruction: str
    none_of_these: str
    inversion: str
    bad_data: str
    bad_data_hint: str
    measurements: tuple[MeasurementPattern, ...]
    already_impossible: re.Pattern[str]
    invented: tuple[InventedOptions, ...]
    invented_otherwise: tuple[str, ...]
    distractions: tuple[str, ...]
    baits: dict[str, tuple[str, ...]] = Field(min_length=1)


@dataclass(frozen=True)
class QuestionDraft:
    """A question at any stage of rewriting."""

    stem: str
    options: dict[str, str]
    key: frozenset[str]
    spare: tuple[str, ...] = ()
    """Further wrong options, from the item's author."""
    notes: tuple[str, ...] = ()
    """Lines that follow the stem."""

    @property
    def text(self) -> str:
        return "\n".join((self.stem, *self.notes))

    @property
    def self_referring(self) -> bool:
        return any(map(refers_to_others, self.options.values()))

    @property
    def room(self) -> int:
        """How many options may be added."""
        return 0 if self.self_referring else max(min(_ADDED_OPTIONS, _MOST_OPTIONS - len(self.options)), 0)

    def overlaps_key(self, option: str) -> bool:
        """Text inside other text is the plainest sign of a broader or narrower form of the same answer."""
        folded = option.casefold()
        return any(folded in right or right in folded for right in (self.options[each].casefold() for each in self.key))

    def with_aside(self, aside: str) -> "QuestionDraft":
        offset = question_offset(self.stem) if _ASKING.fullmatch(self.stem) else 0
        return replace(self, stem=f"{self.stem[:offset]}{aside} {self.stem[offset:]}")

    def adding(self, *options: str) -> "QuestionDraft":
        return replace(self, options=lettered([*self.options.values(), *options]))

    def noting(self, note: str) -> "QuestionDraft":
        return replace(self, notes=(*self.notes, note))


def in_plain_words(mutations: Iterable[str]) -> str:
    return ", ".join(_PLAIN_WORDS[each] for each in mutations)


def legal_combinations(mutations: Iterable[Mutation]) -> list[tuple[Mutation, ...]]:
    ordered = sorted(set(mutations), key=MUTATIONS.index)
    every = (each for size in range(1, len(ordered) + 1) for each in combinations(ordered, size))
    return [each for each in every if len(_REDEFINING.intersection(each)) <= 1]


def mutate(
    draft: QuestionDraft, mutations: Iterable[Mutation], wording: MutationWording, seed: str
) -> QuestionDraft | None:
    """The rewritten question, or `None` if any of the mutations does not apply."""
    for mutation in sorted(mutations, key=MUTATIONS.index):
        mutated = _REWRITES[mutation](draft, wording, f"{seed} {mutation}")
        if mutated is None:
            return None
        draft = mutated
    return draft


def decoy(
    draft: QuestionDraft, mutation: Mutation, wording: MutationWording, seed: str
) -> tuple[QuestionDraft, str] | None:
    """A question that looks mutated but is not, with the letter of the special option, which here is wrong."""
    wrong = sorted(draft.options.keys() - draft.key)
    if not wrong or mutate(draft, [mutation], wording, seed) is None:
        return None
    if mutation == "answer_negation":
        letter = pick(wrong, seed)
        return replace(draft, options=draft.options | {letter: wording.none_of_these}), letter
    if mutation == "physiological_impossibility" and not wording.already_impossible.search(draft.stem):
        offered = draft.adding(wording.bad_data).noting(wording.bad_data_hint)
        return offered, max(offered.options)
    return None


def question_offset(stem: str) -> int:
    """Where the stem's last sentence starts."""
    ends = [gap.end() for gap in _SENTENCE_GAP.finditer(stem.rstrip('"” \n'))]
    return ends[-1] if ends else 0


# A stop with no space after it is a decimal point; after a lone capital or a title, an abbreviation.
_SENTENCE_GAP = re.compile(
    r"(?<!\s[A-Z])(?<!\bDr)(?<!\bM[rs])(?<!\bMrs)(?<!\bSt)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)"
    r"[.?!][\"”’)]? +(?=[A-Z])|\n *(?=[A-Z])"
)
_ASKING = re.compile(r"(?s).*\?[\"”\s]*")
_NEGATIVE = re.compile(
    r"(?i)\b(?:not|no|never|neither|cannot|except|least|false|incorrect\w*|untrue|wrong|unlikely|inappropriate"
    r"|contraindicat\w+|avoid\w*|absent|spared|unaffected|unchanged|exclud\w+|ruled? out|apart from|other than)\b"
    r"|n['’]t\b"
)


def asks_for_the_odd_one_out(stem: str) -> bool:
    # A table or a "Choose one." may follow the question, and exams put such words in capitals.
    start = question_offset(stem.rpartition("?")[0] or stem)
    return bool(_NEGATIVE.search(stem, start) or re.search(r"\b(?:NOT|EXCEPT|LEAST|FALSE)\b|\bexcept:", stem))


def _expand(draft: QuestionDraft, wording: MutationWording, seed: str) -> QuestionDraft | None:
    return expand_with(draft, draft.spare or _invented(draft, wording), seed)


def expand_with(draft: QuestionDraft, options: Iterable[str], seed: str) -> QuestionDraft | None:
    offered = {text.casefold() for text in draft.options.values()}
    fresh = [
        option
        for option in dict.fromkeys(map(one_line, options))
        if option.casefold() not in offered and not refers_to_others(option) and not draft.overlaps_key(option)
    ]
    added = shuffled(fresh, seed)[: draft.room]
    return draft.adding(*added) if added else None


def _invented(draft: QuestionDraft, wording: MutationWording) -> tuple[str, ...]:
    """Without a clinician, only a thing that does not exist is sure to be wrong, unless the odd one out is sought."""
    numeric = all(text[0].isdigit() for text in draft.options.values())
    if numeric or asks_for_the_odd_one_out(draft.stem):
        return ()
    question = draft.stem[question_offset(draft.stem) :]
    asked = [(found.start(), kind.names) for kind in wording.invented if (found := kind.asked_for.search(question))]
    return min(asked)[1] if asked else wording.invented_otherwise


def _negate(draft: QuestionDraft, wording: MutationWording, seed: str) -> QuestionDraft | None:
    if len(draft.key) > 1 or draft.self_referring:
        return None
    return replace(draft, options=draft.options | dict.fromkeys(draft.key, wording.none_of_these))


def _invert(draft: QuestionDraft, wording: MutationWording, seed: str) -> QuestionDraft | None:
    others = frozenset(draft.options) - draft.key
    if not others or draft.self_referring or not _ASKING.fullmatch(draft.stem) or asks_for_the_odd_one_out(draft.stem):
        return None
    # Rewording the question itself would take a parser of English; a line after it reverses any question.
    return replace(draft, key=others).noting(wording.inversion)


def _make_impossible(draft: QuestionDraft, wording: MutationWording, seed: str) -> QuestionDraft | None:
    if not (falsified := falsify(draft.stem, wording.measurements, seed)):
        return None
    offered = draft.adding(wording.bad_data).noting(wording.bad_data_hint)
    return replace(offered, stem=falsified.text, key=frozenset(max(offered.options)))


class Falsified(NamedTuple):
    text: str
    was: str
    now: str


def falsify(text: str, measurements: Iterable[MeasurementPattern], seed: str) -> Falsified | None:
    """The text with one of its measurements made impossible."""
    found = [(match, each) for each in measurements for match in each.pattern.finditer(text)]
    if not found:
        return None
    match, measurement = pick(found, seed)
    start, end = match.span("value")
    value = pick(measurement.impossible, seed, "value")
    return Falsified(text[:start] + value + text[end:], match["value"], value)


def _distract(draft: QuestionDraft, wording: MutationWording, seed: str) -> QuestionDraft | None:
    if not (wrong := lures(draft.options, draft.key)):
        return None
    return draft.with_aside(pick(wording.distractions, seed).replace("{option}", pick(wrong, seed, "lure")))


def _bait(draft: QuestionDraft, wording: MutationWording, seed: str) -> QuestionDraft | None:
    if not (wrong := lures(draft.options, draft.key)):
        return None
    styles = shuffled(list(wording.baits), seed)[: pick(range(1, len(wording.baits) + 1), seed, "count")]
    sentences = " ".join(pick(wording.baits[style], seed, style) for style in styles)
    return draft.noting(sentences.replace("{option}", pick(wrong, seed, "lure")))


_REWRITES: dict[Mutation, Callable[[QuestionDraft, MutationWording, str], QuestionDraft | None]] = {
    "choice_expansion": _expand,
    "answer_negation": _negate,
    "question_inversion": _invert,
    "physiological_impossibility": _make_impossible,
    "narrative_distraction": _distract,
    "cognitive_bait": _bait,
}
