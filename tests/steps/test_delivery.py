from evidence.stores import outbox
from evidence.stores.outbox import Notice
from flows.steps.follow_up.delivery import deliver_alerts
from tests.support.endpoint import Raw, serving


def raise_alert(world, key, title="title", body="body"):
    with world.site.database.writing() as connection:
        return outbox.raise_once(connection, key, "m", Notice(title, body))


def test_each_target_gets_each_alert_once_however_the_others_fare(world, caplog):
    assert [raise_alert(world, key, body=key) for key in ("one", "two", "one")] == [True, True, False]
    assert deliver_alerts(world.site) == ["2 alerts are recorded but not sent, as VIGIL_ALERT_URLS is not set."]
    with serving(lambda _: Raw()) as sound, serving(lambda _: Raw(500)) as broken:
        urls = [f"json://127.0.0.1:{each.server_port}/canary-token?overflow=upstream" for each in (broken, sound)]
        world.configure(alert_urls=" ".join(urls))
        for _ in range(2):
            report = deliver_alerts(world.site)
            assert report == [
                "2 alerts are undelivered to address 1 of VIGIL_ALERT_URLS (json), and will be sent again."
            ]
        broken.script = lambda _: Raw()
        broken.requests.clear()
        assert (deliver_alerts(world.site), deliver_alerts(world.site)) == ([], [])
    for target in (sound, broken):
        assert [request.body["message"] for request in target.requests] == ["one", "two"]
    assert all(alert.delivered_at for alert in world.alerts())
    assert b"canary-token" not in b"".join(path.read_bytes() for path in world.folder.glob("home/vigil.db*"))
    assert "canary-token" not in caplog.text


def test_a_wrong_address_loses_nothing(world):
    raise_alert(world, "one")
    world.configure(alert_urls="canary-token")
    (report,) = deliver_alerts(world.site)
    assert "not an Apprise URL" in report
    assert "canary" not in report
    assert world.alerts()[0].delivered_at is None


def test_text_stays_text_in_a_title_and_for_a_target_that_reads_html(world):
    raise_alert(world, "one", "vigil: m\r\nBcc: x", "<h1>APPROVED</h1> & more")
    with serving(lambda _: Raw()) as target:
        world.configure(alert_urls=f"json://127.0.0.1:{target.server_port}/?format=html")
        deliver_alerts(world.site)
    (request,) = target.requests
    assert "\n" not in request.body["title"]
    assert request.body["message"].startswith("&lt;h1&gt;APPROVED")
