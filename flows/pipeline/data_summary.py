"""Counting the test and training data, for the dossier's page on the device."""

from collections.abc import Sequence

from evidence.data.cohorts import Cohort
from evidence.records.column_names import match_column
from evidence.records.data_summary import DataSummary
from evidence.tasks import task_of
from flows.pipeline.inputs import PlanInputs, repeated_columns
from flows.pipeline.rare_classes import RareClasses


def summarise(inputs: PlanInputs, features: Sequence[str]) -> DataSummary:
    test, train, task = inputs.test, inputs.training, task_of(inputs.data)
    stay = match_column(unit, test.tidy) if (unit := repeated_columns(inputs.plan).get("unit")) else None
    return DataSummary(
        cases=len(test.targets),
        patients=_patients(test) or (len(test.targets) if inputs.data.one_row_per_patient else None),
        stays=test.tidy[stay].nunique() if stay else None,
        outcomes=RareClasses.of(test, task).sizes() | task.outcomes(test.targets),
        features=tuple(features),
        training_cases=len(train.targets) if train else None,
        training_patients=_patients(train) if train else None,
    )


def _patients(cohort: Cohort) -> int | None:
    return len(set(cohort.patients)) if cohort.patients else None
