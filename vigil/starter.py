"""The commented files that `vigil init` writes."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from evidence.errors import InputError, suggest
from evidence.records.versions import clean_name, clean_url
from evidence.tasks import TASKS

if TYPE_CHECKING:
    from evidence.data.proposals import Proposal
    from evidence.data.tables import Column
    from evidence.data.times import Notation
    from evidence.records import Source

_LABEL = "outcome"
_BY_ROW = (
    "Patients have several rows each, and this plan counts rows, so that an alert after the onset is a catch. "
    "To count stays, start again with --events."
)


@dataclass(frozen=True)
class Starter:
    """The files that were written, the plan first, and what the test data showed."""

    files: tuple[Path, ...] = ()
    proposals: tuple["Proposal", ...] = ()
    warnings: tuple[str, ...] = ()


class _Unquoted(str):
    """A key or a comment, where all else is written as a value."""


def write_starter(
    folder: Path,
    model: str,
    *,
    data: Path | None,
    label: str | None,
    endpoint: str | None,
    positive: str | None = None,
    task: str = "binary",
    deployer: bool = False,
    score: str | None = None,
    events: Path | None = None,
    window: float | None = None,
    through: date | None = None,
    dates: "Notation | None" = None,
) -> Starter:
    if task not in TASKS:
        raise InputError("--task", f"there is no task `{task}`", suggest(task, TASKS))
    if task != "binary" and (deployer or endpoint):
        raise InputError("--task", "this is what a model with test data predicts", "Leave it out.")
    if positive and ((deployer and not data) or endpoint or task != "binary"):
        raise InputError("--positive", "this is a label in a binary classifier's test data", "Leave it out.")
    if deployer and endpoint:
        raise InputError("--deployer", "this plan reads a vendor's scores, and calls no endpoint", "Leave that out.")
    if (score or (deployer and data)) and not (deployer and data and label and score):
        remedy = "Give --deployer, --data, --label and --score together, and --events if the outcomes stand apart."
        raise InputError("--score", "a vendor's score is validated on a table of past scores and outcomes", remedy)
    if (events or window or through or dates) and (positive or not (events and window and through and score)):
        remedy = "Give --score, --events, --window HOURS and --through DAY together, and no --positive."
        raise InputError("--events", "a score is positive if an event follows within a window that has closed", remedy)
    if endpoint and (data or label):
        raise InputError("--endpoint", "a plan is for one kind of model", "Give --data or --endpoint, not both.")
    if task == "multilabel" and data and not label:
        raise InputError(
            "--label", "the findings are not named", "List their columns, as in `--label effusion,nodule`."
        )
    if task == "detection" and label:
        raise InputError("--label", "this task has a table of findings in place of a label", "Leave it out.")
    labels = [name.strip() for name in label.split(",")] if label and task == "multilabel" else None
    facts: dict[str, object] = {
        "task": task,
        "labels": labels,
        "model": _checked("--model", clean_name, model),
        "endpoint": endpoint and _checked("--endpoint", clean_url, endpoint),
        "test": os.path.relpath(data, folder) if data else "test.csv",
        "label": label or _LABEL,
        "positive": positive or "1",
        "score": score,
    }
    files = {
        folder / "plan.yaml": "validation"
        if score
        else "deployer"
        if deployer
        else "chat"
        if endpoint
        else f"tasks/{task}"
    }
    if data or not deployer:
        files[folder / "version.yaml"] = "version"
    _check_free(*files)
    tables: dict[Path, bytes] = {}
    if data and score and events and label and window and through:
        from evidence.data.past_events import Wanted  # they load pandas
        from vigil.starter_stays import CASES, read_past_stays

        _check_free(folder / CASES)
        past = read_past_stays(data, score, events, Wanted(label, window, through, dates))
        tables[folder / CASES], found = past.table, Starter(proposals=past.proposals, warnings=past.warnings)
        facts |= past.facts
    else:
        found = _read(data, task, labels[0] if labels else label, positive, score) if data else Starter()
    facts["proposed"] = {each.key: each.value or each.unordered for each in found.proposals}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, template in files.items():
            path.write_text(starter_text(template, facts, found.proposals), encoding="utf-8")
        for path, table in tables.items():
            path.write_bytes(table)
    except OSError as error:
        raise InputError(str(folder), f"cannot be written: {error.strerror}", "Name another folder.") from None
    return replace(found, files=(*files, *tables))


def starter_text(template: str, facts: Mapping[str, object], proposals: tuple["Proposal", ...] = ()) -> str:
    templates = Environment(
        loader=PackageLoader("vigil", "starters"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=_as_yaml,
    )
    templates.globals.update(unquoted=_Unquoted, explained=lambda each: map(_Unquoted, wrap(explanation(each), 116)))
    return templates.get_template(f"{template}.yaml.jinja").render(facts, proposals=proposals)


def _check_free(*paths: Path) -> None:
    if taken := next((path for path in paths if path.exists()), None):
        raise InputError(str(taken), "the file exists", "Move it, or name another folder.")


def explanation(proposal: "Proposal") -> str:
    return proposal.reason if proposal.value else f"vigil cannot tell `{proposal.key}`. {proposal.reason}"


def _read(path: Path, task: str, label: str | None, positive: str | None, score: str | None) -> Starter:
    """A table that cannot be read yet, perhaps for want of a key such as `encoding`, still gets its plan."""
    from evidence.data.files import read_file
    from evidence.data.proposals import propose
    from evidence.data.tables import MissingColumnError, read_table
    from evidence.records import Encoding
    from evidence.records.data_spec import TABLE_LIMIT, DataSpec

    if task == "detection":  # its header is found by the id column, which only the plan names
        return Starter(
            warnings=("The data were not read. Name `id` in the plan, and `patient` if one has several cases.",)
        )
    spec = DataSpec(task=task, test=str(path), label=label or _LABEL)
    try:
        source = replace(read_file(path, TABLE_LIMIT), encoding=Encoding(None, "`encoding` under `data` in the plan"))
        table = read_table(source, spec.label)
        table.require(spec.label)
    except InputError as error:
        if not isinstance(error, MissingColumnError):
            return Starter(warnings=(f"The data were not read, so nothing is proposed. {error}",))
        if not label:
            return Starter(warnings=("Nothing is proposed, since no --label names the column of the true outcome.",))
        if score:
            remedy = f"{error.remedy} If outcomes are in a table of their own, give it as --events."
            raise InputError(error.place, error.cause, remedy) from None
        raise
    proposals = tuple(propose(table, spec, positive, score))
    warnings = _warnings(source, table.require(spec.label), proposals) if task == "binary" else table.warnings
    patient = next((table.require(str(each.value)) for each in proposals if each.key == "patient" and each.value), None)
    if score and patient and len(patient.codes) >= 2 * len(patient.values):
        warnings = (*warnings, _BY_ROW)
    return Starter(proposals=proposals, warnings=warnings)


def _warnings(source: "Source", label: "Column", proposals: tuple["Proposal", ...]) -> tuple[str, ...]:
    """What `vigil plan check` will say of the table."""
    from evidence.data.cohorts import read_cohort
    from evidence.records.labels import label_key
    from evidence.tasks.binary import BinarySpec

    keys = {each.key: each.value for each in proposals if each.value and each.key != "scores"}
    if "positive" not in keys:  # any will do to read the other columns
        first, *others = dict.fromkeys(map(label_key, label.texts))
        keys |= {"positive": first, "negative": others}
    try:
        return read_cohort(
            source, BinarySpec.model_validate({"test": source.name, "label": label.name, **keys})
        ).warnings
    except InputError as error:
        return (f"`vigil plan check` will refuse the table as it is. {error}",)


def _as_yaml(value: object) -> str:
    """A JSON string is a YAML string, once it has no character that YAML would refuse or end a line at."""
    text = value if isinstance(value, _Unquoted) else json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _checked(option: str, clean: Callable[[str], str], value: str) -> str:
    try:
        return clean(value)
    except ValueError as error:
        cause, _, remedy = str(error).partition(". ")
        raise InputError(option, cause, remedy) from None
