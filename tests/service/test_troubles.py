"""Alerts about the monitoring itself: one for each episode."""

import sys
import threading
from contextlib import contextmanager
from datetime import timedelta

import psutil
import pytest

from evidence.errors import ServiceError
from evidence.stores.database import now
from flows.pipeline import runs
from flows.pipeline.observer import Observer, Recorder, progress_of
from registry.sources.folder import FolderRegistry
from tests.support.processes import wait_for
from tests.support.world import quiz_plan
from vigil import health
from vigil.health import read_metrics
from vigil.service import supervisor
from vigil.service.jobs import Job, Schedule

URL = "http://127.0.0.1:9/v1"


def states(world):
    return [(alert.title.removeprefix("vigil: "), alert.resolved_at is not None) for alert in world.alerts()]


def test_a_registry_that_stays_away_alerts_once_for_each_outage(world, monkeypatch):
    def away(*_):
        raise ServiceError("It does not answer.")

    def outage(*minutes):
        with monkeypatch.context() as patch:
            patch.setattr(FolderRegistry, "versions", away)
            for passed in minutes:
                patch.setattr("flows.alerts.incidents.now", lambda passed=passed: now() + timedelta(minutes=passed))
                with pytest.raises(ServiceError):
                    world.watch()
        during = states(world)
        world.watch()
        return during

    assert outage(0, 4) == []
    assert outage(0, 6, 60) == [("the registry cannot be read", False)]
    assert outage(0, 6) == [("the registry cannot be read", True), ("the registry cannot be read", False)]
    assert read_metrics(world.installation).last_poll


def test_each_poll_points_the_release_alias_and_a_refusal_alerts_once(world, monkeypatch):
    def refuse(_, model):
        asked.append(model)
        raise ServiceError("The token is read-only.")

    asked = []
    monkeypatch.setattr("vigil.service.polling.point_alias", refuse)
    world.configure(outage_minutes=0)
    for model, release in (("ward", {"alias": "cleared"}), ("other", {})):
        world.approve(quiz_plan(URL, model=model, release=release, watch={"from_version": "2"}))
        world.register(model, "1", endpoint={"url": URL, "name": model})
    assert (world.watch(), world.watch(), asked) == ([], [], ["ward", "ward"])
    assert states(world) == [("ward: the release alias could not be set", False)]


def test_an_unfinished_audit_shows_its_progress_and_becomes_overdue(world, monkeypatch):
    world.approve(quiz_plan(URL))
    _, audit = world.enqueue(world.ward("1", URL))
    recorder = Recorder(world.installation, audit, Observer())
    assert progress_of(world.installation, audit) is None
    recorder.stage("Measure", lambda: recorder.progress(7, 100))
    found = progress_of(world.installation, audit)
    assert (found.stage, found.done, found.total) == ("Measure", 7, 100)
    for hours, alerts in ((5, 0), (7, 1), (70, 1)):
        monkeypatch.setattr(health, "now", lambda hours=hours: now() + timedelta(hours=hours))
        health.check_overdue(world.installation)
        assert states(world) == [("ward version 1: audit overdue", False)] * alerts
    with world.installation.database.writing() as connection:
        runs.end(connection, audit)
    recorder.stage("Send alerts", lambda: None)
    health.check_overdue(world.installation)
    assert (states(world), progress_of(world.installation, audit)) == ([("ward version 1: audit overdue", True)], None)


def test_the_certificate_alerts_a_month_before_it_expires_and_when_it_is_unusable(world, monkeypatch):
    health.check_certificate(world.installation)
    expires = read_metrics(world.installation).certificate_expires
    for days, alerts in ((31, 0), (29, 1), (1, 1)):
        monkeypatch.setattr(health, "now", lambda days=days: expires - timedelta(days=days))
        health.check_certificate(world.installation)
        assert states(world) == [("the seal's certificate is about to expire", False)] * alerts
    world.configure(seal_pkcs12=world.folder / "absent.p12")
    health.check_certificate(world.installation)
    assert states(world)[1:] == [("the seal's certificate cannot be used", False)]


def test_a_failing_job_alerts_without_its_message_and_stops_no_other(world):
    def broken(_):
        raise KeyError("Mrs Canary")

    world.configure(outage_minutes=0)
    often, seldom = [], []
    schedule = Schedule(
        world.installation, [Job("x", 0, broken), Job("a", 0, often.append), Job("b", 3600, seldom.append)]
    )
    for _ in range(3):
        schedule.run_due()
    assert (len(often), len(seldom), states(world)) == (3, 1, [("the job “x” keeps failing", False)])
    assert "Canary" not in str(world.alerts())


@contextmanager
def supervising(world, script):
    """With a scripted child, which notes its process id and arguments at each start."""
    starts, stop = world.write("starts", ""), threading.Event()
    stop.wait = lambda _: None  # no pause between lives
    keeper = supervisor.Supervisor(world.installation, 0.1, stop)
    noting = f"import os, sys, time; print(os.getpid(), *sys.argv[2:], file=open({str(starts)!r}, 'a'), flush=True)"
    keeper.program = [sys.executable, "-S", "-c", f"{noting}\n{script}"]
    thread = threading.Thread(target=keeper.run)
    thread.start()
    try:
        yield lambda: [line.split() for line in starts.read_text().splitlines()]
    finally:
        stop.set()
        thread.join()


def test_a_watcher_that_keeps_dying_alerts_once_and_is_told_which_audit_to_set_aside(world):
    with supervising(world, r"os.write(0, b'poll\naudit a1\n'); time.sleep(0.3); os.kill(os.getpid(), 9)") as starts:
        wait_for(lambda: len(starts()) >= 4, "four starts")
    assert [arguments for _, *arguments in starts()[:4]] == [[], [], [], ["a1"]]
    assert states(world) == [("the watcher stopped", False)]
    assert "killed by signal 9" in world.alerts()[0].body


def test_a_silent_watcher_is_replaced(world, monkeypatch):
    monkeypatch.setattr(supervisor, "SILENCE", 0.5)
    monkeypatch.setattr(supervisor, "GRACE", 0.1)
    with supervising(world, "time.sleep(600)") as starts:
        wait_for(lambda: len(starts()) >= 2, "a second start")
    assert "fell silent" in world.alerts()[0].body
    assert not any(psutil.pid_exists(int(pid)) for pid, *_ in starts())
