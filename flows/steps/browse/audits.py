"""Audits: the list of all, and everything about one.

The verdict and criteria are the ledger's. The rest is what the sealed dossier says, so page and PDF cannot differ.
"""

import io
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from pypdf import PdfReader
from sqlalchemy import Row, select

from compliance import wording
from compliance.dossier import ATTACHMENT, Dossier
from compliance.events import Decision
from compliance.history import History
from compliance.plan import Plan
from compliance.results import Verdict
from evidence.errors import IntegrityError, NotFound, VigilError
from evidence.metrics import Metric
from evidence.schema.summaries import audits
from evidence.stores.objects import Stored
from flows.steps.browse.histories import decided
from flows.steps.browse.paging import Page, Search, Words
from flows.steps.browse.running import Running, running
from flows.steps.browse.standings import AuditRow
from flows.steps.browse.summaries import current, entry_at
from flows.steps.plans.metrics import metrics_of
from flows.steps.site import Site


class AuditSearch(Search):
    model: Words | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class AuditView:
    history: History
    decision: Decision
    dossier: Dossier | None
    """Without its history and its quoted examples."""
    unavailable: str | None = None
    """Why a dossier that was filed cannot be read."""

    @property
    def plan(self) -> Plan:
        return self.history.plan_of(self.decision)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        if self.dossier is None:
            return metrics_of(self.plan)
        return {metric.name: metric for each in self.dossier.measurements.values() for metric in each.metrics}

    @property
    def summary(self) -> str:
        return wording.verdict_reason(self.decision.assessment, self.metrics)

    @property
    def attempts(self) -> list[Decision]:
        return self.history.repeats(self.decision)


def find_audits(site: Site, search: AuditSearch) -> Page[AuditRow]:
    """Newest first."""
    query = select(audits.c.position).filter_by(**search.model_dump(include={"model", "verdict"}, exclude_none=True))
    query = query.where(*search.conditions(audits.c.words)).order_by(audits.c.position.desc())
    with current(site) as connection:

        def read(row: Row[Any]) -> AuditRow:
            entry = entry_at(connection, row.position)
            if entry is None:
                raise IntegrityError(f"Ledger entry {row.position} is missing.\nRun `vigil ledger verify`.")
            return AuditRow.of(History.of(entry.model, [entry]).decisions[0])

        return search.select(connection, query, read)


def under_way(site: Site, audit: str) -> Running | None:
    return next(iter(running(site, audit=audit)), None)


def so_far(site: Site, audit: str) -> tuple[Running | None, AuditView | None]:
    """An audit at any stage: running, decided with its dossier to come, or finished. It is at least one of the two."""
    run = under_way(site, audit)  # first, or one that finishes meanwhile would be neither
    try:
        return run, audit_view(site, audit)
    except NotFound:
        if run is None:
            raise
        return run, None


def audit_view(site: Site, audit: str) -> AuditView:
    history, decision = decided(site, audit)
    if audit not in history.seals:
        return AuditView(history, decision, None)
    try:
        return AuditView(history, decision, _attached(site, history.seals[audit].dossier))
    except VigilError as error:  # the verdict can still be read while the vault is away
        return AuditView(history, decision, None, str(error))


@lru_cache(maxsize=256)
def _attached(site: Site, stored: Stored) -> Dossier:
    """The receipt holds the file's hash, so what was read once stays true."""
    (data,) = PdfReader(io.BytesIO(site.vault.read(stored))).attachments[ATTACHMENT]
    try:
        dossier = Dossier.model_validate_json(data)
    except ValueError:
        raise IntegrityError("A newer vigil wrote this dossier. Upgrade vigil to show it here.") from None
    # An example is a transcript, which is read through its case and by fewer people.
    measurements = {
        name: each.model_copy(update={"exhibits": tuple(e for e in each.exhibits if e.kind != "example")})
        for name, each in dossier.measurements.items()
    }
    return dossier.model_copy(update={"history": (), "measurements": measurements})
