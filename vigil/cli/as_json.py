"""A decision, for a program."""

from typing import Any

from compliance.records.events import Decision
from compliance.records.history import History
from flows.installation import Installation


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
        **({"review": decision.review.model_dump(mode="json")} if decision.review else {}),
        "declaration": decision.assessment.declaration and decision.assessment.declaration.model_dump(),
    }
