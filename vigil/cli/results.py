"""A decision, for a person at a terminal."""

from typing import TYPE_CHECKING

from compliance.gate import wording
from compliance.plan.modifications import objection
from vigil.cli.console import outcome, plain, say, say_table

if TYPE_CHECKING:
    from compliance.records.events import Decision
    from flows.installation import Installation


def show_decision(installation: "Installation", decision: "Decision") -> None:
    show_findings(decision)
    show_verdict(decision)
    say(f"Dossier:  {installation.vault.location(decision.dossier_key)}")
    say(f"Evidence: {installation.vault.location(decision.evidence_key)}")


def show_findings(decision: "Decision") -> None:
    assessment = decision.assessment
    measured = [(name, wording.figure(found), found.n or "") for name, found in assessment.metrics.items()]
    say_table(("Metric", "Value (confidence interval)", "n"), measured)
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
    for audit, why in assessment.invalid.items():
        say(f"The {audit} audit is invalid: {why}.")
    if barred := objection(assessment.declaration):
        say(barred, " If it is a listed one, declare it as `modification`, and audit with --again.")


def show_verdict(decision: "Decision") -> None:
    name = plain(f"{decision.version.model} version {decision.version.version}: ", "bold")
    measured = f" after overrulings; as measured, {decision.review.measured}" if decision.review else ""
    waiting = f" ({decision.look.waiting})" if decision.look and decision.look.waiting else ""
    say(name, outcome(decision.verdict), f"{waiting}{measured} (audit {decision.audit})")
