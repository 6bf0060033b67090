"""Submitting a draft as a proposal, and erasing it once that is approved."""

from functools import partial

from compliance.records.events import Approval
from evidence.errors import InputError, IntegrityError
from flows.installation import Installation
from flows.people import stated_reason
from flows.pipeline.inputs import bundled_file
from vigil.accounts import Person
from vigil.drafts import checking, store
from vigil.drafts.store import STEPS, Draft
from vigil.plans import proposals
from vigil.plans.proposals import Proposal


def submit(
    installation: Installation, person: Person, identifier: str, digest: str, reason: str | None, *, password: str
) -> Proposal:
    """`digest` is that of the plan that its author was shown, and so means to sign."""
    with store.held(installation, person, identifier) as draft:
        if step := next((each for each in draft.steps if each in draft.pending), None):
            raise InputError(STEPS[step], "this step still holds blanks or examples", "Open it, and save it.")
        check = checking.result(installation, draft)
        if check and check.fault:
            raise InputError(**dict(check.fault))
        if not (check and check.approval and check.approval.digest == digest):
            cause = "it, or its model's record, has changed since this page was drawn"
            raise InputError("The draft", cause, "Nothing was signed. Read it again once it is checked.")
        reason = stated_reason(reason, "Reason")
        if check.approval.number > 1 and not reason:
            raise InputError(
                "Reason", "an amendment needs one", "Say why the plan changes. Every later dossier shows it."
            )
        approval = check.approval.model_copy(update={"by": person.username, "reason": reason})
        proposal = proposals.submit(
            installation,
            approval,
            check.warnings,
            check.outlook,
            username=person.username,
            password=password,
            keep_files=partial(_keep_files, installation, draft, approval),
        )
        store.save(installation, draft.but(proposal=proposal.id))
    return proposal


def erase_approved(installation: Installation) -> None:
    """Approval has its own copies, so the draft is only one more place that holds patient data."""
    for draft in store.every_draft(installation):
        if _is_approved(installation, draft):
            with installation.leases.hold(f"draft {draft.id}"):
                if store.latest(installation, draft.id) == draft:
                    store.erase(installation, draft)


def standing(installation: Installation, draft: Draft) -> str | None:
    """What has become of its proposal, if it was submitted as it now is."""
    return draft.proposal and (proposals.find(installation, draft.proposal)[1] or "it awaits approval")


def _is_approved(installation: Installation, draft: Draft) -> bool:
    approvals = installation.history(draft.model).approvals if draft.proposal else ()
    return any(each.signed and each.signed.proposal == draft.proposal for each in approvals)


def _keep_files(installation: Installation, draft: Draft, approval: Approval) -> None:
    uploads = {hashed: name for name, hashed in draft.files.items()}
    for key, hashed in approval.files.items():
        if hashed in uploads:
            installation.keep(store.uploaded(installation, draft, uploads[hashed]).data)
        elif key.startswith("bundled:"):
            installation.keep(bundled_file(key.removeprefix("bundled:")).data)
        if not installation.is_kept(hashed):
            raise IntegrityError("One of the plan's files has gone or changed since its check.\nCheck it again.")
