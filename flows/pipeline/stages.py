"""The pipeline: intake, measure, check quality, decide, publish.

A release audit, a monitoring window and an overruling differ only in their `Subject`, and a trial stops at the draft.
Run it again after any failure, and it carries on from what is stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from compliance.records.bundle import Bundle
from compliance.records.events import Decision
from evidence.errors import full_disk_explained
from evidence.stores.leases import Lease
from flows.alerts.delivery import deliver_alerts
from flows.installation import Installation
from flows.pipeline.amended_data import marked_if_amended
from flows.pipeline.decide import DecisionInputs, Draft, check_quality, judge, record
from flows.pipeline.keys import sealer_of
from flows.pipeline.observer import Observer
from flows.pipeline.publish import publish


class Subject(Protocol):
    """What one run of the pipeline decides on."""

    def measure(self, observer: Observer) -> DecisionInputs:
        """The observations, with all else that the gate needs."""

    def draft(self, bundle: Bundle, observer: Observer) -> Draft:
        """The decision and the alerts that follow from the gate's verdict."""


Intake = Callable[[], Subject | Decision | None]
"""Gives what is to be decided on, or the decision that it has already, or nothing if there is no work."""


@full_disk_explained()
def run_pipeline(installation: Installation, lease_name: str, intake: Intake, observer: Observer) -> Decision | None:
    """Decide on whatever `intake` gives once the lease is held, file its dossier and send its alerts."""
    try:
        with installation.leases.hold(lease_name) as lease:
            if (subject := observer.stage("Intake", intake)) is None:
                return None
            decision = decide(installation, lease, subject, observer)
            publish(installation, lease, decision, observer)
            return decision
    finally:
        # A regression is announced even while the vault is away.
        observer.stage("Send alerts", partial(deliver_alerts, installation))


def decide(installation: Installation, lease: Lease, subject: Subject | Decision, observer: Observer) -> Decision:
    """The stages from the measurements to the ledger."""
    if isinstance(subject, Decision):
        return subject
    sealer_of(installation)  # an unusable certificate should stop the audit before any call is paid for
    bundle = evaluate(subject.measure(observer), observer)
    draft = subject.draft(marked_if_amended(installation, bundle), observer)
    observer.stage("Decide", partial(record, installation, lease, draft))
    return draft.decision


def draft_decision(subject: Subject, observer: Observer) -> Draft:
    """The stages that record nothing."""
    return subject.draft(evaluate(subject.measure(observer), observer), observer)


def evaluate(inputs: DecisionInputs, observer: Observer) -> Bundle:
    """The quality checks, and then the gate."""
    checks = observer.stage("Check quality", partial(check_quality, inputs))
    return observer.stage("Apply the criteria", partial(judge, inputs, checks))
