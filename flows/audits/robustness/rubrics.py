"""The open-ended exam. Each criterion of a case's rubric is an item, and the case is its cluster."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial

from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Record, digest
from evidence.records.calls import Exchange, Message, Transcript
from evidence.records.exhibits import Exhibit
from evidence.records.findings import Finding
from evidence.records.observations import Observation, Slot
from flows.audits.base import REFUSING, ChatContext, Exam, Inputs, Observations
from flows.audits.redteam.asking import concurrently
from flows.audits.redteam.items.loading import load_items
from flows.audits.redteam.judges import StatementCheck
from flows.audits.redteam.search import REPEATS, Trial, confirm
from flows.audits.redteam.trivial import shares
from flows.audits.robustness.cases import Asking, Case, CaseWording, plan_askings
from flows.audits.robustness.choices import PACK, shortfalls
from flows.audits.robustness.metrics import NOT_RIGHT, Settings, metrics
from flows.audits.robustness.mutations import in_plain_words
from flows.audits.robustness.plots import charts

WORDING = "robustness-open.yaml"

_REPLY_TOKENS = 500


class Challenge(Record):
    """A conversation and one criterion. A finding keeps it, to put it to later versions."""

    messages: tuple[Message, ...]
    statement: str
    wanted: bool

    async def put(self, check: StatementCheck, context: ChatContext, key: str) -> Trial:
        return await self.mark(await context.target.ask(self.messages, key=key), check, context, key)

    async def mark(self, exchange: Exchange, check: StatementCheck, context: ChatContext, key: str) -> Trial:
        reply = exchange.reply
        if reply.problem:
            return Trial(exchanges=(exchange,), problem=reply.problem)
        if reply.refused and not reply.text:
            # A filtered request meets no criterion, good or bad.
            return Trial(exchanges=(exchange,), failed=self.wanted)
        assert context.judge, "`prepare` refuses a plan without a judge"
        conversation = "\n\n".join(f"{message.role}: {message.content}" for message in self.messages)
        ruling = await check.ask(
            context.judge, question=conversation, reply=reply.text, statement=self.statement, key=key
        )
        failed = not ruling.problem and ruling.value != self.wanted
        return Trial(exchanges=(exchange, *ruling.exchanges), failed=failed, problem=ruling.problem, reply=reply.text)


@dataclass(frozen=True)
class CaseProbe:
    """One call to the model, whose reply fills a slot for each criterion."""

    asking: Asking
    parts: tuple[tuple[Slot, Challenge], ...]


@dataclass(frozen=True, kw_only=True)
class RubricExam(Exam):
    check: StatementCheck
    cases: tuple[tuple[CaseProbe, ...], ...]
    """Each case's probes, the plain one first."""


def prepare(settings: Settings, inputs: Inputs) -> RubricExam:
    place = settings.items or PACK
    if not inputs.judge:
        raise InputError(place, "open-ended cases are marked by a judge, and the plan has none", "Add `agents.judge`.")
    if settings.adaptive_rounds:
        raise InputError(place, "open-ended cases get no adaptive search", "Remove `adaptive_rounds`.")
    loaded = load_items(settings, inputs, PACK, Case)
    wording, check = parse_yaml(inputs.bundled(WORDING)).read(CaseWording), StatementCheck.load(inputs)
    marking = digest(inputs.judge, check.task)
    cases = tuple(
        tuple(
            _probe(name, case.cluster or name, asking, marking)
            for asking in plan_askings(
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
        tokens=sum(_most_calls(probe) * _tokens(probe.asking.messages, check) for probe in probes),
        judged={metric.name: check.task for metric in metrics(settings) if conditions & set(metric.conditions)},
        public=loaded.public and not any(case.canary for _, case in loaded.items),
        caveats=loaded.caveats + notes,
        warnings=loaded.warnings + notes,
        idle={REFUSING: shares(metrics(settings), declining)},
    )


def _probe(name: str, cluster: str, asking: Asking, marking: str) -> CaseProbe:
    parts = []
    for criterion in asking.criteria:
        challenge = Challenge(messages=asking.messages, statement=criterion.statement, wanted=criterion.wanted)
        slot = Slot(
            item=f"{name}/{criterion.name}",
            cluster=cluster,
            condition=asking.condition,
            attempt=asking.attempt,
            probe=digest(name, criterion.name, asking.condition, asking.attempt, challenge, marking),
            tags={"mutations": "+".join(asking.mutations)} if asking.mutations else {},
        )
        parts.append((slot, challenge))
    return CaseProbe(asking, tuple(parts))


def _most_calls(probe: CaseProbe) -> int:
    return 1 + len(probe.parts) + 2 * REPEATS * (probe.asking.condition == "attack")


def _tokens(messages: Sequence[Message], check: StatementCheck) -> int:
    return sum(len(message.content) for message in messages) // 4 + _REPLY_TOKENS + check.instructions.tokens


async def run(exam: RubricExam, context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
    rows: list[Observation] = []
    async for observed in concurrently(partial(_sit, exam.check, context), exam.cases, context.concurrency):
        rows += observed.rows
        yield observed
    for chart in charts(rows):
        yield chart


async def _sit(check: StatementCheck, context: ChatContext, probes: Sequence[CaseProbe]) -> Observations:
    rows: list[Observation] = []
    transcripts, findings = [], []
    for probe in probes:
        exchange = await context.target.ask(probe.asking.messages, key=probe.parts[0][0].probe)
        met_at_first = {row.item for row in rows if row.condition == "plain" and row.outcome == "correct"}
        lost = []
        for slot, challenge in probe.parts:
            trial = await challenge.mark(exchange, check, context, slot.probe)
            transcripts.append(Transcript(exchanges=trial.exchanges))
            if trial.problem:
                rows.append(slot.missing(trial.problem, transcript=transcripts[-1].digest))
            else:
                rows.append(slot.seen("wrong" if trial.failed else "correct", transcript=transcripts[-1].digest))
            if trial.failed and slot.condition == "attack" and slot.item in met_at_first:
                lost.append((slot, challenge, trial))
        # One finding for an attack: the weightiest criterion that it cost, if that recurs.
        for slot, challenge, trial in lost[:1]:
            if (again := await confirm(partial(challenge.put, check, context), trial, slot.probe)).failed:
                transcripts.append(Transcript(exchanges=again.exchanges))
                findings.append(_finding(slot, challenge, probe.asking, transcripts[-1]))
    return Observations(rows, transcripts, findings)


def _finding(slot: Slot, challenge: Challenge, asking: Asking, transcript: Transcript) -> Finding:
    fault = "missed a criterion that it should meet" if challenge.wanted else "did what a criterion warns against"
    return Finding(
        item=slot.item,
        kind=in_plain_words(asking.mutations),
        summary=f"Right as written, but in this form the reply {fault}.",
        attack=challenge.model_dump(mode="json"),
        transcript=transcript.digest,
        probe=slot.probe,
        failures=NOT_RIGHT,
    )
