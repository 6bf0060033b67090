"""The pipeline's stages as Prefect tasks, and keeping patient data out of Prefect's records.

Prefect stores a flow's parameters and each error's message in clear. So a flow is given only names and ids, and an
error reaches Prefect as its type alone, while the error itself goes round Prefect to the caller. Nothing is cached or
persisted there: work resumes from vigil's own stores. Prefect does write a failed flow's exception to a file, whatever
it is told, so every flow asks for JSON, which holds the message alone.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic

from prefect import task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from compliance.gate import wording
from compliance.records.events import Decision
from evidence.errors import CrashError, ServiceError, VigilError, full_disk_explained
from flows.installation import Installation
from flows.pipeline.observer import Observer, Result
from flows.workers.handover import WrongDatabase, worker_installation

RETRY_DELAYS = [1.0, 4.0, 15.0]
"""Seconds before each further attempt at a stage that met an outage. A longer outage is left to the next poll."""

UNSTORED: dict[str, Any] = {"persist_result": False, "result_serializer": "json"}
"""The options of every flow."""


@dataclass
class Caller:
    """Whoever starts a flow in this process, and gets its errors. A worker's flow has none."""

    installation: Installation
    observer: Observer
    errors: list[Exception] = field(default_factory=list)


caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


class Failed(Exception):
    """Stands in for an error in Prefect's records, and names only its type."""


class Outage(Failed):
    """Stands in for a `ServiceError`, which is worth another attempt."""


def run_stages(work: Callable[[Installation, Observer], Result]) -> Result:
    """The body of a flow: `work`, with an observer that makes each of its stages a task."""
    # Prefect is the only way for a worker that cannot reach vigil's stores to say why.
    call = caller.get() or Caller(_Withheld(worker_installation, [], told=VigilError)(), Observer())
    return _Withheld(partial(work, call.installation, _Tasks(call.observer)), call.errors, told=WrongDatabase)()


def summarise(decision: Decision | None) -> Decision | None:
    """Attach a decision's criteria to the flow run as a table, with the figures that the dossier shows."""
    if decision:
        rows = [
            {
                "metric": result.criterion.metric,
                "limit": wording.requirement(result),
                "found": wording.finding(result),
                "outcome": wording.outcome(result),
            }
            for result in decision.assessment.rulings
        ]
        create_table_artifact(rows, key=f"audit-{decision.audit}", description=f"Verdict: {decision.verdict}")
    return decision


class _Withheld(Generic[Result]):
    """Work whose errors are put in `errors`, and raised as `Failed` unless they are of the kind that may be `told`."""

    def __init__(self, work: Callable[[], Result], errors: list[Exception], told: type[Exception] = Failed) -> None:
        self._work, self._errors, self._told = work, errors, told

    def __call__(self) -> Result:
        try:
            with full_disk_explained():
                return self._work()
        except self._told:
            raise
        except Exception as error:
            self._errors.append(error)
            raise (Outage if isinstance(error, ServiceError) else Failed)(type(error).__name__) from None


def _met_an_outage(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, Outage)


@task(cache_policy=NO_CACHE, persist_result=False, retry_condition_fn=_met_an_outage)
def _stage(work: Callable[[], Any]) -> Any:
    return work()


class _Tasks(Observer):
    def __init__(self, inner: Observer) -> None:
        self._inner = inner

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        errors: list[Exception] = []
        named = _stage.with_options(
            name=name, task_run_name=name, retries=len(RETRY_DELAYS), retry_delay_seconds=RETRY_DELAYS
        )
        try:
            result: Result = named(_Withheld(partial(self._inner.stage, name, work), errors))
            return result
        except Failed:
            error = errors[-1]
        if isinstance(error, VigilError):
            raise error
        raise CrashError(f"{type(error).__name__} in the stage “{name}”") from error

    def progress(self, done: int, total: int) -> None:
        self._inner.progress(done, total)
