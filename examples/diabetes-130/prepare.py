"""Split Diabetes-130 by patient, and train two versions of a model of readmission within 30 days.

    python prepare.py diabetic_data.csv.gz OUT

The data: Clore, Cios, DeShazo and Strack (2014), UCI Machine Learning Repository, doi:10.24432/C5230J, CC BY 4.0.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd
import skops.io
import yaml
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

COUNTS = [
    *("time_in_hospital", "num_lab_procedures", "num_procedures", "num_medications"),
    *("number_outpatient", "number_emergency", "number_inpatient", "number_diagnoses"),
]
CATEGORIES = ["age", "admission_type_id", "discharge_disposition_id", "A1Cresult", "insulin", "diabetesMed"]
DIED_OR_HOSPICE = [11, 13, 14, 19, 20, 21]

VERSIONS = {
    "1": ("Gradient-boosted trees", HistGradientBoostingClassifier(max_depth=4, random_state=0)),
    "2": ("An unpruned forest", RandomForestClassifier(30, random_state=0)),
}


def tables(source: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    # `None` is a result in its own right: the test was not done.
    stays = pd.read_csv(source, keep_default_na=False, na_values=["?"], low_memory=False)
    stays = stays[~stays.discharge_disposition_id.isin(DIED_OR_HOSPICE)]
    stays = stays[["patient_nbr", "race", "gender", *COUNTS, *CATEGORIES, "readmitted"]]
    train, test = next(GroupShuffleSplit(test_size=0.3, random_state=0).split(stays, groups=stays.patient_nbr))
    return stays.iloc[train], stays.iloc[test]


def main(source: Path, out: Path) -> None:
    train, test = tables(source)
    out.mkdir(parents=True, exist_ok=True)
    train.to_csv(out / "train.csv", index=False)
    test.to_csv(out / "test.csv", index=False)
    shutil.copyfile(Path(__file__).with_name("plan.yaml"), out / "plan.yaml")
    for version, (change, classifier) in VERSIONS.items():
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        model = make_pipeline(make_column_transformer(("passthrough", COUNTS), (encoder, CATEGORIES)), classifier)
        model.fit(train[COUNTS + CATEGORIES], train.readmitted == "<30")
        folder = out / "registry" / "readmission" / version
        folder.mkdir(parents=True, exist_ok=True)
        skops.io.dump(model, folder / "model.skops")
        facts = {"model": "readmission", "version": version, "artifact": "model.skops", "change": change}
        (folder / "version.yaml").write_text(yaml.safe_dump(facts | {"train": "../../../train.csv"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="diabetic_data.csv, gzipped or not")
    parser.add_argument("out", type=Path, help="the folder for the tables, the plan and the registry")
    main(**vars(parser.parse_args()))
