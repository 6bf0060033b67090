"""What each step asks. A question stands for one key of the plan, and an answer changes no other."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from pydantic import Field

from evidence.errors import InputError, suggest
from evidence.records import Record
from flows.people import stated_text
from vigil.drafts.store import Draft, Step

Answers = Mapping[str, Any]
Kind = Literal["text", "prose", "lines", "one", "many", "flag"]

SCORE, ROWS, PREVALENCE = "score", "rows", "prevalence"
"""The answers that are no keys of the plan."""

_ROLES = {"deployer": "We use another maker's model", "manufacturer": "We make the model"}
_TASKS = {
    "binary": "A risk, score or flag for one outcome",
    "multiclass": "One of several classes",
    "ordinal": "A grade, from mild to severe",
    "multilabel": "Several findings at once",
    "regression": "A quantity",
    "survival": "The risk of an event by a certain time",
}
_DEVICE = {
    "model": "What kind of model it is",
    "inputs": "What it reads",
    "output": "What it gives, and how that is shown",
    "training_data": "What it was trained on",
}
_SCALES = {"probability": "A probability, from 0 to 1", "any": "A score on another scale", "flag": "A yes or no"}
_THRESHOLD = "The score from which a case is flagged in use. Leave it empty only for a yes or no."


class Question(Record):
    key: str = Field(description="The plan's key, with dots between its parts.")
    label: str
    hint: str = ""
    kind: Kind = Field(default="text", description="`lines` and `many` take a list, and `flag` takes `true`.")
    options: dict[str, str] = Field(default_factory=dict)
    required: bool = False
    value: str | list[str] = ""
    suggested: bool = Field(default=False, description="Whether the value comes from the table, and is not yet saved.")

    def read(self, answers: Answers) -> str | list[str]:
        """Its answer, tidied. A choice that has not changed keeps its order."""
        given = answers.get(self.key) or []
        texts = [given] if isinstance(given, str) else given
        if not isinstance(texts, list) or not all(isinstance(each, str) for each in texts):
            raise InputError(self.label, "this is neither text nor a list", "Correct it.")
        if self.kind == "lines":
            texts = [line for each in texts for line in each.splitlines()]
        if self.kind in ("one", "many"):  # a browser sends any line break in a column's name as CR LF
            texts = [each.replace("\r\n", "\n") for each in texts if each]
            if unknown := [each for each in texts if each not in self.options]:
                raise InputError(self.label, "this is not one of the choices", suggest(unknown[0], self.options))
        elif texts != [self.value]:
            texts = [text for each in texts if (text := stated_text(each, self.label))]
        if self.required and not any(texts):
            raise InputError(self.label, "no value is given", "Choose one." if self.options else "Fill it in.")
        if self.kind == "many" and set(texts) == set(self.value):
            return list(self.value)
        if self.kind in ("many", "lines"):
            return texts
        if len(texts) > 1:
            raise InputError(self.label, "this takes one value", "Give only one.")
        return "".join(texts)


def first_questions() -> list[Question]:
    """Those that begin a draft."""
    name = "As your staff and its vendor know it. Once a plan is approved, the name cannot change."
    use = "What the model does, for whom, and who acts on its output. It heads every dossier."
    return [
        Question(key="model", label="Name", hint=name, required=True),
        Question(key="intended_use", label="Intended use", hint=use, kind="prose", required=True),
        Question(key="manufacturer", label="Manufacturer"),
        Question(key="role", label="Your organisation's role", kind="one", options=_ROLES, required=True),
        Question(key="data.task", label="What the model predicts", kind="one", options=_TASKS, required=True),
    ]


def questions(draft: Draft, step: Step) -> list[Question]:
    """With what the draft holds, or else what its table suggests."""
    asked = {"model": _model, "table": _outcome, "columns": _columns, "monitoring": _monitoring}.get(step)
    shown = (_filled(draft, step, each) for each in (asked(draft) if asked else ()))
    return [each for each in shown if each]


def _filled(draft: Draft, step: Step, question: Question) -> Question | None:
    own = {SCORE: draft.score, ROWS: draft.assumed.rows, PREVALENCE: draft.assumed.prevalence}
    value: Any = str(own[question.key] or "") if question.key in own else draft.get(question.key)
    if isinstance(value, dict):  # such as a threshold for each finding, which only YAML can say
        return None
    changes: dict[str, object] = {}
    name = question.key.removeprefix("data.")
    if step == "columns" and draft.preview and (suggestion := draft.preview.suggestions.get(name)):
        if step in draft.pending and name != "scores" and (suggestion.value or name not in ("threshold", "positive")):
            changes["hint"] = f"{question.hint} {suggestion.reason}".strip()
        if step in draft.pending and value is None and suggestion.value and not draft.get("criteria"):
            value, changes["suggested"] = suggestion.value, True
    if value is None and not (step == "columns" and step in draft.pending):
        value = question.value  # vigil's default, which a plan from elsewhere may have left unsaid
    values = [each for each in (value if isinstance(value, list) else [value]) if each]
    if question.kind in ("one", "many"):
        options = dict(question.options)
        if changes.get("suggested"):
            values = [each for each in values if each in options]
        changes["options"] = options | {each: each for each in values if each not in options}
    if question.kind == "flag":
        values = ["true"] * any(each.lower() in ("1", "on", "t", "true", "y", "yes") for each in values)
    changes["value"] = values if question.kind in ("many", "lines") else "".join(values[:1])
    return question.model_copy(update=changes)


def _model(draft: Draft) -> Iterator[Question]:
    for each in first_questions():
        if each.key == "role":
            yield each.model_copy(update={"value": "manufacturer"})
        elif each.key == "data.task":
            if "table" in draft.pending and not draft.get("criteria") and not draft.get("monitoring"):
                yield each
        elif each.key != "model" or not draft.amends:
            yield each
    for key, label in _DEVICE.items():
        yield Question(key=f"device.{key}", label=label, kind="prose")
    label = "A version that passes is cleared only once an officer has signed its dossier"
    yield Question(key="release.signature", label=label, kind="flag")
    hint = "Only with a model registry: the alias that vigil moves to the newest cleared version."
    yield Question(key="release.alias", label="Release alias", hint=hint)


def _outcome(draft: Draft) -> Iterator[Question]:
    if not draft.preview:
        return
    columns = _options(draft.preview.columns)
    if draft.task == "multilabel":
        hint = "Each has 1 where a case has the finding, and 0 where it has not."
        yield Question(key="data.labels", label="Findings", hint=hint, kind="many", options=columns, required=True)
        return
    hint = "What really happened to each case, and not what the model said."
    yield Question(key="data.label", label="Outcome", hint=hint, kind="one", options=columns, required=True)
    if draft.task == "survival":
        hint = "The time to the event, or else to the end of follow-up."
        yield Question(key="data.time", label="Time", hint=hint, kind="one", options=columns, required=True)
    if draft.task == "binary" and ("monitoring" in draft.pending or not draft.get("criteria")):
        hint = "If this table has the model's score for each case. Scores can also be handed in later, by case id."
        yield Question(key=SCORE, label="The model's score", hint=hint, kind="one", options=columns)


def _columns(draft: Draft) -> Iterator[Question]:
    if not draft.preview:
        return
    yield from _of_task(draft, {label: f"{label} ({rows:,} rows)" for label, rows in draft.preview.labels.items()})
    findings = draft.get("data.labels")
    taken = [draft.get("data.label"), draft.get("data.time"), draft.score]
    taken += findings if isinstance(findings, list) else ()
    others = _options(name for name in draft.preview.columns if name not in taken)
    asked: tuple[tuple[str, str, Kind, str], ...] = (
        ("id", "Case id", "one", "It differs in every row. Predictions are matched to cases by it."),
        ("patient", "Patient id", "one", "Needed if a patient has several rows, or the intervals are too narrow."),
        ("subgroups", "Subgroups", "many", "Results are also given for each group in these, such as sex or ward."),
        ("not_features", "Columns to leave out", "many", "Those that are no input of the model, such as dates."),
        ("categorical", "Columns of codes", "many", "Numbers that stand for categories, and are no quantities."),
    )
    for key, label, kind, hint in asked:
        if key in ("id", "patient", "subgroups") or draft.task == "binary" or draft.get(f"data.{key}"):
            yield Question(key=f"data.{key}", label=label, hint=hint, kind=kind, options=others)
    yield _one_row_each("data")
    hint = "One on each line, such as ? and NA, in place of the usual ones. An empty cell is always missing."
    yield Question(key="data.missing_values", label="Spellings of a missing value", hint=hint, kind="lines")
    hint, marks = "Needed only where 1,234 could be read in two ways.", {".": "A point", ",": "A comma"}
    yield Question(key="data.decimal", label="Decimal mark", hint=hint, kind="one", options=marks)
    yield Question(key="data.period", label="When these cases were seen", hint="As in “January to June 2026”.")
    yield Question(key="data.reference_standard", label="How the outcome was established", kind="prose")


def _of_task(draft: Draft, labels: dict[str, str]) -> Iterator[Question]:
    unit = Question(key="data.unit", label="Unit", hint="As in “mm” or “days”. Nothing is converted.")
    if draft.task in ("binary", "survival"):
        kind: Kind = "many" if draft.task == "binary" else "one"
        label, hint = "Values that mean the outcome happened", "The cases that the model should flag."
        yield Question(key="data.positive", label=label, hint=hint, kind=kind, options=labels, required=True, value="1")
        if len(labels) > 2 or draft.get("data.negative"):
            label, hint = "Values that mean it did not", "A row with any other value is refused."
            yield Question(key="data.negative", label=label, hint=hint, kind="many", options=labels)
    match draft.task:
        case "binary":
            yield from _scale("data")
        case "multiclass" | "ordinal":
            hint = "One on each line, from the mildest." if draft.task == "ordinal" else "One on each line."
            yield Question(key="data.classes", label="Classes", hint=hint, kind="lines", required=True)
        case "multilabel":
            hint = "The probability from which a finding is flagged in use."
            yield Question(key="data.threshold", label="Threshold", hint=hint, required=True, value="0.5")
        case "regression":
            hint = "The largest error that is acceptable in one case."
            yield Question(key="data.tolerance", label="Tolerance", hint=hint, required=not draft.get("criteria"))
            yield unit
        case "survival":
            hint = "The model gives the risk of the event by this time."
            yield Question(key="data.horizon", label="Horizon", hint=hint, required=True)
            yield unit


def _one_row_each(section: str) -> Question:
    label = "Each row is another patient's, even where rows look alike"
    return Question(key=f"{section}.one_row_per_patient", label=label, kind="flag")


def _scale(section: str) -> Iterator[Question]:
    label = "What the model gives"
    yield Question(
        key=f"{section}.scores", label=label, kind="one", options=_SCALES, required=True, value="probability"
    )
    yield Question(key=f"{section}.threshold", label="Threshold", hint=_THRESHOLD)
    yield Question(key=f"{section}.lower_is_riskier", label="On its scale, a lower score is the riskier", kind="flag")


def _monitoring(draft: Draft) -> Iterator[Question]:
    def asking(key: str, label: str, hint: str = "", **more: Any) -> Question:
        return Question(key=f"monitoring.{key}", label=label, hint=hint, required="value" in more, **more)

    binary = draft.task == "binary" and not draft.is_chat
    untested = binary and not draft.get("data")
    yield asking("window", "Each audit covers", "In days or weeks. A longer time has more cases.", value="30 days")
    yield asking("every", "An audit is made every", "It must be shorter than the time covered.", value="1 day")
    yield asking("silence", "Extracts come at least every", "After longer with no data, you are told.", value="7 days")
    if not draft.is_chat:
        yield asking(
            "outcomes_within", "An outcome is known within", "From then on, its absence counts against a pass."
        )
    yield asking("owner", "Who answers for alerts")
    yield Question(key="schedule.report", label="A periodic report is written every")
    yield asking("columns.id", "Extract's column of case ids", value="id")
    yield asking("columns.time", "Extract's column of dates or times", "When the model gave its output.", value="time")
    if binary:
        yield asking("columns.score", "Extract's column of scores", value="score")
    if binary and not draft.get("monitoring.events"):
        yield asking("label", "Extract's column of outcomes", _unless_alike(draft, "label"))
    yield asking("patient", "Extract's column of patient ids", _unless_alike(draft, "patient"))
    yield asking("version_column", "Extract's column of the vendor's version", "It reveals updates and rollbacks.")
    further = [
        asking("positive", "Values that mean the outcome happened", "One on each line.", kind="lines", value="1"),
        asking("negative", "Values that mean it did not", "One on each line. Not needed for 1 and 0.", kind="lines"),
        *_scale("monitoring"),
        _one_row_each("monitoring"),
        asking("subgroups", "Extract's columns of subgroups", "One on each line, such as sex or ward.", kind="lines"),
        asking("features", "Extract's columns to watch for drift", "One on each line.", kind="lines"),
        asking("reference.since", "First day on which it worked as it should", "As 2026-01-01. Drift needs both days."),
        asking("reference.until", "Last such day"),
    ]
    yield from (each for each in further if untested or draft.get(each.key))
    hint = "Only for the power, and no part of the plan."
    yield Question(key=ROWS, label="Patients expected in the time that an audit covers", hint=hint)
    if binary:
        yield Question(
            key=PREVALENCE, label="Share of them expected to have the outcome", hint=f"{hint} Write 10% as 0.10."
        )


def _unless_alike(draft: Draft, key: str) -> str:
    name = draft.get(f"data.{key}")
    return f"Leave it empty if it is “{name}”, as in the table." if name else ""


def _options(names: Iterable[str]) -> dict[str, str]:
    return {name: name for name in names}
