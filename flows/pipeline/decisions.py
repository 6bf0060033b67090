"""What is recorded of a verdict, whether on a version, on its real use or after an overruling."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Literal

from compliance.gate.judging.qualification import Qualification
from compliance.plan import Plan
from compliance.records.bundle import Bundle, pack
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.overruling import as_reviewed
from compliance.records.review import Reviewed
from compliance.records.withholding import as_published
from evidence.records.advisory import ADVISORY
from evidence.records.calls import OUTAGE
from evidence.records.measurements import Measurement
from evidence.stores.database import now
from flows.installation import Installation
from flows.names import slug

_LIBRARIES = (
    "clinical-vigil numpy pandas scikit-learn skops xgboost xgboost-cpu lightgbm onnxruntime httpx2 "
    "great-expectations prefect weasyprint pyhanko"
)


def decision_on(
    installation: Installation,
    bundle: Bundle,
    *,
    kind: Literal["release", "re-audit", "overruled", "field"],
    origin: str,
    reason: str | None = None,
    test_data: str | None = None,
    review: Reviewed | None = None,
) -> Decision:
    """The ledger's entry for a bundle, yet to be appended. The bundle waits in the workspace until it is filed."""
    manifest, assessment, version = bundle.manifest, bundle.assessment, bundle.manifest.version
    model, field = slug(version.model), "field-" if manifest.look else ""
    outages = (_is_outage(bundle.plan, each) for each in bundle.measurements.values())
    return Decision(
        audit=manifest.audit,
        kind=kind,
        at=now(),
        version=version,
        fingerprint=version.fingerprint,
        origin=origin,
        plan=bundle.approval.number,
        reason=reason,
        assessment=as_published(replace(as_reviewed(bundle), assessment=assessment.model_copy(update={"groups": {}}))),
        baselines={role: baseline.version for role, baseline in bundle.baselines.items()},
        outage=assessment.verdict == "invalid" and any(outages),
        test_data=test_data,
        name=f"{model}/{model}-{slug(version.version)}-{field}{manifest.audit}",
        evidence=installation.keep(pack(bundle)),
        look=manifest.look,
        review=review,
    )


def qualifications_of(
    history: History, judge: str | None, measurements: Mapping[str, Measurement]
) -> tuple[Qualification, ...]:
    """The latest measure of this judge on each task that it was given, good or bad."""
    tasks = {task for measurement in measurements.values() for task in measurement.judged.values()}
    return tuple({q.task: q for q in history.qualifications if q.judge == judge and q.task in tasks}.values())


def software() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _is_outage(plan: Plan, measurement: Measurement) -> bool:
    """Whether an outage is what tipped this audit over its allowance."""
    if measurement.audit in ADVISORY:
        return False
    missing, allowed = measurement.missing, plan.max_error_rate * measurement.planned
    return sum(missing.values()) > allowed >= sum(n for reason, n in missing.items() if OUTAGE not in reason)
