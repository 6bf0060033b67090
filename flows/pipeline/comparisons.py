"""Comparing a version again once its baselines have changed, from its stored observations where those suffice."""

from dataclasses import dataclass

from compliance.estimators.catalogue import ESTIMATORS
from compliance.records.events import COMPARED_AGAIN, Decision
from compliance.records.history import History
from compliance.records.standing import as_counted
from evidence.errors import IntegrityError
from evidence.records.measurements import Measurement
from evidence.stores.database import now
from flows.installation import Installation
from flows.names import new_id
from flows.pipeline import runs
from flows.pipeline.intake import check_allowed
from flows.pipeline.measure import Evaluation
from flows.pipeline.runs import Run
from flows.pipeline.transcripts import Material, audit_material


@dataclass(frozen=True)
class StoredRows:
    """An earlier audit's observations, with the exchanges behind them."""

    audit: str
    material: Material

    def lend(self, evaluation: Evaluation) -> dict[str, Measurement]:
        """The measurements, for a run that takes the transcripts as its own."""
        bundle = self.material.bundle
        evaluation.threshold = bundle.manifest.threshold
        for digest, transcript in self.material.transcripts.items():
            public = digest in bundle.transcripts
            (evaluation.public_transcripts if public else evaluation.private_transcripts).add([transcript])
        return {name: bundle.measurements[name] for name in bundle.plan.audits or ()}


def stored_rows(installation: Installation, history: History, run: Run) -> StoredRows | None:
    """The rows for a new comparison, if they were taken under the same plan and rules, and nobody has overruled any."""
    last = history.latest(run.version.version)
    if run.reason != COMPARED_AGAIN or last is None:
        return None
    if (last.fingerprint, last.plan) != (run.version.fingerprint, run.plan) or last.review or last.assessment.invalid:
        return None
    try:
        material = audit_material(installation, last.audit)
    except IntegrityError:
        return None
    return (
        StoredRows(last.rows_of or last.audit, material) if material.bundle.manifest.estimators == ESTIMATORS else None
    )


def start_comparison(installation: Installation, stale: Decision) -> None:
    """Take a version in again, unless another audit of it has begun or ended meanwhile."""
    version = stale.version
    with installation.database.writing() as connection:
        history = History.read(connection, version.model)
        busy = any(run.version.version == version.version for run in runs.under_way(connection, model=version.model))
        if busy or as_counted(history).attempts[version.version][-1].audit != stale.audit:
            return
        approval = history.approvals[-1]
        check_allowed(approval.plan, version, f"version {version.version}")
        facts = {"version": version, "origin": stale.origin, "plan": approval.number, "reason": COMPARED_AGAIN}
        runs.start(connection, Run.model_validate({"audit": new_id(), "at": now(), **facts}))
