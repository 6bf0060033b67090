"""The examples' scripts, and made-up tables in MIMIC-IV's layout."""

import importlib.util

import numpy as np
import pandas as pd

from tests.support.processes import ROOT

START = pd.Timestamp("2150-03-01 08:00:00")
USUAL = {220045: (85, 15), 220210: (19, 4), 220277: (96, 2), 220179: (120, 18), 220180: (65, 10), 223761: (98.4, 1)}


def example(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / name / "prepare.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    return script


def hours(count):
    return START + pd.to_timedelta(count, unit="h")


def made_up_mimic(count):
    """Tables by their paths. Two stays in a row share a patient, and the risk of death follows the vital signs."""
    random, stay = np.random.default_rng(0), np.arange(count)
    ids = pd.DataFrame({"subject_id": 10**7 + stay // 2, "hadm_id": 2 * 10**7 + stay, "stay_id": 3 * 10**7 + stay})
    signs = random.normal(size=(count, len(USUAL)))
    died = random.random(count) < 1 / (1 + np.exp(2.5 - signs @ [0.7, 0.7, -0.5, -0.6, 0, 0]))
    charted = [
        ids.assign(charttime=hours(hour), itemid=item, value="as typed, with a comma", valuenum=mean + spread * sign)
        for hour in (1, 12)
        for (item, (mean, spread)), sign in zip(USUAL.items(), signs.T, strict=True)
    ]
    patients = ids[["subject_id"]].drop_duplicates()
    return {
        "hosp/patients": patients.assign(
            gender=random.choice(["F", "M"], len(patients)),
            anchor_age=random.integers(18, 91, len(patients)),
            anchor_year=2148,
        ),
        "hosp/admissions": ids.drop(columns="stay_id").assign(
            deathtime=pd.Series(hours(90), ids.index).where(died), hospital_expire_flag=died.astype(int)
        ),
        "icu/icustays": ids.assign(intime=START, outtime=hours(60), los=2.5),
        "icu/chartevents": pd.concat(charted, ignore_index=True),
    }


def write_mimic(root, tables):
    for name, table in tables.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(root / f"{name}.csv.gz", index=False, date_format="%Y-%m-%d %H:%M:%S")
    return root
