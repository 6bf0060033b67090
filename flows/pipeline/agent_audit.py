"""The agent's audit within a plan: what the plan must say, the sitting, the alert, and the papers that it leaves."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from compliance.estimators.catalogue import Estimators
from compliance.plan import Plan
from evidence.data.documents import Document
from evidence.errors import InputError, ModelError
from evidence.records.calls import TabularModel
from evidence.records.endpoints import Endpoint
from evidence.records.exhibits import Exhibit
from evidence.records.measurements import Measurement, exam_digest
from evidence.records.observations import Observation
from evidence.records.versions import ModelFormat, ServedModel, Version
from evidence.settings import Settings
from evidence.stores.journal import Journal
from evidence.stores.outbox import Notice
from flows.audits import agent_audit, sps
from flows.audits.agent_audit import results
from flows.audits.agent_audit.loop import BASH, Rules, Run, Task, crash, work
from flows.audits.agent_audit.report import COMPONENTS, TOTAL, Figures, disagreements
from flows.audits.agent_audit.sandbox import sandbox_problem
from flows.audits.agent_audit.task import ModelFile, set_task
from flows.audits.base import Observations
from flows.installation import Installation
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.targets import TabularTarget
from registry.runtimes.chat.tools import open_tool_user

NAME = "agent_audit"


@runtime_checkable
class _Loaded(Protocol):
    own_names: Sequence[str]
    positive: int


def check_agent(plan: Plan, document: Document) -> list[str]:
    """Raise `InputError` if the plan's `agent_audit` could never run. Return warnings."""
    for index, criterion in enumerate(plan.criteria):
        if criterion.metric.partition(".")[0] == NAME:
            cause = f"`{NAME}` advises a person and decides nothing"
            raise InputError(document.place("criteria", index, "metric"), cause, "Remove this criterion.")
    if NAME not in (plan.audits or ()):
        return []
    agent = document.read(agent_audit.Settings, "audits", NAME).agent
    if "sps" not in (plan.audits or ()):
        raise InputError(document.place("audits", NAME), "the agent is compared with `sps`", "Add `sps` to `audits`.")
    place, endpoint = document.place("audits", NAME, "agent", "url"), plan.endpoint(agent.url)
    if plan.endpoints and endpoint is None:
        raise InputError(place, "the agent's address is not among `endpoints`", "List it there, as data go to it.")
    if endpoint and endpoint.service:
        raise InputError(place, "a `service` cannot carry tool calls", "Give an OpenAI-compatible endpoint.")
    if problem := asyncio.run(sandbox_problem()):
        return [f"`{NAME}` cannot run on this machine, as the sandbox does not work: {problem}."]
    return []


@dataclass(frozen=True)
class SecondOpinion:
    installation: Installation
    audit: str
    version: Version
    inputs: FrozenInputs
    target: TabularTarget

    def measure(self, score: Measurement) -> Measurement:
        """`score` is the same sitting's `sps`. Nothing raises, since an adviser must not stop a verdict."""
        try:
            return asyncio.run(self._measure(reference_of(score.rows)))
        except Exception as error:
            why = f"not run ({crash(error)})"
            rows = [slot.missing(why) for slot in results.SLOTS]
            return _measurement(Observations(rows, caveats=[results.NO_OPINION.format(why)]), ())

    async def _measure(self, reference: Figures) -> Measurement:
        settings = agent_audit.Settings.model_validate((self.inputs.plan.audits or {})[NAME])
        exam = agent_audit.prepare(settings, self.inputs)
        context = agent_audit.AgentContext(reference=reference, attempt=lambda: self._attempt(settings, reference))
        seen, exhibits = Observations(()), list[Exhibit]()
        async for part in agent_audit.run(exam, context):
            if isinstance(part, Observations):
                seen = part
            else:
                exhibits.append(part)
        return _measurement(seen, exhibits)

    async def _attempt(self, settings: agent_audit.Settings, reference: Figures) -> Run:
        installation, plan, artifact = self.installation, self.inputs.plan, self.version.artifact
        if artifact is None:
            return Run(detail="the version has no model file to hand over")
        if not reference:
            return Run(detail="`sps` gave no whole score to compare with")
        try:
            if problem := await sandbox_problem():
                return Run(detail=f"the sandbox does not work: {problem}")
            with self.target.lend() as loaded:
                model = model_file(loaded, installation.kept(artifact.sha256, "the model"), artifact.format)
            score = sps.Settings.model_validate((plan.audits or {})["sps"])
            task = set_task(model, self.inputs.test, self.inputs.train, score, settings)
            endpoint = plan.endpoint(settings.agent.url) or Endpoint(url=settings.agent.url)
            journal = Journal(installation.database, self.audit, part=NAME)
            run = await attempt(settings.agent, endpoint, task, settings, journal, folders_of(installation.settings))
            for name, data in results.papers_of(run).items() if run.conversation else ():
                installation.replace(paper_key(self.audit, name), data)
        except InputError as error:
            return Run(detail=f"{error.place}: {error.cause}")
        return run


def _measurement(seen: Observations, exhibits: Sequence[Exhibit]) -> Measurement:
    """The rows name figures and no patient, so there is no id to hash."""
    return Measurement(
        audit=NAME,
        title=agent_audit.TITLE,
        method=agent_audit.METHOD,
        exam=exam_digest(seen.rows),
        planned=len(results.SLOTS),
        metrics=(agent_audit.AGREEMENT,),
        caveats=tuple(seen.caveats),
        exhibits=tuple(exhibits),
        rows=tuple(seen.rows),
    )


async def attempt(
    agent: ServedModel,
    endpoint: Endpoint,
    task: Task,
    rules: Rules,
    journal: Journal | None = None,
    hidden: Sequence[Path] = (),
) -> Run:
    async with open_tool_user(agent, endpoint, [BASH], journal) as user:
        return await work(user, task, rules, hidden)


def folders_of(settings: Settings) -> list[Path]:
    return [settings.home, *map(Path, (settings.vault_url, settings.workspace_url, settings.registry_url))]


def model_file(loaded: TabularModel, data: bytes, model_format: ModelFormat) -> ModelFile:
    if not isinstance(loaded, _Loaded):
        raise ModelError("The model was not loaded from a file.")
    return ModelFile(data, model_format, loaded.features, loaded.own_names, loaded.positive)


def reference_of(rows: Sequence[Observation]) -> Figures:
    """All five figures of `sps`, or none if it lacks a row or a figure."""
    found = {metric.name: Estimators().estimate(metric, rows).value for metric in sps.metrics(sps.Settings())}
    figures = {name: value for name in (TOTAL, *COMPONENTS) if (value := found[f"sps.{name}"]) is not None}
    return figures if len(figures) > len(COMPONENTS) and all(row.status == "ok" for row in rows) else {}


def disagreement_notice(audit: str, version: Version, measurements: Mapping[str, Measurement]) -> Notice | None:
    rows = measurements[NAME].rows if NAME in measurements else ()
    ours, theirs = (
        {row.item: row.value for row in rows if row.condition == condition and row.value is not None}
        for condition in (results.REFERENCE, results.REPORTED)
    )
    if not disagreements(theirs, ours):
        return None
    lines = (measurements[NAME].caveats[0], f"To read the agent's work: vigil agent show {audit}", f"Audit: {audit}")
    title = f"vigil: {version.model} version {version.version}: the second auditor disagrees"
    return Notice(title, "\n".join(lines), audit)


def paper_key(audit: str, name: str) -> str:
    return f"agent-runs/{audit}/{name}.json"
