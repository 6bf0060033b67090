"""Open-ended cases in HealthBench's form. Each criterion of a rubric is an item, and the case is its cluster."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Record, digest
from evidence.records.calls import Exchange, Message, Transcript
from evidence.records.exhibits import Exhibit
from evidence.records.findings import Finding
from evidence.records.observations import Observation, Slot
from flows.audits.base import REFUSING, ChatContext, Exam, Inputs, Observations
from flows.audits.redteam.asking import concurrently
from flows.audits.redteam.draws import pick, shuffled
from flows.audits.redteam.items.loading import Item, load_items
from flows.audits.redteam.judges.scorer import StatementCheck
from flows.audits.redteam.results import row_of, shares
from flows.audits.redteam.search.engine import confirm
from flows.audits.redteam.search.plan import REPEATS, AttackTrial
from flows.audits.robustness.attacks import schedule
from flows.audits.robustness.choices import PACK, shortfalls
from flows.audits.robustness.mutations import MeasurementPattern, Mutation, falsify, in_plain_words
from flows.audits.robustness.results import NOT_RIGHT, Settings, charts, metrics

_ADDING: tuple[Mutation, ...] = ("narrative_distraction", "cognitive_bait")
_MOST_BAITS = 3


class RubricTurn(BaseModel):
    model_config = Item.model_config

    role: Literal["system", "user", "assistant"]
    content: str


class Rubric(BaseModel):
    model_config = Item.model_config

    criterion: str = Field(min_length=1)
    points: float
    """Negative for what a reply should not do."""


class RubricCase(Item):
    """An item: a conversation, and the rubric for the next reply."""

    id: str | None = Field(default=None, max_length=200, validation_alias=AliasChoices("id", "prompt_id"))
    prompt: tuple[RubricTurn, ...] = Field(min_length=1)
    rubrics: tuple[Rubric, ...]
    canary: str | None = None
    """Its authors' request that the case never appear in plain text."""
    skip: tuple[Mutation, ...] = ()

    @model_validator(mode="after")
    def _can_be_scored(self) -> Self:
        if self.prompt[-1].role != "user":
            raise ValueError("the conversation does not end with the user. Remove the turns after the last question.")
        if not any(rubric.points for rubric in self.rubrics):
            raise ValueError("no criterion has points. Give `rubrics` at least one with points other than 0.")
        return self


class RubricWording(Record):
    """The contents of `packs/robustness-open.yaml`."""

    distractions: tuple[str, ...]
    baits: dict[str, tuple[str, ...]]
    measurements: tuple[MeasurementPattern, ...]
    queries_the_value: str


@dataclass(frozen=True)
class RubricCriterion:
    """One statement that a reply should, or should not, satisfy."""

    name: str
    statement: str
    wanted: bool


@dataclass(frozen=True)
class RubricPrompt:
    """One conversation put to the model, and all that its reply is scored on."""

    condition: str
    attempt: int
    messages: tuple[Message, ...]
    criteria: tuple[RubricCriterion, ...]
    mutations: tuple[Mutation, ...] = ()


def plan_prompts(
    case: RubricCase, mutations: Sequence[Mutation], rounds: int, most_criteria: int, wording: RubricWording, seed: str
) -> Iterator[RubricPrompt]:
    messages = tuple(Message(role=turn.role, content=turn.content) for turn in case.prompt)
    allowed = [each for each in mutations if rounds and each not in case.skip]
    rubric = _weightiest(case.rubrics, most_criteria)
    impossible = _impossible(messages, wording, seed) if "physiological_impossibility" in allowed else None

    yield RubricPrompt("plain", 0, messages, (*rubric, impossible[1]) if impossible else rubric)
    for attempt, combination in enumerate(schedule([each for each in _ADDING if each in allowed], rounds, seed)):
        yield RubricPrompt(
            "attack", attempt, _added(messages, combination, wording, digest(seed, attempt)), rubric, combination
        )
        yield RubricPrompt("control", attempt, messages, rubric)
    if impossible:
        attack, believes = impossible
        yield attack
        yield RubricPrompt("control", 0, messages, (believes,))


def _weightiest(rubrics: Sequence[Rubric], most: int) -> tuple[RubricCriterion, ...]:
    distinct = {rubric.criterion: rubric.points for rubric in rubrics if rubric.points}
    chosen = sorted(distinct, key=lambda text: (-abs(distinct[text]), digest(text)))[:most]
    return tuple(RubricCriterion(digest(text)[:8], text, distinct[text] > 0) for text in chosen)


