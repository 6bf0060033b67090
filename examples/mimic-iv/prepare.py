"""Build an ICU cohort from MIMIC-IV, split it by patient, and train two versions of a model of death in hospital.

    python prepare.py /data/mimiciv/3.1 OUT

MIMIC-IV needs PhysioNet credentials, and what this writes falls under the same agreement. This script has been
tested only on generated tables of MIMIC-IV's layout, never on the data themselves.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd
import skops.io
import yaml
from lightgbm import LGBMClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FAHRENHEIT = 223761
VITALS = {  # the items that chart each sign, and the values that can be true
    "heart_rate": ([220045], 1, 300),
    "respiratory_rate": ([220210, 224690], 1, 70),
    "spo2": ([220277], 1, 100),
    "systolic": ([220050, 220179], 1, 400),
    "diastolic": ([220051, 220180], 1, 300),
    "temperature": ([223762, FAHRENHEIT], 25, 45),
}
FEATURES = [*VITALS, "age", "male"]
WINDOW = pd.Timedelta(hours=24)
CHUNK_ROWS = 2_000_000

VERSIONS = {
    "1": ("Logistic regression", make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())),
    "2": ("Gradient-boosted trees", LGBMClassifier(max_depth=3, learning_rate=0.05, random_state=0, verbose=-1)),
}


def stays_of(root: Path) -> pd.DataFrame:
    """Each admission's first ICU stay, for adults who are alive and still there when the window closes."""
    icu = pd.read_csv(root / "icu/icustays.csv.gz", parse_dates=["intime", "outtime"])
    admissions = pd.read_csv(root / "hosp/admissions.csv.gz", usecols=["hadm_id", "deathtime", "hospital_expire_flag"])
    patients = pd.read_csv(root / "hosp/patients.csv.gz", usecols=["subject_id", "gender", "anchor_age", "anchor_year"])
    stays = icu.sort_values("intime").drop_duplicates("hadm_id").merge(admissions, on="hadm_id")
    stays = stays.merge(patients, on="subject_id").set_index("stay_id").sort_index()
    stays["age"] = stays.anchor_age + stays.intime.dt.year - stays.anchor_year
    closes = stays.intime + WINDOW
    return stays[(stays.age >= 18) & (stays.outtime >= closes) & ~(pd.to_datetime(stays.deathtime) <= closes)]


def mean_vitals(root: Path, intime: pd.Series) -> pd.DataFrame:
    """chartevents has hundreds of millions of rows, so only running totals are kept."""
    signs = pd.DataFrame(
        [(item, name, low, high) for name, (items, low, high) in VITALS.items() for item in items],
        columns=["itemid", "sign", "low", "high"],
    )
    totals = pd.DataFrame(0.0, pd.MultiIndex.from_product([intime.index, list(VITALS)]), ["sum", "count"])
    columns = ["stay_id", "charttime", "itemid", "valuenum"]
    for chunk in pd.read_csv(root / "icu/chartevents.csv.gz", usecols=columns, chunksize=CHUNK_ROWS):
        rows = chunk.merge(signs, on="itemid").merge(intime.reset_index(), on="stay_id")
        rows["valuenum"] = rows.valuenum.mask(rows.itemid == FAHRENHEIT, (rows.valuenum - 32) / 1.8)
        in_window = (pd.to_datetime(rows.charttime) - rows.intime).between(pd.Timedelta(0), WINDOW)
        rows = rows[in_window & rows.valuenum.between(rows.low, rows.high)]
        totals += rows.groupby(["stay_id", "sign"]).valuenum.agg(["sum", "count"]).reindex(totals.index, fill_value=0)
    return (totals["sum"] / totals["count"]).unstack().round(2).dropna(how="all")


def tables(root: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    stays = stays_of(root)
    stays = stays.join(mean_vitals(root, stays.intime), how="inner").assign(
        male=lambda rows: (rows.gender == "M").astype(int),
        age_band=lambda rows: pd.cut(rows.age, [17, 49, 64, 79, 200], labels=["18-49", "50-64", "65-79", "80+"]),
    )
    stays = stays[["subject_id", "gender", "age_band", *FEATURES, "hospital_expire_flag"]]
    train, test = next(GroupShuffleSplit(test_size=0.3, random_state=0).split(stays, groups=stays.subject_id))
    return stays.iloc[train], stays.iloc[test]


def main(root: Path, out: Path) -> None:
    train, test = tables(root)
    out.mkdir(parents=True, exist_ok=True)
    train.to_csv(out / "train.csv", index=False)
    test.to_csv(out / "test.csv", index=False)
    shutil.copyfile(Path(__file__).with_name("plan.yaml"), out / "plan.yaml")
    for version, (change, model) in VERSIONS.items():
        folder = out / "registry" / "icu-mortality" / version
        folder.mkdir(parents=True, exist_ok=True)
        skops.io.dump(model.fit(train[FEATURES], train.hospital_expire_flag), folder / "model.skops")
        facts = {"model": "icu-mortality", "version": version, "artifact": "model.skops", "change": change}
        (folder / "version.yaml").write_text(yaml.safe_dump(facts | {"train": "../../../train.csv"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", type=Path, help="the folder that holds hosp/ and icu/")
    parser.add_argument("out", type=Path, help="the folder for the tables, the plan and the registry")
    main(**vars(parser.parse_args()))
