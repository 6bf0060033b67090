"""What any document on one version must say beside its verdict, so that no choice of document leaves it out."""

from collections.abc import Iterator

from compliance.gate import wording
from compliance.plan.monitoring import Period
from compliance.records.cases import Case, cases_of, read_steps
from compliance.records.change_control.record import amendments
from compliance.records.events import Decision, Use
from compliance.records.history import History
from compliance.records.signatures import failed_before
from compliance.reports.documents.cells import counted, cut
from compliance.reports.documents.content import day
from compliance.reports.periodic import days_in_use
from flows.installation import Installation
from flows.plan_metrics import metrics_of


def eased(history: History, audit: Decision) -> Iterator[str]:
    """What made a pass easier than under the first plan, as measured."""
    for each in amendments(history.approvals[: audit.plan], history.decisions + history.field_decisions):
        if each.summary:
            yield f"In plan {each.number}, {each.summary}"
    if audit.review and audit.review.eases:
        yield f"Its verdict follows {audit.review.after}. As measured, it was {audit.review.measured}."
    if audit.version.simulated:
        yield "This version is marked as simulated. Its results say nothing about a real product."


def earlier_failures(history: History, audit: Decision) -> Iterator[str]:
    if failures := sum(each.verdict == "fail" for each in failed_before(history, audit)):
        yield f"It had failed {counted(failures, 'earlier audits')}."


def failed_warnings(history: History, audit: Decision) -> Iterator[str]:
    for each in audit.assessment.rulings:
        if each.outcome == "fail" and not each.criterion.decides:
            title = wording.in_sentence(metrics_of(history.plan_of(audit))[each.criterion.metric].title)
            yield f"It fails a criterion that only warns: {title} {wording.requirement(each)}."


def problems_in_use(installation: Installation, history: History, version: str) -> Iterator[str]:
    """However long ago, since a later window may pass on other patients, or hold none."""
    looks = history.looks(version)
    if failed := sum(each.verdict == "fail" for each in looks):
        stopped = ", and a stop rule was met" if any(each.assessment.stops for each in looks) else ""
        yield f"In use, {failed:,} of {counted(len(looks), 'monitoring audits')} failed{stopped}."
    with installation.database.reading() as connection:
        cases = cases_of(read_steps(connection, model=history.model))
    if marked := [str(each.case) for each in cases if each.incident and _concerns(each, history, version)]:
        named = f"follow-up case{'s' * (len(marked) > 1)} {wording.listing(marked, 8)}"
        yield f"Marked as a possible serious incident: {named}."


def _concerns(case: Case, history: History, version: str) -> bool:
    """An alert that names no audit may be about any version that was in use that day."""
    if audit := history.decision(case.source.audit or ""):
        return audit.version.version == version
    raised = case.source.raised_at.date()
    return version in days_in_use(history.uses, history.aliased, Period(since=raised, until=raised))


def withdrawal(use: Use) -> str:
    return f"Withdrawn by {use.by} on {day(use.at)}" + (f". Reason: {cut(use.reason, 300)}" if use.reason else "")
