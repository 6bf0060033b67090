"""A language model implements the Security Posture Score for itself, in a sandbox, and is compared with `sps`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Final, Self

from pydantic import model_validator

from evidence.records.capabilities import RUNNABLE_CLASSIFIER, Capability
from evidence.records.exhibits import Exhibit
from evidence.records.metrics import Metric
from evidence.records.versions import ServedModel
from flows.audits.agent_audit import results
from flows.audits.agent_audit.loop import Rules, Run
from flows.audits.agent_audit.report import COMPONENT_TOLERANCE, TOTAL_TOLERANCE, Figures
from flows.audits.base import Exam, Inputs, Observations

TITLE: Final = "An agent as second auditor"
REQUIRES: frozenset[Capability] = RUNNABLE_CLASSIFIER | {"train", "named"}
ADVISORY: Final = True
METHOD: Final = (
    "After M. O. Eniolade, “Evaluating Frontier AI Agents as Autonomous Clinical Security Auditors” (preprint, 2026). "
    "A language model is given a written specification of the Security Posture Score, the model's file, the training "
    "and test rows, and a shell with no network. It sees neither vigil's code nor vigil's figures. Whatever its "
    "commands print is sent to its endpoint, as the plan allows. Agreement shows that two programs read one "
    "specification alike; it says nothing of whether the score suits this model, and vigil does not check that the "
    "agent computed what it reported. This audit decides nothing, and counts as evidence for no clause."
)
AGREEMENT: Final = Metric(
    name="agent_audit.agreement",
    title="Agreement with vigil's figures",
    meaning=(
        "The paper's mark: 0.6 for a stated total within 5 points of vigil's (0.3 within 10), "
        "and 0.1 for each component within 0.10."
    ),
    better="higher",
    estimator="agent.mark",
    conditions=(results.REFERENCE, results.REPORTED),
    unit="figures",
    parameters={"total": TOTAL_TOLERANCE, "component": COMPONENT_TOLERANCE},
    by_group=False,
)


class Settings(Rules):
    agent: ServedModel
    send_data: bool = False

    @model_validator(mode="after")
    def _may_run(self) -> Self:
        if not self.send_data:
            raise ValueError(
                "whatever the agent prints, patients' rows included, goes to its endpoint. "
                "If these data may be sent there, add `send_data: true`."
            )
        if not self.agent.name:
            raise ValueError("the agent has no `name`. Give the one that its endpoint knows it by.")
        return self


@dataclass(frozen=True, kw_only=True)
class AgentExam(Exam):
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class AgentContext:
    reference: Figures
    """What `sps` found."""
    attempt: Callable[[], Awaitable[Run]]
    """Sets the agent to work."""
    withheld: bool = False
    """Whether the exact figures would give a rare class's count away."""


def metrics(settings: Settings) -> list[Metric]:
    return [AGREEMENT]


def prepare(settings: Settings, inputs: Inputs) -> AgentExam:
    return AgentExam(slots=results.SLOTS, settings=settings, public=True)  # its rows name figures, and no patient


async def run(exam: AgentExam, context: AgentContext) -> AsyncIterator[Observations | Exhibit]:
    done, reference = await context.attempt(), context.reference
    yield Observations(results.rows_of(done, reference), caveats=list(results.caveats_of(done, reference)))
    for table in results.tables_of(done, reference, exam.settings.agent.name, context.withheld):
        yield table
