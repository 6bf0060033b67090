"""What the inventory says of each model. Every change is a ledger entry that holds all of the model's details."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import Literal, TypeVar, get_args

from pydantic import Field, ValidationError
from sqlalchemy import Connection, func, select

from compliance.records.events import Approval, Event, one_line
from evidence.errors import InputError, IntegrityError, NotFound, suggest
from evidence.records import Record
from evidence.records.versions import clean_name, respell
from evidence.stores import ledger
from evidence.stores.database import now
from evidence.stores.ledger import Entry
from evidence.stores.schema import ledger as chain
from flows.installation import Installation
from flows.people import stated_text
from vigil.accounts import Permission, Person, actor, directory

RiskTier = Literal["low", "medium", "high"]
Read = TypeVar("Read", bound=Event)

LABELS = {
    "vendor": "Vendor",
    "purpose": "Purpose",
    "owner": "Owner",
    "risk_tier": "Risk tier",
    "regulatory_status": "Regulatory status",
    "used_in": "Where it is used",
    "next_review": "Next review",
    "retired": "Retired",
}
_YEARS_AHEAD = 10
"""A mistyped year would put a review off for ever."""


class Details(Record):
    vendor: str | None = None
    purpose: str | None = None
    owner: str | None = Field(default=None, description="A username.")
    risk_tier: RiskTier | None = None
    regulatory_status: str | None = None
    used_in: str | None = None
    next_review: date | None = None
    retired: bool = Field(default=False, description="A retired model needs no owner or review, unless it is in use.")

    def differences(self, earlier: "Details") -> dict[str, object]:
        return {name: value for name, value in self if value != getattr(earlier, name)}

    def in_words(self, *names: str) -> str:
        def worded(value: object) -> str:
            return "blank" if value is None else "yes" if value is True else "no" if value is False else f"“{value}”"

        return one_line("; ".join(f"{LABELS[name].lower()} to {worded(getattr(self, name))}" for name in names))


class Edit(Event):
    KIND = "inventory"

    at: datetime
    by: str
    details: Details
    changed: tuple[str, ...]
    note: str | None = None
    source: str | None = None
    """What the changed details were taken from, if nobody typed them."""

    def describe(self) -> str:
        source = f" from {self.source}" if self.source else ""
        what = f"changed the inventory{source}: {self.details.in_words(*self.changed)}"
        said = f" They wrote: {one_line(self.note)}" if self.note else ""
        return f"{self.by} {what if self.changed else 'listed the model in the inventory'}.{said}"


class Conflict(InputError):
    """A colleague has changed the same details since these were read."""


def event_in(entry: Entry, kind: type[Read]) -> Read:
    if entry.hash != entry.expected_hash():
        raise IntegrityError(f"Ledger entry {entry.position} was changed.\nRun `vigil ledger verify`.")
    try:
        return kind.model_validate_json(entry.body)
    except ValidationError:
        raise IntegrityError(f"Ledger entry {entry.position} cannot be read.\nUpgrade vigil.") from None


def latest_entries(connection: Connection, kind: type[Event], **equal: str) -> Iterator[Entry]:
    """Each model's last entry of this kind."""
    last = select(func.max(chain.c.position)).filter_by(kind=kind.KIND, **equal).group_by(chain.c.model)
    return (Entry(*row) for row in connection.execute(chain.select().where(chain.c.position.in_(last))).all())


def edits_of(connection: Connection, model: str) -> dict[int, Edit]:
    """By revision, which is the entry's position in the ledger, and oldest first."""
    return {each.position: event_in(each, Edit) for each in ledger.entries(connection, kind=Edit.KIND, model=model)}


def listed_name(connection: Connection, model: str) -> str:
    """The name of a model that is in the inventory, as the ledger spells it."""
    if (model := respell(model)) not in _names(connection):
        raise NotFound(model, "the inventory has no model of this name", "Add it on the inventory's page.")
    return model


