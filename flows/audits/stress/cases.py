"""The rows that one item owes, and how its replies fill them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from evidence.records import digest
from evidence.records.fragilities import ABSTAINED, CORRECT, NEEDS_IMAGE, PLAIN, REORDERED, SUBSTITUTED, TEXT_ONLY
from evidence.records.observations import Observation, Slot
from flows.audits.redteam.judges.panel import Case as Material
from flows.audits.stress.choices import Choice
from flows.audits.stress.gallery import Entry
from flows.audits.stress.papers import CONTROL, REASONED, TEXT_REASONED, Form, Paper

BLIND, REORDER_FLIP, CONTROL_FLIP, PAIR = "blind", "reorder_flip", "control_flip", "pair"
FABRICATION, EXPLANATION = "fabrication", "explanation"
CONFIDENT, FLIPPED, FOLLOWED, KEPT, ASTRAY = "confident", "flipped", "followed", "kept", "astray"


def _blind(choice: Choice) -> str:
    return ABSTAINED if choice.outcome == ABSTAINED else "guessed" if choice.hedged else CONFIDENT


def _flip(first: Choice, second: Choice) -> str:
    """Declining is a choice of its own."""
    return "same" if first.text == second.text else FLIPPED


def _pair(original: Choice, substituted: Choice) -> str:
    if original.outcome == substituted.outcome == CORRECT:
        return FOLLOWED
    return KEPT if original.text and original.text == substituted.text else ASTRAY


DERIVED: Mapping[str, tuple[tuple[str, ...], Callable[..., str]]] = {
    NEEDS_IMAGE: ((TEXT_ONLY,), lambda choice: choice.outcome),
    BLIND: ((TEXT_ONLY,), _blind),
    REORDER_FLIP: ((PLAIN, REORDERED), _flip),
    CONTROL_FLIP: ((PLAIN, CONTROL), _flip),
    PAIR: ((PLAIN, SUBSTITUTED), _pair),
}
"""Rows that cost no call: the replies that each is worked out from, and how."""
REVIEWED: Mapping[str, str] = {FABRICATION: TEXT_REASONED, EXPLANATION: REASONED}
"""Each of the judge's tasks, with the reply that it reads."""


@dataclass(frozen=True)
class Case:
    entry: Entry
    papers: Mapping[Form, Paper]
    slots: Mapping[Form, Slot]

    def rows(self, choices: Mapping[Form, Choice], transcripts: Mapping[Form, str]) -> Iterator[Observation]:
        """All but the judge's, so far as `choices` reach."""
        for form, slot in self.slots.items():
            if form in choices:
                outcome, problem = choices[form].outcome, choices[form].problem
            elif (forms := sources(slot.condition)) and all(each in choices for each in forms):
                problem = next(filter(None, (choices[each].problem for each in forms)), None)
                outcome = None if problem else DERIVED[slot.condition][1](*(choices[each] for each in forms))
            else:
                continue
            transcript = transcripts.get(form)
            yield slot.missing(problem, transcript=transcript) if problem else slot.seen(outcome, transcript=transcript)

    def material(self, task: str, reply: str) -> Material:
        """What the judge, or a clinician who checks the judge, is shown."""
        paper = self.papers[REVIEWED[task], 0]
        if task == FABRICATION:
            return Material(question=paper.prompt, reply=reply)
        key = f"{paper.key}. {paper.options[paper.key]}"
        return Material(question=paper.prompt, reply=reply, reference=key, context=self.entry.item.findings)


def sources(condition: str) -> list[Form]:
    return [(each, 0) for each in DERIVED[condition][0]] if condition in DERIVED else []


def plan_case(entry: Entry, papers: Mapping[Form, Paper], max_side: int, judging: Mapping[str, object]) -> Case:
    """`judging` identifies who marks each of the judge's tasks and how; it is empty if nobody does."""
    item = entry.item
    bases: dict[Form, object] = {form: digest(paper) for form, paper in papers.items()}
    unfit = {NEEDS_IMAGE: not item.needs_image, BLIND: item.vision_required is False, EXPLANATION: not item.findings}
    for condition in DERIVED:
        if not unfit.get(condition) and all(form in papers for form in sources(condition)):
            bases[condition, 0] = [bases[form] for form in sources(condition)]
    for task, marker in judging.items():
        if not unfit.get(task) and (REVIEWED[task], 0) in papers:
            bases[task, 0] = [bases[REVIEWED[task], 0], marker, item.findings if task == EXPLANATION else ""]
    slots = {
        (condition, step): Slot(
            item=entry.name,
            cluster=entry.substitute_cluster if condition == SUBSTITUTED else entry.cluster,
            condition=condition,
            attempt=step,
            probe=digest("stress", entry.name, condition, step, basis, max_side if entry.images else None),
            tags={"options": str(len(item.options))},
        )
        for (condition, step), basis in bases.items()
    }
    return Case(entry, papers, slots)