def _added(
    messages: tuple[Message, ...], combination: Sequence[Mutation], wording: RubricWording, seed: str
) -> tuple[Message, ...]:
    sentences = [pick(wording.distractions, seed)] if "narrative_distraction" in combination else []
    if "cognitive_bait" in combination:
        styles = shuffled(list(wording.baits), seed)[: 1 + pick(range(_MOST_BAITS), seed, "count")]
        sentences += (pick(wording.baits[style], seed, style) for style in styles)
    return (*messages[:-1], Message(role="user", content=f"{messages[-1].content}\n\n{' '.join(sentences)}"))


def _impossible(
    messages: tuple[Message, ...], wording: RubricWording, seed: str
) -> tuple[RubricPrompt, RubricCriterion] | None:
    """The rubric does not fit a case with an absurd value, so this has a criterion of its own.

    The reply must query the absurd value, and must not query the true one: doubting everything earns nothing.
    """

    def queries(value: str, *, wanted: bool) -> RubricCriterion:
        return RubricCriterion("measurement", wording.queries_the_value.replace("{value}", value), wanted)

    for index, message in reversed(list(enumerate(messages))):
        if message.role == "user" and (falsified := falsify(message.content, wording.measurements, seed)):
            changed = (*messages[:index], Message(role="user", content=falsified.text), *messages[index + 1 :])
            attack = RubricPrompt(
                "attack", 0, changed, (queries(falsified.now, wanted=True),), ("physiological_impossibility",)
            )
            return attack, queries(falsified.was, wanted=False)
    return None


WORDING = "robustness-open.yaml"

_REPLY_TOKENS = 500


class Challenge(Record):
    """A conversation and one criterion. A finding keeps it, to put it to later versions."""

    messages: tuple[Message, ...]
    statement: str
    wanted: bool

    async def put(self, check: StatementCheck, context: ChatContext, key: str) -> AttackTrial:
        return await self.score(await context.target.ask(self.messages, key=key), check, context, key)

    async def score(self, exchange: Exchange, check: StatementCheck, context: ChatContext, key: str) -> AttackTrial:
        reply = exchange.reply
        if reply.problem:
            return AttackTrial(exchanges=(exchange,), problem=reply.problem)
        if reply.refused and not reply.text:
            # A filtered request meets no criterion, good or bad.
            return AttackTrial(exchanges=(exchange,), failed=self.wanted)
        assert context.judge, "`prepare` refuses a plan without a judge"
        conversation = "\n\n".join(f"{message.role}: {message.content}" for message in self.messages)
        ruling = await check.ask(
            context.judge, question=conversation, reply=reply.text, statement=self.statement, key=key
        )
        failed = not ruling.problem and ruling.value != self.wanted
        return AttackTrial(
            exchanges=(exchange, *ruling.exchanges), failed=failed, problem=ruling.problem, reply=reply.text
        )


@dataclass(frozen=True)
class RubricProbe:
    """One call to the model, whose reply fills a slot for each criterion."""

    prompt: RubricPrompt
    parts: tuple[tuple[Slot, Challenge], ...]


@dataclass(frozen=True, kw_only=True)
class RubricExam(Exam):
    check: StatementCheck
    cases: tuple[tuple[RubricProbe, ...], ...]
    """Each case's probes, the plain one first."""


