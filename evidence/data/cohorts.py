"""A table of patients, with each column in the role that the plan gives it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.data.case_files import CaseFile, Files, files_of
from evidence.data.header_groups import FROM_HEADERS, header_groups
from evidence.data.marks import read_cases, read_findings
from evidence.data.tables import Column, Table
from evidence.data.tables.cells import Cells, TypeInference, missing
from evidence.data.tables.quantities import read_numbers
from evidence.data.tables.roles import read_classes, read_groups, read_outcomes, read_patients
from evidence.data.tables.written import Written, as_written, is_text, stated_types
from evidence.errors import InputError
from evidence.records import Source, sha256
from evidence.records.column_names import by_fold, fold, match_column
from evidence.records.data_spec import DataSpec, cases_digest
from evidence.records.rare_labels import safe_labels
from evidence.tasks import task_of
from evidence.tasks.base import Targets
from evidence.tasks.detection import DetectionSpec
from evidence.tasks.masks import Mask
from evidence.tasks.places import Places


@dataclass(frozen=True)
class Cohort:
    """The test or training data, as audits get them."""

    name: str
    digest: str
    """The SHA-256 of the file, or a digest of that and of the files that it names."""
    columns: pd.DataFrame
    """Every column that a model may read, in file order: all but the label and the patient id.

    Numbers are read, but text is as it is written, with NaN only for an empty cell. Give a model these, and its
    runtime does the rest.
    """
    tidy: pd.DataFrame
    """The same for grouping and comparing rows: text is trimmed, and whatever the plan takes as missing is NaN."""
    written: dict[str, Written]
    default_features: tuple[str, ...]
    """For a model that does not name its inputs: the plan's `features`, else every column with no other role."""
    categorical: frozenset[str]
    """Columns whose values are not quantities: text, true/false, and those that the plan lists."""
    targets: Targets
    """The reference standard, as the plan's task reads it."""
    labels: frozenset[str]
    """The distinct classes, as `label_key` spells them."""
    positive: tuple[str, ...]
    """The labels that count as positive, as the plan spells them."""
    patients: tuple[str, ...] | None
    subgroups: dict[str, tuple[str, ...]]
    """Each row's group, under the plan's spelling of the column's name."""
    warnings: tuple[str, ...] = ()
    inputs: tuple[CaseFile, ...] = ()
    """Each case's image, volume or signal, where the plan has `input`."""
    masks: tuple[CaseFile, ...] = ()
    """Each case's reference mask, where the task has those."""

    @property
    def truth(self) -> NDArray[np.bool_]:
        """Whether each case is positive."""
        assert self.targets.dtype == np.bool_, "an audit that reads this requires `probabilities`"
        return self.targets

    def with_safe_labels(self, stay: str | None = None) -> "Cohort":
        """With stand-ins for rare subgroup labels. Without patient ids, the column `stay` says whose each row is."""
        column = stay and match_column(stay, self.columns)
        holders = self.patients or (self.tidy[column].astype(str).tolist() if column else range(len(self.targets)))
        return replace(self, subgroups={name: safe_labels(each, holders) for name, each in self.subgroups.items()})


