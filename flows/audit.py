"""The audit as a Prefect flow: one task for each audit and stage.

Prefect stores parameters and error messages in clear, so it is given only names and ids. Nothing is cached or
persisted there either: an audit resumes from vigil's own stores. It does write a failed flow's exception to a file,
whatever it is told, so every flow asks for JSON, which holds the message alone. A pickle would hold a refused value.
"""

from collections.abc import Callable
from contextvars import ContextVar

from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from compliance.gate import wording
from compliance.records.events import Decision
from evidence.errors import CrashError, VigilError
from flows.installation import Installation
from flows.pipeline.observer import Observer, Result
from flows.pipeline.release_audit import run_audit
from flows.workers.handover import work, worker_installation

caller: ContextVar[tuple[Installation, Observer] | None] = ContextVar("caller", default=None)
"""Set by a caller in this process. A worker has none, and reads its settings from the environment."""


class _Tasks(Observer):
    def __init__(self, inner: Observer) -> None:
        self._inner = inner

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        results: list[Result] = []  # handed over beside Prefect, which would walk through every observation

        @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
        def run() -> None:
            try:
                results.append(self._inner.stage(name, work))
            except VigilError:
                raise
            except Exception as error:
                raise CrashError(f"{type(error).__name__} in the stage “{name}”") from error

        run()
        return results[0]

    def progress(self, done: int, total: int) -> None:
        self._inner.progress(done, total)


@flow(
    name="vigil-audit",
    flow_run_name="{model} version {version} ({audit})",
    persist_result=False,
    result_serializer="json",
)
def audit_flow(model: str, version: str, audit: str) -> None:
    """Measure a model version, judge it against its plan, file the sealed dossier and send any alert."""
    try:
        _run(model, audit)
    except Exception as error:
        if isinstance(error, VigilError | CrashError) or is_prefects(error):
            raise
        raise CrashError(f"{type(error).__name__} between the stages") from error


def is_prefects(error: Exception) -> bool:
    """A stage's errors come as `VigilError` or `CrashError`, so these are about Prefect's own server."""
    return type(error).__module__.startswith(("prefect", "httpx"))


def _run(model: str, audit: str) -> None:
    if called := caller.get():
        installation, observer = called
        run_audit(installation, model, audit, _Tasks(observer))
    else:
        installation = worker_installation()
        work(installation, model, audit, _Tasks(Observer()))
    if decision := installation.history(model).decision(audit):
        _summarise(decision)


def _summarise(decision: Decision) -> None:
    rows = [
        {
            "metric": ruling.criterion.metric,
            "limit": wording.requirement(ruling),
            "found": wording.finding(ruling),
            "outcome": wording.outcome(ruling),
        }
        for ruling in decision.assessment.rulings
    ]
    create_table_artifact(rows, key=f"audit-{decision.audit}", description=f"Verdict: {decision.verdict}")
