"""Scratch installations. They take no setting from the environment, so they reach none of the user's stores."""

import io
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, TypeVar, cast

import yaml
from pypdf import PdfReader

from compliance.records.events import Decision
from compliance.seal.certificates import load_sealer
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


class Bench(ExitStack):
    """One run's scratch folder, and what has been done in it."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="vigil-selfcheck-")))
        self._done: dict[object, object] = {}

    def once(self, work: Callable[["Bench"], T]) -> T:
        """Several cases look at one piece of work. If it raised, it fails them all."""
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

    def __init__(self, bench: Bench, model: str) -> None:
        self.model, self.folder = model, Path(mkdtemp(dir=bench.folder))
        shutil.copytree(bench.once(_keys), self.folder / "home" / "keys")
        self.installation = bench.installation(self.folder / "home")

    def write_plan(self, plan: Mapping[str, Any]) -> Path:
        # One framework, since the whole clause map is a third of a dossier's drawing time.
        return self._write("plan.yaml", {"intended_use": "Checks vigil.", "frameworks": ["hipaa"], **plan})

    def approve(self, plan: Mapping[str, Any]) -> None:
        approve(self.installation, check_plan(self.write_plan(plan)), by=BY)

    def version(self, number: str, **facts: object) -> Path:
        return self._write(f"version-{number}.yaml", {"version": number, "simulated": True, **facts})

    def audit(self, version: Path, *, again: str | None = None) -> Decision:
        audit = self._conduct(version, Observer(), again)
        decision = self.installation.history(self.model).decision(audit)
        assert decision
        return decision

    def interrupt(self, version: Path, after: str) -> None:
        with suppress(_Interrupted):
            self._conduct(version, _StopAfter(after))

    def decide(self, version: Path) -> Decision:
        """An audit short of its dossier, which would take longer than all the rest."""
        self.interrupt(version, "Decide")
        return self.installation.history(self.model).decisions[-1]

    def dossier(self, decision: Decision) -> bytes:
        return self.installation.vault.read(self.installation.history(self.model).current_copy(decision.audit))

    def evidence(self, decision: Decision) -> bytes:
        return self.installation.vault.read(self.installation.history(self.model).seals[decision.audit].evidence)

    def alerts(self, decision: Decision) -> list[Alert]:
        with self.installation.database.reading() as connection:
            return [alert for alert in outbox.listed(connection) if alert.audit == decision.audit]

    def _conduct(self, version: Path, observer: Observer, again: str | None = None) -> str:
        with fetch(self.installation, str(version)) as submission:
            audit = enqueue(
                self.installation, submission, self.installation.history(self.model), again=bool(again), reason=again
            )
        run_audit(self.installation, self.model, audit, observer)
        return audit

    def _write(self, name: str, content: Mapping[str, Any]) -> Path:
        (path := self.folder / name).write_text(yaml.safe_dump({"model": self.model, **content}), "utf-8")
        return path


def figures(decision: Decision, audit: str, *names: str) -> list[float | None]:
    return [decision.assessment.metrics[f"{audit}.{name}"].value for name in names]


def pages_of(pdf: bytes) -> list[str]:
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def _keys(bench: Bench) -> Path:
    load_sealer(keys := bench.folder / "keys")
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