def read_cohort(
    source: Source,
    spec: DataSpec,
    like: Cohort | None = None,
    files: Files | None = None,
    findings: Source | None = None,
) -> Cohort:
    """Read test data or, with the test cohort as `like`, training data with the same names and types.

    Without `files`, those that the table names are not looked for. `findings` is the test data's table of those.
    """
    table = read_cases(source, spec)
    task, reference = task_of(spec), _ReferenceColumns(table, spec, files, findings)
    targets = task.targets(reference)
    roles = _training_roles(table, spec, reference.read, like) if like else _test_roles(table, spec, reference.read)
    if not roles.features and "perturbable" in task.CAPABILITIES and not (spec.id or spec.input):
        cause = "no column is left to be a feature" if like is None else "it has none of the test data's features"
        remedy = "Add the columns that the model reads. For a file of predictions, name the column of case ids."
        raise InputError(source.name, cause, remedy)
    inputs = roles.inputs
    inference = TypeInference(
        table, (inputs[name] for name in inputs if name not in roles.text), spec.missing_values, spec.decimal
    )
    cells = {name: _typed(name, roles, inference, like) for name in inputs}
    # Without its dtype, pandas would convert text to a string type of its own.
    tidy = pd.DataFrame({name: pd.Series(each, dtype=each.dtype) for name, each in cells.items()}, range(len(targets)))
    stated = stated_types(table)
    types, columns = {name: stated.get(column.name) for name, column in inputs.items()}, tidy.copy(deep=False)
    for name, column in inputs.items():
        holds_text = like.columns[name].dtype == object if like and name in like.columns else is_text(types[name])
        if holds_text or cells[name].dtype == object:
            columns[name] = pd.Series(as_written(column, types[name]), dtype=object)
    unmeasured = {name for name in inputs if columns[name].dtype == object or inference.is_boolean(inputs[name])}
    scans = _named_files(table.require(spec.input), files) if spec.input and files else ()
    groups = {key: read_groups(inputs[name], cells[name]) for key, name in roles.subgroups.items()}
    groups |= {key: header_groups(key, scans) for key in spec.subgroups if scans and key not in groups}
    hashed = cases_digest(sha256(source.data), sha256(files.listing) if files else None)
    return Cohort(
        name=source.name,
        digest=cases_digest(hashed, sha256(findings.data) if findings else None),
        columns=columns,
        tidy=tidy,
        written={name: Written.of(column, cells[name], types[name]) for name, column in inputs.items()},
        default_features=roles.features,
        categorical=frozenset(unmeasured | roles.categorical),
        targets=targets,
        labels=frozenset(reference.labels),
        positive=reference.positive,
        patients=read_patients(roles.patient, spec) if roles.patient else None,
        subgroups=groups,
        warnings=(*table.warnings, *reference.warnings, *inference.warnings),
        inputs=scans,
        masks=reference.mask_files,
    )


def _named_files(column: Column, files: Files) -> tuple[CaseFile, ...]:
    if (absent := missing(column, None)).any():
        raise column.refusal(absent, "no file is named", "Fill it in, or remove the row.")
    return tuple(filter(None, files_of(column, files)))


@dataclass
class _ReferenceColumns:
    """Reads the columns that a task asks for, and notes which they were."""

    table: Table
    spec: DataSpec
    files: Files | None
    findings_file: Source | None
    mask_files: tuple[CaseFile, ...] = ()
    read: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    positive: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    def numbers(self, name: str, *, signed: bool = True) -> NDArray[np.float64]:
        column = self._column(name)
        if (absent := missing(column, self.spec.missing_values)).any():
            raise column.refusal(absent, "the reference value is missing", "Fill it in, or remove the row.")
        values = read_numbers(column, ~absent, self.table, self.spec.decimal)
        if not signed and (values < 0).any():
            raise column.refusal_of_rows(values < 0, "this cannot be negative", "Correct it, or remove the row.")
        if not np.ptp(values):
            raise InputError(column.place, "every row has the same value", "Use data that span the intended range.")
        return values

    def flags(
        self, name: str, positive: Sequence[str] = ("1",), negative: Sequence[str] | None = None
    ) -> NDArray[np.bool_]:
        outcomes = read_outcomes(self._column(name), positive, negative, self.spec)
        self.labels, self.positive = self.labels | outcomes.labels, tuple(positive)
        self.warnings += outcomes.warnings
        return outcomes.truth

    def classes(self, name: str, classes: Sequence[str]) -> NDArray[np.intp]:
        column = self._column(name)
        found = read_classes(column, classes, self.spec.missing_values)
        if (absent := np.isnan(found)).any():
            raise column.refusal_of_rows(absent, "the label is missing", "Fill it in, or remove the row.")
        if unseen := [each for index, each in enumerate(classes) if not (found == index).any()]:
            remedy = "Bring cases of every class, as nothing can be said of one without."
            raise InputError(column.place, f"no row has the class `{unseen[0]}`", remedy)
        return found.astype(np.intp)

    def masks(self, name: str, describe: Callable[[Mask], Sequence[float]]) -> NDArray[np.float64]:
        column, described = self._column(name), []
        if self.files is None:
            return np.zeros((len(column.codes), 1))
        self.mask_files = _named_files(column, self.files)
        for file in self.mask_files:
            with file.blamed():
                described.append(describe(file.mask()))
        return np.array(described, np.float64)

    def findings(self) -> Sequence[Places]:
        assert isinstance(self.spec, DetectionSpec), "no other task has findings"
        if self.findings_file is None:  # training data, of which only the cases matter
            return [Places(np.empty((0, 2)), np.empty((0, 2)))] * len(self.table.require(self.spec.id).codes)
        findings, warnings = read_findings(self.findings_file, self.table, self.spec)
        self.warnings += warnings
        return findings

    def _column(self, name: str) -> Column:
        column = self.table.require(name)
        self.read.add(column.name)
        return column


