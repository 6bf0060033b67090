"""Rows that repeat stop an audit until the plan says whose they are, and sound data stop nothing."""

import numpy as np
import pandas as pd
import pytest

from evidence.data.repeats import find_repeats
from evidence.errors import InputError
from flows.pipeline.monitoring.run import judge_field
from tests.support import field, repeats
from tests.support.field_feed import MODEL, send
from tests.support.world import BIOPSY_PLAN, TEST
from vigil.plans.approve import check_plan

COPIES = pd.concat([TEST[:30]] * 10)
SENSITIVE = {"metric": "field.sensitivity", "at_least": 0.3}


def biopsy_plan(**data):
    return BIOPSY_PLAN | {
        "data": BIOPSY_PLAN["data"] | data,
        "criteria": [{"metric": "performance.auroc", "at_least": 0.6}],
    }


@pytest.mark.parametrize(
    ("columns", "data"),
    [({}, {}), ({"id": range(300)}, {}), ({"mrn": range(300)}, {"patient": "mrn"})],
    ids=["bare", "with row ids", "as different patients"],
)
def test_copied_rows_are_refused_until_the_plan_vouches_for_them(world, columns, data):
    world.write("test.csv", COPIES.assign(**columns).to_csv(index=False))
    with pytest.raises(InputError, match=r"(?s)test.csv: 270 of 300 rows .*copies.*`one_row_per_patient: true`"):
        world.approve(biopsy_plan(**data))
    check_plan(world.write("plan.yaml", biopsy_plan(**data, one_row_per_patient=True)))


def test_a_plan_that_was_approved_with_copies_stops_the_audit_until_it_names_the_patient(world, monkeypatch):
    world.write("test.csv", COPIES.assign(ref=[f"A{n % 30}" for n in range(300)]).to_csv(index=False))
    with monkeypatch.context() as unchecked:
        unchecked.setattr("vigil.plans.approve.check_test_data", lambda _: None, raising=False)
        world.approve(biopsy_plan(not_features=["ref"]))
    with pytest.raises(InputError, match="copies"):
        world.audit(world.biopsy("1"))
    world.approve(biopsy_plan(patient="ref"))
    assert world.audit(world.biopsy("1")).assessment.metrics["performance.sensitivity"].low < 0.8


def feed(visits=6):
    """A stay has one row on each of some days, and one outcome."""
    rows = field.stream(1800 // visits).rename(columns=lambda name: name.rpartition(":")[2])
    rows = rows.rename(columns={"outcome": "sepsis"}).assign(ref=lambda each: 1000 + each.index)
    rows = pd.concat(rows.assign(time=rows.time + pd.Timedelta(days=n), visit=n) for n in range(visits))
    return rows.assign(id=range(len(rows)))


def look(world):
    with world.installation.leases.hold("test") as lease:
        return judge_field(world.installation, lease, world.installation.history(MODEL), "1", field.day(59))


def sensitivity_method(world):
    return look(world).assessment.metrics["field.sensitivity"].method


@pytest.mark.parametrize("saved", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_an_id_that_repeats_only_from_batch_to_batch_stops_the_audit_and_needs_no_resending(world, saved):
    world.approve(field.plan(SENSITIVE))
    noise = np.random.default_rng(0).normal(1, 0.05, (1800, 3))
    rows = feed()
    rows[["lactate", "age", "score"]] *= np.minimum(noise, 1 / noise)
    for _, batch in rows.groupby("visit"):
        assert "`ref` may be the patient's id" in " ".join(send(world.installation, saved(batch, index=False)).notes)
    with pytest.raises(InputError, match=r"(?s)column `ref`: rows that share .*`monitoring`.*`patient: ref`"):
        look(world)
    world.approve(field.plan(SENSITIVE, patient="ref"))
    assert "repeated patients" in sensitivity_method(world)


def test_a_feed_of_copies_without_the_patients_column_is_sent_again_with_it(world):
    world.approve(field.plan(SENSITIVE))
    send(world.installation, feed().drop(columns="ref").to_csv(index=False))
    for plan in (field.plan(SENSITIVE, patient="ref"), field.plan(SENSITIVE, one_row_per_patient=True)):
        with pytest.raises(InputError, match=r"(?s)copies of others.*send the same rows again"):
            look(world)
        world.approve(plan)
    assert sensitivity_method(world) == "Wilson"
    world.approve(field.plan(SENSITIVE, patient="ref"))
    send(world.installation, feed().to_csv(index=False))
    assert "repeated patients" in sensitivity_method(world)


def test_a_feed_of_different_patients_with_few_scores_and_many_clinicians_is_audited(world):
    world.approve(field.plan(SENSITIVE))
    rows = feed(1).round({"score": 1, "lactate": 0, "age": -1})
    clinician = 5000 + rows.id % 200
    send(world.installation, rows.assign(clinician=clinician, c7=clinician, site=clinician % 3).to_csv(index=False))
    assert sensitivity_method(world) == "Wilson"


@pytest.mark.parametrize("make", repeats.SOUND + repeats.REPEATED)
def test_repeated_patients_are_told_from_values_that_merely_repeat(make):
    table = make(np.random.default_rng(1), 600).sample(frac=1, random_state=0)
    assert bool(find_repeats(table.drop(columns="y"), table.y)) == (make in repeats.REPEATED)


def test_the_patients_of_diabetes_130_are_found_under_any_name(real_data, world):
    table = pd.read_csv(real_data / "diabetes-130/diabetic_data.csv.gz", nrows=4000, dtype=str)
    table = table.rename(columns={"patient_nbr": "ref"})
    plan = biopsy_plan(train=None, label="readmitted", positive="<30", text=["diag_1", "diag_2", "diag_3"])
    plan["data"]["missing_values"] = ["?"]
    world.write("test.csv", table.to_csv(index=False))
    with pytest.raises(InputError, match="column `ref`: rows that share a value"):
        world.approve(plan)
    world.write("test.csv", table.drop_duplicates("ref").to_csv(index=False))
    world.approve(plan)
