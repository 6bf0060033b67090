"""What a draft's test table shows, for its author to map the columns from."""

from dataclasses import replace

from evidence.data.proposals import labels_in, propose
from evidence.data.tables import Table
from evidence.errors import InputError
from evidence.records import Encoding, Source, sha256
from evidence.records.data_spec import CLASS_LIMIT, DataSpec
from vigil.drafts.store import Draft, Preview, Suggestion

ROWS_SHOWN, CELL_SHOWN, MOST_COLUMNS = 5, 40, 300
_HAVE_LABELS = ("binary", "multiclass", "ordinal", "survival")


def encoded(source: Source, encoding: object) -> Source:
    return replace(source, encoding=Encoding(str(encoding) if encoding else None, "“Encoding” on this form"))


def preview_of(source: Source, table: Table) -> Preview:
    columns = list(table.columns.values())
    if len(columns) > MOST_COLUMNS:
        cause = f"the table is over the limit of {MOST_COLUMNS} columns that a form can list"
        raise InputError(table.name, cause, "Leave out the columns that no model reads, or upload a YAML plan with it.")
    if not columns:
        raise InputError(table.name, "no column has a name", "Put the columns' names in a row above the data.")
    cells = [[text[:CELL_SHOWN] for text in each.values.take(each.codes[:ROWS_SHOWN]).to_pylist()] for each in columns]
    return Preview(
        file=table.name,
        sha256=sha256(source.data),
        rows=len(columns[0].codes),
        columns=tuple(table.columns),
        first_rows=tuple(zip(*cells, strict=True)),
        warnings=table.warnings,
    )


def with_outcome(draft: Draft, source: Source, table: Table, label: str) -> Preview:
    """The preview, with the outcome's values and what `vigil init` would propose."""
    column = table.require(label)
    labels = labels_in(column) if draft.task in _HAVE_LABELS else {}
    if len(labels) > CLASS_LIMIT:
        cause = f"it has {len(labels):,} different values, which is too many for this kind of outcome"
        raise InputError(column.place, cause, "Choose the column that says what happened to each case.")
    spec = DataSpec(task=draft.task, test=table.name, label=label)
    suggestions: dict[str, Suggestion] = {}
    for each in propose(table, spec, None, draft.score, on_disk=False):
        earlier = suggestions.get(each.key, Suggestion(value=None, reason=""))
        suggestions[each.key] = Suggestion(
            value=each.value or earlier.value, reason=f"{earlier.reason} {each.reason}".strip()
        )
    return preview_of(source, table).model_copy(update={"labels": labels, "suggestions": suggestions})
