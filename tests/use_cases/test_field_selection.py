"""Feeds that flatter a model by what they leave out, or by what they send late."""

from datetime import UTC, datetime, time

import numpy as np
import pandas as pd
import pytest

from compliance.records.change_control.amendments import differences
from tests.support.canaries import sightings
from tests.support.field import day, look, take
from tests.support.world import outcomes
from tests.use_cases.test_field_absence import BY_WARD, PRECISE, SENSITIVE, missed, said, ward, watch, without
from tests.use_cases.test_rare_labels import what_left

CUSUM = {"metric": "field.cusum", "at_most": 1}
FIRST_MONTH = {"since": day(0), "until": day(29)}


@pytest.fixture
def send_on(world, monkeypatch):
    def send(number, rows, version="1"):
        with monkeypatch.context() as patch:
            patch.setattr("flows.production_data.ingest.now", lambda: datetime.combine(day(number), time(), UTC))
            take(world, "sepsis", rows, version)

    return send


def events(rows):
    return rows.loc[rows.sepsis == 1, ["id", "sepsis"]]


def misses_as_0(rows):
    return rows.assign(sepsis=rows.sepsis.mask(missed(rows), 0))


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        pytest.param("score > 0.5", ["inconclusive", "pass"], id="alerts"),
        pytest.param("score > 0.5 or index < 3", ["inconclusive", "pass"], id="alerts and a few strays"),
        pytest.param("score > 0.5 or day < 14", ["inconclusive", "pass"], id="alerts, of late"),
        pytest.param("sepsis == 1", ["pass", "inconclusive"], id="events"),
    ],
)
def test_a_feed_of_one_side_passes_nothing_that_needs_the_other(world, kept, expected):
    watch(world, ward(caught=0.7).query(kept, engine="python"), SENSITIVE, PRECISE)
    assert outcomes(look(world, "sepsis", day(29))) == expected
    assert "only alerts or only events" in said(world)


def test_one_ward_that_sends_only_alerts_does_not_pass(world):
    watch(world, pd.concat([ward(), ward("south", caught=0.2).query("score > 0.5")]), BY_WARD)
    assert look(world, "sepsis", day(29)).verdict == "inconclusive"
    assert "for ward “south”" in said(world)


def test_a_ward_that_was_all_flagged_in_the_reference_may_be_so_again(world):
    rows = pd.concat([ward(days=range(60)), ward("ICU", days=range(60), daily=10).assign(score=0.9)])
    watch(world, rows, BY_WARD, reference=FIRST_MONTH)
    assert (look(world, "sepsis", day(59)).verdict, world.alerts()) == ("pass", [])


def test_a_few_rows_that_are_all_alerts_wait(world):
    watch(world, ward(days=[0], daily=20, every=2).assign(score=0.9), SENSITIVE)
    assert (look(world, "sepsis", day(0)).look.waiting, world.alerts()) == ("too few cases", [])


@pytest.mark.parametrize(("settings", "delay"), [({}, 60), ({"outcomes_within": 7}, 37), ({"outcomes_within": 30}, 60)])
def test_the_days_that_corrections_have_reached_are_judged(world, settings, delay):
    rows = ward(days=range(150), daily=30, caught=0.3)
    watch(world, misses_as_0(rows), SENSITIVE, **settings)
    strays = rows[missed(rows)].tail(3)
    take(world, "sepsis", events(pd.concat([rows[rows.day < 150 - delay], strays])))
    found = look(world, "sepsis", day(149))
    assert (found.verdict, found.look.outcomes.until <= day(150 - delay)) == ("fail", True)


def test_a_failure_that_corrections_showed_lasts_until_they_show_a_recovery(world, send_on):
    rows = pd.concat([ward(days=range(90), caught=0.3), ward(days=range(90, 240))], ignore_index=True)
    watch(world, misses_as_0(rows), SENSITIVE)
    send_on(120, events(rows[rows.day < 90]))
    assert look(world, "sepsis", day(190)).verdict == "fail"
    send_on(210, events(rows[rows.day < 180]))
    assert look(world, "sepsis", day(239)).verdict == "pass"


def test_a_shorter_wait_for_outcomes_is_marked(world):
    for days in (45, 7):
        monitoring = {"label": "sepsis", "criteria": [SENSITIVE], "outcomes_within": days}
        world.approve({"model": "sepsis", "intended_use": "Warns of sepsis.", "monitoring": monitoring})
    assert [each.effect for each in differences(*world.installation.history("sepsis").approvals)] == ["may ease"]


def test_events_without_a_prediction_may_be_misses_and_are_awaited_before_they_alert(world, send_on):
    rows = ward(days=range(40), caught=0.3)
    watch(world, rows[~missed(rows)], SENSITIVE, BY_WARD, {"metric": "field.auroc", "at_least": 0.8}, PRECISE)
    send_on(29, events(rows))
    first = look(world, "sepsis", day(29))
    assert (outcomes(first), first.look.waiting) == (["inconclusive"] * 3 + ["pass"], "not due yet")
    assert world.alerts() == []
    look(world, "sepsis", day(36))
    assert "match no prediction" in said(world)


