"""What the alerts about audits, releases and follow-up say. They hold figures, never items or replies."""

from collections.abc import Iterator, Mapping, Sequence

from compliance.gate import wording
from compliance.gate.results import Assessment
from compliance.plan.modifications import objection
from compliance.plan.monitoring import Signal
from compliance.records.cases import Case
from compliance.records.events import AliasSeen, Decision, Use
from compliance.records.probing import Probed
from compliance.records.review import Overruling
from evidence.stores.outbox import Alert, Notice, headline

_NO_REPORT = "This alert is not an incident report, and no authority has been told."
_REPLACED = "The model behind this version number has changed since it was last audited."
_SIGNALLED = {
    "sequential": "errors are rising",
    "estimate": "an estimate warns, before the outcomes",
    "version step": "its version may have changed",
    "version": "its version has changed",
}
"""By how a signal's key begins, the headline of an alert whose verdict is no alarm."""


def of_decision(decision: Decision, titles: Mapping[str, str], *, replaced: bool) -> Notice:
    name = f"{decision.version.model} version {decision.version.version}"
    title = f"{decision.verdict}, after its contents changed" if replaced else decision.verdict
    return _of_audit(
        decision,
        f"{name}: {title}",
        f"{name} was audited under plan {decision.plan}. Verdict: {decision.verdict}.",
        *([_REPLACED] if replaced else []),
        *_findings(decision.assessment, titles),
    )


def of_field_audit(decision: Decision, titles: Mapping[str, str], owner: str | None) -> Notice:
    assert decision.look, "only a monitoring audit is announced so"
    title: str = decision.verdict
    if decision.verdict == "pass" or decision.look.waiting:
        seen = [each.key for each in decision.look.signals if each.alerts]
        title = next((words for key, words in _SIGNALLED.items() if any(e.startswith(key) for e in seen)), title)
    return _of_audit(decision, f"{_name(decision)} in production: {title}", *_seen(decision, titles, owner))


def of_stop(decision: Decision, titles: Mapping[str, str], owner: str | None, case: int) -> Notice:
    lead = (
        f"A stop rule fails, so by its plan the use of {_name(decision)} should stop. vigil has switched nothing off."
    )
    follow_up = f"This is follow-up case {case}. The stop stands until the rule passes and an officer closes the case."
    title = f"{_name(decision)} in production: URGENT, use should stop"
    return _of_audit(decision, title, lead, follow_up, *_seen(decision, titles, owner))


def of_recovery(decision: Decision, ended: Sequence[Alert], lasting: Sequence[Signal], case: Case | None) -> Notice:
    return _of_audit(
        decision,
        f"{_name(decision)} in production: an earlier alert is over{', but the stop stands' if case else ''}",
        _monitored(decision),
        *map(_is_over, ended),
        *(f"Still so: {signal.text}" for signal in lasting),
        *([f"The stop stands until an officer closes follow-up case {case.case}."] if case else []),
        "This does not say why it happened, and closes no follow-up case.",
    )


def of_audited(decision: Decision, ended: Sequence[Alert]) -> Notice:
    lead = f"{_name(decision)} has now been audited, under plan {decision.plan}. Verdict: {decision.verdict}."
    return notice(f"{_name(decision)}: audited after all", lead, *map(_is_over, ended), audit=decision.audit)


def _name(decision: Decision) -> str:
    return f"{decision.version.model} version {decision.version.version}"


def _is_over(alert: Alert) -> str:
    return f"Alert {alert.id} of {alert.raised_at[:10]} is over: “{headline(alert.title, alert.model)}”."


def _monitored(decision: Decision) -> str:
    assert decision.look
    days = decision.look.window
    return f"{_name(decision)} was monitored from {days}, under plan {decision.plan}. Verdict: {decision.verdict}."


def _seen(decision: Decision, titles: Mapping[str, str], owner: str | None) -> Iterator[str]:
    assert decision.look
    yield _monitored(decision)
    yield from _findings(decision.assessment, titles, decision.look.units)
    yield from (signal.text for signal in decision.look.signals)
    if owner:
        yield f"The plan names who answers for this: {owner}"
    yield "While this lasts, later audits will not announce it again."


def of_trouble(model: str, version: str, problem: str, verdict: str | None) -> Notice:
    name = f"{model} version {version}"
    if verdict is None:
        return notice(f"{name}: not audited", f"{name} is registered but could not be audited.", problem)
    lead = f"{name} has the verdict {verdict}, but could not be checked against the registry or marked there."
    return notice(f"{name}: needs attention", lead, problem)


def of_release(model: str, use: Use, lacking: str) -> Notice:
    name = f"{model} version {use.version}"
    return notice(
        f"{name}: released without a pass", f"{use.by} released {name}, although {lacking}.", f"Reason: {use.reason}"
    )


def of_alias_move(model: str, move: AliasSeen, lacking: str) -> Notice:
    name = f"{model} version {move.version}"
    lead = f"The registry's alias “{move.alias}” now marks {name} as in use, although {lacking}."
    return notice(f"{name}: in use without a pass", lead, "The registry's own log may show who moved it.")


def of_approved_fail(model: str, version: str) -> Notice:
    name = f"{model} version {version}"
    lead = f"The registry has {name} as approved, although its verdict is fail. A deployment or a rollback may take it."
    return notice(f"{name}: approved without a pass", lead, "Reject it there. Its log may show who approved it.")


def notice(title: str, *lines: str, audit: str | None = None, recipient: str | None = None) -> Notice:
    return Notice(f"vigil: {title}", "\n".join((*lines, _NO_REPORT)), audit, recipient=recipient)


def of_hand_over(case: Case, why: str = "") -> Notice:
    lead = f"{case.steps[-1].by} handed over “{case.source.title}”{why}. It {case.stage}."
    return notice(f"follow-up case {case.case} is handed to {case.owner}", lead, recipient=case.owner)


def _of_audit(decision: Decision, title: str, *lines: str) -> Notice:
    return notice(title, *lines, f"Audit: {decision.audit}", audit=decision.audit)


def _findings(
    assessment: Assessment, titles: Mapping[str, str], units: Mapping[str, str] | None = None
) -> Iterator[str]:
    if barred := objection(assessment.declaration):
        yield barred
    for audit, why in assessment.invalid.items():
        yield f"The {audit} audit is invalid: {why}."
    for ruling in assessment.rulings:
        if ruling.outcome in {"fail", "inconclusive"}:
            lead = f"{wording.outcome(ruling).capitalize()}: {titles[ruling.criterion.metric]}"
            if ruling.comparisons:
                counted = f" It counts {unit}." if (unit := (units or {}).get(ruling.criterion.metric)) else ""
                yield f"{lead} must be {wording.requirement(ruling)}. Found {wording.finding(ruling)}.{counted}"
            else:
                yield f"{lead}, as {ruling.reason}."
    unjudged = [titles[ruling.criterion.metric] for ruling in assessment.rulings if ruling.outcome == "invalid"]
    if assessment.invalid and unjudged:
        yield f"Not judged: {'; '.join(dict.fromkeys(unjudged))}."


def of_review(decision: Decision, rulings: Sequence[Overruling]) -> Notice:
    name, review = f"{decision.version.model} version {decision.version.version}", decision.review
    assert review
    return notice(
        f"{name}: {decision.verdict} after {review.after}; as measured, {review.measured}",
        *(f"{each.name} signed outcome {each.id} ({each.part}) as {each.effect}." for each in rulings),
        *([f"Overrulings so far: {review.overrulings}."] if review.overrulings else []),
        f"The dossier of audit {review.of} stands unchanged.",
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
