"""SIGKILL at 200 random points. A failure lists the ones that led to it.

FAULT_SEED draws other points, and FAULT_KILLS caps those of each phase, for a short sweep.
"""

import os
import shutil
from collections import Counter

import pytest
from sqlalchemy import text

from evidence.stores.schema import journal
from evidence.stores.schema.outbox import alerts
from tests.support.faults.invariants import AT_ANY_TIME, breaches, finish
from tests.support.faults.points import PHASES, draw, seeded
from tests.support.faults.stories import Setting, shared_stores
from tests.support.faults.victims import kill

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]

KILLS_IN_A_STORY = 12


@pytest.mark.parametrize(
    ("kind", "stores", "prefect", "kills_in_each_phase"),
    [
        pytest.param("chat", "embedded", False, 17, id="chat, SQLite and folders"),
        pytest.param("chat", "shared", False, 12, id="chat, Postgres and S3"),
        pytest.param("tabular", "embedded", False, 5, id="tabular, SQLite and folders"),
        pytest.param("tabular", "shared", False, 5, id="tabular, Postgres and S3"),
        pytest.param("chat", "embedded", True, 1, id="chat, under Prefect"),
    ],
)
def test_kills_change_nothing(request, tmp_path_factory, development_keys, kind, stores, prefect, kills_in_each_phase):
    chance = seeded(request.node.name)
    kills_in_each_phase = min(kills_in_each_phase, int(os.environ.get("FAULT_KILLS", kills_in_each_phase)))
    owed, landed = Counter(dict.fromkeys(PHASES, kills_in_each_phase)), []
    make_stores = shared_stores(request) if stores == "shared" else dict
    with Setting(tmp_path_factory, development_keys, kind, stores=make_stores, prefect=prefect) as setting:
        course = setting.undisturbed.course
        while owed:
            phases = chance.sample(list(owed.elements()), min(KILLS_IN_A_STORY, owed.total()))
            points = [draw(course, phase, chance) for phase in phases]
            with setting.story() as story:
                _tell(story, chance.choice(["watch", "audit"]), points)
            owed -= Counter(point.phase for point in story.disturbances)
            landed += story.disturbances
            print(*story.disturbances, "", sep="\n")
    print(dict(Counter(point.phase for point in landed)), "at", len({point.line for point in landed}), "lines")


def _tell(story, way, points):
    """Each resumed run is killed in its turn, at the first point left that it comes to. Some it never needs to pass."""
    stops = dict.fromkeys(points, kill)
    while stops and (reached := story.run(way, stops).reached):
        del stops[reached[0]]
        story.note_stored()
        assert breaches(story, AT_ANY_TIME) == {}, story.disturbances
    finish(story, way)


@pytest.fixture(scope="module")
def chat(tmp_path_factory, development_keys):
    with Setting(tmp_path_factory, development_keys, "chat") as setting:
        assert setting.undisturbed.course
        yield setting


def _lose_replies(story):
    with story.installation.database.writing() as connection:
        assert connection.execute(journal.delete()).rowcount


def _lose_alert(story):
    with story.installation.database.writing() as connection:
        assert connection.execute(alerts.delete()).rowcount


def _hide_the_death(story):
    shutil.rmtree(story.installation.settings.home / "locks")


def _audit_twice(story):
    story.run("watch")
    story.world.audit(story.versions[0], again=True)


def _skip_baseline(story):
    story.world.audit(story.versions[1])


def _rewrite_ledger(story):
    with story.installation.database.writing() as connection:
        for name in connection.scalars(text("SELECT name FROM sqlite_master WHERE type = 'trigger'")).all():
            connection.execute(text(f"DROP TRIGGER {name}"))
        connection.execute(text("UPDATE ledger SET previous = hash"))


@pytest.mark.parametrize(
    ("killed_in", "plant", "noticed_by"),
    [
        (("1", "ledger"), _lose_replies, {"nothing_paid_twice"}),
        (("2", "seal"), _lose_alert, {"no_alert_lost"}),
        (("1", "ledger"), _hide_the_death, {"nobody_kept_waiting"}),
        (None, _audit_twice, {"one_dossier_each", "same_results"}),
        (None, _skip_baseline, {"no_wrong_pass"}),
        (None, _rewrite_ledger, {"unbroken_chain"}),
    ],
)
def test_each_check_notices_a_planted_fault(chat, killed_in, plant, noticed_by):
    with chat.story() as story:
        if killed_in:
            assert story.run("watch", {next(p for p in chat.undisturbed.course if p[:2] == killed_in): kill}).reached
            story.note_stored()
        plant(story)
        if not (found := breaches(story, AT_ANY_TIME)):
            story.run("watch")
            found = breaches(story)
        assert noticed_by <= found.keys()
