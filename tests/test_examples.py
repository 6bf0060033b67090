"""How the examples prepare their tables. Their whole runs are among the acceptance tests."""

import pandas as pd
import pytest

from tests.support.examples import example, hours, made_up_mimic, write_mimic


def test_diabetes_is_split_by_patient_without_those_who_cannot_return(real_data):
    train, test = example("diabetes-130").tables(real_data / "diabetes-130/diabetic_data.csv.gz")
    assert len(train) + len(test) == 101_766 - 2_423
    assert not set(train.patient_nbr) & set(test.patient_nbr)
    assert "None" in set(test.A1Cresult)
    assert test.race.isna().any()


@pytest.mark.parametrize("chunk_rows", [40, 10_000])
def test_the_icu_cohort_holds_only_what_is_known_at_24_hours(tmp_path, chunk_rows):
    tables = made_up_mimic(20)
    icu, chart, first = tables["icu/icustays"], tables["icu/chartevents"], 3 * 10**7
    icu.loc[1, "outtime"] = hours(23)
    tables["hosp/admissions"].loc[2, "deathtime"] = hours(20)
    icu.loc[4, "hadm_id"], icu.loc[4, "intime"] = icu.hadm_id[5], hours(0.5)  # a return to the unit
    events = [
        *((hour, 220045, rate) for hour, rate in [(-1, 200), (1, 60), (2, 9999), (3, None), (24, 80), (25, 200)]),
        *[(1, 223761, 100.4), (2, 223762, 37), *[(1, 999, 5)] * 90],
    ]
    own = pd.DataFrame(events, columns=["charttime", "itemid", "valuenum"]).assign(stay_id=first)
    own["charttime"] = hours(own.charttime)
    tables["icu/chartevents"] = pd.concat([chart[~chart.stay_id.isin([first, first + 3])], own])

    script = example("mimic-iv")
    script.CHUNK_ROWS = chunk_rows
    train, test = script.tables(write_mimic(tmp_path, tables))
    cohort = pd.concat([train, test])
    assert sorted(cohort.index - first) == [0, *range(5, 20)]
    assert not set(train.subject_id) & set(test.subject_id)
    age = tables["hosp/patients"].anchor_age[0] + 2
    assert cohort.loc[first, ["heart_rate", "temperature", "age"]].tolist() == [70, 37.5, age]
    assert pd.isna(cohort.spo2[first])
