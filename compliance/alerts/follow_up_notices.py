"""What the alerts about overrulings, possible incidents and changed endpoints say. None quotes a person's text."""

from collections.abc import Sequence

from compliance.alerts.notices import notice
from compliance.records.cases import Case
from compliance.records.events import Decision
from compliance.records.probing import Probed
from compliance.records.review import Overruling
from evidence.stores.outbox import Notice


def of_overruling(decision: Decision, rulings: Sequence[Overruling]) -> Notice:
    name, review = f"{decision.version.model} version {decision.version.version}", decision.review
    assert review
    return notice(
        f"{name}: {decision.verdict} after overrulings; as measured, {review.measured}",
        *(f"{each.name} signed outcome {each.id} ({each.part}) as {each.effect}." for each in rulings),
        f"Overrulings so far: {review.overrulings}. The dossier of audit {review.of} stands unchanged.",
        *(["The milder verdict counts only once a second person has signed it."] if review.eases else []),
        f"Audit: {decision.audit}",
        audit=decision.audit,
    )


def of_incident(case: Case) -> Notice:
    first = next((each for each in case.clocks if each.due), None)
    return notice(
        f"{case.model or 'the monitoring'}: possible serious incident",
        f"{case.steps[-1].by} marked follow-up case {case.case} as a possible serious incident. {case.owner} owns it.",
        *([f"The earliest limit that may apply is {first.due} ({first.source})."] if first else []),
        audit=case.source.audit,
    )


def of_probe(model: str, probed: Probed) -> Notice:
    name = f"{model} version {probed.version}"
    if probed.found != "changed":
        return notice(f"{name}: the daily probe got no answer", f"{name} is in use. {probed.describe()}")
    return notice(
        f"{name}: its endpoint has changed",
        f"{name} is in use, and may no longer be the model that was audited. {probed.describe()}",
        "A full audit follows. No earlier approval carries over to it.",
    )


def of_refused_reaudit(model: str, version: str, problem: str) -> Notice:
    name = f"{model} version {version}"
    return notice(f"{name}: not audited again", f"{name} is in use, but cannot be checked as the plan says.", problem)
