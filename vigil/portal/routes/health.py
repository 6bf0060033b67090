"""What load balancers and Prometheus ask. No label holds a name, so the number of series is fixed."""

from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from evidence.errors import VigilError
from evidence.stores.database import now
from flows.alerts import incidents
from vigil.health.metrics import ServiceMetrics, read_metrics, troubles
from vigil.portal.access import PUBLIC, TheInstallation
from vigil.portal.asking import READ

router = APIRouter()


@router.get("/healthz", dependencies=[PUBLIC])
def health(installation: TheInstallation) -> JSONResponse:
    """Only a lost database is a 503: a restart mends no other trouble, and the portal is where people see them."""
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
    def __init__(self, vitals: ServiceMetrics) -> None:
        self._vitals = vitals

    def collect(self) -> Iterator[Metric]:
        vitals = self._vitals
        yield CounterMetricFamily("vigil_decisions", "Audits decided.", vitals.decisions)
        yield CounterMetricFamily("vigil_dossiers", "Dossiers filed.", vitals.dossiers)
        yield CounterMetricFamily("vigil_alerts", "Alerts raised.", vitals.alerts)
        yield GaugeMetricFamily("vigil_alerts_undelivered", "Alerts that an address still lacks.", vitals.undelivered)
        yield GaugeMetricFamily("vigil_alerts_unacknowledged", "Alerts not acknowledged.", vitals.unacknowledged)
        yield GaugeMetricFamily("vigil_audits_under_way", "Audits taken in and not filed.", len(vitals.under_way))
        oldest = max(((now() - at).total_seconds() for at in vitals.under_way), default=0)
        yield GaugeMetricFamily("vigil_oldest_audit_seconds", "The age of the oldest of those.", oldest)
        lasting = GaugeMetricFamily("vigil_troubles", "Lasting troubles of the monitoring itself.", labels=["kind"])
        for kind in (*get_args(incidents.Kind), "delivery"):
            lasting.add_metric([kind], vitals.troubles[kind])
        yield lasting
        for name, meaning, at in (
            ("last_poll", "When the registry last answered a poll.", vitals.last_poll),
            ("certificate_expiry", "When the seal's certificate expires.", vitals.certificate_expires),
        ):
            if at:
                yield GaugeMetricFamily(f"vigil_{name}_timestamp_seconds", meaning, at.timestamp())
