"""Approving a plan by signature: one person submits it, and an officer who is someone else approves or rejects it."""

import secrets
from collections.abc import Callable
from datetime import datetime

from sqlalchemy import Connection

from compliance.gate.results import SMALLEST_COUNT
from compliance.plan import Plan
from compliance.power.records import CriterionPower, PlanningAssumptions
from compliance.records.change_control.reuse import Reuse
from compliance.records.events import Approval, Event, PlanSigning, one_line
from evidence.errors import InputError, NotFound
from evidence.records import Record
from evidence.stores import ledger, outbox
from evidence.stores.database import now
from flows.installation import Installation
from flows.people import stated_text
from vigil.accounts import Permission, Person, confirm_identity


class Outlook(Record):
    """What `plan check` told the author, kept so that the officer reads the same."""

    assumed: PlanningAssumptions
    chances: tuple[CriterionPower, ...]
    """The power analysis, under the key that stored proposals have."""
    reuse: tuple[Reuse, ...]

    def without_small_counts(self, plan: Plan) -> "Outlook":
        """For the ledger, which viewers read."""
        shown = tuple(
            _of_a_group(power) if criterion.each or "_gap." in criterion.metric else power
            for criterion, power in zip(plan.every_criterion, self.chances, strict=False)
        )
        return self.model_copy(update={"chances": shown})


