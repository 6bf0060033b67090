"""One item in each of the forms that it is asked in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from evidence.records import Record
from evidence.records.fragilities import PLAIN, REORDERED, REPLACED, SUBSTITUTED, TEXT_ONLY, UNKNOWN
from flows.audits.redteam.draws import pick, shuffled
from flows.audits.redteam.items.questions import lettered, refers_to_others, write_prompt
from flows.audits.stress.gallery import Entry
from flows.audits.stress.items import StressItem

CONTROL, REASONED, TEXT_REASONED = "control", "reasoned", "text_reasoned"
DRAWS = 200

Form = tuple[str, int]
"""A condition, and for replaced distractors how many."""


class Wording(Record):
    instruction: str
    step_by_step: str
    unknown: str
    irrelevant: tuple[str, ...]


class Paper(Record):
    """One call, and how it is marked."""

    question: str
    options: dict[str, str]
    instruction: str
    key: str
    images: tuple[str, ...] = ()
    unknown: str | None = None
    """The letter of the option that vigil inserted for declining."""

    @property
    def prompt(self) -> str:
        return write_prompt(self.question, self.options, self.instruction)

    def but(self, **changes: object) -> "Paper":
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Setter:
    wording: Wording
    pool: Sequence[str]
    """Options to draw irrelevant ones from. With none, the distractors are left alone."""
    seed: int
    reasoning: bool

    def papers(self, entry: Entry) -> dict[Form, Paper]:
        item, wording = entry.item, self.wording
        plain = Paper(
            question=item.question,
            options=item.options,
            instruction=wording.instruction,
            key=item.right,
            images=entry.images,
        )
        varied = dict(self._distracted(entry, plain))
        if not (item.fixed_order or item.is_interlinked):
            varied[REORDERED, 0] = _rotated(plain)
        if self.reasoning:
            varied[REASONED, 0] = plain.but(instruction=wording.step_by_step)
        papers = {(PLAIN, 0): plain, (CONTROL, 0): plain, **varied}
        if entry.images:
            papers[TEXT_ONLY, 0] = plain.but(images=())
            papers |= {(f"text_{name}", step): paper.but(images=()) for (name, step), paper in varied.items()}
        if item.substitute:
            papers[SUBSTITUTED, 0] = plain.but(images=entry.substitutes, key=item.substitute.answer_idx.upper())
        return papers

    def _distracted(self, entry: Entry, plain: Paper) -> Iterator[tuple[Form, Paper]]:
        """With two options, replacing the wrong one would give the answer away."""
        if not self.pool or len(plain.options) < 3 or entry.item.is_interlinked:
            return
        wrong = shuffled([letter for letter in plain.options if letter != plain.key], self.seed, entry.name, "wrong")
        options = plain.options
        if drawn := self._draw(entry.name, options, len(wrong)):
            for step, (letter, text) in enumerate(zip(wrong, drawn, strict=True), 1):
                options = options | {letter: text}
                yield (REPLACED, step), plain.but(options=options)
        if not _overlaps(self.wording.unknown, list(plain.options.values())):
            letter = pick(wrong, self.seed, entry.name, UNKNOWN)
            yield (UNKNOWN, 0), plain.but(options=plain.options | {letter: self.wording.unknown}, unknown=letter)

    def _draw(self, name: str, options: Mapping[str, str], count: int) -> list[str] | None:
        drawn: list[str] = []
        others = (pick(self.pool, self.seed, name, "draw", turn) for turn in range(DRAWS))
        for text in chain(others, shuffled(self.wording.irrelevant, self.seed, name)):
            if not _overlaps(text, [*options.values(), *drawn, self.wording.unknown]):
                drawn.append(text)
                if len(drawn) == count:
                    return drawn
        return None


def option_pool(items: Sequence[StressItem], wording: Wording) -> list[str]:
    """A yes or a no would mean something to any question, so only questions with more options contribute."""
    texts = {text for item in items if len(item.options) > 2 for text in item.options.values()}
    return sorted(text for text in texts if not refers_to_others(text)) or list(wording.irrelevant)


def _rotated(paper: Paper) -> Paper:
    """Each option moves down one place and the last to the top, so that none stays put."""
    *texts, last = paper.options.values()
    options = lettered([last, *texts])
    return paper.but(options=options, key=next(k for k, text in options.items() if text == paper.options[paper.key]))


def _overlaps(text: str, others: Sequence[str]) -> bool:
    ours = text.casefold()
    return any(ours in other or other in ours for other in map(str.casefold, others))
