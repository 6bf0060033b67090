"""What the ledger holds about one model, and the questions asked of it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError

from compliance.gate.judging.qualification import Qualification
from compliance.plan import Plan
from compliance.records import deployments
from compliance.records.deployments import Deployment
from compliance.records.events import (
    PERIODIC,
    AliasSeen,
    Approval,
    Decision,
    Qualified,
    Reaudit,
    ReportSeal,
    RootCause,
    Seal,
    Signature,
    Trial,
    Use,
)
from evidence.errors import IntegrityError
from evidence.records.entries import Entry
from evidence.stores.objects import Stored

if TYPE_CHECKING:
    from sqlalchemy import Connection


@dataclass
class History:
    model: str
    approvals: list[Approval] = field(default_factory=list)
    approval_positions: list[int] = field(default_factory=list)
    """Where each stands in the ledger."""
    decisions: list[Decision] = field(default_factory=list)
    field_decisions: list[Decision] = field(default_factory=list)
    """Kept apart, so that none is ever a baseline or a version's verdict."""
    trials: dict[int, Trial] = field(default_factory=dict)
    """By position in the ledger."""
    seals: dict[str, Seal] = field(default_factory=dict)
    signatures: dict[str, list[Signature]] = field(default_factory=dict)
    """By audit."""
    root_causes: dict[str, RootCause] = field(default_factory=dict)
    """By audit."""
    uses: list[Use] = field(default_factory=list)
    aliased: list[AliasSeen] = field(default_factory=list)
    deployments: list[Deployment] = field(default_factory=list)
    """What those two come to, oldest first."""
    reaudits: dict[str, Reaudit] = field(default_factory=dict)
    """By audit."""
    documents: list[ReportSeal] = field(default_factory=list)
    qualifications: list[Qualification] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    """Each audit's decision, as it stands in the chain."""
    attempts: dict[str, list[Decision]] = field(default_factory=dict)
    """By version."""

    @classmethod
    def read(cls, connection: "Connection", model: str) -> Self:
        from evidence.stores import ledger  # a verifier reads these records, and has no SQLAlchemy

        return cls.of(model, ledger.entries(connection, model=model))

    @classmethod
    def of(cls, model: str, entries: Iterable[Entry]) -> Self:
        history = cls(model)
        for entry in entries:
            try:
                if entry.hash != entry.expected_hash():
                    raise IntegrityError(f"Ledger entry {entry.position} was changed.\nRun `vigil ledger verify`.")
                history._add(entry)
            except ValidationError:
                raise IntegrityError(f"Ledger entry {entry.position} cannot be read.\nUpgrade vigil.") from None
        return history

    def _add(self, entry: Entry) -> None:
        match entry.kind:
            case Approval.KIND:
                self.approvals.append(Approval.model_validate_json(entry.body))
                self.approval_positions.append(entry.position)
            case Decision.KIND:
                decision = Decision.model_validate_json(entry.body)
                if decision.look:
                    self.field_decisions.append(decision)
                else:
                    self.decisions.append(decision)
                    self.attempts.setdefault(decision.version.version, []).append(decision)
                self.entries[decision.audit] = entry
            case Trial.KIND:
                self.trials[entry.position] = Trial.model_validate_json(entry.body)
            case Seal.KIND:
                seal = Seal.model_validate_json(entry.body)
                self.seals[seal.audit] = seal
            case Signature.KIND:
                signature = Signature.model_validate_json(entry.body)
                self.signatures.setdefault(signature.audit, []).append(signature)
            case Qualified.KIND:
                self.qualifications.append(Qualified.model_validate_json(entry.body).qualification)
            case Reaudit.KIND:
                reaudit = Reaudit.model_validate_json(entry.body)
                self.reaudits[reaudit.audit] = reaudit
            case ReportSeal.KIND:
                self.documents.append(ReportSeal.model_validate_json(entry.body))
            case RootCause.KIND:
                cause = RootCause.model_validate_json(entry.body)
                self.root_causes[cause.audit] = cause
            case Use.KIND:
                self.uses.append(Use.model_validate_json(entry.body))
                self.deployments = self.with_use(self.uses[-1], entry.position).deployments
            case AliasSeen.KIND:
                self.aliased.append(AliasSeen.model_validate_json(entry.body))
                self.deployments = self.with_use(self.aliased[-1], entry.position).deployments

    def with_use(self, event: Use | AliasSeen, position: int = sys.maxsize) -> Self:
        """A copy whose deployments include an event, by default as the latest."""
        audited = latest.fingerprint if (latest := self.latest(event.version or "")) else None
        return replace(self, deployments=deployments.after(self.deployments, event, position, audited))

    def before(self, position: int) -> Self:
        """A copy with only the decisions and deployments that came before this position in the ledger."""
        earlier = self.with_decisions(each for each in self.decisions if self.entries[each.audit].position < position)
        return replace(earlier, deployments=deployments.before(self.deployments, position))

    def with_decisions(self, decisions: Iterable[Decision]) -> Self:
        copy = replace(self, decisions=list(decisions), attempts={})
        for decision in copy.decisions:
            copy.attempts.setdefault(decision.version.version, []).append(decision)
        return copy

    @property
    def reports(self) -> list[ReportSeal]:
        """The periodic ones among its documents."""
        return [each for each in self.documents if each.kind == PERIODIC]

    def approval(self, number: int) -> Approval:
        return self.approvals[number - 1]

    def decision(self, audit: str) -> Decision | None:
        return next((each for each in reversed(self.decisions + self.field_decisions) if each.audit == audit), None)

    def plan_of(self, decision: Decision) -> Plan:
        plan = self.approval(decision.plan).plan
        return plan.in_the_field() if decision.look else plan

    def looks(self, version: str) -> list[Decision]:
        """A version's monitoring audits, by the last day that each watched."""
        ours = [each for each in self.field_decisions if each.version.version == version]
        return sorted(ours, key=lambda each: each.look.window.until if each.look else each.at.date())

    def failure_in_use(self, version: str) -> Decision | None:
        """Its last failed monitoring audit, unless one of later days has passed."""
        settled = [each for each in self.looks(version) if each.verdict in ("pass", "fail")]
        return settled[-1] if settled and settled[-1].verdict == "fail" else None

    def repeats(self, decision: Decision) -> list[Decision]:
        """The audits that answer the same question as this one, itself included. The last counts."""
        if (look := decision.look) is None:
            return self.attempts[decision.version.version]
        return [each for each in self.looks(decision.version.version) if each.look and each.look.window == look.window]

    def current_copy(self, audit: str) -> Stored:
        """A sealed audit's dossier, with every signature so far."""
        return self.signatures[audit][-1].file if audit in self.signatures else self.seals[audit].dossier

    def filed(self) -> list[Stored]:
        """All that the vault holds for it."""
        sealed = [stored for seal in self.seals.values() for stored in (seal.dossier, seal.evidence)]
        sealed += [document.file for document in self.documents]
        return sealed + [signature.file for signatures in self.signatures.values() for signature in signatures]

    def latest(self, version: str) -> Decision | None:
        return self.attempts[version][-1] if version in self.attempts else None

    def in_use(self) -> list[Use]:
        """The releases not withdrawn since, oldest first."""
        current: dict[str, Use] = {}
        for use in self.uses:
            current.pop(use.version, None)
            if use.action == "release":
                current[use.version] = use
        return list(current.values())

    def in_use_since(self) -> dict[str, datetime]:
        """By version: those released, and the one on which the registry's alias was last seen.

        A release that is repeated keeps its first date, or a pipeline could put off the alarm for a silent feed.
        """
        first: dict[str, Use] = {}
        for use in self.uses:
            if use.action == "withdraw":
                first.pop(use.version, None)
            elif first.setdefault(use.version, use).fingerprint not in {None, use.fingerprint}:
                first[use.version] = use
        aliased = {each.version: each.at for each in self.aliased[-1:] if each.version}
        return aliased | {use.version: first[use.version].at for use in self.in_use()}

    def is_other_in_use(self, version: str) -> bool:
        """Whether what is in use under this name is not what was last audited under it."""
        latest = self.latest(version)
        use = deployments.current([each for each in self.deployments if each.version == version])
        return bool(latest and use and use.fingerprint not in {None, latest.fingerprint})
