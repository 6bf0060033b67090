"""What machines ask of the service: its health, its metrics for Prometheus, and MLflow's webhook."""

import base64
import hmac
import time
from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from evidence.errors import VigilError
from evidence.stores.database import now
from flows.alerts import incidents
from vigil.health import ServiceMetrics, read_metrics, troubles
from vigil.portal.access import PUBLIC, TheInstallation
from vigil.portal.asking import READ

router = APIRouter()


@router.get("/healthz", dependencies=[PUBLIC])
def health(installation: TheInstallation) -> JSONResponse:
    """The service's state. Only a lost database is a 503: a restart mends no other trouble."""
    try:
        with installation.database.reading() as connection:
            return JSONResponse({"status": "degraded" if troubles(connection, installation.settings) else "ok"})
    except VigilError:
        return JSONResponse({"status": "down"}, 503)


@router.get("/metrics", dependencies=[READ])
def metrics(installation: TheInstallation) -> Response:
    registry = CollectorRegistry()
    registry.register(_Figures(read_metrics(installation)))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Figures(Collector):
    """The metrics for Prometheus. No label holds a name, so the number of series is fixed."""

    def __init__(self, figures: ServiceMetrics) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        figures = self._figures
        yield CounterMetricFamily("vigil_decisions", "Audits decided.", figures.decisions)
        yield CounterMetricFamily("vigil_dossiers", "Dossiers filed.", figures.dossiers)
        yield CounterMetricFamily("vigil_alerts", "Alerts raised.", figures.alerts)
        yield GaugeMetricFamily("vigil_alerts_undelivered", "Alerts that an address still lacks.", figures.undelivered)
        yield GaugeMetricFamily("vigil_alerts_unacknowledged", "Alerts not acknowledged.", figures.unacknowledged)
        yield GaugeMetricFamily("vigil_audits_under_way", "Audits taken in and not filed.", len(figures.under_way))
        oldest = max(((now() - at).total_seconds() for at in figures.under_way), default=0)
        yield GaugeMetricFamily("vigil_oldest_audit_seconds", "The age of the oldest of those.", oldest)
        lasting = GaugeMetricFamily("vigil_troubles", "Lasting troubles of the monitoring itself.", labels=["kind"])
        for kind in (*get_args(incidents.Kind), "delivery"):
            lasting.add_metric([kind], figures.troubles[kind])
        yield lasting
        for name, meaning, at in (
            ("last_poll", "When the registry last answered a poll.", figures.last_poll),
            ("certificate_expiry", "When the seal's certificate expires.", figures.certificate_expires),
        ):
            if at:
                yield GaugeMetricFamily(f"vigil_{name}_timestamp_seconds", meaning, at.timestamp())


FRESH = 300
"""Seconds by which a delivery's time may differ from ours."""


@router.post("/hooks/mlflow", dependencies=[PUBLIC])
async def mlflow_hook(request: Request, installation: TheInstallation) -> JSONResponse:
    """Wake the poll. Nothing in the body is believed, so a repeat does no harm."""
    if (secret := installation.settings.webhook_secret) is None:
        return _refusal(403, "Webhooks are off. Set VIGIL_WEBHOOK_SECRET, and give MLflow the same secret.")
    body = await request.body()  # the guard limits its size
    delivery, sent, signature = (
        request.headers.get(f"X-MLflow-{name}", "").encode("latin-1")
        for name in ("Delivery-Id", "Timestamp", "Signature")
    )
    expected = hmac.digest(secret.encode(errors="surrogateescape"), b".".join((delivery, sent, body)), "sha256")
    if not hmac.compare_digest(signature, b"v1," + base64.b64encode(expected)):
        return _refusal(401, "The signature does not match. MLflow's secret must equal VIGIL_WEBHOOK_SECRET.")
    if not (sent.isdigit() and len(sent) <= 12 and abs(time.time() - int(sent)) <= FRESH):
        return _refusal(400, f"The delivery's time is over {FRESH // 60} minutes from ours. Check both clocks.")
    request.app.state.wake()
    return JSONResponse({"status": "accepted"})


def _refusal(status: int, why: str) -> JSONResponse:
    return JSONResponse({"detail": why}, status)