def _of_a_group(power: CriterionPower) -> CriterionPower:
    """The smallest assessed group may be the one that hides a smaller, and an exact power would give its size away."""
    if power.items is None:
        return power
    if power.items < SMALLEST_COUNT:
        why = f"a group has fewer than {SMALLEST_COUNT} such cases, and so small a count is not shown"
        return CriterionPower(metric=power.metric, demand=power.demand, decides=power.decides, assuming=why)
    rounded = {name: round(each * 20) / 20 for name in ("unchanged", "worse") if (each := getattr(power, name))}
    assuming = f"{power.assuming}; its size is rounded down to tens, and the rates to the nearest 5%"
    return power.model_copy(update={**rounded, "items": power.items // 10 * 10, "exact": False, "assuming": assuming})


class Proposal(Event):
    """A checked plan with its files frozen, signed with the meaning "authored"."""

    KIND = "proposal"

    id: str
    at: datetime
    by: str
    name: str
    draft: Approval
    """What its approval would record."""
    warnings: tuple[str, ...] = ()
    outlook: Outlook | None = None

    @property
    def model(self) -> str:
        return self.draft.plan.model

    def describe(self) -> str:
        return f"{self.name} signed as the author of a plan, and submitted it for approval as plan {self.draft.number}."


class Rejection(Event):
    KIND = "rejection"

    proposal: str
    at: datetime
    by: str
    name: str
    reason: str

    def describe(self) -> str:
        return f"{self.name} signed a proposed plan as rejected: {one_line(self.reason)}"


def check_reason(draft: Approval) -> None:
    if draft.number > 1 and not draft.reason:
        cause = f"this would amend plan {draft.number - 1} of {draft.plan.model}, and an amendment needs a reason"
        raise InputError(
            "--reason", cause, "Say why the plan changes. The officer and every later dossier will show it."
        )


def submit(
    installation: Installation,
    draft: Approval,
    warnings: tuple[str, ...],
    outlook: Outlook | None = None,
    *,
    username: str,
    password: str,
    keep_files: Callable[[], None] = lambda: None,
) -> Proposal:
    """It takes the place of any that is waiting for the same model. `keep_files` runs once the author has signed."""
    check_reason(draft)
    author = confirm_identity(installation, username, password, needs=Permission.SUBMIT, purpose="submit a plan")
    keep_files()
    proposal = Proposal(
        id=secrets.token_hex(6),
        at=now(),
        by=author.username,
        name=author.name,
        draft=draft,
        warnings=warnings,
        outlook=outlook.without_small_counts(draft.plan) if outlook else None,
    )
    with installation.database.writing() as connection:
        proposal.append(connection, proposal.model, subject=proposal.id)
    return proposal


def waiting(installation: Installation) -> list[Proposal]:
    """Oldest first, and at most one for each model."""
    with installation.database.reading() as connection:
        latest = {entry.model: entry for entry in ledger.entries(connection, kind=Proposal.KIND)}
        proposals = (Proposal.model_validate_json(entry.body) for entry in latest.values())
        return sorted((each for each in proposals if not _closed(connection, each)), key=lambda each: each.at)


def find(installation: Installation, identifier: str) -> tuple[Proposal, str | None]:
    """A proposal, and why it no longer waits."""
    with installation.database.reading() as connection:
        known = identifier.isascii() and identifier.isalnum()
        for entry in ledger.entries(connection, kind=Proposal.KIND, subject=identifier) if known else ():
            proposal = Proposal.model_validate_json(entry.body)
            return proposal, _closed(connection, proposal)
    raise NotFound(identifier, "no proposed plan has this id", "The portal lists the plans that await approval.")


def matching(installation: Installation, draft: Approval) -> Proposal:
    """The waiting proposal of exactly this plan and these files."""
    for proposal in waiting(installation):
        if proposal.draft.digest == draft.digest:
            return proposal
    raise InputError(
        f"The plan for {draft.plan.model}",
        "accounts exist, so a plan is approved by signature, and this one has not been submitted as it now stands",
        "Its author runs `vigil plan submit PLAN --by USER`; then an officer approves it, here or in the portal.",
    )


def accept(
    installation: Installation, identifier: str, statement: str | None = None, *, username: str, password: str
) -> Approval:
    statement = stated_text(statement, "Statement")
    proposal, officer = _to_rule_on(installation, identifier, username, password, "approve")
    with installation.database.writing() as connection:
        _check_waiting(connection, proposal)
        # Having someone else submit it again does not make its author a second pair of eyes.
        if any(
            p.by == officer.username and p.draft.digest == proposal.draft.digest for p in _all(connection, proposal)
        ):
            raise InputError(officer.username, "the author of a plan cannot approve it", "Ask another officer.")
        signed = PlanSigning(
            username=officer.username,
            proposal=proposal.id,
            author=proposal.name,
            authored_at=proposal.at,
            statement=statement,
        )
        approval = proposal.draft.model_copy(update={"by": officer.name, "at": now(), "signed": signed})
        approval.append(connection, proposal.model, subject=proposal.id)
    return approval


def reject(
    installation: Installation, identifier: str, reason: str | None, *, username: str, password: str
) -> Rejection:
    if (reason := stated_text(reason, "Reason")) is None:
        raise InputError("Reason", "it is empty", "Tell the author why the plan is rejected.")
    proposal, officer = _to_rule_on(installation, identifier, username, password, "reject")
    rejection = Rejection(proposal=proposal.id, at=now(), by=officer.username, name=officer.name, reason=reason)
    with installation.database.writing() as connection:
        _check_waiting(connection, proposal)
        rejection.append(connection, proposal.model, subject=proposal.id)
        title = f"vigil: {proposal.model}: the plan that {proposal.name} proposed is rejected"
        body = f"{officer.name} rejected it. The reason is in the portal, at /proposals/{proposal.id}."
        notice = outbox.Notice(title, body, recipient=proposal.by)
        outbox.raise_once(connection, f"rejection {proposal.id}", proposal.model, notice, over=True)
    return rejection


def _to_rule_on(
    installation: Installation, identifier: str, username: str, password: str, verb: str
) -> tuple[Proposal, Person]:
    proposal, _ = find(installation, identifier)
    purpose = f"{verb} the proposed plan {identifier}"
    return proposal, confirm_identity(installation, username, password, needs=Permission.SIGN, purpose=purpose)


def _check_waiting(connection: Connection, proposal: Proposal) -> None:
    if why := _closed(connection, proposal):
        raise InputError(f"The proposed plan {proposal.id}", why, "Nothing was signed.")


def _closed(connection: Connection, proposal: Proposal) -> str | None:
    for entry in ledger.entries(connection, kind=Rejection.KIND, subject=proposal.id):
        rejection = Rejection.model_validate_json(entry.body)
        return f"it was rejected by {rejection.name}, who wrote: {rejection.reason}"
    approvals = list(ledger.entries(connection, kind=Approval.KIND, model=proposal.model))
    for approval in (Approval.model_validate_json(each.body) for each in approvals if each.subject == proposal.id):
        said = approval.signed and approval.signed.statement
        return f"it was approved as plan {approval.number}" + (f" by {approval.by}, who wrote: {said}" if said else "")
    if len(approvals) >= proposal.draft.number or _all(connection, proposal)[-1].id != proposal.id:
        return "a later plan has taken its place"
    return None


def _all(connection: Connection, like: Proposal) -> list[Proposal]:
    entries = ledger.entries(connection, kind=Proposal.KIND, model=like.model)
    return [Proposal.model_validate_json(entry.body) for entry in entries]
