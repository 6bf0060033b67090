"""Real use in the portal and its API."""

import gzip
from datetime import timedelta

import numpy as np
import pytest

from evidence.errors import InputError
from evidence.stores.database import now
from flows.pipeline.monitoring.run import monitor
from tests.support.field_feed import HEADER, MODEL, approve_monitoring, day, row, send
from tests.support.portal import empty_site, logged_in, person, with_token, words
from tests.support.world import World
from vigil.portal import sending
from vigil.portal.app import create_app
from vigil.queries import overview
from vigil.release import release, withdraw

FIELD = f"/models/{MODEL}/versions/1/field"
BATCHES = f"/api/v1{FIELD}/batches"


def concerns(client):
    return [(each["kind"], each["text"]) for each in client.get("/api/v1/overview").json()["concerns"]]


def test_a_token_sends_batches_and_hears_why_one_is_refused(tmp_path, monkeypatch):
    installation = empty_site(tmp_path)
    approve_monitoring(installation)
    client = with_token(create_app(installation))
    batch = HEADER + row(1, time=f"{day(3):%m/%d/%Y} 10:00")

    taken = client.post(BATCHES, content=batch, params={"dates": "month-first"}).json()
    refused = client.post(BATCHES, content=HEADER + row(2) + row(3, score="Canary"))
    monkeypatch.setattr(sending, "UNPACKED_LIMIT", 1000)

    assert (taken["batch"], taken["counts"]["predictions"]) == (1, 1)
    assert (refused.status_code, refused.json()["place"]) == (400, "the batch, line 3, column `score`")
    assert "Canary" not in refused.text
    assert "over the limit" in client.post(BATCHES, content=gzip.compress((batch + row(2) * 99).encode())).text
    assert (
        client.post(BATCHES, content=b"x", headers={"Content-Length": str(sending.BATCH_LIMIT + 1)}).status_code == 413
    )
    assert client.post(BATCHES, files={"file": batch}).status_code == 415
    assert client.post(BATCHES, content=batch, params={"query": "SELECT 1"}).status_code == 400
    (batch,) = client.get(BATCHES).json()["items"]
    assert (batch["by"].split()[:2], batch["channel"]) == (["engineer", "(token"], "API")


@pytest.fixture(scope="module")
def app(tmp_path_factory, development_keys):
    """A model that has come to flag half of all patients, where a fifth is the limit."""
    installation = World(tmp_path_factory.mktemp("field"), development_keys).installation
    approve_monitoring(installation, criteria=[{"metric": "field.alert_rate", "at_most": 0.2}], owner="<b>The lead</b>")
    release(installation, MODEL, "1", by="the test", reason="A vendor's model.")
    scores = np.linspace(0, 1, 400)
    send(
        installation, HEADER + "".join(row(n, time=day(1 + n % 20), score=each, mrn=n) for n, each in enumerate(scores))
    )
    send(installation, "id,sepsis\n1,0\n2,1\nstray,1\n")
    monitor(installation, MODEL, "1")
    return create_app(installation)


def test_pages_and_api_show_what_arrived_and_what_was_found(app):
    client = logged_in(app, "viewer")
    [deployment] = client.get(f"/api/v1/models/{MODEL}/field").json()
    [audit] = client.get(f"/api/v1{FIELD}/audits").json()["items"]
    [trend] = client.get(f"/api/v1{FIELD}/trends").json()

    assert [deployment["holdings"][key] for key in ("predictions", "outcomes", "orphans")] == [400, 2, 1]
    assert (audit["verdict"], audit["unmet"], deployment["latest"]) == ("fail", ["field.alert_rate"], audit)
    assert trend["metric"]["title"] == "Alert rate by row"
    assert (trend["at_most"], trend["points"][0]["estimate"]["value"]) == (0.2, 0.5)
    for path in (f"/models/{MODEL}", FIELD):
        text = client.get(path).text
        assert (f"/audits/{audit['audit']}" in text, "<b>The lead" in text) == (True, False)
        assert "<figure" not in text  # one window is no trend
    assert "Batch 2" in client.get(f"{FIELD}/batches").text
    assert client.get(FIELD.replace("/1/", "/2/")).status_code == 404


def test_a_failure_in_use_is_said_wherever_go_live_is_decided(app):
    client = logged_in(app, "officer")
    for path in (f"/models/{MODEL}/versions/1", f"/models/{MODEL}/go-live?version=1"):
        assert "This version has failed in use" in client.get(path).text
    assert "has failed in use" not in words(client.get(f"/models/{MODEL}/go-live?version=2"))


def test_failure_and_then_silence_need_attention(app, monkeypatch):
    client = logged_in(app, "viewer")
    assert [each for each in concerns(client) if each[0] not in ("alerts", "delivery")] == [
        ("field", "Version 1 failed its latest monitoring audit.")
    ]
    assert "Failing in use" in client.get("/").text

    monkeypatch.setattr(overview, "now", lambda: now() + timedelta(7))
    silences = " ".join(text for kind, text in concerns(client) if kind == "monitoring")
    assert "its latest prediction on record is from" in silences
    assert "no monitoring audit covers the days after" in silences


def test_a_version_that_failed_in_use_goes_back_only_with_a_reason(app):
    installation = app.state.installation
    officer = person(installation, "officer", "returning")
    withdraw(installation, MODEL, "1", by=officer)
    with pytest.raises(InputError, match="it failed in use"):
        release(installation, MODEL, "1", by=officer)
    assert 'name="reason"' in logged_in(app, "officer").get(f"/models/{MODEL}/go-live?version=1").text
    assert release(installation, MODEL, "1", by=officer, reason="The feed was at fault.").reason
