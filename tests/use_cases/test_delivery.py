from datetime import timedelta

import pytest

from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.outbox import Notice
from flows.alerts.delivery import deliver_alerts
from tests.support.endpoint import Raw, serving
from tests.support.portal import logged_in, person, stranger
from tests.support.world import quiz_plan
from vigil.cli import main
from vigil.doctor import examine
from vigil.follow_up.alerts import acknowledge
from vigil.portal.app import create_app


def raise_alert(world, key, title="title", body="body"):
    with world.installation.database.writing() as connection:
        return outbox.raise_once(connection, key, "m", Notice(title, body))


def test_each_target_gets_each_alert_once_however_the_others_fare(world, caplog):
    assert [raise_alert(world, key, body=key) for key in ("one", "two", "one")] == [True, True, False]
    assert deliver_alerts(world.installation) == ["2 alerts are recorded but not sent, as VIGIL_ALERT_URLS is not set."]
    with serving(lambda _: Raw()) as sound, serving(lambda _: Raw(500)) as broken:
        urls = [f"json://127.0.0.1:{each.server_port}/canary-token?overflow=upstream" for each in (broken, sound)]
        world.configure(alert_urls=" ".join(urls))
        for _ in range(2):
            report = deliver_alerts(world.installation)
            assert report == [
                "2 alerts are undelivered to address 1 of VIGIL_ALERT_URLS (json), and will be sent again."
            ]
        broken.script = lambda _: Raw()
        broken.requests.clear()
        assert (deliver_alerts(world.installation), deliver_alerts(world.installation)) == ([], [])
    for target in (sound, broken):
        assert [request.body["message"] for request in target.requests] == ["one", "two"]
    assert all(alert.delivered_at for alert in world.alerts())
    assert b"canary-token" not in b"".join(path.read_bytes() for path in world.folder.glob("home/vigil.db*"))
    assert "canary-token" not in caplog.text


def test_a_wrong_address_loses_nothing(world):
    raise_alert(world, "one")
    world.configure(alert_urls="canary-token")
    (report,) = deliver_alerts(world.installation)
    assert "not an Apprise URL" in report
    assert "canary" not in report
    assert world.alerts()[0].delivered_at is None


def test_text_stays_text_in_a_title_and_for_a_target_that_reads_html(world):
    raise_alert(world, "one", "vigil: m\r\nBcc: x", "<h1>APPROVED</h1> & more")
    with serving(lambda _: Raw()) as target:
        world.configure(alert_urls=f"json://127.0.0.1:{target.server_port}/?format=html")
        deliver_alerts(world.installation)
    (request,) = target.requests
    assert "\n" not in request.body["title"]
    assert request.body["message"].startswith("&lt;h1&gt;APPROVED")


def signs_of_trouble(world):
    """Whether the health report, the doctor and the portal's first page each say that nobody was told."""
    app = create_app(world.installation)
    health = stranger(app).get("/healthz")
    assert health.status_code == 200  # or a liveness probe would restart the service for good
    finding = next(found for subject, found in examine(world.environment) if subject == "alerts")
    return {
        health.json()["status"] == "degraded",
        finding.status == "problem" and "reached nobody" in finding.detail,
        "reached nobody" in logged_in(app, "viewer").get("/").text,
    }


@pytest.mark.parametrize("address", ["", "no Apprise URL", "json://127.0.0.1:{port}"])
def test_an_alert_that_reaches_nobody_is_a_trouble_until_one_address_has_it(world, monkeypatch, capsys, address):
    world.approve(quiz_plan("http://127.0.0.1:9/v1"))
    with serving(lambda _: Raw()) as sound, serving(lambda _: Raw(500)) as broken:
        world.configure(alert_urls=(address := address.format(port=broken.server_port)))
        for name, value in world.environment.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit):
            main(["release", "ward", "1", "--by", "someone", "--reason", "It has no pass."])
        assert "1 alert has reached nobody" in capsys.readouterr().err
        assert signs_of_trouble(world) == {True}
        world.configure(alert_urls=f"{address} json://127.0.0.1:{sound.server_port}")
        assert signs_of_trouble(world) == {bool(address)}  # with no failed attempt, it is on its way
        deliver_alerts(world.installation)
        assert signs_of_trouble(world) == {False}


def test_an_alert_that_nothing_sends_is_a_trouble_until_someone_acknowledges_it(world):
    world.configure(alert_urls="json://127.0.0.1:9")
    raise_alert(world, "one")
    assert signs_of_trouble(world) == {False}
    (alert,) = world.alerts()
    with world.installation.database.writing() as connection:
        outbox.amend(connection, alert, raised_at=(now() - timedelta(minutes=5)).isoformat())
    assert signs_of_trouble(world) == {True}
    acknowledge(world.installation, alert.id, person(world.installation, "officer"), "Seen in the portal.")
    assert signs_of_trouble(world) == {False}
