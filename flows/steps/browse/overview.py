"""All models at once, and what needs attention."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import Field
from sqlalchemy import Connection, func, select

from compliance.cases import Case
from compliance.results import Verdict
from evidence.records import Record
from evidence.schema import alerts, summaries
from evidence.schema.outbox import episodes
from evidence.stores import marks
from evidence.stores.database import now
from evidence.stores.outbox import headline
from evidence.versions import natural_key
from flows.steps.accounts import confirmation
from flows.steps.browse.alerts import IS_OPEN
from flows.steps.browse.follow_up import open_cases
from flows.steps.browse.paging import Page, Search
from flows.steps.browse.running import Running, running
from flows.steps.browse.standings import Concern, ConcernKind, ModelRow
from flows.steps.browse.summaries import current
from flows.steps.follow_up.delivery import of_unheard, unheard
from flows.steps.site import Site

_URGENCY = {kind: rank for rank, kind in enumerate(get_args(ConcernKind))}


class ModelSearch(Search):
    show: Verdict | Literal["attention", "in use", "not audited"] | None = None


class Overview(Record):
    models: int
    audits: int
    in_use: int = Field(description="How many models have a version in use.")
    open_alerts: int
    last_poll: datetime | None = Field(description="When the registry last answered.")
    concerns: list[Concern] = Field(description="The most pressing first.")
    running: list[Running]
    follow_up: list[Case] | None = Field(description="The open follow-up cases; null if their record is damaged.")


def all_models(site: Site) -> list[ModelRow]:
    """Those that need attention first, and otherwise by name."""
    with current(site) as connection:
        rows = [
            ModelRow.model_validate_json(body).as_of(now())
            for body in connection.scalars(select(summaries.models.c.body))
        ]

    def urgency(row: ModelRow) -> int:
        return min((_URGENCY[concern.kind] for concern in row.concerns), default=len(_URGENCY))

    return sorted(rows, key=lambda row: (urgency(row), natural_key(row.model), row.model))


def model_row(site: Site, model: str) -> ModelRow:
    with current(site) as connection:
        body = connection.execute(select(summaries.models.c.body).filter_by(model=model)).scalar_one()
    return ModelRow.model_validate_json(body).as_of(now())


def model_names(site: Site) -> list[str]:
    with current(site) as connection:
        return sorted(connection.scalars(select(summaries.models.c.model)), key=natural_key)


def find_models(models: list[ModelRow], search: ModelSearch) -> Page[ModelRow]:
    def shown(row: ModelRow) -> bool:
        verdict = row.latest.verdict if row.latest else "not audited"
        states = {None, verdict, row.concerns and "attention", row.in_use and "in use"}
        return search.show in states and search.finds(row.model, row.intended_use)

    return search.of([row for row in models if shown(row)])


def overview(site: Site, models: list[ModelRow]) -> Overview:
    with site.database.reading() as connection:
        open_alerts = connection.scalar(select(func.count()).where(IS_OPEN)) or 0
        concerns = [*_unheard(connection, site), *_troubles(connection), *_unanswered(connection, open_alerts)]
        poll = marks.get(connection, "poll")
    concerns += [
        Concern(kind="account", text=f"The account of {each.name} can only read until an officer confirms it.")
        for each in confirmation.waiting(site)
    ]
    concerns += [concern for row in models for concern in row.concerns]
    return Overview(
        models=len(models),
        audits=sum(row.audits for row in models),
        in_use=sum(bool(row.in_use) for row in models),
        open_alerts=open_alerts,
        last_poll=poll.at if poll else None,
        concerns=sorted(concerns, key=lambda each: (_URGENCY[each.kind], -each.at.timestamp() if each.at else 0)),
        running=running(site),
        follow_up=open_cases(site),
    )


def _unheard(connection: Connection, site: Site) -> list[Concern]:
    raised = unheard(connection, site.settings)
    return [Concern(kind="delivery", text=of_unheard(len(raised), site.settings), at=raised[0])] if raised else []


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