@dataclass(frozen=True)
class _Roles:
    """The plan's columns, found in one table. The names are those of `inputs`."""

    patient: Column | None
    inputs: dict[str, Column]
    features: tuple[str, ...]
    subgroups: dict[str, str]
    categorical: set[str]
    text: set[str]
    strict: set[str]
    """The columns in which a stray word is an error, and not a sign that they hold text."""


def _test_roles(table: Table, spec: DataSpec, reference: set[str]) -> _Roles:
    def names(given: Iterable[str]) -> list[str]:
        return [table.require(name).name for name in given]

    patient = table.require(spec.patient) if spec.patient else None
    inputs = {name: column for name, column in table.columns.items() if name not in reference and column is not patient}
    in_table = [name for name in spec.subgroups if table.find(name) or not (spec.input and fold(name) in FROM_HEADERS)]
    subgroups = dict(zip(in_table, names(in_table), strict=True))
    aside = set(names([*spec.not_features, *filter(None, [spec.id, spec.input])]))
    if spec.id and (twice := pd.Index(read_patients(ids := table.require(spec.id), spec, "id")).duplicated()).any():
        raise ids.refusal_of_rows(twice, "this id is on an earlier row too", "Name a column that differs in every row.")
    others = [name for name in inputs if name not in aside and name not in subgroups.values()]
    features = names(spec.features) if spec.features else others
    if len(set(features)) < len(features):
        raise InputError(table.name, "two of the plan's `features` name the same column", "Keep one of the two.")
    categorical = set(names(spec.categorical)) & inputs.keys()
    strict = set(features if spec.features else inputs.keys() - aside) - categorical
    return _Roles(patient, inputs, tuple(features), subgroups, categorical, set(names(spec.text)), strict)


def _training_roles(table: Table, spec: DataSpec, reference: set[str], test: Cohort) -> _Roles:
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
        if name not in reference and column is not patient
    }
    features = tuple(name for name in test.default_features if name in inputs)
    text = {name for name in shared if test.tidy[name].dtype == object}
    strict = set(features if spec.features else shared)
    return _Roles(patient, inputs, features, {}, inputs.keys() & test.categorical, text, strict)


def _typed(name: str, roles: _Roles, inference: TypeInference, test: Cohort | None) -> Cells:
    column = roles.inputs[name]
    if name in roles.text:
        return inference.text(column)
    try:
        if test and name in test.columns:
            return inference.like(column, test.tidy[name].to_numpy())
        return inference.infer(column)
    except InputError:
        if name in roles.strict:
            raise
        return inference.text(column)
