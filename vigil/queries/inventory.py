"""The inventory as it is read: every model that someone listed or that has a plan, and what about it is overdue."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import Literal

from pydantic import Field

from evidence.data.workbooks import write_workbook
from evidence.errors import IntegrityError
from evidence.records import Record
from evidence.records.versions import natural_key
from evidence.stores.database import now
from evidence.stores.ledger import NO_MODEL, Entry
from flows.installation import Installation
from vigil.accounts import directory
from vigil.accounts.access_log import Download, log_access
from vigil.inventory.details import LABELS, Details, Edit, RiskTier, edits_of, event_in, latest_entries, listed_name
from vigil.queries.paging import Search
from vigil.queries.standings import Concern, ModelRow


class InventorySearch(Search):
    risk_tier: RiskTier | None = None
    show: Literal["attention", "incomplete", "no plan", "retired"] | None = None


class InventoryRow(Record):
    model: str
    revision: int = Field(default=0, description="Send it back with a change. 0 until someone has filled it in.")
    details: Details = Details()
    owner_name: str | None = None
    changed_at: datetime | None = None
    changed_by: str | None = None
    plan: int | None = Field(default=None, description="The number of the plan in force.")
    in_use: tuple[str, ...] = ()
    concerns: tuple[Concern, ...] = Field(default=(), description="Only those about its entry in the inventory.")

    @property
    def blanks(self) -> list[str]:
        return [name for name, value in self.details if value is None and name != "purpose"]

    def has(self, kind: str) -> bool:
        return any(each.kind == kind for each in self.concerns)


def inventory(installation: Installation, models: Iterable[ModelRow], **equal: str) -> list[InventoryRow]:
    """Those that need attention first, the retired last, and otherwise by name. `models` are the first page's."""
    with installation.database.reading() as connection:
        entries = {each.model: each for each in latest_entries(connection, Edit, **equal)}
        accounts = {each.username: each for each in directory.matching(connection)} if entries else {}
    planned = {each.model: each for each in models if each.plan or each.is_damaged}
    rows = [_row(planned.get(name) or ModelRow(model=name), entries.get(name), accounts) for name in entries | planned]
    return sorted(rows, key=lambda row: (not row.concerns, row.details.retired, natural_key(row.model), row.model))


def changes(installation: Installation, model: str) -> tuple[str, dict[int, Edit]]:
    """A listed model's name, and its changes by revision."""
    with installation.database.reading() as connection:
        model = listed_name(connection, model)
        return model, edits_of(connection, model)


def narrowed(rows: list[InventoryRow], search: InventorySearch) -> list[InventoryRow]:
    def fits(row: InventoryRow) -> bool:
        details = row.details
        states = {"attention": row.concerns, "no plan": not row.plan, "retired": details.retired}
        states["incomplete"] = bool(row.blanks) and not details.retired
        words = (row.model, row.owner_name, *(value for _, value in details if isinstance(value, str)))
        shown = search.show is None or bool(states[search.show])
        return shown and search.risk_tier in {None, details.risk_tier} and search.finds(*words)

    return [row for row in rows if fits(row)]


def export(installation: Installation, rows: list[InventoryRow], by: str) -> tuple[str, bytes]:
    """A workbook's name and its bytes."""

    def cells(row: InventoryRow) -> tuple[object, ...]:
        owner = row.details.owner and f"{row.owner_name} ({row.details.owner})"
        details = dict(row.details) | {"owner": owner, "retired": "yes" if row.details.retired else "no"}
        return (
            *(row.model, *(details[name] for name in LABELS), " ".join(each.text for each in row.concerns)),
            *(row.plan, ", ".join(row.in_use), row.changed_at and row.changed_at.date(), row.changed_by),
        )

    columns = ("Model", *LABELS.values(), "Needs attention", "Plan in force", "Versions in use", "Changed", "By")
    name, data = f"vigil-inventory-{now():%Y-%m-%d}.xlsx", write_workbook("Inventory", columns, map(cells, rows))
    log_access(installation, NO_MODEL, Download(at=now(), by=by, what="the inventory", file=name))
    return name, data


def _row(model: ModelRow, entry: Entry | None, accounts: Mapping[str, directory.Account]) -> InventoryRow:
    row = InventoryRow(model=model.model, plan=model.plan, in_use=model.in_use)
    if entry is None:
        return row
    try:
        edit = event_in(entry, Edit)
    except IntegrityError as error:  # one model's damage must not hide the others
        damage = Concern(kind="damaged", text=" ".join(str(error).split()), model=model.model)
        return row.model_copy(update={"concerns": (damage,)})
    details, owner = edit.details, accounts.get(edit.details.owner or "")
    concerns = () if details.retired and not model.in_use else tuple(_concerns(model.model, details, owner))
    known = {"revision": entry.position, "details": details, "changed_at": edit.at, "changed_by": edit.by}
    return row.model_copy(update=known | {"owner_name": owner.name if owner else details.owner, "concerns": concerns})


def _concerns(model: str, details: Details, owner: directory.Account | None) -> Iterator[Concern]:
    if (due := details.next_review) and due < now().date():
        text = f"Its review was due on {_spelled(due)}."
        yield Concern(kind="review", text=text, at=datetime.combine(due, time(), UTC), model=model, foreseen=True)
    if details.owner and not (owner and owner.person):
        text = f"Its owner, {owner.name if owner else details.owner}, has no enabled account. Name another."
        yield Concern(kind="owner", text=text, model=model)


def _spelled(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
