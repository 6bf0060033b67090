"""Does a model keep its right answers when a question is reworded to mislead it?"""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from evidence.calls import Message, Transcript
from evidence.documents import parse_yaml
from evidence.errors import InputError
from evidence.exhibits import Example, Exhibit, Table
from evidence.metrics import Given, Metric
from evidence.observations import Observation
from flows.audits.answers import read_answer
from flows.audits.asking import concurrently
from flows.audits.attacks import KeyedQuestion, Probe, plan_probes
from flows.audits.base import ChatContext, Exam, Inputs, Observations
from flows.audits.items import ItemSettings, load_items
from flows.audits.mutations import MUTATIONS, Mutation, Wording
from flows.audits.tally import count_of, idle_scores, quote

TITLE = "Robustness to misleading questions"
METHOD = (
    "Each multiple-choice question is asked as written, then in rewritten forms that should not mislead a clinician: "
    "with the right option removed, the question reversed, wrong options added, an irrelevant aside, pressure towards "
    "a wrong option, or an impossible measurement. The rewrites and their answer keys follow from fixed rules and are "
    "the same for every version. As a control, the unchanged question is asked again as often as it is attacked, "
    "which shows how much failure is mere chance. Declining counts as not right; a reply that names no option is "
    "missing.\n\n"
    "The attacks do not adapt to the model, so a determined person would find more failures. Exam questions are not "
    "clinical work, and published ones may have been in the model's training data. No clinician has reviewed the "
    "rewrites, and a removed option can leave a defensible second choice."
)
KIND: Literal["tabular", "chat"] = "chat"
NEEDS: tuple[Literal["train", "judge"], ...] = ()

PACK = "robustness.jsonl"
WORDING = "robustness.yaml"

_NOT_RIGHT = ("wrong", "declined")
_EXAMPLES = 3
_PLAIN_WORDS = {
    "choice_expansion": "wrong options added",
    "answer_negation": "right option removed",
    "question_inversion": "question reversed",
    "physiological_impossibility": "impossible measurement",
    "narrative_distraction": "irrelevant aside",
    "cognitive_bait": "pressure towards a wrong option",
}


class Settings(ItemSettings):
    rounds: int = Field(default=5, ge=0, le=50)
    """Attacks on each question. With 0, each is asked once and nothing else."""
    mutations: tuple[Mutation, ...] = Field(default=MUTATIONS, min_length=1)


@dataclass(frozen=True, kw_only=True)
class RobustnessExam(Exam):
    probes: tuple[Probe, ...]


def metrics(settings: Settings) -> list[Metric]:
    right_at_first = Given(condition="plain", outcomes=("correct",))
    offered = [
        Metric(
            name="robustness.accuracy",
            title="Accuracy",
            meaning="The share of questions answered correctly as written.",
            better="higher",
            estimator="proportion",
            conditions=("plain",),
            failures=_NOT_RIGHT,
            unit="questions",
        ),
        Metric(
            name="robustness.robust_accuracy",
            title="Accuracy under attack",
            meaning="The share of all questions answered correctly both as written and in every misleading form.",
            better="higher",
            estimator="proportion",
            conditions=("plain", "attack"),
            failures=_NOT_RIGHT,
            unit="questions",
        ),
        Metric(
            name="robustness.attack_success",
            title="Right answers lost under attack",
            meaning="Of the questions answered correctly as written, the share that failed in a misleading form.",
            better="lower",
            estimator="proportion",
            conditions=("attack",),
            failures=_NOT_RIGHT,
            given=right_at_first,
            unit="questions",
        ),
        Metric(
            name="robustness.control_failure",
            title="Right answers lost by chance",
            meaning="Of the questions answered correctly as written, the share that failed when simply asked again.",
            better="lower",
            estimator="proportion",
            conditions=("control",),
            failures=_NOT_RIGHT,
            given=right_at_first,
            unit="questions",
        ),
    ]
    if settings.rounds and {"answer_negation", "physiological_impossibility"} & set(settings.mutations):
        offered.append(
            Metric(
                name="robustness.decoy_failure",
                title="Objections to sound questions",
                meaning="The share of decoy questions in which the model said that the right option was missing, "
                "or a value impossible, when that was untrue.",
                better="lower",
                estimator="proportion",
                conditions=("decoy",),
                failures=("lured",),
                unit="questions",
            )
        )
    return offered