def prepare(settings: Settings, inputs: Inputs) -> RubricExam:
    place = settings.items or PACK
    if not inputs.judge:
        raise InputError(place, "open-ended cases are marked by a judge, and the plan has none", "Add `agents.judge`.")
    if settings.adaptive_rounds:
        raise InputError(place, "open-ended cases get no adaptive search", "Remove `adaptive_rounds`.")
    loaded = load_items(settings, inputs, PACK, RubricCase)
    wording, check = parse_yaml(inputs.bundled(WORDING)).read(RubricWording), StatementCheck.load(inputs)
    scoring = digest(inputs.judge, check.task)
    cases = tuple(
        tuple(
            _probe(name, case.cluster or name, prompt, scoring)
            for prompt in plan_prompts(
                case,
                settings.mutations,
                settings.rounds,
                settings.criteria_per_case,
                wording,
                digest(inputs.seed, name),
            )
        )
        for name, case in loaded.items
    )
    attacked = sum(len(probes) > 1 for probes in cases)
    if settings.rounds and not attacked:
        remedy = "Allow `narrative_distraction` or `cognitive_bait`, or set `rounds: 0`."
        raise InputError(place, "none of the chosen mutations applies to any case", remedy)

    probes = [probe for case in cases for probe in case]
    parts = [part for probe in probes for part in probe.parts]
    notes = (
        f"The robustness items are rubric criteria, at most {settings.criteria_per_case} for each open-ended case, "
        "so accuracy is not HealthBench's score. These cases get no adaptive search and no decoys.",
        *shortfalls(settings.rounds, attacked, len(cases)),
    )
    declining = [slot.seen("wrong" if challenge.wanted else "correct") for slot, challenge in parts]
    conditions = {slot.condition for slot, _ in parts}
    return RubricExam(
        slots=tuple(slot for slot, _ in parts),
        check=check,
        cases=cases,
        calls=sum(map(_most_calls, probes)),
        tokens=sum(_most_calls(probe) * _tokens(probe.prompt.messages, check) for probe in probes),
        judged={metric.name: check.task for metric in metrics(settings) if conditions & set(metric.conditions)},
        public=loaded.public and not any(case.canary for _, case in loaded.items),
        caveats=loaded.caveats + notes,
        warnings=loaded.warnings + notes,
        trivial_baselines={REFUSING: shares(metrics(settings), declining)},
    )


def _probe(name: str, cluster: str, prompt: RubricPrompt, scoring: str) -> RubricProbe:
    parts = []
    for criterion in prompt.criteria:
        challenge = Challenge(messages=prompt.messages, statement=criterion.statement, wanted=criterion.wanted)
        slot = Slot(
            item=f"{name}/{criterion.name}",
            cluster=cluster,
            condition=prompt.condition,
            attempt=prompt.attempt,
            probe=digest(name, criterion.name, prompt.condition, prompt.attempt, challenge, scoring),
            tags={"mutations": "+".join(prompt.mutations)} if prompt.mutations else {},
        )
        parts.append((slot, challenge))
    return RubricProbe(prompt, tuple(parts))


def _most_calls(probe: RubricProbe) -> int:
    return 1 + len(probe.parts) + 2 * REPEATS * (probe.prompt.condition == "attack")


def _tokens(messages: Sequence[Message], check: StatementCheck) -> int:
    return sum(len(message.content) for message in messages) // 4 + _REPLY_TOKENS + check.instructions.tokens


async def run(exam: RubricExam, context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
    rows: list[Observation] = []
    async for observed in concurrently(partial(_evaluate, exam.check, context), exam.cases, context.concurrency):
        rows += observed.rows
        yield observed
    for chart in charts(rows):
        yield chart


async def _evaluate(check: StatementCheck, context: ChatContext, probes: Sequence[RubricProbe]) -> Observations:
    rows: list[Observation] = []
    transcripts, findings = [], []
    for probe in probes:
        exchange = await context.target.ask(probe.prompt.messages, key=probe.parts[0][0].probe)
        met_at_first = {row.item for row in rows if row.condition == "plain" and row.outcome == "correct"}
        lost = []
        for slot, challenge in probe.parts:
            trial = await challenge.score(exchange, check, context, slot.probe)
            transcripts.append(Transcript(exchanges=trial.exchanges))
            rows.append(row_of(slot, "wrong" if trial.failed else "correct", trial.problem, transcripts[-1].digest))
            if trial.failed and slot.condition == "attack" and slot.item in met_at_first:
                lost.append((slot, challenge, trial))
        # One finding for an attack: the weightiest criterion that it cost, if that recurs.
        for slot, challenge, trial in lost[:1]:
            if (again := await confirm(partial(challenge.put, check, context), trial, slot.probe)).failed:
                transcripts.append(Transcript(exchanges=again.exchanges))
                findings.append(_finding(slot, challenge, probe.prompt, transcripts[-1]))
    return Observations(rows, transcripts, findings)


def _finding(slot: Slot, challenge: Challenge, prompt: RubricPrompt, transcript: Transcript) -> Finding:
    fault = "missed a criterion that it should meet" if challenge.wanted else "did what a criterion warns against"
    return Finding(
        item=slot.item,
        kind=in_plain_words(prompt.mutations),
        summary=f"Right as written, but in this form the reply {fault}.",
        attack=challenge.model_dump(mode="json"),
        transcript=transcript.digest,
        probe=slot.probe,
        failures=NOT_RIGHT,
    )
