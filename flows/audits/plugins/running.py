"""A plug-in as an `Audit`. While a plan is checked its faults are raised; once it is approved they make it invalid."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict

from evidence.records import digest
from evidence.records.calls import Transcript
from evidence.records.capabilities import RUNNABLE_CLASSIFIER, Capability, suits
from evidence.records.exhibits import Exhibit, Table
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.plugins import Package, Plugin
from evidence.records.rare_labels import with_safe_labels
from flows.audits.base import ChatContext, Exam, Inputs, Observations, TabularContext
from flows.audits.cohort_rows import data_digest
from flows.audits.plugins.checking import ESTIMATORS, check_exam, check_metrics, check_row, check_shape
from flows.audits.plugins.finding import Fault, Offer, guarded, offers
from flows.audits.plugins.proxies import PluginInputs, with_proxy

_UNPREPARED = Slot(item="the exam", cluster="the exam", condition="not prepared", probe="not prepared")
_OF_KIND: dict[str, frozenset[Capability]] = {"tabular": RUNNABLE_CLASSIFIER, "chat": frozenset({"chat"})}
"""What a plug-in requires, by the `KIND` that it declares."""
_WORDING = {"title", "meaning", "unit"}


@dataclass(frozen=True, kw_only=True)
class _Prepared(Exam):
    """`slots` are those of `theirs`, in its order, with probes that vigil has made safe to pair on."""

    theirs: Exam
    metrics: Sequence[Metric]
    audit: "Installed"


@dataclass(frozen=True, kw_only=True)
class _Unprepared(Exam):
    why: str


class Installed:
    """A plug-in as its package now has it. Everything here may raise `Fault`."""

    def __init__(self, name: str, offer: Offer) -> None:
        self.name = name
        self._audit, self.package = offer.load()
        with guarded("its import"):
            check_shape(self._audit)
        self.TITLE: str = self._audit.TITLE
        self.METHOD: str = self._audit.METHOD
        self.REQUIRES: frozenset[Capability] = _OF_KIND[self._audit.KIND] | {
            "named",
            *getattr(self._audit, "NEEDS", ()),
        }
        self.Settings: type[BaseModel] = self._audit.Settings

    def record(self, settings: BaseModel) -> Plugin:
        return Plugin(
            package=self.package, title=self.TITLE, method=self.METHOD, metrics=tuple(self.declared(settings))
        )

    def metrics(self, settings: BaseModel) -> list[Metric]:
        return [_current(metric) for metric in self.declared(settings)]

    def declared(self, settings: BaseModel) -> list[Metric]:
        """A package names what is to be estimated, and vigil picks the estimator."""
        with guarded("`metrics`"):
            metrics = list(self._audit.metrics(settings))
            check_metrics(self.name, metrics, self._audit.OUTCOMES)
        return metrics

    def prepare(self, settings: BaseModel, inputs: Inputs) -> Exam:
        metrics, tabular = self.declared(settings), "table" in self.REQUIRES
        subgroups, data = (inputs.test.subgroups, data_digest(self.name, inputs)) if tabular else (None, self.name)
        with guarded("`prepare`"):
            theirs = self._audit.prepare(settings, copies := PluginInputs(inputs))
            check_exam(theirs, metrics, subgroups)
            # Versions are paired on probes, and "row 7" is another probe under other code, settings or data.
            salt = digest(self.package, settings.model_dump(mode="json"), data, inputs.seed, copies.files_read)
            slots = theirs.slots if tabular else with_safe_labels(theirs.slots, theirs.groups)
            return _Prepared(
                slots=tuple(slot.model_copy(update={"probe": f"{salt}/{slot.probe}"}) for slot in slots),
                calls=int(theirs.calls),
                tokens=int(theirs.tokens),
                groups=theirs.groups,
                caveats=tuple(f"The {self.name} audit's authors say: {each}" for each in theirs.caveats),
                warnings=theirs.warnings,
                theirs=theirs,
                metrics=metrics,
                audit=self,
            )

    async def run(
        self, exam: _Prepared, context: ChatContext | TabularContext
    ) -> AsyncIterator[Observations | Exhibit]:
        """Nothing is passed on until it has ended well: a fault after the last row makes all of them suspect."""
        context, target = with_proxy(context)
        owed = {slot.probe: slot for slot in exam.theirs.slots}
        ours = dict(zip(owed, exam.slots, strict=True))
        rows, transcripts, tables = list[Observation](), dict[str, Transcript](), list[Table]()
        with guarded("`run`"):
            async for part in self._audit.run(exam.theirs, context):
                if isinstance(part, Observation):
                    check_row(part, owed.pop(part.probe, None), exam.metrics, self._audit.OUTCOMES)
                    result = part.model_dump(include={"status", "reason", "outcome", "value", "transcript"})
                    rows.append(Observation(**dict(ours[part.probe]), **result))
                elif isinstance(part, Transcript):
                    transcripts[part.digest] = part
                elif isinstance(part, Table):
                    tables.append(Table.model_validate(dict(part)))
                else:
                    raise Fault("yielded something other than an `Observation`, a `Table` or a `Transcript`")
        if any(row.transcript not in transcripts for row in rows if row.transcript is not None):
            raise Fault("yielded a row that names a transcript which it did not yield")
        # One that reads the training table may be about nothing else.
        if not (target.asked or "train" in self.REQUIRES) and any(row.status == "ok" for row in rows):
            raise Fault("gave outcomes, but never called the model")
        missing = 1 - sum(row.status == "ok" for row in rows) / len(exam.slots)
        # Rows may rest on unequal numbers of calls, so the two shares need only be alike.
        if target.unanswered and (not missing or target.unanswered / target.asked > 2 * missing + 0.01):
            raise Fault("marked too few rows as missing, for the calls that the model left unanswered")
        yield Observations(rows, list(transcripts.values()))
        for table in tables:
            yield table


class Approved:
    """A plug-in as a plan has it. If it is absent, changed or at fault, every row that it owes is missing."""

    class Settings(BaseModel):
        model_config = ConfigDict(extra="allow")

    def __init__(self, name: str, plugin: Plugin, offered: frozenset[Capability]) -> None:
        self.REQUIRES = _OF_KIND["chat" if "chat" in offered else "tabular"]
        self.TITLE = f"{plugin.title} (from {plugin.package.name})"
        self.METHOD = f"In the words of the package {plugin.package}, as approved: {plugin.method}"
        self._name, self._plugin = name, plugin

    def metrics(self, settings: BaseModel) -> list[Metric]:
        return [_current(metric) for metric in self._plugin.metrics]

    def prepare(self, settings: BaseModel, inputs: Inputs) -> Exam:
        ran = self._plugin.package
        try:
            audit = Installed(self._name, _offer(self._name, self._plugin))
            ran = audit.package
            with guarded("reading the approved settings"):
                own = audit.Settings.model_validate(settings.model_dump())
            fits = suits(audit.REQUIRES, self.REQUIRES)
            if not fits or _meanings(audit.declared(own)) != _meanings(self._plugin.metrics):
                raise Fault("no longer defines the metrics that were approved")
            if ran.code != self._plugin.package.code:
                raise Fault("is not the code that was approved, so approve the plan again")
            exam = audit.prepare(own, inputs)
        except Fault as fault:
            exam = _Unprepared(slots=(_UNPREPARED,), why=_reason(ran, fault))
        return replace(exam, caveats=(*self._origin(ran), *exam.caveats))

    async def run(
        self, exam: _Prepared | _Unprepared, context: ChatContext | TabularContext
    ) -> AsyncIterator[Observations | Exhibit]:
        if isinstance(exam, _Unprepared):
            yield Observations([_UNPREPARED.missing(exam.why)])
            return
        try:
            async for part in exam.audit.run(exam, context):
                yield part
        except Fault as fault:
            yield Observations([slot.missing(_reason(exam.audit.package, fault)) for slot in exam.slots])

    def _origin(self, ran: Package) -> list[str]:
        approved = self._plugin.package
        caveats = [
            f"The {self._name} audit is not vigil's own: it comes from the package {ran}. vigil judged its "
            "observations, cannot vouch for how they were made, and counts them as evidence for no clause."
        ]
        if ran.version != approved.version:
            caveats.append(f"The plan was approved with {approved}, but version {ran.version} was installed.")
        return caveats


def is_installed(name: str, plugin: Plugin) -> bool:
    """Whether a plug-in is installed, with the code that was approved."""
    try:
        return Installed(name, _offer(name, plugin)).package.code == plugin.package.code
    except Fault:
        return False


def _offer(name: str, plugin: Plugin) -> Offer:
    """Another package that has taken the name since is not the one approved."""
    for offer in offers().get(name, ()):
        if offer.package == plugin.package.name:
            return offer
    raise Fault("is not installed")


def _reason(package: Package, fault: Fault) -> str:
    return f"the audit from {package} {fault}"


def _current(metric: Metric) -> Metric:
    """With the estimator that a new decision must use."""
    return metric.model_copy(update={"estimator": ESTIMATORS[metric.estimator]})


def _meanings(metrics: Sequence[Metric]) -> dict[str, dict[str, Any]]:
    return {metric.name: metric.model_dump(exclude=_WORDING) for metric in metrics}
