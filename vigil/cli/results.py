"""A decision, for a person at a terminal and for a program."""

from typing import TYPE_CHECKING, Any

from compliance.gate import wording
from compliance.plan import Plan
from compliance.plan.modifications import objection
from compliance.records.events import Decision
from compliance.records.history import History
from evidence.records.observations import UNPAIRED
from flows.installation import Installation
from vigil.cli.console import outcome, plain, say, say_table

if TYPE_CHECKING:
    from compliance.records.events import Decision
    from flows.installation import Installation


def show_decision(installation: "Installation", decision: "Decision") -> None:
    show_findings(decision, installation.history(decision.version.model).plan_of(decision))
    show_verdict(decision)
    say(f"Dossier:  {installation.vault.location(decision.dossier_key)}")
    say(f"Evidence: {installation.vault.location(decision.evidence_key)}")


def show_findings(decision: "Decision", plan: Plan) -> None:
    from flows.plan_metrics import metrics_of  # it loads every audit, which `status` and `history` do without

    assessment, metrics = decision.assessment, metrics_of(plan)
    units = {name: each.unit for name, each in metrics.items()} | (decision.look.units if decision.look else {})
    count = wording.about if decision.look else "{:,}".format
    unqualified = [name for name in assessment.unqualified if assessment.metrics[name].value is not None]
    measured = [
        (
            name,
            wording.figure(found) + " *" * (name in unqualified),
            f"{count(found.n)} {units.get(name, '')}".strip() if found.n else "",
        )
        for name, found in assessment.metrics.items()
        if found.value is not None or name.partition(".")[0] not in assessment.invalid
    ]
    if measured:
        say_table(("Metric", "Value (confidence interval)", "Based on"), measured)
        if unqualified:
            say("* No qualified judge read the replies, so the true value may be far from this.")
        say()
    say_table(
        ("Criterion", "Found", "Outcome"),
        (
            (
                f"{ruling.criterion.metric} {wording.requirement(ruling)}",
                "" if ruling.outcome == "invalid" else wording.finding(ruling),
                outcome(wording.outcome(ruling)),
            )
            for ruling in assessment.rulings
        ),
    )
    say()
    for sentence in wording.unlimited_leaks(assessment):
        say(sentence)
    unpaired = (r.baseline for r in assessment.rulings if any(c.estimate.reason == UNPAIRED for c in r.comparisons))
    for baseline in dict.fromkeys(unpaired):
        say(
            f"Version {baseline} was measured on other probes, as after an amendment or an upgrade of vigil. "
            "Audit it with --again while it is still served, and then this one."
        )
    if sameness := decision.sameness:
        say(f"Its makers' model? {sameness.statement}")
        if sameness.outcome == "differs":
            say(
                "Check that this is the right file or address, the right `output`, and that the plan reads cells as "
                "the makers did (`text`, `missing_values`)."
            )
    for audit, why in assessment.invalid.items():
        if not (sameness and why == sameness.finding):  # that has just been said, and holds for every audit
            say(f"The {audit} audit is invalid: {why}.")
    if barred := objection(assessment.declaration):
        say(barred, " If it is a listed one, declare it as `modification`, and audit with --again.")


def show_verdict(decision: "Decision") -> None:
    name = plain(f"{decision.version.model} version {decision.version.version}: ", "bold")
    measured = f" after {review.after}; as measured, {review.measured}" if (review := decision.review) else ""
    waiting = f" ({decision.look.waiting})" if decision.look and decision.look.waiting else ""
    say(name, outcome(decision.verdict), f"{waiting}{measured} (audit {decision.audit})")


def report(installation: Installation, history: History, decision: Decision) -> dict[str, Any]:
    """An audit as `--json` prints it."""
    filed = decision.audit in history.seals
    return {
        "audit": decision.audit,
        "model": decision.version.model,
        "version": decision.version.version,
        "verdict": decision.verdict,
        **({"waiting": decision.look.waiting} if decision.look else {}),
        "metrics": {
            name: estimate.model_dump(include={"value", "low", "high", "n"})
            | ({"reason": estimate.reason} if estimate.reason else {})
            | ({"unit": decision.look.units[name]} if decision.look and name in decision.look.units else {})
            for name, estimate in decision.assessment.metrics.items()
        },
        "criteria": [
            {
                **ruling.criterion.model_dump(exclude_defaults=True),
                **ruling.model_dump(include={"outcome", "baseline", "reason", "not_assessed"}, exclude_defaults=True),
                **next((c.estimate.model_dump(include={"value", "low", "high", "n"}) for c in ruling.comparisons), {}),
                **next((c.model_dump(include={"pooled"}, exclude_defaults=True) for c in ruling.comparisons), {}),
                **next(({"group": c.group} for c in ruling.comparisons if c.group is not None), {}),
            }
            for ruling in decision.assessment.rulings
        ],
        "dossier": installation.vault.location(decision.dossier_key) if filed else None,
        "evidence": installation.vault.location(decision.evidence_key) if filed else None,
        "time": decision.at.isoformat(),
        "plan": decision.plan,
        "fingerprint": decision.fingerprint,
        "reason": decision.reason,
        "invalid": decision.assessment.invalid,
        **({"sameness": decision.sameness.model_dump(mode="json")} if decision.sameness else {}),
        **({"review": decision.review.model_dump(mode="json")} if decision.review else {}),
        "declaration": decision.assessment.declaration and decision.assessment.declaration.model_dump(),
    }
