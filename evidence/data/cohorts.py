"""A table of patients, with each column in the role that the plan gives it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.data.tables import Column, Table, read_table
from evidence.data.tables.cells import Cells, Typist
from evidence.data.tables.roles import read_groups, read_outcomes, read_patients
from evidence.errors import InputError
from evidence.records import Source, sha256
from evidence.records.column_names import by_fold, fold, match_column
from evidence.records.data_spec import DataSpec
from evidence.records.rare_labels import safe_labels


@dataclass(frozen=True)
class Cohort:
    name: str
    digest: str
    """The SHA-256 of the file."""
    columns: pd.DataFrame
    """Every column that a model may read, in file order: all but the label and the patient id."""
    default_features: tuple[str, ...]
    """For a model that does not name its inputs: the plan's `features`, else every column with no other role."""
    categorical: frozenset[str]
    """Columns whose values are not quantities: text, true/false, and those that the plan lists."""
    truth: NDArray[np.bool_]
    labels: frozenset[str]
    """The distinct labels, as `label_key` spells them."""
    patients: tuple[str, ...] | None
    subgroups: dict[str, tuple[str, ...]]
    """Each row's group, under the plan's spelling of the column's name."""
    warnings: tuple[str, ...] = ()

    def with_safe_labels(self, stay: str | None = None) -> "Cohort":
        """With stand-ins for rare subgroup labels. Without patient ids, the column `stay` says whose each row is."""
        column = stay and match_column(stay, self.columns)
        holders = self.patients or (self.columns[column].astype(str).tolist() if column else range(len(self.truth)))
        return replace(self, subgroups={name: safe_labels(each, holders) for name, each in self.subgroups.items()})


def read_cohort(source: Source, spec: DataSpec, like: Cohort | None = None) -> Cohort:
    """Read test data or, with the test cohort as `like`, training data with the same names and types."""
    table = read_table(source, anchor=spec.label)
    roles = _training_roles(table, spec, like) if like else _test_roles(table, spec)
    if not roles.features:
        cause = "no column is left to be a feature" if like is None else "it has none of the test data's features"
        raise InputError(source.name, cause, "Add the columns that the model reads, or list them under `features`.")
    outcomes = read_outcomes(roles.label, spec)
    inputs = roles.inputs
    typist = Typist(
        table, (inputs[name] for name in inputs if name not in roles.text), spec.missing_values, spec.decimal
    )
    cells = {name: _typed(name, roles, typist, like) for name in inputs}
    # Without its dtype, pandas would convert text to a string type of its own.
    frame = pd.DataFrame({name: pd.Series(each, dtype=each.dtype) for name, each in cells.items()})
    unmeasured = {name for name in inputs if cells[name].dtype == object or typist.is_boolean(inputs[name])}
    return Cohort(
        name=source.name,
        digest=sha256(source.data),
        columns=frame,
        default_features=roles.features,
        categorical=frozenset(unmeasured | roles.categorical),
        truth=outcomes.truth,
        labels=outcomes.labels,
        patients=read_patients(roles.patient, spec) if roles.patient else None,
        subgroups={key: read_groups(inputs[name], cells[name]) for key, name in roles.subgroups.items()},
        warnings=(*table.warnings, *outcomes.warnings, *typist.warnings),
    )


@dataclass(frozen=True)
class _Roles:
    """The plan's columns, found in one table. The names are those of `inputs`."""

    label: Column
    patient: Column | None
    inputs: dict[str, Column]
    features: tuple[str, ...]
    subgroups: dict[str, str]
    categorical: set[str]
    text: set[str]
    strict: set[str]
    """The columns in which a stray word is an error, and not a sign that they hold text."""


def _test_roles(table: Table, spec: DataSpec) -> _Roles:
    def names(given: Iterable[str]) -> list[str]:
        return [table.require(name).name for name in given]

    label = table.require(spec.label)
    patient = table.require(spec.patient) if spec.patient else None
    inputs = {name: column for name, column in table.columns.items() if column is not label and column is not patient}
    subgroups = dict(zip(spec.subgroups, names(spec.subgroups), strict=True))
    aside = set(names(spec.not_features))
    others = [name for name in inputs if name not in aside and name not in subgroups.values()]
    features = names(spec.features) if spec.features else others
    if len(set(features)) < len(features):
        raise InputError(table.name, "two of the plan's `features` name the same column", "Keep one of the two.")
    categorical = set(names(spec.categorical)) & inputs.keys()
    strict = set(features if spec.features else inputs.keys() - aside) - categorical
    return _Roles(label, patient, inputs, tuple(features), subgroups, categorical, set(names(spec.text)), strict)


def _training_roles(table: Table, spec: DataSpec, test: Cohort) -> _Roles:
    label = table.require(spec.label)
    patient = table.find(spec.patient) if spec.patient else None
    for name in test.default_features if spec.features else ():
        table.require(name)
    # Matched both ways, so that one column cannot stand for both `pH` and `PH`.
    shared = list(test.columns)
    alike = by_fold(shared)
    respelt = {
        column.name: name
        for name in shared
        if (column := table.find(name)) and match_column(column.name, alike[fold(name)]) == name
    }
    inputs = {
        respelt.get(name, name): column
        for name, column in table.columns.items()
        if column is not label and column is not patient
    }
    features = tuple(name for name in test.default_features if name in inputs)
    text = {name for name in shared if test.columns[name].dtype == object}
    strict = set(features if spec.features else shared)
    return _Roles(label, patient, inputs, features, {}, inputs.keys() & test.categorical, text, strict)


def _typed(name: str, roles: _Roles, typist: Typist, test: Cohort | None) -> Cells:
    column = roles.inputs[name]
    if name in roles.text:
        return typist.text(column)
    try:
        if test and name in test.columns:
            return typist.like(column, test.columns[name].to_numpy())
        return typist.infer(column)
    except InputError:
        if name in roles.strict:
            raise
        return typist.text(column)
