"""`vigil serve` as a whole process."""

import signal
import socket
from contextlib import suppress
from urllib.request import urlopen

import psutil
import pytest

from tests.support.processes import wait_for
from tests.support.service import mail_sink, vigil_serving
from vigil.cli import main


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return found


def family(served):
    """The watcher and its temporary Prefect server, once both are there."""

    def both():
        children = living(psutil.Process(served.process.pid).children(recursive=True))
        return len(children) == 2 and children

    return wait_for(both, "the watcher and Prefect")


def test_a_killed_watcher_is_replaced_with_an_alert_and_a_killed_service_leaves_nothing(world):
    with mail_sink() as mail:
        world.configure(alert_urls=mail.address())
        with vigil_serving(world) as served:
            first = family(served)
            first[0].kill()
            wait_for(lambda: mail.received, "the e-mail")
            assert urlopen(f"{served.url}/healthz").read() == b'{"status":"degraded"}'
            wait_for(lambda: not living(first), "the first watcher's server to end")
            second = family(served)
            served.process.kill()
            wait_for(lambda: not living(second), "the orphans to end")
    assert [message["Subject"] for message in mail.received] == ["vigil: the watcher stopped"]


def test_ctrl_c_stops_it_cleanly_and_it_says_how_to_make_the_first_account(world):
    with vigil_serving(world) as served:
        children = family(served)
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(60) == 0
        wait_for(lambda: not living(children), "its children to end")
    said = served.log.read_text()
    assert f"The portal is at {served.url}." in said
    assert "vigil account add" in said
    assert ("Traceback" in said, world.alerts()) == (False, [])


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({}, "is in use on 127.0.0.1"),
        ({"VIGIL_ESCALATION_URLS": "canary"}, "address 1 of VIGIL_ESCALATION_URLS (not an Apprise URL)"),
        ({"VIGIL_REMIND_HOURS": "daily"}, "VIGIL_REMIND_HOURS"),
        ({"VIGIL_DEPLOYMENT": "workers"}, "not a deployment's name"),
        ({"VIGIL_DEPLOYMENT": "vigil-audit/workers"}, "Set PREFECT_API_URL"),
    ],
)
def test_a_busy_port_or_a_wrong_setting_is_refused_at_the_start(world, monkeypatch, capsys, setting, cause):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    for name, value in (world.environment | setting).items():
        monkeypatch.setenv(name, value)
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(SystemExit) as ending:
        main(["serve", "--port", str(busy.getsockname()[1])])
    assert (ending.value.code, cause in capsys.readouterr().err) == (2, True)