@pytest.mark.parametrize("whose", ["another version's", "erased", "long ago", "a few"])
def test_outcomes_without_a_prediction_that_hide_no_misses(world, send_on, whose):
    rows, others = ward(days=range(300, 400), daily=30), ward(days=range(60), daily=30)
    watch(world, rows, SENSITIVE, retention=100 if whose == "erased" else 730)
    if whose == "another version's":
        take(world, "sepsis", others, version="0")
    send_on(360 if whose == "long ago" else 380, others[["id", "sepsis"]][: 50 if whose == "a few" else None])
    assert (look(world, "sepsis", day(399)).verdict, world.alerts()) == ("pass", [])


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda rows: without(rows, (rows.day < 30) & (rows.score < 0.5)), id="only alerts followed up"),
        pytest.param(lambda rows: without(rows, (rows.day < 30) & missed(rows)), id="misses unknown"),
        pytest.param(lambda rows: rows[(rows.day >= 30) | (rows.score > 0.5)], id="only alerts sent"),
    ],
)
def test_a_biased_reference_neither_sounds_nor_passes_the_sequential_test(world, spoil):
    watch(world, spoil(ward(days=range(90), caught=0.8)), CUSUM, reference=FIRST_MONTH)
    found = look(world, "sepsis", day(89))
    assert (found.verdict, [each.key for each in found.look.signals if each.alerts]) == ("inconclusive", ["reference"])


def test_a_reference_that_lacks_outcomes_by_chance_still_sounds_it(world):
    rows = pd.concat([ward(), ward(days=range(30, 90), caught=0.6)], ignore_index=True)
    lost = (rows.day < 30) & (np.random.default_rng(0).random(len(rows)) < 0.3)
    watch(world, without(rows, lost), CUSUM, reference=FIRST_MONTH)
    assert look(world, "sepsis", day(89)).verdict == "fail"


@pytest.mark.parametrize("settings", [{}, {"patient": "mrn"}])
def test_one_patients_many_rows_name_no_label_in_a_feed_without_ids(world, settings):
    name = "Quentin Zabriskie MRN 4471902"
    stray = ward(name, days=range(10, 30), daily=24, caught=0.06).assign(id=range(480), build=name)
    watch(world, pd.concat([ward().assign(build="2.1"), stray]), BY_WARD, version_column="build", **settings)
    first, second = (look(world, "sepsis", day(n)) for n in (28, 29))
    bundle = world.installation.kept(first.evidence, "the bundle")
    assert sightings([name], what_left(world, bundle=bundle)) == []
    assert "“2.1” was followed by “unnamed version " in said(world)
    ((failing, other),) = {
        tuple(each.group for each in one.assessment.rulings[0].comparisons) for one in (first, second)
    }
    assert (first.verdict, failing.startswith("unlisted group"), other) == ("fail", True, "north")


@pytest.mark.parametrize("criterion", [BY_WARD, SENSITIVE | {"at_least": 0.8}, CUSUM])
def test_a_placeholder_id_hides_no_failure(world, criterion):
    north, south = ward(days=range(60), daily=40), ward("south", days=range(30, 60), daily=40, caught=0.06)
    rows = pd.concat([north.assign(mrn=north.id), south.assign(mrn="999999")])
    watch(world, rows, criterion, patient="mrn", reference=FIRST_MONTH)
    found = look(world, "sepsis", day(59))
    assert (found.verdict, found.look.alerted) == ("inconclusive", True)


def test_one_missed_patient_of_a_small_ward_is_no_failure_when_all_are_scored_hourly(world):
    stays = pd.concat([ward(days=range(5), daily=30), ward("south", days=[4], daily=4, caught=0)])
    rows = stays.assign(mrn=stays.id).iloc[np.repeat(range(len(stays)), 60)]
    watch(world, rows.assign(id=range(len(rows))), BY_WARD, patient="mrn")
    assert (look(world, "sepsis", day(4)).verdict, world.alerts()) == ("pass", [])


@pytest.mark.parametrize("criterion", [BY_WARD, {"metric": "field.auroc", "at_least": 0.8, "each": "ward"}])
@pytest.mark.parametrize(("caught", "verdict"), [(0, "inconclusive"), (0.9, "pass")])
def test_a_small_ward_is_screened_over_many_windows(world, criterion, caught, verdict):
    south = ward("south", days=range(180), daily=8, every=61, caught=caught)
    watch(world, pd.concat([ward(days=range(180), daily=20), south]), criterion)
    assert look(world, "sepsis", day(179)).verdict == verdict
    assert ("the small group “south”" in said(world)) == (not caught)
