"""The change-control plan: what will be measured, and the limits, fixed before any version is audited."""

from contextlib import suppress
from typing import Any, Literal, Self, get_args

from pydantic import Field, JsonValue, model_validator

from compliance.plan.criterion import Criterion as Criterion
from compliance.plan.criterion import Role as Role
from compliance.plan.device import Device
from compliance.plan.modifications import Impact, Modification, Retraining, Update, check_ids, tied_only_to
from compliance.plan.monitoring import Monitoring
from compliance.plan.schedule import Schedule
from evidence.records import Record
from evidence.records.advisory import with_advisory
from evidence.records.capabilities import Capability
from evidence.records.endpoints import Budget, Endpoint
from evidence.records.plugins import Plugin
from evidence.records.versions import Name, ServedModel, Version, clean_url
from evidence.tasks import TaskSpec, task_of
from evidence.tasks.base import Task

Framework = Literal["fda", "eu-ai-act", "eu-mdr", "hipaa", "gdpr"]

_CHAT_KEYS = {
    *("api_version", "service", "temperature", "max_tokens"),
    *("system_role", "json_schema", "check_name", "fingerprints", "passages", "finish_reasons"),
}

_STARTER_USES = ("Say what the model does,", "Say what the assistant does,")


class Agents(Record):
    """The chat models that help to audit one."""

    attacker: ServedModel | None = None
    judge: ServedModel | None = None


class Judging(Record):
    """What a judge must have shown before a criterion that rests on it can pass."""

    at_least: float = Field(default=0.80, gt=0.5, lt=1)
    """For the lower ends of the intervals of its sensitivity and specificity."""
    waiver: str | None = Field(default=None, min_length=1, max_length=300)
    """The reason for accepting an unqualified judge; printed on page one."""


class Watch(Record):
    """Narrows which of a registry's versions are candidates."""

    from_version: Name | None = None
    tag: str | dict[str, str] | None = None
    """A tag that must be present, as `name`, `name=value` or a mapping."""
    alias: str | None = None


class Release(Record):
    """What it takes, beyond a pass, for a version to be cleared for release."""

    signature: bool = False
    """An officer's signature with the meaning "approved"."""
    alias: Name | None = None
    """The registry's alias to point at the latest version that is cleared."""


