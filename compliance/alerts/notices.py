"""What alerts say. They hold figures and places, never items or replies."""

from compliance import wording
from compliance.change_control.modifications import objection
from compliance.history import Decision, Use
from evidence.stores.outbox import Notice

_NO_REPORT = "This alert is not an incident report, and no authority has been told."
_REPLACED = "The model behind this version number has changed since it was last audited."


def of_decision(decision: Decision, dossier: str, *, replaced: bool) -> Notice:
    name, assessment = f"{decision.version.model} version {decision.version.version}", decision.assessment
    lines = [f"{name} was audited under plan {decision.plan}. Verdict: {decision.verdict}."]
    lines += [_REPLACED] if replaced else []
    lines += filter(None, [objection(assessment.declaration)])
    lines += [f"The {audit} audit is invalid: {why}." for audit, why in assessment.invalid.items()]
    lines += [
        f"{wording.outcome(ruling).capitalize()}: {ruling.criterion.metric} must be {wording.requirement(ruling)}. "
        f"Found {wording.finding(ruling)}."
        if ruling.comparisons
        else f"{wording.outcome(ruling).capitalize()}: {ruling.criterion.metric}, as {ruling.reason}."
        for ruling in assessment.rulings
        if ruling.outcome in {"fail", "inconclusive"}
    ]
    if assessment.invalid:
        unjudged = [ruling.criterion.metric for ruling in assessment.rulings if ruling.outcome == "invalid"]
        lines += [f"Not judged: {', '.join(dict.fromkeys(unjudged))}."] if unjudged else []
    headline = f"{decision.verdict}, after its contents changed" if replaced else decision.verdict
    return _notice(
        f"{name}: {headline}", *lines, f"Dossier: {dossier}", f"Audit: {decision.audit}", audit=decision.audit
    )


def of_trouble(model: str, version: str, problem: str, verdict: str | None) -> Notice:
    name = f"{model} version {version}"
    if verdict is None:
        return _notice(f"{name}: not audited", f"{name} is registered but could not be audited.", problem)
    lead = f"{name} has the verdict {verdict}, but could not be checked against the registry or marked there."
    return _notice(f"{name}: needs attention", lead, problem)


def of_release(model: str, use: Use, verdict: str | None) -> Notice:
    name = f"{model} version {use.version}"
    standing = f"its verdict is {verdict}" if verdict else "it has no verdict"
    return _notice(
        f"{name}: released without a pass", f"{use.by} released {name}, although {standing}.", f"Reason: {use.reason}"
    )


def _notice(title: str, *lines: str, audit: str | None = None) -> Notice:
    return Notice(f"vigil: {title}", "\n".join((*lines, _NO_REPORT)), audit)
