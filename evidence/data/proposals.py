"""What a table shows of the keys under a plan's `data`. Where it could be read in two ways, nothing is proposed."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evidence.data.repeats import name_words, names_patient
from evidence.data.tables import Column, Table
from evidence.data.tables.cells import missing
from evidence.data.tables.quantities import read_probabilities
from evidence.data.tables.roles import read_flags, read_outcomes, read_patients
from evidence.data.tables.table import Mask
from evidence.errors import InputError
from evidence.records.column_names import listed
from evidence.records.data_spec import CLASS_LIMIT, DataSpec
from evidence.records.labels import label_key
from evidence.tasks import TASKS

_FEW = 10
"""A column with more values is not one of classes, and its cells are not quoted."""

_PAIRS = (("1", "0"), ("1", "-1"), ("y", "n"), ("t", "f"), ("p", "n"), ("+", "-"), ("m", "b"))
"""Short labels, the positive first, which mean something only together: `m` is malignant beside `b`, not beside `f`."""
_CASE = re.compile(r"pos(itive)?|malignant|abnormal|present|detected|case|died|dead|deceased|expired")
_NO_CASE = re.compile(r"0|neg(ative)?|benign|normal|absent|healthy|control|alive|survived|(no|not|non|without)[ _-].+")
_NO_OUTCOME = re.compile(r"unk(nown)?|missing|pending|(no|not)[ _-](known|available|recorded|done|data|result)")

_ID = re.compile(r"(.* )?(id|identifier|key|nbr|no|number|uid|uuid|csn|index)")
_CASE_ID = re.compile(f"{_ID.pattern}|case|study|accession|series ?uid")
_CODE = re.compile(
    r"(.* )?(id|code|cd|type|category|cat|race|ethnicity|sex|gender|language|specialty|disposition|payer"
    r"|site|ward|hospital|clinic|department|region|county|zip|zipcode|postcode|icd|drg|cpt)"
)
_FILE = r"(?i).+\.(png|jpe?g|dcm|nii(\.gz)?|np[yz]|hea)"
_DATE = r"(\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d\d(\d\d)?)([ T].*)?"
_QUANTITY = re.compile(r"\b(n|num|number|count|total|days?|hours?|time|age|years?|score|per|in)\b")


@dataclass(frozen=True)
class Proposal:
    """A value for one key and the reason for it or, with no value, why the table cannot tell."""

    key: str
    value: str | list[str] | None
    reason: str
    unordered: tuple[str, ...] = ()
    """The values, where only their order cannot be told."""


def propose(
    table: Table, spec: DataSpec, positive: str | None, score: str | None = None, *, on_disk: bool = True
) -> Iterator[Proposal]:
    """`positive` is the label that the user has named, if any, and `score` a column of the model's own scores.

    Only beside a table that is `on_disk` are the files that it may name looked for.
    """
    label = table.require(spec.label)
    others = [column for column in table.columns.values() if column is not label]
    keys = TASKS[spec.task].Settings.model_fields
    if "positive" in keys:
        yield from _positive(label, spec, positive)
    elif "classes" in keys and spec.task != "segmentation":
        yield _classes(label, ordered=spec.task == "ordinal")
    patient = _patient([column for column in others if names_patient(column.name)], spec)
    yield patient
    files = [] if score or not on_disk else [column.name for column in others if _names_files(column, spec)]
    if len(files) == 1:
        yield Proposal(
            "input", files[0], f"`{files[0]}` names files. Remove this if the model reads the other columns."
        )
    elif files:
        yield Proposal("input", None, f"{listed(files)} name files. Give the one that the model reads.")
    if spec.task != "binary" or files:
        yield _case_id(others)
        return
    others = [column for column in others if column.name != patient.value]
    ids = [column.name for column in others if names_patient(column.name) or _is_row_id(column)]
    if score:
        yield from _scale(scores := table.require(score))
        ids = list(dict.fromkeys([*ids, scores.name, *(column.name for column in others if _is_dated(column))]))
        yield Proposal("not_features", ids, "The other columns are watched for drift, so the feed must have them too.")
    elif ids:
        yield Proposal("not_features", ids, "An id measures nothing.")
    yield from _categories([column for column in others if column.name not in ids])


def _scale(scores: Column) -> Iterator[Proposal]:
    with suppress(InputError):
        read_flags(scores)
        yield Proposal("scores", "flag", "Each is a yes or a no.")
        return
    try:
        read_probabilities(scores)
        yield Proposal("scores", "probability", "All lie from 0 to 1. If they are not chances, write `any`.")
    except InputError:
        yield Proposal("scores", "any", "They are not probabilities. If low is bad, add `lower_is_riskier: true`.")
    yield Proposal("threshold", None, "Give the score from which the model will alert in your hospital.")


def _names_files(column: Column, spec: DataSpec) -> bool:
    first = Path(spec.test).parent / column.texts[0]
    return bool(column.matches(_FILE).all()) and os.path.isfile(first)  # noqa: PTH113 (it bears any name)


def _is_dated(column: Column) -> bool:
    return 2 * column.rows(column.matches(_DATE)) > len(column.codes)


def _classes(label: Column, *, ordered: bool) -> Proposal:
    rows, spellings = _counted(label, np.array([not text for text in label.texts]))  # `None` may be a class
    if not 2 <= len(rows) <= CLASS_LIMIT or min(rows.values()) < _FEW:
        reason = f"`{label.name}` has {len(rows):,} values, the rarest in {min(rows.values(), default=0):,} rows."
        return Proposal("classes", None, f"{reason} List the classes, and correct any slips.")
    if all(key.isdecimal() for key in rows):
        return Proposal("classes", [spellings[key] for key in sorted(rows, key=int)], "These are all the labels.")
    names = [spellings[key] for key, _ in rows.most_common()]
    if ordered:
        reason = f"`{label.name}` has {', '.join(names)}. List them from the mildest."
        return Proposal("classes", None, reason, unordered=tuple(names))
    return Proposal("classes", names, "These are all the labels.")


def _case_id(columns: list[Column]) -> Proposal:
    named = (each for each in columns if _CASE_ID.fullmatch(name_words(each.name)) or names_patient(each.name))
    if found := next((each for each in named if len(each.values) == len(each.codes)), None):
        return Proposal("id", found.name, f"`{found.name}` is named as an id, and differs in every row.")
    return Proposal("id", None, "Name the column that identifies a case, if there is one.")


def labels_in(label: Column) -> dict[str, int]:
    """The rows of each label, commonest first, spelt as a proposal spells it."""
    rows, spellings = _counted(label, label.matches(""))
    return {spellings[key]: count for key, count in rows.most_common()}


def _counted(label: Column, gaps: Mask) -> tuple[Counter[str], dict[str, str]]:
    """The rows of each label, and how the table spells it."""
    rows: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text, count, absent in zip(label.texts, label.counts.tolist(), gaps, strict=True):
        if not absent:
            rows[key := label_key(text)] += count
            # One program saves as 1 what another saves as 1.0.
            spellings.setdefault(key, key if text[-1].isdigit() and not text[0].isalpha() else text)
    return rows, spellings


def _positive(label: Column, spec: DataSpec, named: str | None) -> Iterator[Proposal]:
    rows, spellings = _counted(label, _gaps(label))
    counted = ", ".join(f"`{spellings[key]}` ({count:,} rows)" for key, count in rows.most_common(_FEW))
    has = f"`{label.name}` has {counted if len(rows) <= _FEW else f'{len(rows):,} values'}."
    positive = label_key(named) if named else _evident_positive(rows.keys())
    if named and positive not in rows:
        raise InputError("--positive", f"no row has the label `{named}`", f"Name one that the table has. {has}")
    if positive is None:
        other_task = " If it predicts the class or the value itself, set `task` instead." * (len(rows) > 2)
        yield Proposal("positive", None, f"{has} Name the one that the model should flag.{other_task}")
        return
    is_usual = not named and 2 * rows[positive] > rows.total()
    meant = "the event, and not censoring" if spec.task == "survival" else "the cases to flag"
    doubt = f" That makes most rows positive: check that it marks {meant}." * is_usual
    yield Proposal("positive", spellings[positive], has + doubt)
    if 2 < len(rows) <= _FEW:
        with suppress(InputError):  # a label that may be a slip is not for vigil to confirm
            read_outcomes(label, [spellings[positive]], None, spec)
            negative = [spellings[key] for key, _ in rows.most_common() if key != positive]
            yield Proposal("negative", negative, "These are all the other labels.")


def _evident_positive(keys: Iterable[str]) -> str | None:
    labels = set(keys)
    if len(labels) != 2 or any(map(_NO_OUTCOME.fullmatch, labels)):
        return None
    cases = {pair[0] for pair in _PAIRS if set(pair) == labels} | set(filter(_CASE.fullmatch, labels))
    cases.update(*(labels - {key} for key in labels if _NO_CASE.fullmatch(key)))
    return cases.pop() if len(cases) == 1 else None


def _patient(named: list[Column], spec: DataSpec) -> Proposal:
    if not named:
        reason = "No column is named as a patient's id. Name one if a patient may have several rows."
        return Proposal("patient", None, reason)
    try:
        ids = [read_patients(column, spec) for column in named]
    except InputError as error:
        return Proposal("patient", None, f"{error.place}: {error.cause}.")
    patients = len(set(zip(*ids, strict=True)))
    if any(len(set(each)) != patients for each in ids):
        return Proposal(
            "patient",
            None,
            f"{listed(each.name for each in named)} are named as patients' ids, but group the rows differently.",
        )
    reason = f"`{named[0].name}` is named as a patient's id, and has {patients:,} different values."
    return Proposal("patient", named[0].name, reason)


def _is_row_id(column: Column) -> bool:
    return len(column.values) == len(column.codes) > _FEW and bool(_ID.fullmatch(name_words(column.name)))


def _categories(columns: list[Column]) -> Iterator[Proposal]:
    """Only a name tells a code from a count. With two values it makes no difference."""
    codes, unclear = [], []
    for column in columns:
        present, words = ~_gaps(column), name_words(column.name)
        if _QUANTITY.search(words) or not column.matches(r"-?\d+([.,]0+)?")[present].all():
            continue
        if (distinct := len({label_key(text) for text in column.values.filter(present).to_pylist()})) > 2:
            if _CODE.fullmatch(words):
                codes.append(column.name)
            elif distinct <= _FEW:
                unclear.append(column.name)
    if codes:
        yield Proposal("categorical", codes, "These are whole numbers, named as codes.")
    if unclear:
        reason = f"A few whole numbers may be codes or quantities. List any codes among {listed(unclear)}."
        yield Proposal("categorical", None, reason)


def _gaps(column: Column) -> Mask:
    return missing(column, None) | column.matches(r"[?.]")