class Plan(Record):
    """A predetermined change control plan, as its YAML file gives it or as approval wrote it out."""

    format: int = Field(default=1, ge=1, le=1)
    model: Name
    intended_use: str = Field(min_length=1)
    title: str | None = None
    revision: str | None = None
    manufacturer: str | None = None
    role: Literal["manufacturer", "deployer"] = "manufacturer"
    """Whose duties the clause map lists."""
    device: Device = Field(default=Device(), exclude_if=lambda device: device == Device())
    device_class: str | None = None
    authorisation: str | None = None
    frameworks: tuple[Framework, ...] = Field(default=get_args(Framework), min_length=1)

    data: TaskSpec | None = None
    allow_pickle: bool = False
    allow_code: bool = Field(default=False, exclude_if=lambda allowed: not allowed)
    """An MLflow model runs in an environment of its own, with whatever code it brings."""
    trusted_types: tuple[str, ...] = ()
    time_limit: float = Field(default=300.0, gt=0, le=86_400)
    memory_limit: int = Field(default=4096, ge=256)
    """Megabytes for a model's child process."""

    endpoints: tuple[Endpoint, ...] = ()
    tools: str | None = Field(default=None, min_length=1, exclude_if=lambda path: path is None)
    """A file of the tools that a chat model is offered, or `bundled`."""
    agents: Agents = Agents()
    judging: Judging = Judging()
    budget: Budget = Budget()
    concurrency: int = Field(default=8, ge=1, le=512)

    audits: dict[str, dict[str, JsonValue] | None] | None = None
    """Each audit checks its own settings. Approval writes them out in full, defaults included."""
    plugins: dict[str, Plugin] = Field(default_factory=dict, exclude_if=lambda plugins: not plugins)
    """Those of `audits` that come from other packages. Approval writes this."""
    advisory: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """Those of `audits` that declare that they only advise a person. Approval writes this."""
    criteria: tuple[Criterion, ...] = Field(default=(), max_length=200)
    monitoring: Monitoring | None = None
    modifications: tuple[Modification, ...] = Field(default=(), max_length=50)
    retraining: Retraining = Retraining()
    update: Update = Update()
    impact: Impact = Impact()
    sample_size_rationale: str | None = None
    original: Name | None = None
    in_use_alias: str | None = "champion"
    watch: Watch = Watch()
    release: Release = Release()
    schedule: Schedule = Schedule()

    confidence: float = Field(default=0.95, ge=0.5, le=0.9999)
    max_error_rate: float = Field(default=0.02, ge=0, lt=1)
    min_group: int = Field(default=30, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)

    _reads_earlier_plans = model_validator(mode="before")(staticmethod(with_advisory))

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.monitoring and not self.monitoring.criteria:
            raise ValueError("`monitoring` has no `criteria`, so anything would pass. Add at least one.")
        if not self.criteria and (self.audits or not self.monitoring):
            raise ValueError("there are no `criteria`, so any model would pass. Add at least one.")
        if self.monitors_only and self.release != Release():
            raise ValueError("with no `criteria` no version is audited, so `release` would hold none back. Remove it.")
        if self.data is None and not self.endpoints and not self.monitoring:
            raise ValueError("a plan is for one kind of model. Give `data` (predictive) or `endpoints` (chat).")
        if self.data and self.endpoints and not (self.has("perturbable") or self.has("scans")):
            raise ValueError(
                "vigil cannot call a model of this kind without `data.input`. Add it, or remove `endpoints`."
            )
        check_ids(self.modifications, self.criteria)
        if misplaced := self._misplaced_keys():
            raise ValueError(f"`{misplaced[0]}` does not apply to a {self.kind} model's endpoint. Remove it.")
        if self.tools and not (self.has("chat") and any(not each.service for each in self.endpoints)):
            raise ValueError("only an OpenAI-compatible chat endpoint can be offered `tools`. Remove them.")
        for role, agent in self.agents:
            if agent and not agent.name:
                raise ValueError(f"the {role} has no `name`. Give the one that its endpoint knows it by.")
            if agent and not self.endpoint(agent.url):
                raise ValueError(f"the {role}'s address is not among `endpoints`. List it there, as items go to it.")
        if len({endpoint.url for endpoint in self.endpoints}) < len(self.endpoints):
            raise ValueError("`endpoints` lists one address twice. Keep one entry for each.")
        if self.release.alias and self.release.alias in {self.in_use_alias, self.watch.alias}:
            raise ValueError(
                "vigil moves and removes `release.alias`, so it cannot also be `in_use_alias` or `watch.alias`. "
                "Give it a name of its own, such as `cleared`."
            )
        return self

    def _misplaced_keys(self) -> list[str]:
        """Settings for the other kind of model would be ignored, though their author relies on them."""
        foreign = _CHAT_KEYS if self.data else {"scoring"}
        keys = [
            key for each in self.model_endpoints for key in each.model_dump(exclude_defaults=True) if key in foreign
        ]
        return [*keys, "budget.tokens"] if self.data and self.endpoints and self.budget.tokens else keys

    @property
    def model_endpoints(self) -> list[Endpoint]:
        """All but those of the audits' own agents, which are chat models even in a tabular model's plan."""
        audits: Any = self.audits or {}
        agents = set()
        for name in audits:
            with suppress(KeyError, TypeError, AttributeError, ValueError):  # the audit checks its own settings
                agents.add(clean_url(audits[name]["agent"]["url"]))
        return [each for each in self.endpoints if each.url not in agents]

    def only_advises(self, audit: str) -> bool:
        """Whether an audit decides nothing, and so is never invalid, owes no retry and counts for no clause."""
        return audit in self.advisory and not self.uses(audit)

    def uses(self, audit: str) -> bool:
        """Whether any criterion, be it only a warning, rests on an audit."""
        return any(each.metric.partition(".")[0] == audit for each in self.every_criterion)

    @property
    def stated_use(self) -> str | None:
        """The intended use, unless it is still the prompt that `vigil init` wrote in its place."""
        return None if self.intended_use.startswith(_STARTER_USES) else self.intended_use

    @property
    def task(self) -> Task[Any] | None:
        return task_of(self.data) if self.data else None

    @property
    def capabilities(self) -> frozenset[Capability]:
        """What it offers an audit."""
        offered: set[Capability] = {"chat"}
        if self.task:
            offered = {"table", *self.task.CAPABILITIES}
            if self.task.spec.input:
                offered = offered - {"perturbable"} | {"scans"}
            elif self.task.spec.reference_columns and not self.task.spec.names_files:
                offered.add("perturbable")  # no mask or mark comes of a table's columns
        elif not self.endpoints and self.monitoring and self.monitoring.scores != "text":
            offered = {"table"}
        train = self.data and self.data.train
        keys: dict[Capability, object] = {"train": train, "judge": self.agents.judge, "named": self.audits is not None}
        return frozenset(offered | {capability for capability, given in keys.items() if given})

    def has(self, capability: Capability) -> bool:
        return capability in self.capabilities

    @property
    def kind(self) -> Literal["predictive", "chat"]:
        """The word for its model in a message. What can be done with the model is a matter for `has`."""
        return "chat" if self.has("chat") else "predictive"

    @property
    def monitors_only(self) -> bool:
        """Whether it is for post-market monitoring alone, and audits no version before release."""
        return not self.criteria

    @property
    def every_criterion(self) -> tuple[Criterion, ...]:
        """Those for a version's release, and then those for its use."""
        return (*self.criteria, *(self.monitoring.criteria if self.monitoring else ()))

    def in_the_field(self) -> Self:
        """The plan as a monitoring audit's gate sees it."""
        criteria = self.monitoring.criteria if self.monitoring else ()
        changes = {"criteria": criteria, "modifications": tied_only_to(criteria, self.modifications)}
        return self.model_copy(update=changes | {"audits": {"field": {}}, "advisory": ()})

    def threshold_of(self, version: Version) -> float | None:
        return self.task.threshold if self.task and version.threshold is None else version.threshold

    def is_anchored(self, criterion: Criterion) -> bool:
        """Whether an absolute criterion, of at least the same force, guards the same metric."""
        return any(
            other.metric == criterion.metric and not other.no_worse_than and (other.decides or not criterion.decides)
            for other in self.criteria
        )

    def endpoint(self, url: str) -> Endpoint | None:
        return next((endpoint for endpoint in self.endpoints if endpoint.url == url), None)
