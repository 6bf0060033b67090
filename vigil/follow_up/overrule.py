"""A clinician overruling a judge, or voiding a probe. A new decision and dossier follow; the old ones stay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from compliance.alerts import notices
from compliance.records.bundle import Bundle
from compliance.records.events import Decision, Event
from compliance.records.history import History
from compliance.records.overruling import as_reviewed, is_clearing, opposite, overruled, uncorrected
from compliance.records.review import Overruling, Review, Reviewed, eases, outcome_id
from evidence.errors import InputError, NotFound, ServiceError
from evidence.records.observations import Observation
from evidence.stores.database import now
from flows.installation import Installation
from flows.lookup import find_decision
from flows.names import new_id
from flows.people import stated_reason
from flows.pipeline import runs
from flows.pipeline.decide import DecisionInputs, Draft, decision_on
from flows.pipeline.observer import Observer
from flows.pipeline.runs import Run
from flows.pipeline.transcripts import Material, audit_material
from vigil.accounts import Permission, confirm_identity

AT_ONCE = 50


class OverrulingSigned(Event):
    """A clinician's signature on one overruling."""

    KIND = "overruling"

    audit: str
    """The decision that follows from it."""
    of: str
    at: datetime
    by: str
    overruling: Overruling

    def describe(self) -> str:
        ruling = self.overruling
        return f"{ruling.name} signed outcome {ruling.id} of audit {self.of} as {ruling.effect}: {ruling.reason}"


@dataclass(frozen=True)
class Outcome:
    """One observation that a clinician may rule on."""

    id: str
    part: str
    row: Observation
    becomes: str | None
    """What overruling would make of it; `None` if no judge gave it."""


@dataclass(frozen=True)
class Reviewable:
    """An audit's outcomes, as the overrulings so far leave them."""

    history: History
    decision: Decision
    material: Material
    outcomes: dict[str, Outcome]

    def outcome(self, name: str) -> Outcome:
        if name not in self.outcomes:
            remedy = "`vigil outcomes AUDIT` and the audit's page list them. What is missing or voided stays so."
            raise NotFound(f"Outcome {name[:40]}", "this audit observed no such outcome", remedy)
        return self.outcomes[name]


def reviewable(installation: Installation, audit: str) -> Reviewable:
    """An audit's outcomes. Its id stands for its latest review too, since overrulings add up."""
    history, asked = find_decision(installation, audit)
    if asked.look or not history.plan_of(asked).has("chat"):
        cause = "only the audit of a chat model's version has judgements and probes"
        raise InputError(f"Audit {audit}", cause, "Correct the data, and audit again.")
    latest = history.attempts[asked.version.version][-1]
    if _measured_in(latest) != _measured_in(asked):
        raise InputError(f"Audit {audit}", "a later audit has taken its place", f"Review audit {latest.audit}.")
    if latest.verdict == "invalid" or latest.assessment.invalid:
        raise InputError(f"Audit {audit}", "its results are not fit to decide on", "Audit the version again.")
    material = audit_material(installation, latest.audit)
    outcomes = (
        Outcome(outcome_id(part, row.probe), part, row, opposite(measurement, row))
        for part, measurement in as_reviewed(material.bundle).measurements.items()
        for row in measurement.rows
        if row.outcome
    )
    return Reviewable(history, latest, material, {each.id: each for each in outcomes})


def check_overruling(
    installation: Installation, audit: str, outcomes: Sequence[str], *, void: bool, reason: str
) -> Reviewable:
    """Raise `InputError` for whatever would stop the overruling, other than the signer."""
    found = reviewable(installation, audit)
    if not 0 < len(outcomes) <= AT_ONCE or len(set(outcomes)) < len(outcomes):
        raise InputError("The outcomes", f"one signature covers 1 to {AT_ONCE}, each named once", "Name them so.")
    for each in map(found.outcome, outcomes):
        transcript = found.material.transcripts.get(each.row.transcript or "")
        if transcript is None:
            cause = "its transcript is gone, so nobody can read what is ruled on"
            raise InputError(f"Outcome {each.id}", cause, "Audit the version again.")
        # A judged metric also counts some failures by rule, such as an empty reply's omissions.
        by_rule = is_clearing(each.becomes) and all(exchange.role != "judge" for exchange in transcript.exchanges)
        if not void and (each.becomes is None or by_rule):
            remedy = "If the question or its key is faulty, void the probe."
            raise InputError(f"Outcome {each.id}", "no judge gave it, so it cannot be overruled", remedy)
    if not stated_reason(reason, "Reason"):
        raise InputError("Reason", "it is empty", "Say why, and leave out anything about a patient.")
    return found


