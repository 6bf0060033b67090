"""The order in which batches come changes nothing, and no export erases an event."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from flows.pipeline.monitoring.run import judge_field
from flows.production_data import open_rows, store
from flows.production_data.trace import trace
from tests.support import field
from tests.support.field_feed import HEADER, MODEL, approve_monitoring, counted, day, kept, row, send
from tests.support.portal import empty_site


@pytest.fixture
def installation(tmp_path):
    installation = empty_site(tmp_path)
    approve_monitoring(installation)
    return installation


def outcomes(installation):
    return [None if pd.isna(each) else each for each in kept(installation)["outcome"]]


def test_an_export_with_0_for_not_yet_known_erases_no_missed_case(world):
    world.approve(field.plan({"metric": "field.sensitivity", "at_least": 0.7}, outcomes_within=0))
    rows = field.stream(2400).rename(columns=lambda name: name.rpartition(":")[2]).assign(id=lambda each: each.index)
    truth = rows.assign(sepsis=rows.outcome.astype(int))
    stale = truth.assign(sepsis=truth.sepsis.where(truth.score >= 0.5, 0))
    send(world.installation, truth[["id", "sepsis"]].to_csv(index=False))
    receipt = send(world.installation, stale.drop(columns="outcome").to_csv(index=False))
    with world.installation.leases.hold("test") as lease:
        decision = judge_field(world.installation, lease, world.installation.history(MODEL), "1", field.day(59))
    cases = truth[1200:].query("sepsis == 1")
    assert decision.assessment.metrics["field.sensitivity"].value == pytest.approx(
        (cases.score >= 0.5).mean(), abs=0.01
    )
    assert (decision.verdict, receipt.counts.held_back) == ("fail", (truth.sepsis != stale.sepsis).sum())


@pytest.mark.parametrize("seed", range(2))
def test_every_order_of_batches_leaves_the_same_rows(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("flows.production_data.merge.PART_ROWS", 32)
    random, batches, said = np.random.default_rng(seed), [], {}
    for kind in ("outcomes", "outcomes", "whole", "whole", "no patients", "no labels"):
        given = {int(n): "" if kind == "no labels" else random.choice(["", "0", "1"]) for n in random.choice(60, 35)}
        table = pd.DataFrame(
            {"id": n, "time": day(n % 40), "score": n / 60, "lactate": n, "ward": "ICU", "mrn": n // 2, "sepsis": label}
            for n, label in given.items()
        )
        dropped = {"no patients": ["mrn"], "no labels": ["sepsis"], "outcomes": list(table)[1:-1]}.get(kind, [])
        batches.append(table.drop(columns=dropped).to_csv(index=False))
        for n, label in given.items():
            said.setdefault(n, set()).update(label)

    found = []
    for number in range(3):
        approve_monitoring(installation := empty_site(tmp_path / str(number)))
        for index in random.permutation([*range(6), *random.choice(6, 2)]):
            send(installation, batches[index])
        rows = kept(installation).drop(columns="id")  # ids are hashed under each home's own key
        expected = [max(said[n]) == "1" if said[n] else None for n in rows["feature:lactate"]]
        assert outcomes(installation) == expected
        found.append((rows.assign(patient=pd.factorize(rows.patient)[0]), open_rows(installation, MODEL, "1").holdings))
    for rows, holdings in found[1:]:
        pd.testing.assert_frame_equal(rows, found[0][0])
        assert holdings == found[0][1]
    assert holdings.corrections == sum(len(each) == 2 for each in said.values())


def test_an_event_is_taken_back_on_purpose_and_no_old_export_returns_it(installation):
    export = HEADER + row(1, score=0.1, sepsis=1) + row(2, score=0.2, sepsis=0)
    send(installation, export)
    refused = send(installation, "id,sepsis\n1,0\n")
    assert (counted(refused), outcomes(installation)) == ({"held_back": 1}, [True, False])
    assert "--revert" in refused.notes[0]
    assert counted(send(installation, "id,sepsis\n1,0\n2,0\n", revert=True)) == {"corrected": 1, "repeated": 1}
    assert (counted(send(installation, export)), outcomes(installation)) == (
        {"held_back": 1, "repeated": 1},
        [False, False],
    )
    # A negative that corrected nothing holds back no later event.
    assert (counted(send(installation, "id,sepsis\n2,1\n")), outcomes(installation)) == (
        {"corrected": 1},
        [False, True],
    )
    send(installation, export.replace(",0\n", ",1\n"), revert=True)
    steps = trace(installation, MODEL, "1", "1").outcomes
    assert [(each.batch.number, each.positive, each.state) for each in steps] == [
        (1, True, "superseded"),
        (2, False, "not taken"),
        (3, False, "superseded"),
        (5, True, "stands"),
    ]


def test_outcomes_of_a_new_label_replace_those_of_the_old(installation):
    send(installation, HEADER + row(1, score=0.1, sepsis=1) + row(2, score=0.2, sepsis=1))
    approve_monitoring(installation, label="death")
    assert outcomes(installation) == [None, None]
    assert counted(send(installation, "id,death\n1,0\n2,1\n")) == {"corrected": 1, "repeated": 1}
    send(installation, "id,death\n1,0\n2,0\n")
    assert outcomes(installation) == [False, True]


def test_events_that_the_first_format_overwrote_are_missing_until_they_are_settled(installation, monkeypatch):
    for n in range(5):
        send(installation, HEADER + row(n, score=n / 10, lactate=n))
    first_format = {"trail": ["1 2", "1 2", "1 2", "1 2 3", "1"], "outcome": [False, False, True, False, False]}
    with store.changing(installation, MODEL, "1") as change, monkeypatch.context() as patched:
        table = store.read_part(installation, *change.before).sort_by("score").drop_columns(list(first_format))
        for name, cells in first_format.items():
            table = table.append_column(name, pa.array(cells, store.TEXT if name == "trail" else None))
        written = store.Part
        patched.setattr(store, "Part", lambda **facts: written(**facts | {"format": 1, "corrections": 5}))
        change.replace(*change.before, table.sort_by("id"))
        with installation.database.writing() as connection:
            change.commit(connection)

    assert (outcomes(installation), open_rows(installation, MODEL, "1").overwritten) == (
        [None, None, True, False, False],
        2,
    )
    send(installation, "id,sepsis\n0,1\n1,0\n2,0\n3,1\n4,1\n")
    assert (outcomes(installation), open_rows(installation, MODEL, "1").overwritten) == (
        [True, None, True, False, True],
        1,
    )
    send(installation, "id,sepsis\n1,0\n", revert=True)
    assert (outcomes(installation), open_rows(installation, MODEL, "1").overwritten) == (
        [True, False, True, False, True],
        0,
    )
