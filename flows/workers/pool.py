"""A Prefect deployment, as the place where audits are queued for workers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from evidence.errors import ServiceError
from evidence.stores.database import now

_START_LIMIT = timedelta(minutes=5)
"""From a worker taking a run to the flow reaching vigil's database."""


class WorkPool:
    """The `Pool` of one Prefect deployment."""

    def __init__(self, deployment: str) -> None:
        self._deployment = deployment

    def submit(self, model: str, version: str, audit: str, key: str) -> str:
        with _client() as client:
            try:
                deployment = client.read_deployment_by_name(self._deployment)
            except ObjectNotFound:
                remedy = "Run `prefect deploy` with deployments/prefect.yaml, or mend VIGIL_DEPLOYMENT."
                raise ServiceError(f"Prefect has no deployment {self._deployment}.\n{remedy}") from None
            parameters = {"model": model, "version": version, "audit": audit}
            run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters, idempotency_key=key)
            return str(run.id)

    def fate(self, flow_run: str) -> str | None:
        with _client() as client:
            try:
                state = client.read_flow_run(UUID(flow_run)).state
            except ObjectNotFound:
                return "its flow run was deleted"
        if state is None or state.is_scheduled():
            return None
        if state.is_final():
            return f"its flow run ended as {state.name}. {(state.message or '')[:400]}".strip()
        return f"its flow run is stuck in {state.name}" if now() - state.timestamp > _START_LIMIT else None

    def abandon(self, flow_run: str) -> None:
        with suppress(ServiceError), _client() as client:
            state = client.read_flow_run(UUID(flow_run)).state
            if state and not state.is_final():
                client.set_flow_run_state(UUID(flow_run), Crashed(message="Its worker was lost."), force=True)


@contextmanager
def _client() -> Iterator[SyncPrefectClient]:
    try:
        with get_client(sync_client=True) as client:
            yield client
    except ServiceError:
        raise
    except Exception as error:  # whatever its HTTP library raises; the message may hold the address's password
        problem = f"The Prefect server does not answer, or refused a request ({type(error).__name__})."
        raise ServiceError(f"{problem}\nCheck PREFECT_API_URL and PREFECT_API_AUTH_STRING.") from None
