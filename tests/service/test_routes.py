import base64
import hashlib
import hmac
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from evidence.stores.outbox import Notice
from flows.alerts import incidents
from tests.support.portal import empty_site, stranger, with_token
from vigil.portal.app import create_app

BODY = b'{"entity": "model_version", "action": "created"}'


def signed(secret="s3cret", age=0, sent=None):
    sent = sent or str(int(time.time()) - age)
    signature = base64.b64encode(hmac.new(secret.encode(), f"d1.{sent}.".encode() + BODY, hashlib.sha256).digest())
    return {"X-MLflow-Delivery-Id": "d1", "X-MLflow-Timestamp": sent, "X-MLflow-Signature": f"v1,{signature.decode()}"}


def test_only_a_fresh_signed_webhook_wakes_the_poll(tmp_path):
    woken = []
    client = stranger(create_app(empty_site(tmp_path, webhook_secret="s3cret"), wake=lambda: woken.append(1)))
    for status, headers, body in (
        (401, {}, BODY),
        (401, signed("another"), BODY),
        (401, signed(), BODY + b" "),
        (401, signed() | {"X-MLflow-Delivery-Id": "d2"}, BODY),
        (401, signed() | {"X-MLflow-Signature": "é".encode("latin-1")}, BODY),
        (400, signed(age=400), BODY),
        (400, signed(age=-400), BODY),
        (400, signed(sent="soon"), BODY),
        (413, signed(), BODY * 10_000),
    ):
        assert client.post("/hooks/mlflow", content=body, headers=headers).status_code == status
    assert woken == []
    assert [client.post("/hooks/mlflow", content=BODY, headers=signed()).status_code for _ in range(2)] == [200, 200]
    assert len(woken) == 2


@pytest.mark.parametrize("settings", [{}, {"webhook_secret": " "}])
def test_without_a_secret_every_webhook_is_refused(tmp_path, settings):
    client = stranger(create_app(empty_site(tmp_path, **settings), wake=pytest.fail))
    response = client.post("/hooks/mlflow", content=BODY, headers=signed(""))
    assert (response.status_code, "VIGIL_WEBHOOK_SECRET" in response.text) == (403, True)


def test_health_and_metrics_show_a_trouble_and_no_name(tmp_path):
    installation = empty_site(tmp_path)
    app = create_app(installation)
    assert stranger(app).get("/healthz").json() == {"status": "ok"}
    incidents.report(installation, "overdue", Notice("canary", ""), subject="canary", model="canary")
    assert stranger(app).get("/healthz").json() == {"status": "degraded"}
    assert stranger(app).get("/metrics").status_code == 401
    text = with_token(app, "viewer").get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {(sample.name, *sample.labels.values()): sample.value for sample in samples if sample.value} == {
        ("vigil_alerts_total",): 1,
        ("vigil_alerts_undelivered",): 1,
        ("vigil_alerts_unacknowledged",): 1,
        ("vigil_troubles", "overdue"): 1,
        ("vigil_troubles", "delivery"): 1,
    }
    assert "canary" not in text