def overrule(
    installation: Installation,
    audit: str,
    outcomes: Sequence[str],
    *,
    void: bool = False,
    reason: str,
    username: str,
    password: str,
    seen: str | None = None,
) -> Decision:
    """Sign overrulings, and give the decision that follows.

    `seen` is the decision that the signer had before them, so that a form sent twice does not undo itself.
    """
    from flows.pipeline.release_audit import run_audit  # with these comes all that draws a dossier
    from flows.pipeline.stages import run_pipeline

    found = check_overruling(installation, audit, outcomes, void=void, reason=reason)
    model, seen = found.history.model, seen or found.decision.audit
    signer = confirm_identity(
        installation, username, password, needs=Permission.SIGN, purpose=f"overrule in audit {audit}"
    )
    if installation.leases.is_held(runs.lease_of(model)):
        raise ServiceError("An audit of this model is under way, and nothing was signed.\nTry again once it has ended.")
    if found.decision.audit not in found.history.seals:
        run_audit(installation, model, found.decision.audit)

    def intake() -> _Rejudging:
        found = check_overruling(installation, audit, outcomes, void=void, reason=reason)
        if found.decision.audit != seen:
            cause = f"it has been overruled meanwhile, in audit {found.decision.audit}, and nothing more was signed"
            raise InputError(f"Audit {audit}", cause, "Look at how its outcomes stand now.")
        signed = {"by": signer.username, "name": signer.name, "at": now(), "reason": stated_reason(reason)}
        rulings = [
            Overruling(
                **each.row.model_dump(include={"probe", "item", "condition"}),
                **signed,
                part=each.part,
                was=each.row.outcome or "",
                becomes=None if void else each.becomes,
            )
            for each in map(found.outcome, outcomes)
        ]
        return _Rejudging(installation, found, rulings)

    decision = run_pipeline(installation, runs.lease_of(model), intake, Observer())
    assert decision
    return decision


def _measured_in(decision: Decision) -> str:
    """The audit whose observations a decision rests on."""
    return decision.review.of if decision.review else decision.audit


class _Rejudging:
    """An audit's stored observations with further overrulings, as a subject of the pipeline."""

    def __init__(self, installation: Installation, found: Reviewable, rulings: Sequence[Overruling]) -> None:
        self._installation, self._found, self._rulings = installation, found, rulings
        self._audit, self._of, self._stored = new_id(), _measured_in(found.decision), found.material.bundle
        self._overrulings = (*(self._stored.review.overrulings if self._stored.review else ()), *rulings)

    def measure(self, observer: Observer) -> DecisionInputs:
        voided = [(r.part, r.item, self._found.outcome(r.id).row.transcript) for r in self._rulings if not r.becomes]
        if len(set(voided)) < len(voided):
            raise InputError("The outcomes", "two of them come from one exchange, which is voided whole", "Name one.")
        bundle = overruled(self._stored, self._overrulings)
        return DecisionInputs(
            manifest=bundle.manifest.model_copy(update={"audit": self._audit}),
            approval=bundle.approval,
            plan=bundle.plan,
            measurements={name: bundle.measurements[name] for name in bundle.plan.audits or ()},
            check_data=lambda: [check for check in bundle.checks if check.audit is None],
            baselines=bundle.baselines,
            qualifications=bundle.qualifications,
            declaration=bundle.assessment.declaration,
        )

    def draft(self, bundle: Bundle, observer: Observer) -> Draft:
        for why in bundle.assessment.invalid.values():
            remedy = (
                "So many faulty probes are a fault of the test set. Mend the items, amend the plan, and audit again."
            )
            raise InputError("Voiding", f"a voided probe counts as missing, and then {why}", remedy)
        history, stored, of = self._found.history, self._stored, self._of
        earlier = [each.verdict for each in history.decisions if _measured_in(each) == of]
        review = Review(
            of=of,
            dossier=history.seals[of].dossier.sha256,
            evidence=history.seals[of].evidence.sha256,
            measured=stored.review.measured if stored.review else stored.assessment,
            overrulings=self._overrulings,
            eases=eases(bundle.assessment.verdict, earlier),
        )
        # A bundle keeps its observations as they were measured.
        assessment = uncorrected(bundle.assessment)
        bundle = replace(stored, manifest=bundle.manifest, checks=bundle.checks, assessment=assessment, review=review)
        decision = decision_on(
            self._installation,
            bundle,
            kind="overruled",
            origin=self._found.decision.origin,
            reason=f"Audit {of}, judged again with a clinician's overrulings. No model was called.",
            review=Reviewed(
                of=of,
                measured=review.measured.verdict,
                by=tuple(dict.fromkeys(each.by for each in review.overrulings)),
                overrulings=len(review.overrulings),
                eases=review.eases,
            ),
        )
        alerts = {f"audit {self._audit}": notices.of_overruling(decision, self._rulings)}
        return Draft(decision, bundle, alerts, also=self._record_signatures)

    def _record_signatures(self, connection: Connection) -> None:
        before = self._found.decision
        for each in self._rulings:
            signed = OverrulingSigned(audit=self._audit, of=self._of, at=each.at, by=each.by, overruling=each)
            signed.append(connection, before.version.model)
        # As for any audit, the run is what lets another process file the dossier if this one dies.
        run = Run(audit=self._audit, at=now(), version=before.version, origin=before.origin, plan=before.plan)
        runs.start(connection, run)
