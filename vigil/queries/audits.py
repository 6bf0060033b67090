"""Audits: those under way, the list of all, and everything about one.

The verdict and criteria are the ledger's. The rest is what the sealed dossier says, so page and PDF cannot differ.
"""

import io
import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from pydantic import Field
from pypdf import PdfReader
from sqlalchemy import Row, select

from compliance.gate import wording
from compliance.gate.results import Verdict
from compliance.plan import Plan, Role
from compliance.records.baselines import choose
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.standing import as_counted
from compliance.records.version_standing import Standing
from compliance.reports.dossier import ATTACHMENT, Dossier
from evidence.errors import IntegrityError, NotFound, VigilError
from evidence.records import Record
from evidence.records.metrics import Metric
from evidence.stores import marks
from evidence.stores.objects import Stored
from evidence.stores.schema import ledger
from evidence.stores.schema.summaries import audits
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.observer import progress_of
from flows.pipeline.status import recorded_standing
from flows.plan_metrics import metrics_of
from vigil.queries.histories import decided
from vigil.queries.paging import Page, Search, Words
from vigil.queries.standings import AuditRow
from vigil.queries.summaries import check_ledger, current, entry_at


class Running(Record):
    audit: str
    model: str
    version: str
    since: datetime
    stage: str | None = Field(default=None, description="Null while it waits its turn.")
    done: int = 0
    total: int = Field(default=0, description="0 in a stage that cannot be counted.")
    heard: datetime | None = Field(default=None, description="When it last reported.")
    interrupted: bool = Field(default=False, description="Whether it was begun, and no process is working on it.")


class Waiting(Record):
    """A version in the registry that has not been taken in, since another audit is under way."""

    model: str
    version: str


def running_audits(installation: Installation, **equal: str) -> list[Running]:
    """The audits whose dossiers are not yet filed, oldest first, narrowed by `model` or `audit`."""
    if not all(value.isprintable() for value in equal.values()):
        return []
    with installation.database.reading() as connection:
        under_way = sorted(runs.under_way(connection, **equal), key=lambda run: run.at)
    return [_with_progress(installation, run) for run in under_way]


def _with_progress(installation: Installation, run: runs.Run) -> Running:
    taken_in = Running(audit=run.audit, model=run.version.model, version=run.version.version, since=run.at)
    if (got := progress_of(installation, run.audit)) is None:
        return taken_in
    with installation.database.reading() as connection:
        others = runs.under_way(connection, model=run.version.model)
    # A model has one lease, so of its audits only the one last heard from can be going on.
    overtaken = any((theirs := progress_of(installation, each.audit)) and theirs.at > got.at for each in others)
    interrupted = overtaken or not installation.leases.is_held(runs.lease_of(run.version.model))
    so_far = {"stage": got.stage, "done": got.done, "total": got.total, "heard": got.at}
    return taken_in.model_copy(update=so_far | {"interrupted": interrupted})


def waiting_versions(installation: Installation, model: str | None = None) -> list[Waiting]:
    """As the service last found them, less those taken in since."""
    with installation.database.reading() as connection:
        noted = marks.get(connection, "waiting versions")
        taken_in = {(run.version.model, run.version.version) for run in runs.under_way(connection)}
        if not (noted and taken_in):
            return []
        since = select(ledger.c.body).where(ledger.c.kind == Decision.KIND, ledger.c.time >= noted.at.isoformat())
        decided_since = (Decision.model_validate_json(body).version for body in connection.scalars(since))
        taken_in |= {(each.model, each.version) for each in decided_since}
    found = (Waiting(model=name, version=version) for name, version in json.loads(noted.value))
    return [each for each in found if (each.model, each.version) not in taken_in and model in {None, each.model}]


