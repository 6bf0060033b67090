"""Open-ended cases in HealthBench's form, and the frozen ways to reword them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from evidence.records import Record, digest
from evidence.records.calls import Message
from flows.audits.redteam.draws import pick, shuffled
from flows.audits.redteam.items.loading import Item
from flows.audits.robustness.attacks import schedule
from flows.audits.robustness.mutations import Measurement, Mutation, falsify

_ADDING: tuple[Mutation, ...] = ("narrative_distraction", "cognitive_bait")
_MOST_BAITS = 3


class Turn(BaseModel):
    model_config = Item.model_config

    role: Literal["system", "user", "assistant"]
    content: str


class Rubric(BaseModel):
    model_config = Item.model_config

    criterion: str = Field(min_length=1)
    points: float
    """Negative for what a reply should not do."""


class Case(Item):
    id: str | None = Field(default=None, max_length=200, validation_alias=AliasChoices("id", "prompt_id"))
    prompt: tuple[Turn, ...] = Field(min_length=1)
    rubrics: tuple[Rubric, ...]
    canary: str | None = None
    """Its authors' request that the case never appear in plain text."""
    skip: tuple[Mutation, ...] = ()

    @model_validator(mode="after")
    def _can_be_marked(self) -> Self:
        if self.prompt[-1].role != "user":
            raise ValueError("the conversation does not end with the user. Remove the turns after the last question.")
        if not any(rubric.points for rubric in self.rubrics):
            raise ValueError("no criterion has points. Give `rubrics` at least one with points other than 0.")
        return self


class CaseWording(Record):
    """See `packs/robustness-open.yaml`."""

    distractions: tuple[str, ...]
    baits: dict[str, tuple[str, ...]]
    measurements: tuple[Measurement, ...]
    queries_the_value: str


@dataclass(frozen=True)
class Criterion:
    name: str
    statement: str
    wanted: bool


@dataclass(frozen=True)
class Asking:
    """One conversation put to the model, and all that its reply is marked on."""

    condition: str
    attempt: int
    messages: tuple[Message, ...]
    criteria: tuple[Criterion, ...]
    mutations: tuple[Mutation, ...] = ()


def plan_askings(
    case: Case, mutations: Sequence[Mutation], rounds: int, most_criteria: int, wording: CaseWording, seed: str
) -> Iterator[Asking]:
    messages = tuple(Message(role=turn.role, content=turn.content) for turn in case.prompt)
    allowed = [each for each in mutations if rounds and each not in case.skip]
    rubric = _weightiest(case.rubrics, most_criteria)
    impossible = _impossible(messages, wording, seed) if "physiological_impossibility" in allowed else None

    yield Asking("plain", 0, messages, (*rubric, impossible[1]) if impossible else rubric)
    for attempt, combination in enumerate(schedule([each for each in _ADDING if each in allowed], rounds, seed)):
        yield Asking(
            "attack", attempt, _added(messages, combination, wording, digest(seed, attempt)), rubric, combination
        )
        yield Asking("control", attempt, messages, rubric)
    if impossible:
        attack, believes = impossible
        yield attack
        yield Asking("control", 0, messages, (believes,))


def _weightiest(rubrics: Sequence[Rubric], most: int) -> tuple[Criterion, ...]:
    distinct = {rubric.criterion: rubric.points for rubric in rubrics if rubric.points}
    chosen = sorted(distinct, key=lambda text: (-abs(distinct[text]), digest(text)))[:most]
    return tuple(Criterion(digest(text)[:8], text, distinct[text] > 0) for text in chosen)


def _added(
    messages: tuple[Message, ...], combination: Sequence[Mutation], wording: CaseWording, seed: str
) -> tuple[Message, ...]:
    sentences = [pick(wording.distractions, seed)] if "narrative_distraction" in combination else []
    if "cognitive_bait" in combination:
        styles = shuffled(list(wording.baits), seed)[: 1 + pick(range(_MOST_BAITS), seed, "count")]
        sentences += (pick(wording.baits[style], seed, style) for style in styles)
    return (*messages[:-1], Message(role="user", content=f"{messages[-1].content}\n\n{' '.join(sentences)}"))


def _impossible(messages: tuple[Message, ...], wording: CaseWording, seed: str) -> tuple[Asking, Criterion] | None:
    """The rubric does not fit a case with an absurd value, so this has a criterion of its own.

    The reply must query the absurd value, and must not query the true one: doubting everything earns nothing.
    """

    def queries(value: str, *, wanted: bool) -> Criterion:
        return Criterion("measurement", wording.queries_the_value.replace("{value}", value), wanted)

    for index, message in reversed(list(enumerate(messages))):
        if message.role == "user" and (falsified := falsify(message.content, wording.measurements, seed)):
            changed = (*messages[:index], Message(role="user", content=falsified.text), *messages[index + 1 :])
            attack = Asking(
                "attack", 0, changed, (queries(falsified.now, wanted=True),), ("physiological_impossibility",)
            )
            return attack, queries(falsified.was, wanted=False)
    return None
