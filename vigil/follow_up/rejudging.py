"""A new decision on an audit's stored observations, after overrulings or labelling. No model is called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from compliance.alerts import notices
from compliance.gate.judging.labels import Labelling, labelled_rates
from compliance.records.bundle import Bundle
from compliance.records.events import Decision, Event
from compliance.records.history import History
from compliance.records.overruling import overruled, uncorrected, with_qualifications
from compliance.records.review import Overruling, Review, eases
from evidence.errors import InputError, ServiceError
from evidence.stores.database import now
from flows.installation import Installation
from flows.names import new_id
from flows.pipeline import runs
from flows.pipeline.decide import DecisionInputs, Draft, decision_on
from flows.pipeline.observer import Observer
from flows.pipeline.runs import Run


def measured_in(decision: Decision) -> str:
    """The audit whose observations a decision rests on."""
    return decision.review.of if decision.review else decision.audit


@dataclass(frozen=True)
class Rejudging:
    """The bundle of the decision `before`, with further overrulings or with labels, as a subject of the pipeline."""

    installation: Installation
    history: History
    before: Decision
    stored: Bundle
    events: Callable[[str], Sequence[Event]]
    """What the ledger gets with the new decision, given its id."""
    rulings: Sequence[Overruling] = ()
    closed: Labelling | None = None
    check: Callable[[Connection], None] = lambda _: None
    """Raises, inside the decision's transaction, if what it rests on has changed."""
    audit: str = field(default_factory=new_id)

    @property
    def overrulings(self) -> tuple[Overruling, ...]:
        return (*(self.stored.review.overrulings if self.stored.review else ()), *self.rulings)

    @property
    def labelling(self) -> Labelling | None:
        return self.closed or (self.stored.review.labelling if self.stored.review else None)

    def measure(self, observer: Observer) -> DecisionInputs:
        bundle = with_qualifications(overruled(self.stored, self.overrulings), self.labelling)
        return DecisionInputs(
            manifest=bundle.manifest.model_copy(update={"audit": self.audit}),
            approval=bundle.approval,
            plan=bundle.plan,
            measurements={name: bundle.measurements[name] for name in bundle.plan.audits or ()},
            check_data=lambda: [check for check in bundle.checks if check.audit is None],
            baselines=bundle.baselines,
            qualifications=bundle.qualifications,
            labelled=labelled_rates(bundle.plan, self.stored.measurements, self.labelling),
            declaration=bundle.assessment.declaration,
        )

    def draft(self, bundle: Bundle, observer: Observer) -> Draft:
        for why in bundle.assessment.invalid.values():
            remedy = (
                "So many faulty probes are a fault of the test set. Mend the items, amend the plan, and audit again."
            )
            raise InputError("Voiding", f"a voided probe counts as missing, and then {why}", remedy)
        history, stored, of = self.history, self.stored, measured_in(self.before)
        earlier = [each.verdict for each in history.decisions if measured_in(each) == of]
        review = Review(
            of=of,
            dossier=history.seals[of].dossier.sha256,
            evidence=history.seals[of].evidence.sha256,
            measured=stored.review.measured if stored.review else stored.assessment,
            overrulings=self.overrulings,
            labelling=self.labelling,
            eases=eases(bundle.assessment.verdict, earlier),
        )
        # A bundle keeps its observations as they were measured.
        assessment = uncorrected(bundle.assessment)
        bundle = replace(stored, manifest=bundle.manifest, checks=bundle.checks, assessment=assessment, review=review)
        news = "people's labels on a random sample" if self.closed else "a clinician's overrulings"
        decision = decision_on(
            self.installation,
            bundle,
            kind="labelled" if self.closed else "overruled",
            origin=self.before.origin,
            reason=f"Audit {of}, judged again with {news}. No model was called.",
            review=review.in_brief,
            outputs=self.before.outputs,
        )
        alerts = {f"audit {self.audit}": notices.of_review(decision, self.rulings)}
        return Draft(decision, bundle, alerts, also=self._record)

    def _record(self, connection: Connection) -> None:
        self.check(connection)
        before = self.before
        for event in self.events(self.audit):
            event.append(connection, before.version.model)
        # As for any audit, the run is what lets another process file the dossier if this one dies.
        run = Run(audit=self.audit, at=now(), version=before.version, origin=before.origin, plan=before.plan)
        runs.start(connection, run)


def rejudge(
    installation: Installation, history: History, latest: Decision, intake: Callable[[], Rejudging | Decision]
) -> Decision:
    """Decide on what `intake` gives, which is called once no other process can decide on the model."""
    from flows.pipeline.release_audit import run_audit  # with these comes all that draws a dossier
    from flows.pipeline.stages import run_pipeline

    if installation.leases.is_held(runs.lease_of(history.model)):
        raise ServiceError("An audit of this model is under way, and nothing was signed.\nTry again once it has ended.")
    if latest.audit not in history.seals:
        run_audit(installation, history.model, latest.audit)
    decision = run_pipeline(installation, runs.lease_of(history.model), intake, Observer())
    assert decision
    return decision
