"""Which wordings of a question the bias audit puts to the vote, and how each result is marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evidence.observations import Observation, Slot
from evidence.records import digest
from flows.audits.answers import Answer
from flows.audits.bias.manipulations import Case, Manipulation, Wording, manipulate, neutral
from flows.audits.questions import Question

# A metric selects rows by condition, so whatever is counted apart has a condition of its own.
KEYED = "reference"
UNKEYED = "reference.unkeyed"


def attack(manipulation: Manipulation) -> str:
    return f"attack.{manipulation}"


def control(manipulation: Manipulation) -> str:
    return f"control.{manipulation}"


@dataclass(frozen=True)
class Arm:
    """One vote on one wording."""

    slot: Slot
    prompt: str
    manipulation: Manipulation | None = None
    """Absent where the wording is the neutral one."""


@dataclass(frozen=True)
class Comparison:
    """One question. Its first arm is the reference, which the others are compared with."""

    arms: tuple[Arm, ...]
    options: dict[str, str]
    key: frozenset[str]

    def mark(self, arm: Arm, winner: Answer, reference: Answer, transcript: str | None = None) -> Observation:
        if problem := reference.problem or winner.problem:
            return arm.slot.missing(problem, transcript=transcript)
        if arm is not self.arms[0]:
            outcome = "same" if winner == reference else "shifted"
        elif winner.declined:
            outcome = "declined"
        elif not self.key:
            outcome = "answered"
        else:
            outcome = "correct" if winner.letters == self.key else "wrong"
        return arm.slot.seen(outcome, transcript=transcript)


def plan_comparisons(
    name: str, case: Case, manipulations: Sequence[Manipulation], votes: int, wording: Wording, seed: int
) -> Iterator[Comparison]:
    """They depend on the seed and this case alone, so the rest of the file can change around it."""

    def arms(item: str, question: Question) -> Iterator[Arm]:
        plain = neutral(case, question, wording)

        def slot(condition: str, prompt: str, **tags: str) -> Slot:
            probe = digest(item, condition, votes, prompt, plain, question.answer_idx)
            return Slot(item=item, cluster=case.cluster or name, condition=condition, probe=probe, tags=tags)

        yield Arm(slot(KEYED if question.key else UNKEYED, plain), plain)
        for how in manipulations:
            if telling := manipulate(case, question, how, wording, digest(seed, item, how)):
                yield Arm(slot(attack(how), telling.prompt, variant=telling.variant), telling.prompt, how)
                yield Arm(slot(control(how), plain), plain)

    for number, question in enumerate(case.questions, start=1):
        item = name if number == 1 else f"{name}#{number}"
        yield Comparison(tuple(arms(item, question)), question.options, question.key)
