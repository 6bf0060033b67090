"""Plans that await approval. They are read here, and signed only in person."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import Field

from compliance.plan import Plan
from compliance.records.change_control.record import Amendment, amendment_of
from evidence.records import Record
from vigil.plans import proposals
from vigil.plans.proposals import Outlook, Proposal
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, InQuery
from vigil.queries.paging import Page, Search

router = APIRouter(tags=["proposals"], dependencies=[READ])


class ProposalRow(Record):
    id: str
    model: str
    number: int = Field(description="The plan's number, if it is approved.")
    author: str
    submitted_at: datetime
    digest: str


class ProposedPlan(ProposalRow):
    closed: str | None = Field(description="Why it no longer waits; null while it does.")
    plan: Plan
    files: dict[str, str] = Field(description="The SHA-256 of each file that was frozen with it.")
    warnings: tuple[str, ...]
    outlook: Outlook | None
    amendment: Amendment | None = Field(description="Null for a model's first plan.")


@router.get("/proposals")
def list_proposals(installation: TheInstallation, search: InQuery[Search]) -> Page[ProposalRow]:
    """Those that wait, oldest first."""
    return search.of([_row(each) for each in proposals.waiting(installation) if search.finds(each.model, each.name)])


@router.get("/proposals/{proposal}")
def get_proposal(installation: TheInstallation, proposal: str) -> ProposedPlan:
    found, closed = proposals.find(installation, proposal)
    return ProposedPlan(
        **dict(_row(found)),
        closed=closed,
        plan=found.draft.plan,
        files=found.draft.files,
        warnings=found.warnings,
        outlook=found.outlook,
        amendment=amendment_of(installation.history(found.model), found.draft),
    )


def _row(proposal: Proposal) -> ProposalRow:
    return ProposalRow(
        id=proposal.id,
        model=proposal.model,
        number=proposal.draft.number,
        author=proposal.name,
        submitted_at=proposal.at,
        digest=proposal.draft.digest,
    )
