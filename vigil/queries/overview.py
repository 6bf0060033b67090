"""All models at once, and what needs attention."""

from contextlib import suppress
from datetime import datetime
from typing import Literal, get_args

from pydantic import Field
from sqlalchemy import Connection, func, select

from compliance.gate.results import Verdict
from compliance.records.cases import Case
from evidence.errors import IntegrityError
from evidence.records import Record
from evidence.records.versions import natural_key
from evidence.stores import marks
from evidence.stores.database import now
from evidence.stores.outbox import headline
from evidence.stores.schema import alerts, summaries
from evidence.stores.schema.outbox import episodes
from flows.alerts.delivery import of_unheard, unheard
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.status import recorded_standing
from vigil.accounts import confirmation
from vigil.queries.alerts import IS_OPEN, open_cases
from vigil.queries.audits import Running, Waiting, running_audits, waiting_versions
from vigil.queries.histories import model_history
from vigil.queries.inventory import InventoryRow, changes, inventory
from vigil.queries.paging import Page, Search
from vigil.queries.standings import Concern, ConcernKind, ModelRow
from vigil.queries.summaries import current, model_rows

_URGENCY = {kind: rank for rank, kind in enumerate(get_args(ConcernKind))}


class ModelSearch(Search):
    show: Verdict | Literal["attention", "cleared", "in use", "not audited"] | None = None


class Overview(Record):
    models: int
    audits: int
    in_use: int = Field(description="How many models have a version in use.")
    open_alerts: int
    last_poll: datetime | None = Field(description="When the registry last answered.")
    concerns: list[Concern] = Field(description="The most pressing first.")
    running: list[Running]
    waiting: list[Waiting]
    follow_up: list[Case] | None = Field(description="The open follow-up cases; null if their record is damaged.")


def all_models(installation: Installation) -> list[ModelRow]:
    """Every model: those that need attention first, and otherwise by name."""
    rows = _rows(installation)

    def urgency(row: ModelRow) -> int:
        return min((_URGENCY[concern.kind] for concern in row.concerns), default=len(_URGENCY))

    return sorted(rows, key=lambda row: (urgency(row), natural_key(row.model), row.model))


def model_row(installation: Installation, model: str) -> ModelRow:
    (row,) = _rows(installation, model=model)
    return row


def inventory_row(installation: Installation, model: str) -> InventoryRow:
    model, _ = changes(installation, model)
    (row,) = inventory(installation, _rows(installation, model=model), model=model)
    return row


def _rows(installation: Installation, **equal: str) -> list[ModelRow]:
    """The summaries, with what depends on the time, on accounts, and on other bytes under an audited number."""
    with current(installation) as connection:
        moment = now()
        rows = {row.model: row.as_of(moment) for row in model_rows(connection, **equal)}
        under_way = runs.under_way(connection, **equal)
    for run in under_way:
        model, version = run.version.model, run.version.version
        if (row := rows.get(model)) and row.latest and row.latest.version == version:
            with suppress(IntegrityError):  # the check of the ledger reports it
                ours = [each for each in under_way if each.version.model == model]
                standing = recorded_standing(model_history(installation, model), version, ours)
                obstacle = standing.reason if row.latest.verdict == "pass" else None
                rows[model] = row.model_copy(update={"standing": standing, "obstacle": obstacle})
    for entry in inventory(installation, rows.values(), **equal):
        if entry.concerns and (row := rows.get(entry.model)) and not row.is_damaged:
            rows[row.model] = row.model_copy(update={"concerns": (*row.concerns, *entry.concerns)})
    return list(rows.values())


def model_names(installation: Installation) -> list[str]:
    with current(installation) as connection:
        return sorted(connection.scalars(select(summaries.models.c.model)), key=natural_key)


def damaged_models(installation: Installation) -> list[str]:
    with current(installation) as connection:
        return sorted((row.model for row in model_rows(connection) if row.is_damaged), key=natural_key)


def find_models(models: list[ModelRow], search: ModelSearch) -> Page[ModelRow]:
    def fits(row: ModelRow) -> bool:
        verdict = shown.verdict if (shown := row.standing or row.monitored) else "not audited"
        states = {None, verdict, row.concerns and "attention", row.in_use and "in use"}
        states |= {"cleared"} if row.standing and row.standing.state == "cleared" else set()
        return search.show in states and search.finds(row.model, row.intended_use, verdict)

    return search.of([row for row in models if fits(row)])


def overview(installation: Installation, models: list[ModelRow]) -> Overview:
    with installation.database.reading() as connection:
        open_alerts = connection.scalar(select(func.count()).where(IS_OPEN)) or 0
        concerns = [*_unheard(connection, installation), *_troubles(connection), *_unanswered(connection, open_alerts)]
        poll, damage = marks.get(connection, "poll"), marks.get(connection, "ledger damage")
    concerns += [
        Concern(kind="account", text=f"The account of {each.name} can only read until an officer confirms it.")
        for each in confirmation.waiting(installation)
    ]
    concerns += [concern for row in models for concern in row.concerns]
    listed = {row.model for row in models}
    concerns += [each for entry in inventory(installation, ()) if entry.model not in listed for each in entry.concerns]
    if damage and damage.value and all(each.kind != "damaged" for each in concerns):
        text = f"{damage.value.splitlines()[0]} Run `vigil ledger verify`."
        concerns.append(Concern(kind="damaged", text=text, at=damage.at))
    return Overview(
        models=len(models),
        audits=sum(row.audits for row in models),
        in_use=sum(bool(row.in_use) for row in models),
        open_alerts=open_alerts,
        last_poll=poll.at if poll else None,
        concerns=sorted(concerns, key=lambda each: (_URGENCY[each.kind], -each.at.timestamp() if each.at else 0)),
        running=running_audits(installation),
        waiting=waiting_versions(installation),
        follow_up=open_cases(installation),
    )


def _unheard(connection: Connection, installation: Installation) -> list[Concern]:
    raised = unheard(connection, installation.settings)
    return (
        [Concern(kind="delivery", text=of_unheard(len(raised), installation.settings), at=raised[0])] if raised else []
    )


def _troubles(connection: Connection) -> list[Concern]:
    """These stay until they are over, acknowledged or not."""
    lasting = connection.execute(alerts.select().where(alerts.c.key.in_(select(episodes.c.alert))))
    return [
        Concern(
            kind="monitoring",
            text=headline(row.title, row.model),
            at=row.raised_at,
            model=row.model or None,
            alert=row.id,
        )
        for row in lasting
    ]


def _unanswered(connection: Connection, count: int) -> list[Concern]:
    oldest = connection.execute(alerts.select().where(IS_OPEN).order_by(alerts.c.id).limit(1)).first()
    if oldest is None:
        return []
    if count == 1:
        text = f"Nobody has acknowledged the alert “{headline(oldest.title, oldest.model)}”."
        return [Concern(kind="alerts", text=text, at=oldest.raised_at, alert=oldest.id)]
    return [Concern(kind="alerts", text=f"{count:,} alerts have not been acknowledged.", at=oldest.raised_at)]
