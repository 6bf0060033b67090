"""MLflow's webhook. It only wakes the poll, so nothing in its body is believed, and a repeat does no harm."""

import base64
import hmac
import time

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from vigil.portal.access import PUBLIC, TheInstallation

FRESH = 300
"""Seconds by which a delivery's time may differ from ours."""

router = APIRouter()


@router.post("/hooks/mlflow", dependencies=[PUBLIC])
async def mlflow_hook(request: Request, installation: TheInstallation) -> JSONResponse:
    if (secret := installation.settings.text("WEBHOOK_SECRET")) is None:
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