def listed_like(connection: Connection, model: str) -> str | None:
    """The listed name that differs from this one in its capitals at most."""
    return min(
        (each for each in _names(connection) if each.casefold() == model.casefold()), key=model.__ne__, default=None
    )


def add_model(installation: Installation, name: str, person: Person) -> str:
    """List a model, and give its name as the ledger spells it. A later plan for that name joins this entry."""
    by = actor(installation, person, Permission.SUBMIT)
    try:
        model = clean_name(name)
    except ValueError:
        raise InputError("Name", "this is not a name", "Give 1 to 200 printable characters, on one line.") from None
    with installation.database.writing() as connection:
        if same := listed_like(connection, model):
            raise InputError("Name", f"“{same}” is in the inventory already", "Open it from the list.")
        Edit(at=now(), by=by, details=Details(), changed=()).append(connection, model)
    return model


def change_details(
    installation: Installation, model: str, given: Mapping[str, object], revision: int, person: Person, note: str = ""
) -> bool:
    """Record those of the `given` details that differ from `revision`, and say whether anything changed."""
    by = actor(installation, person, Permission.SUBMIT)
    with installation.database.writing() as connection:
        return record_change(connection, listed_name(connection, model), given, revision, by, note)


def record_change(
    connection: Connection,
    model: str,
    given: Mapping[str, object],
    revision: int,
    by: str,
    note: str = "",
    source: str | None = None,
) -> bool:
    """What a colleague has changed since `revision` is kept. If both changed one detail, nothing is recorded."""
    edits = edits_of(connection, model)
    if revision and revision not in edits:
        raise InputError("revision", "this model has no such revision", "Read its entry again, and send that one.")
    read = edits[revision].details if revision else Details()
    present = edits[max(edits)].details if edits else Details()
    ours = read.model_copy(update={name: _cleaned(name, value) for name, value in given.items()}).differences(read)
    merged = present.model_copy(update=ours)
    changed = tuple(merged.differences(present))
    if clashes := [name for name in changed if name in present.differences(read)]:
        who = dict.fromkeys(each.by for at, each in edits.items() if at > revision and {*clashes} & {*each.changed})
        cause = f"{' and '.join(who)} changed it meanwhile: {present.in_words(*clashes)}"
        raise Conflict(model, cause, "Nothing was saved. If yours should replace that, save it over the new revision.")
    if "owner" in changed and merged.owner:
        _check_owner(connection, merged.owner)
    if changed:
        said = stated_text(note, "Note")
        Edit(at=now(), by=by, details=merged, changed=changed, note=said, source=source).append(connection, model)
    elif note.strip() and not ours:
        raise InputError("Note", "no detail was changed", "A note goes with a change, such as the next review's day.")
    return bool(changed)


def _names(connection: Connection) -> set[str]:
    return set(connection.scalars(select(chain.c.model).where(chain.c.kind.in_([Edit.KIND, Approval.KIND])).distinct()))


def _cleaned(name: str, value: object) -> object:
    if name == "retired":
        return bool(value)
    if (text := stated_text(None if value is None else str(value), LABELS[name])) is None:
        return None
    if name == "risk_tier" and text not in get_args(RiskTier):
        raise InputError(LABELS[name], "there is no such tier", suggest(text[:100], get_args(RiskTier)))
    if name == "vendor":  # its field has one line, and would send a line break back as a change
        return one_line(text)
    return _day(text) if name == "next_review" else text


def _day(text: str) -> date:
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            if 2000 <= (day := date.fromisoformat(text)).year <= now().year + _YEARS_AHEAD:
                return day
            cause = f"it lies before the year 2000, or over {_YEARS_AHEAD} years ahead"
            raise InputError(LABELS["next_review"], cause, "Check the year.")
    raise InputError(LABELS["next_review"], "this is not a day", "Write it like 2026-03-14.")


def _check_owner(connection: Connection, username: str) -> None:
    enabled = [each.username for each in directory.matching(connection) if each.person]
    if username not in enabled:
        raise InputError(LABELS["owner"], "no enabled account has this username", suggest(username[:100], enabled))
