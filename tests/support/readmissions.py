"""Diabetes-130, split by patient, and models of readmission within 30 days."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

COUNTS = ["time_in_hospital", "num_lab_procedures", "num_procedures", "num_medications"]
COUNTS += ["number_outpatient", "number_emergency", "number_inpatient", "number_diagnoses"]
CODES = ["admission_type_id", "discharge_disposition_id", "admission_source_id"]
DIAGNOSES = ["diag_1", "diag_2", "diag_3"]
DATA = {"label": "readmitted", "positive": "<30", "threshold": 0.11, "patient": "patient_nbr"}
DATA |= {"categorical": CODES, "text": DIAGNOSES, "missing_values": ["?"]}


def split(real_data):
    path = real_data / "diabetes-130/diabetic_data.csv.gz"
    table = pd.read_csv(path, keep_default_na=False, na_values=["?"], low_memory=False).drop(columns="encounter_id")
    train, test = next(GroupShuffleSplit(test_size=0.2, random_state=42).split(table, groups=table.patient_nbr))
    return table.iloc[train], table.iloc[test]


def boosted(train):
    """Reads every column but the ids and the label."""
    inputs = train.drop(columns=["patient_nbr", "readmitted"])
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=12, sparse_output=False)
    columns = make_column_transformer(("passthrough", COUNTS), (encoder, list(inputs.columns.drop(COUNTS))))
    return make_pipeline(columns, HistGradientBoostingClassifier(random_state=42)).fit(
        inputs, train.readmitted == "<30"
    )