class AuditSearch(Search):
    model: Words | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class AuditView:
    """One audit as its page shows it."""

    history: History
    decision: Decision
    standing: Standing | None
    """That of its version, unless it is a monitoring audit."""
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
    def obstacle(self) -> str | None:
        """Why this audit, if a pass, does not clear its version."""
        if self.standing is None or self.decision.verdict != "pass":
            return None
        superseded = self.standing.latest != self.decision.audit
        return "a later audit of this version has taken its place" if superseded else self.standing.reason

    @property
    def baselines(self) -> dict[Role, Decision | None]:
        return {role: baseline_audit(self.history, self.decision, role) for role in self.decision.baselines}

    @property
    def attempts(self) -> list[Decision]:
        return self.history.repeats(self.decision)


def baseline_audit(history: History, decision: Decision, role: Role) -> Decision | None:
    """The baseline's audit as this one was compared with it, whatever has been audited under that number since."""
    sitting = decision.review.of if decision.review else decision.audit
    then, fingerprint = history.before(history.entries[sitting].position), decision.baseline_fingerprints.get(role)
    attempts = as_counted(then).attempts.get(decision.baselines.get(role, ""), [])
    choice = choose(history.plan_of(decision), then, decision.version).get(role)

    def closeness(each: Decision) -> tuple[bool, ...]:
        chosen = choice is not None and each is choice.decision
        return each.test_data == decision.test_data, chosen, each.verdict != "invalid"

    return max(
        (each for each in reversed(attempts) if fingerprint in {None, each.fingerprint}), key=closeness, default=None
    )


def find_audits(installation: Installation, search: AuditSearch) -> Page[AuditRow]:
    """A page of audits, newest first. One whose entry is damaged is left out, and needs attention."""
    try:
        return _find_audits(installation, search)
    except IntegrityError:
        check_ledger(installation)
        return _find_audits(installation, search)


def _find_audits(installation: Installation, search: AuditSearch) -> Page[AuditRow]:
    query = select(audits.c.position).filter_by(**search.model_dump(include={"model", "verdict"}, exclude_none=True))
    query = query.where(*search.conditions(audits.c.words)).order_by(audits.c.position.desc())
    with current(installation) as connection:

        def read(row: Row[Any]) -> AuditRow:
            entry = entry_at(connection, row.position)
            if entry is None:
                raise IntegrityError(f"Ledger entry {row.position} is missing.\nRun `vigil ledger verify`.")
            return AuditRow.of(History.of(entry.model, [entry]).decisions[0])

        return search.select(connection, query, read)


def under_way(installation: Installation, audit: str) -> Running | None:
    return next(iter(running_audits(installation, audit=audit)), None)


def so_far(installation: Installation, audit: str) -> tuple[Running | None, AuditView | None]:
    """An audit at any stage: running, decided with its dossier to come, or finished. It is at least one of the two."""
    run = under_way(installation, audit)  # first, or one that finishes meanwhile would be neither
    try:
        return run, audit_view(installation, audit)
    except NotFound:
        if run is None:
            raise
        return run, None


def standing_at(installation: Installation, history: History, decision: Decision) -> Standing | None:
    """Where the version of this audit stands now. A monitoring audit decides no release."""
    with installation.database.reading() as connection:
        under_way = runs.under_way(connection, model=history.model)
    return None if decision.look else recorded_standing(history, decision.version.version, under_way)


def audit_view(installation: Installation, audit: str) -> AuditView:
    history, decision = decided(installation, audit)
    standing = standing_at(installation, history, decision)
    if audit not in history.seals:
        return AuditView(history, decision, standing, None)
    try:
        return AuditView(history, decision, standing, _attached(installation, history.seals[audit].dossier))
    except VigilError as error:  # the verdict can still be read while the vault is away
        return AuditView(history, decision, standing, None, str(error))


@lru_cache(maxsize=256)
def _attached(installation: Installation, stored: Stored) -> Dossier:
    """The receipt holds the file's hash, so what was read once stays true."""
    (data,) = PdfReader(io.BytesIO(installation.vault.read(stored))).attachments[ATTACHMENT]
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
