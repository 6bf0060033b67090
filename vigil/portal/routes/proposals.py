"""Plans that await approval. As with any signature, ruling on one takes both credentials again."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from compliance.records.change_control.record import amendment_of
from evidence.errors import InputError, NotFound
from flows.installation import Installation
from vigil.accounts import confirmation
from vigil.accounts.credentials import own_username
from vigil.plans import proposals
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, Officer, Typed
from vigil.portal.views import form_page, page, redirect
from vigil.queries.paging import Search

router = APIRouter()


@router.get("/proposals", dependencies=[READ])
def waiting_plans(request: Request, installation: TheInstallation, search: Annotated[Search, Query()]) -> Response:
    listing = search.of([each for each in proposals.waiting(installation) if search.finds(each.model, each.name)])
    return page(
        request, "signing/proposals.html", listing=listing, search=search, accounts=confirmation.waiting(installation)
    )


@router.get("/proposals/{proposal}", dependencies=[READ])
def proposed_plan(request: Request, installation: TheInstallation, proposal: str) -> Response:
    return _form(request, installation, proposal)


@router.post("/proposals/{proposal}")
def rule_on_plan(
    request: Request,
    installation: TheInstallation,
    person: Officer,
    proposal: str,
    meaning: Annotated[Literal["approved", "rejected"], Form()],
    statement: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        username = own_username(installation, person, username)
        if meaning == "approved":
            proposals.accept(installation, proposal, username=username, password=password)
        else:
            proposals.reject(installation, proposal, statement, username=username, password=password)
    except NotFound:
        raise
    except InputError as error:
        return _form(request, installation, proposal, error, meaning, statement)
    return redirect(f"/proposals/{proposal}", f"You have signed this plan as {meaning}.")


def _form(
    request: Request,
    installation: Installation,
    identifier: str,
    error: InputError | None = None,
    meaning: str = "",
    statement: str = "",
) -> Response:
    proposal, closed = proposals.find(installation, identifier)
    return form_page(
        request,
        "signing/proposal.html",
        error,
        proposal=proposal,
        closed=closed,
        plan=proposal.draft.plan,
        amendment=amendment_of(installation.history(proposal.model), proposal.draft),
        meaning=meaning,
        statement=statement,
    )
