"""Auditing the versions in use again: when the plan's interval is up, or when the daily probe has seen a change.

What is due is read from the ledger, in the transaction that starts it. So any number of processes may ask, and a
service that was down for three intervals owes one audit.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from compliance.alerts import notices
from compliance.records.events import COMPARED_AGAIN, Decision, Reaudit
from compliance.records.history import History
from compliance.records.probing import Probed
from compliance.records.staleness import due_for_comparison
from evidence.errors import InputError, ServiceError
from evidence.records import digest
from evidence.stores import outbox
from evidence.stores.database import now
from flows.installation import Installation
from flows.names import new_id
from flows.periodic import probe
from flows.periodic.probe import probes_of
from flows.pipeline import runs
from flows.pipeline.clearance import note_alias, try_alias
from flows.pipeline.compare import start_comparison
from flows.pipeline.intake import check_allowed
from flows.pipeline.runs import Run
from registry.sources.base import Listing

Cause = Literal["schedule", "change"]
Work = Callable[[str, str, str], object]
"""Takes a model, a version and an audit's id."""

_REST = timedelta(days=1)
"""After an attempt that came to nothing."""


def keep_watch(installation: Installation, model: str, run_audit: Work, run_probe: Work) -> None:
    """Probe, audit and compare again whatever is due of one model, and finish what was cut short."""
    history = installation.history(model)
    schedule = history.approvals[-1].plan.schedule
    scheduled, away = bool(schedule.probe or schedule.reaudit), None
    try:
        listings = installation.listings(model) if scheduled else []
    except ServiceError as error:  # what `vigil release` has named is watched all the same
        listings, away = [], error
    for decision in in_use(history, listings) if scheduled else ():
        try:
            if schedule.probe and decision.version.endpoint and probe.is_due(installation, decision):
                check_allowed(history.approvals[-1].plan, decision.version, f"version {decision.version.version}")
                run_probe(model, decision.version.version, decision.audit)
            start_if_due(installation, model, decision.version.version)
        except InputError as error:
            _announce_refusal(installation, history, decision, error)
    if history.decisions and not history.approvals[-1].plan.monitors_only:
        note_alias(installation, history)
        for decision in due_for_comparison(installation.history(model)).values():
            try:
                start_comparison(installation, decision)
            except InputError as error:
                _announce_refusal(installation, history, decision, error)
    history = installation.history(model)
    with installation.database.reading() as connection:
        under_way = runs.under_way(connection, model=model)
    begun = {*history.reaudits, *(each.audit for each in history.decisions if each.review)}
    ours = [run for run in under_way if run.audit in begun or run.reason == COMPARED_AGAIN]
    try:
        for run in ours:
            try_alias(installation, model)  # a changed endpoint is not cleared while it is being audited
            run_audit(model, run.version.version, run.audit)
    finally:
        # At every turn, since no watcher need be running to mend what the registry refused.
        trouble = try_alias(installation, model) if scheduled or ours else None
    if away:
        raise away
    if trouble and ours:
        raise ServiceError(trouble)


def _announce_refusal(installation: Installation, history: History, decision: Decision, error: InputError) -> None:
    notice = notices.of_refused_reaudit(history.model, decision.version.version, str(error))
    key = f"re-audit {digest(decision.audit, len(history.approvals), error.cause)}"
    with installation.database.writing() as connection:
        outbox.raise_once(connection, key, history.model, notice)


def in_use(history: History, listings: Sequence[Listing]) -> Iterator[Decision]:
    """The last decision on each version that a release or the registry's alias names, if its model can be called."""
    alias = history.approvals[-1].plan.in_use_alias
    named: dict[str, str | None] = {each.version: None for each in listings if alias in each.aliases}
    for version, fingerprint in (named | {use.version: use.fingerprint for use in history.in_use()}).items():
        latest = history.latest(version)
        # Auditing bytes that have since been replaced would make them the version's latest again.
        if latest and fingerprint in {None, latest.fingerprint} and not latest.version.predictions:
            yield latest


def due(history: History, version: str, probes: Sequence[Probed], at: datetime) -> Cause | None:
    """Why a version in use is due another audit, if it is."""
    started = [each for each in history.reaudits.values() if each.version == version]
    changed = [each.at for each in probes if each.found == "changed"]
    if changed and not any(each.cause == "change" and each.at >= changed[-1] for each in started):
        return "change"
    if started and at < started[-1].at + _REST:
        return None
    measured = [each for each in history.attempts[version] if not (each.review or each.rows_of)]
    last = measured[-1]
    if started and all(each.outage for each in measured if each.at >= started[-1].at):
        return started[-1].cause  # it is still owed, however often the watcher has tried meanwhile
    days = history.approvals[-1].plan.schedule.reaudit
    return "schedule" if days and at >= last.at + timedelta(days) else None


def start_if_due(installation: Installation, model: str, version: str) -> str | None:
    """Enqueue the audit that is due, if any, and give its id."""
    with installation.database.reading() as connection:  # most often nothing is, and writers need not wait to hear it
        if not due(History.read(connection, model), version, probes_of(connection, model, version), now()):
            return None
    with installation.database.writing() as connection:
        history, probes = History.read(connection, model), probes_of(connection, model, version)
        busy = any(run.version.version == version for run in runs.under_way(connection, model=model))
        if busy or (cause := due(history, version, probes, now())) is None:
            return None
        latest, approval = history.attempts[version][-1], history.approvals[-1]
        check_allowed(approval.plan, latest.version, f"version {version}")
        reason = {
            "schedule": f"Scheduled: the plan asks for an audit every {approval.plan.schedule.reaudit} days.",
            "change": "The daily probe found that the endpoint had changed under the same name.",
        }[cause]
        audit, at = new_id(), now()
        run = Run(audit=audit, at=at, version=latest.version, origin=latest.origin, plan=approval.number, reason=reason)
        runs.start(connection, run)
        Reaudit(audit=audit, version=version, at=at, cause=cause).append(connection, model, subject=audit)
    return audit
