"""What a requirement is, how one is checked, and the scratch installations that it is checked on.

They take no setting from the environment, so they reach none of the user's stores.
"""

import io
import shutil
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, TypeVar, cast

import yaml
from pypdf import PdfReader

from compliance.records.events import Decision
from compliance.records.history import History
from compliance.reports.validation import Observed, RequirementResult, result_of
from compliance.seal.certificates import load_sealer
from evidence.errors import VigilError
from evidence.settings import Settings
from evidence.stores import outbox
from evidence.stores.outbox import Alert
from flows.installation import Installation
from flows.pipeline.intake import enqueue, fetch
from flows.pipeline.observer import Observer
from flows.pipeline.release_audit import run_audit
from vigil.plans.approve import approve, check_plan

T = TypeVar("T")
BY = "the self-check"


class Harness(ExitStack):
    """One run's scratch folder, and what has been done in it."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="vigil-selfcheck-")))
        self._done: dict[object, object] = {}

    def once(self, work: Callable[["Harness"], T]) -> T:
        """Do a piece of work once for all the cases that look at it. If it raised, it fails them all."""
        if work not in self._done:
            try:
                self._done[work] = work(self)
            except Exception as error:
                self._done[work] = error
        if isinstance(outcome := self._done[work], Exception):
            raise outcome
        return cast(T, outcome)

    def installation(self, home: Path, **settings: str) -> Installation:
        installation = Installation(Settings.from_environment({"VIGIL_HOME": str(home), **settings}))
        self.callback(installation.database.engine.dispose)
        return installation


class Scratch:
    """An empty installation for one model. It seals with a throwaway key, as its dossiers are about nothing real."""

    def __init__(self, run: Harness, model: str) -> None:
        self.model, self.folder = model, Path(mkdtemp(dir=run.folder))
        shutil.copytree(run.once(_keys), self.folder / "home" / "keys")
        self.installation = run.installation(self.folder / "home")

    @property
    def history(self) -> History:
        return self.installation.history(self.model)

    def write_plan(self, plan: Mapping[str, Any]) -> Path:
        # One framework, since the whole clause map is a third of a dossier's drawing time.
        return self._write("plan.yaml", {"intended_use": "Checks vigil.", "frameworks": ["hipaa"], **plan})

    def approve(self, plan: Mapping[str, Any]) -> None:
        approve(self.installation, check_plan(self.write_plan(plan)), by=BY)

    def version(self, number: str, **facts: object) -> Path:
        return self._write(f"version-{number}.yaml", {"version": number, "simulated": True, **facts})

    def audit(self, version: Path, *, again: str | None = None) -> Decision:
        audit = self._run(version, Observer(), again)
        decision = self.history.decision(audit)
        assert decision
        return decision

    def interrupt(self, version: Path, after: str) -> None:
        with suppress(_Interrupted):
            self._run(version, _StopAfter(after))

    def decide(self, version: Path) -> Decision:
        """An audit short of its dossier, which would take longer than all the rest."""
        self.interrupt(version, "Decide")
        return self.history.decisions[-1]

    def dossier(self, decision: Decision) -> bytes:
        return self.installation.vault.read(self.history.current_copy(decision.audit))

    def evidence(self, decision: Decision) -> bytes:
        return self.installation.vault.read(self.history.seals[decision.audit].evidence)

    def alerts(self, decision: Decision) -> list[Alert]:
        with self.installation.database.reading() as connection:
            return [alert for alert in outbox.listed(connection) if alert.audit == decision.audit]

    def _run(self, version: Path, observer: Observer, again: str | None = None) -> str:
        with fetch(self.installation, str(version)) as submission:
            audit = enqueue(self.installation, submission, self.history, again=bool(again), reason=again)
        run_audit(self.installation, self.model, audit, observer)
        return audit

    def _write(self, name: str, content: Mapping[str, Any]) -> Path:
        (path := self.folder / name).write_text(yaml.safe_dump({"model": self.model, **content}), "utf-8")
        return path


def figures(decision: Decision, audit: str, *names: str) -> list[float | None]:
    return [decision.assessment.metrics[f"{audit}.{name}"].value for name in names]


def pages_of(pdf: bytes) -> list[str]:
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def _keys(run: Harness) -> Path:
    load_sealer(keys := run.folder / "keys")
    return keys


class _Interrupted(Exception):
    pass


class _StopAfter(Observer):
    def __init__(self, stage: str) -> None:
        self._last = stage

    def stage(self, name: str, work: Callable[[], T]) -> T:
        result = work()
        if name == self._last:
            raise _Interrupted
        return result


@dataclass(frozen=True)
class KnownAnswer:
    """One observation, and what it must be."""

    name: str
    expected: str
    """Written down beforehand, and never worked out by the code that is checked."""
    observe: Callable[[Harness], object]


class Requirement:
    """Something that vigil must do, with its known answers. Quality records cite an `id`, so it keeps its meaning."""

    def __init__(self, id: str, statement: str, check: str, *cases: KnownAnswer) -> None:
        self.id, self.statement, self.check, self.cases = id, statement, check, cases


@dataclass(frozen=True)
class RiskArea:
    name: str
    risk: str
    requirements: tuple[Requirement, ...]


def check_requirement(area: RiskArea, requirement: Requirement, run: Harness) -> RequirementResult:
    readings = tuple(
        Observed(case=case.name, expected=case.expected, observed=_observed(case, run)) for case in requirement.cases
    )
    return RequirementResult(
        id=requirement.id,
        area=area.name,
        requirement=requirement.statement,
        check=requirement.check,
        readings=readings,
        result=result_of(readings),
    )


def refusal(attempt: Callable[[], object], because: str) -> str:
    """ "refused" or "accepted". A refusal for any other reason proves nothing, so it stays an error."""
    try:
        attempt()
    except VigilError as error:
        if because not in str(error):
            raise
        return "refused"
    return "accepted"


def refused(name: str, because: str, attempt: Callable[[Harness], object]) -> KnownAnswer:
    return KnownAnswer(name, "refused", lambda run: refusal(lambda: attempt(run), because))


def _observed(case: KnownAnswer, run: Harness) -> str:
    try:
        return _in_words(case.observe(run))
    except VigilError as error:
        cause = str(error).partition("\n")[0].replace(str(run.folder), "…")
        return f"Error: {cause}"
    except Exception as error:  # a library's message may name this machine's paths
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        return f"Error: {type(error).__name__} in {frame.f_globals.get('__name__')}, line {line}"


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value)) or "none"
    return "no value" if value is None else str(value)