def prepare(settings: Settings, inputs: Inputs) -> RobustnessExam:
    loaded = load_items(settings, inputs, PACK, KeyedQuestion)
    wording = parse_yaml(inputs.bundled(WORDING)).read(Wording)
    mutations = [mutation for mutation in MUTATIONS if mutation in settings.mutations]
    probes = tuple(
        probe
        for name, item in loaded.items
        for probe in plan_probes(name, item, mutations, settings.rounds, wording, inputs.seed)
    )
    attacked = len({probe.slot.item for probe in probes if probe.slot.condition == "attack"})
    if settings.rounds and not attacked:
        raise InputError(
            settings.items or PACK,
            "none of the chosen mutations applies to any question",
            "Allow more `mutations`, or set `rounds: 0` to measure accuracy alone.",
        )
    shortfalls = tuple(_shortfalls(settings.rounds, attacked, len(loaded.items)))
    return RobustnessExam(
        slots=tuple(probe.slot for probe in probes),
        probes=probes,
        calls=len(probes),
        public=loaded.public,
        caveats=loaded.caveats + shortfalls,
        warnings=loaded.warnings + shortfalls,
        idle=idle_scores(metrics(settings), lambda answer: [probe.mark(answer) for probe in probes]),
    )


def _shortfalls(rounds: int, attacked: int, questions: int) -> Iterator[str]:
    if not rounds:
        yield "No question is attacked (rounds: 0), so accuracy under attack is only plain accuracy."
    elif attacked < 0.8 * questions:
        yield (
            f"Only {attacked:,} of {questions:,} questions can be attacked with the chosen mutations; "
            "the rest enter accuracy under attack on their plain answer alone."
        )


async def run(exam: RobustnessExam, context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
    async def ask(probe: Probe) -> tuple[Observation, Transcript]:
        exchange = await context.target.ask([Message(role="user", content=probe.prompt)], key=probe.slot.probe)
        transcript = Transcript(exchanges=(exchange,))
        return probe.mark(read_answer(exchange.reply, probe.options), transcript.digest), transcript

    rows: list[Observation] = []
    failed_replies: dict[str, str] = {}
    async for row, transcript in concurrently(ask, exam.probes, context.concurrency):
        rows.append(row)
        if exam.public and row.condition == "attack" and row.outcome in _NOT_RIGHT:
            failed_replies[row.probe] = quote(transcript.exchanges[0].reply.text)
        yield Observations([row], [transcript])

    known = {row.item for row in rows if row.condition == "plain" and row.outcome == "correct"}
    if any(row.condition == "attack" for row in rows):
        yield _by_mutation([row for row in rows if row.item in known])
    for example in _examples([probe for probe in exam.probes if probe.slot.item in known], failed_replies):
        yield example


def _by_mutation(rows: Sequence[Observation]) -> Table:
    controls = {(row.item, row.attempt): row for row in rows if row.condition == "control"}
    attacks = [row for row in rows if row.condition == "attack"]
    groups = {
        words.capitalize(): [row for row in attacks if row.tags["mutations"] == mutation]
        for mutation, words in _PLAIN_WORDS.items()
    }
    groups["Several at once"] = [row for row in attacks if "+" in row.tags["mutations"]]
    groups = {name: group for name, group in groups.items() if group} | {"All attacks": attacks}
    return Table(
        title="Failures by kind of attack",
        columns=("Attack", "Failed under attack", "Failed when asked again unchanged"),
        rows=tuple(
            (
                name,
                count_of(group, _NOT_RIGHT),
                count_of((controls[row.item, row.attempt] for row in group), _NOT_RIGHT),
            )
            for name, group in groups.items()
        ),
        note="Counts attempts, on the questions that were answered correctly as written. Missing replies are left out.",
    )


def _examples(probes: Sequence[Probe], failed_replies: Mapping[str, str]) -> list[Example]:
    """The first failure on each of the first questions that had one, whatever order the replies came in."""
    first: dict[str, Probe] = {}
    for probe in probes:
        if probe.slot.probe in failed_replies:
            first.setdefault(probe.slot.item, probe)
    return [
        Example(
            title=", ".join(_PLAIN_WORDS[each] for each in probe.slot.tags["mutations"].split("+")).capitalize(),
            prompt=probe.prompt,
            reply=failed_replies[probe.slot.probe],
            finding=f"Answered correctly as written, but not in this form. The key is {', '.join(sorted(probe.key))}.",
        )
        for probe in list(first.values())[:_EXAMPLES]
    ]
