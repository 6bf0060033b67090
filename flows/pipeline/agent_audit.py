"""What the pipeline gives the agent audit: a check of its plan, a sandboxed agent, and an alert if it disagrees."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from compliance.estimators.catalogue import Estimators
from compliance.plan import Plan
from evidence.data.documents import Document
from evidence.errors import InputError, ModelError
from evidence.records.calls import Predictor
from evidence.records.endpoints import Endpoint
from evidence.records.measurements import Measurement
from evidence.records.observations import Observation
from evidence.records.versions import ModelFormat, ServedModel, Version
from evidence.stores.journal import Journal
from evidence.stores.outbox import Notice
from flows.audits import agent_audit, sps
from flows.audits.agent_audit import results
from flows.audits.agent_audit.loop import BASH, Rules, Run, Task, work
from flows.audits.agent_audit.report import COMPONENTS, TOTAL, Figures, disagreements
from flows.audits.agent_audit.sandbox import sandbox_problem
from flows.audits.agent_audit.task import ModelFile, build_task
from flows.audits.catalogue import ADVISORY
from flows.installation import Installation
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.targets import TabularTarget
from registry.runtimes.chat.tools import open_tool_model
from registry.runtimes.tabular import ChildModel

NAME = "agent_audit"


def check_agent(plan: Plan, document: Document) -> list[str]:
    """Raise `InputError` if the plan misuses an advisory audit, or its agent could never run. Return warnings."""
    for index, criterion in enumerate(plan.criteria):
        if (name := criterion.metric.partition(".")[0]) in ADVISORY:
            cause = f"`{name}` advises a person and decides nothing"
            raise InputError(document.place("criteria", index, "metric"), cause, "Remove this criterion.")
    if not ADVISORY.issuperset(plan.advisory):
        cause = "an audit itself declares whether it only advises"
        raise InputError(document.place("advisory"), cause, "Remove this key. For a warning, use `action: warn`.")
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
class AgentRunner:
    """Sets an agent to work on one version's model file and data."""

    installation: Installation
    audit: str
    version: Version
    inputs: FrozenInputs
    target: TabularTarget

    def context(self, exam: agent_audit.AgentExam, earlier: Mapping[str, Measurement]) -> agent_audit.AgentContext:
        """`earlier` are the measurements so far, among them that of `sps`."""
        reference, withheld = reference_of(earlier["sps"].rows), bool(earlier["sps"].rounded)
        return agent_audit.AgentContext(
            reference=reference, attempt=lambda: self._attempt(exam.settings, reference), withheld=withheld
        )

    async def _attempt(self, settings: agent_audit.Settings, reference: Figures) -> Run:
        installation, plan, artifact = self.installation, self.inputs.plan, self.version.artifact
        if artifact is None or artifact.format == "python_function":
            return Run(detail="the version has no model file to hand over")
        if not reference:
            return Run(detail="`sps` gave no whole score to compare with")
        try:
            if problem := await sandbox_problem():
                return Run(detail=f"the sandbox does not work: {problem}")
            loaded = self.target.for_audit()
            if artifact.all_rounds or (self.target.runtime and self.target.runtime.python):
                return Run(detail="MLflow serves the model otherwise than an agent would load its file")
            model = model_file(loaded, installation.kept(artifact.sha256, "the model"), artifact.format)
            score = sps.Settings.model_validate((plan.audits or {})["sps"])
            task = build_task(model, self.inputs.test, self.inputs.train, score, settings)
            endpoint = plan.endpoint(settings.agent.url) or Endpoint(url=settings.agent.url)
            journal = Journal(installation.database, self.audit, part=NAME)
            run = await attempt(settings.agent, endpoint, task, settings, journal, installation.settings.private_paths)
            for name, data in results.artifacts_of(run).items() if run.conversation else ():
                installation.replace(artifact_key(self.audit, name), data)
        except InputError as error:
            return Run(detail=f"{error.place}: {error.cause}")
        return run


async def attempt(
    agent: ServedModel,
    endpoint: Endpoint,
    task: Task,
    rules: Rules,
    journal: Journal | None = None,
    hidden: Sequence[Path] = (),
) -> Run:
    """One run of an agent on a task, in a sandbox that cannot see the `hidden` folders."""
    async with open_tool_model(agent, endpoint, [BASH], journal) as model:
        return await work(model, task, rules, hidden)


def model_file(loaded: Predictor, data: bytes, model_format: ModelFormat) -> ModelFile:
    if not isinstance(loaded, ChildModel):
        raise ModelError("The model was not loaded from a file.")
    if len(loaded.scored) > 1:
        raise ModelError("The score is the sum of several classes, and the method is for one.")
    return ModelFile(data, model_format, loaded.features, loaded.own_names, loaded.scored[0], loaded.feed)


def reference_of(rows: Sequence[Observation]) -> Figures:
    """All five figures of `sps`, or none if it lacks a row or a figure."""
    found = {metric.name: Estimators().estimate(metric, rows).value for metric in sps.metrics(sps.Settings())}
    figures = {name: value for name in (TOTAL, *COMPONENTS) if (value := found[f"sps.{name}"]) is not None}
    return figures if len(figures) > len(COMPONENTS) and all(row.status == "ok" for row in rows) else {}


def disagreement_alerts(audit: str, version: Version, measurements: Mapping[str, Measurement]) -> dict[str, Notice]:
    """The alert, by its key, if the agent's figures differ from vigil's."""
    rows = measurements[NAME].rows if NAME in measurements else ()
    ours, theirs = (
        {row.item: row.value for row in rows if row.condition == condition and row.value is not None}
        for condition in (results.REFERENCE, results.REPORTED)
    )
    if not disagreements(theirs, ours):
        return {}
    lines = (measurements[NAME].caveats[0], f"To read the agent's work: vigil agent show {audit}", f"Audit: {audit}")
    title = f"vigil: {version.model} version {version.version}: the second auditor disagrees"
    return {f"second auditor {audit}": Notice(title, "\n".join(lines), audit)}


def artifact_key(audit: str, name: str) -> str:
    return f"agent-runs/{audit}/{name}.json"
