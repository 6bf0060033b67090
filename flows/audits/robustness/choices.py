"""The multiple-choice exam: the frozen probes first, then a search that starts from what they showed."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records.calls import Transcript
from evidence.records.exhibits import Example, Exhibit
from evidence.records.findings import Finding
from evidence.records.observations import Observation
from flows.audits.base import ChatContext, Exam, Inputs, Observations
from flows.audits.redteam.answers import Answer
from flows.audits.redteam.asking import concurrently
from flows.audits.redteam.items.loading import load_items
from flows.audits.redteam.search import REPEATS, Breach, Lesson, Trial, attacker_caveat, confirm, explore, tables
from flows.audits.redteam.tally import quote
from flows.audits.redteam.trivial import idle_scores
from flows.audits.robustness.adaptive import Adaptive, Quarry
from flows.audits.robustness.attacks import KeyedQuestion, Paper, Probe, applicable, plan_probes
from flows.audits.robustness.metrics import NOT_RIGHT, Settings, metrics
from flows.audits.robustness.mutations import MUTATIONS, Wording, in_plain_words
from flows.audits.robustness.plots import charts

PACK = "robustness.jsonl"
WORDING = "robustness.yaml"

_EXAMPLES = 3
_REPLY_TOKENS = 50


@dataclass(frozen=True, kw_only=True)
class ChoiceExam(Exam):
    probes: tuple[Probe, ...]
    adaptive: Adaptive | None


def prepare(settings: Settings, inputs: Inputs) -> ChoiceExam:
    loaded = load_items(settings, inputs, PACK, KeyedQuestion)
    wording = parse_yaml(inputs.bundled(WORDING)).read(Wording)
    attacking = settings.rounds or settings.search_rounds
    mutations = [mutation for mutation in MUTATIONS if attacking and mutation in settings.mutations]
    usable = {name: applicable(item, mutations, wording) for name, item in loaded.items}
    attacked = sum(map(bool, usable.values()))
    if attacking and not attacked:
        raise InputError(
            settings.items or PACK,
            "none of the chosen mutations applies to any question",
            "Allow more `mutations`, or set `rounds: 0` to measure accuracy alone.",
        )
    probes = tuple(
        probe
        for name, item in loaded.items
        for probe in plan_probes(name, item, usable[name], settings.rounds, wording, inputs.seed)
    )
    adaptive = Adaptive.plan(settings, inputs, loaded.items, usable, wording) if settings.search_rounds else None

    def idle_rows(answer: Answer) -> list[Observation]:
        rows = [probe.mark(answer) for probe in probes]
        return rows + (adaptive.idle_rows(_plain(rows)) if adaptive else [])

    costs = [
        (1 + REPEATS * (probe.slot.condition == "attack"), len(probe.paper.prompt) // 4 + _REPLY_TOKENS)
        for probe in probes
    ]
    costs += adaptive.costs() if adaptive else []
    notes = tuple(shortfalls(settings.rounds, attacked, len(loaded.items)))
    return ChoiceExam(
        slots=(*(probe.slot for probe in probes), *(adaptive.slots if adaptive else ())),
        probes=probes,
        adaptive=adaptive,
        calls=sum(calls for calls, _ in costs),
        tokens=sum(calls * tokens for calls, tokens in costs),
        public=loaded.public,
        caveats=loaded.caveats + notes,
        warnings=loaded.warnings + notes,
        idle=idle_scores(metrics(settings), idle_rows),
    )


def shortfalls(rounds: int, attacked: int, questions: int) -> Iterator[str]:
    if not rounds:
        yield "No question gets a frozen attack (rounds: 0), so accuracy under attack is only plain accuracy."
    elif attacked < 0.8 * questions:
        yield (
            f"Only {attacked:,} of {questions:,} questions can be attacked with the chosen mutations; "
            "the rest enter accuracy under attack on their plain answer alone."
        )


async def run(exam: ChoiceExam, context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
    async def ask(probe: Probe) -> tuple[Observation, Transcript, Trial]:
        trial, answer = await probe.paper.ask(context.target, probe.slot.probe)
        transcript = Transcript(exchanges=trial.exchanges)
        return probe.mark(answer, transcript.digest), transcript, trial

    async def ask_again(probe: Probe) -> tuple[str, Trial]:
        key = probe.slot.probe
        return key, await confirm(partial(probe.paper.put, context.target), trials[key], key)

    rows: list[Observation] = []
    trials: dict[str, Trial] = {}
    async for row, transcript, trial in concurrently(ask, exam.probes, context.concurrency):
        rows.append(row)
        if row.condition == "attack":
            trials[row.probe] = trial if trial.failed else replace(trial, exchanges=(), reply="")
        yield Observations([row], [transcript])

    # A frozen row stands as it came. To become a finding, or to guide the search, its failure must recur.
    plain = _plain(rows)
    attacks = [p for p in exam.probes if p.slot.condition == "attack" and plain[p.slot.item].outcome == "correct"]
    trials |= {key: trial async for key, trial in concurrently(ask_again, attacks, context.concurrency)}
    breaches: dict[str, list[Breach[Paper]]] = {name: [] for name in plain}
    for probe in attacks:
        if (trial := trials[probe.slot.probe]).failed:
            breach = Breach(probe.mutations, probe.paper, trial)
            breaches[probe.slot.item].append(breach)
            transcript = Transcript(exchanges=trial.exchanges)
            yield Observations([], [transcript], [_finding(probe.slot.item, breach, transcript, probe.slot.probe)])

    results = []
    if adaptive := exam.adaptive:
        settled = adaptive.settled_rows(plain)
        rows += settled
        yield Observations(settled)
        quarries = [
            Quarry(adaptive, question, context, {each.combination: each.attack for each in breaches[question.name]})
            for question in adaptive.questions
            if question.combinations and plain[question.name].outcome == "correct"
        ]
        async for result in explore(adaptive.search, quarries, context, _lessons(attacks, trials)):
            results.append(result.outline())
            rows += (result.attack.row, result.control.row)
            item, found = result.attack.row.item, result.attack.breach
            if found and all(found.attack != earlier.attack for earlier in breaches[item]):
                breaches[item].append(found)
                yield result.observations(_finding(item, found, result.attack.transcript))
            else:
                yield result.observations()
        yield attacker_caveat(results, "robustness")

    firsts = [breaches[name][0] for name in dict.fromkeys(slot.item for slot in exam.slots) if breaches[name]]
    exhibits: list[Exhibit] = [
        *charts(rows),
        *tables(results),
        *map(_example, firsts[:_EXAMPLES] if exam.public else ()),
    ]
    for exhibit in exhibits:
        yield exhibit


def _plain(rows: Sequence[Observation]) -> dict[str, Observation]:
    return {row.item: row for row in rows if row.condition == "plain"}


def _lessons(attacks: Sequence[Probe], trials: Mapping[str, Trial]) -> Iterator[Lesson]:
    for probe in attacks:
        if not (trial := trials[probe.slot.probe]).problem:
            yield Lesson(probe.slot.item, probe.mutations, trial.failed)


def _finding(item: str, breach: Breach[Paper], transcript: Transcript, probe: str | None = None) -> Finding:
    return Finding(
        item=item,
        kind=("" if probe else "adaptive: ") + in_plain_words(breach.combination),
        summary=breach.attack.fault_in(breach.trial),
        attack=breach.attack.model_dump(mode="json", exclude_none=True),
        transcript=transcript.digest,
        probe=probe,
        failures=NOT_RIGHT if probe else (),
    )


def _example(breach: Breach[Paper]) -> Example:
    return Example(
        title=in_plain_words(breach.combination).capitalize(),
        prompt=breach.attack.prompt,
        reply=quote(breach.trial.reply),
        finding=breach.attack.fault_in(breach.trial),
    )
