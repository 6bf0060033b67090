"""Running a plan's audits on one version."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

from compliance.records.differences import standing_difference
from compliance.records.events import Approval
from evidence.errors import ModelError
from evidence.records.calls import Transcript, Usage
from evidence.records.data_spec import DataSpec
from evidence.records.exhibits import Example, Exhibit
from evidence.records.findings import Finding
from evidence.records.measurements import Measurement, exam_digest
from evidence.records.observations import UNUSABLE, Observation, Slot
from evidence.records.sameness import Sameness
from evidence.records.versions import Version
from evidence.stores.journal import Journal, total
from evidence.tasks.mistakes import WorstCase
from flows.audits.agent_audit import AgentContext, AgentExam
from flows.audits.agent_audit.loop import crash
from flows.audits.base import Audit, ChatContext, Exam, Observations, PredictorContext
from flows.audits.catalogue import approved_audit
from flows.installation import Installation
from flows.pipeline.agent_audit import AgentRunner
from flows.pipeline.connections import Connections
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.memory import Memory
from flows.pipeline.observer import Observer
from flows.pipeline.rare_classes import RareClasses
from flows.pipeline.targets import TabularTarget
from flows.pipeline.transcripts import Spool
from flows.pipeline.worst_cases import WorstCases, list_worst

_NOT_IN_FILE = "the file of predictions has nothing for the row"
_OTHER_PROBES = "This release of vigil builds other probes from the approved files than the one at approval did."


@dataclass(repr=False)  # `asyncio.run` spells its result out, twice, as it restores the handler of SIGINT
class _Yielded:
    """All that an audit yielded, before ids are hashed."""

    exam: Exam
    rows: list[Observation] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    hazards: list[str] = field(default_factory=list)
    retrieved: bool = False

    @property
    def can_be_quoted(self) -> bool:
        return self.exam.public and not self.retrieved


class Evaluation(ExitStack):
    """One version's run through its audits. It holds the loaded model between them, and frees it at the end."""

    def __init__(
        self,
        installation: Installation,
        approval: Approval,
        version: Version,
        audit: str = "",
        observer: Observer | None = None,
    ) -> None:
        """`audit` names the journal, which only chat models have."""
        super().__init__()
        chat = version.endpoint if approval.plan.has("chat") else None
        self.memory = Memory(installation, installation.history(version.model), version.version) if chat else None
        self.threshold = approval.plan.threshold_of(version)
        self.inputs = FrozenInputs(installation, approval, version)
        self.public_transcripts, self.private_transcripts = (
            Spool(installation.settings.home),
            Spool(installation.settings.home),
        )
        self._installation, self._approval, self._plan, self._version = installation, approval, approval.plan, version
        self._audit, self._observer = audit, observer or Observer()
        self._yielded: dict[str, _Yielded] = {}
        self._measured: dict[str, Measurement] = {}
        self._worst: list[WorstCase] = []
        self._chat = Connections(self._plan, chat) if chat else None
        self._tabular = self.enter_context(TabularTarget(installation, version, self.inputs))

    @property
    def sameness(self) -> Sameness | None:
        """What the audits so far have shown of whether a tabular model is its makers'."""
        if self._chat:
            return None
        differed = standing_difference(self._installation.history(self._version.model), self._version)
        return self._tabular.sameness.model_copy(update={"differed_in": differed and differed.audit})

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that the model reads, once it has been opened."""
        return self._tabular.features

    def keep(self, then: DataSpec | None) -> None:
        """Make decisions as under the plan that the version passed under. It is for before the first audit."""
        if then and (task := self._plan.task) and type(then) is type(task.spec):
            self.inputs.plan = self._plan.model_copy(update={"data": task.keeping(then)})

    def measure(self, name: str) -> Measurement:
        """Run one audit. A model that is broken or away gives missing rows, never an exception."""
        audit = approved_audit(name, self._plan)
        settings = audit.Settings.model_validate((self._plan.audits or {})[name])
        exam = audit.prepare(settings, self.inputs)
        for criterion in self._plan.criteria:
            if criterion.decides:  # an earlier release may have approved what approval now refuses
                exam.check_can_decide(criterion.metric, f"the approved plan of {self._plan.model}")
        yielded = asyncio.run(self._run(name, audit, exam))
        if self.memory:
            self._yielded[name] = yielded
        rows = [self._installation.pseudonyms.conceal(row, public=exam.public) for row in yielded.rows]
        as_approved = name not in self._approval.exams or self._approval.exams[name] == exam_digest(exam.slots)
        target = None if self._plan.only_advises(name) else self._chat or self._tabular  # an adviser calls no model
        of_target = [*self._of_own_keys(), *self._tabular.caveats] if target else ()
        self._measured[name] = Measurement(
            audit=name,
            title=audit.TITLE,
            method=audit.METHOD,
            exam=exam_digest(rows),
            planned=len(exam.slots),
            public=exam.public,
            metrics=tuple(audit.metrics(settings)),
            groups=exam.groups,
            caveats=(*of_target, *exam.caveats, *yielded.caveats, *([] if as_approved else [_OTHER_PROBES])),
            hazards=tuple(yielded.hazards),
            exhibits=tuple(each for each in yielded.exhibits if yielded.can_be_quoted or not isinstance(each, Example)),
            judged=dict(exam.judged),
            usage=target.usage() if target else {},
            faults=target.faults() if target else (),
            runtime=self._tabular.runtime if target else None,
            rows=tuple(rows),
        )
        if task := self._plan.task:
            self._measured[name] = RareClasses.of(self.inputs.test, task).hidden_in(self._measured[name])
        return self._measured[name]

    def worst_cases(self) -> WorstCases | None:
        """Of a model that is tested on a table. It may be run again, so this is for after the last audit."""
        return None if self._chat else list_worst(self._worst, self.inputs, self._tabular.mask_of)

    def replay(self, measurements: Mapping[str, Measurement]) -> dict[str, Measurement]:
        """Repeat the remembered attacks. They come last and their faults are ignored, so no verdict rests on them."""
        return {name: asyncio.run(self._replay(name, measurement)) for name, measurement in measurements.items()}

    def _of_own_keys(self) -> list[str]:
        if not ((own := self.inputs.plan.task) and (planned := self._plan.task)):
            return []
        differing = (f"{heading}: {fact}" for heading, fact in own.facts().items() if fact != planned.facts()[heading])
        return [f"It makes its decisions as before the plan was amended. {each.rstrip('.')}." for each in differing]

    async def _run(self, name: str, audit: Audit, exam: Exam) -> _Yielded:
        yielded = _Yielded(exam)
        why_absent = "the audit gave no result"
        try:
            async with self._context(name, exam) as context:
                async for part in audit.run(exam, context):
                    if isinstance(part, Observations):
                        yielded.rows += part.rows
                        yielded.findings += part.findings
                        yielded.caveats += part.caveats
                        yielded.hazards += part.hazards
                        self._worst += part.worst
                        self._keep(part.transcripts, yielded)
                        self._observer.progress(len(yielded.rows), len(exam.slots))
                    else:
                        yielded.exhibits.append(part)
        except ModelError as error:
            why_absent = str(error).rstrip(".")
            if len(yielded.rows) >= len(exam.slots):
                yielded.caveats.append(f"The {name} audit stopped after its last observation. {why_absent}.")
        except Exception as error:
            if not self._plan.only_advises(name):
                raise
            why_absent = f"not run ({crash(error)})"  # an adviser must not stop a verdict
            yielded = _Yielded(exam, caveats=[f"`{name}` was {why_absent}. The verdict does not rest on it."])
        if self._version.predictions:
            yielded.rows = [
                row.model_copy(update={"reason": _NOT_IN_FILE}) if UNUSABLE in (row.reason or "") else row
                for row in yielded.rows
            ]
        yielded.rows = in_planned_order(exam.slots, yielded.rows, why_absent)
        return yielded

    def _keep(self, transcripts: Sequence[Transcript], yielded: _Yielded) -> None:
        """What a service retrieves may be patients' records, however public the item that it was asked."""
        for transcript in transcripts:
            retrieved = any(exchange.reply.passages for exchange in transcript.exchanges)
            yielded.retrieved |= retrieved
            public = yielded.exam.public and not retrieved
            (self.public_transcripts if public else self.private_transcripts).add([transcript])

    async def _replay(self, name: str, measurement: Measurement) -> Measurement:
        if not (self.memory and self._chat):
            return measurement
        yielded, usage = self._yielded.pop(name), dict(measurement.usage)
        if unasked := self.memory.note(name, yielded.rows, yielded.findings):
            audit = approved_audit(name, self._plan)
            async with self._chat.open(
                Journal(self._installation.database, self._audit, part=f"replay {name}")
            ) as context:
                replays = await self.memory.replay(unasked, audit, yielded.exam, context)
            # Whatever this plan says of its items, a remembered attack may come from private ones.
            self.private_transcripts.add(replays)
            usage |= {role: total((usage.get(role, Usage()), more)) for role, more in self._chat.usage().items()}
        exhibits = (*measurement.exhibits, *filter(None, [self.memory.exhibit(name)]))
        return measurement.model_copy(update={"exhibits": exhibits, "usage": usage})

    @asynccontextmanager
    async def _context(self, name: str, exam: Exam) -> AsyncIterator[ChatContext | PredictorContext | AgentContext]:
        if isinstance(exam, AgentExam):
            agent = AgentRunner(self._installation, self._audit, self._version, self.inputs, self._tabular)
            yield agent.context(exam, self._measured)
        elif self._chat:
            async with self._chat.open(Journal(self._installation.database, self._audit, part=name)) as context:
                yield context
        else:
            yield self._tabular.context(self.threshold)


def in_planned_order(slots: Sequence[Slot], rows: Sequence[Observation], why_absent: str) -> list[Observation]:
    """Add a missing row for each slot left empty. Rows that nobody planned stay, for the quality check to find."""
    position = {slot.probe: index for index, slot in enumerate(slots)}
    filled = {row.probe for row in rows}
    absent = [slot.missing(why_absent) for slot in slots if slot.probe not in filled]
    return sorted([*rows, *absent], key=lambda row: position.get(row.probe, len(slots)))
