"""Plans that await approval. As with any signature, ruling on one takes both credentials again."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from compliance.change_control.record import amendment_of
from evidence.errors import InputError, NotFound
from flows.steps.accounts import confirmation
from flows.steps.accounts.credentials import own_username
from flows.steps.browse.paging import Search
from flows.steps.plans import proposals
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, Officer, Typed
from vigil.portal.views import form_page, page, redirect

router = APIRouter()


@router.get("/proposals", dependencies=[READ])
def waiting_plans(request: Request, site: TheSite, search: Annotated[Search, Query()]) -> Response:
    listing = search.of([each for each in proposals.waiting(site) if search.finds(each.model, each.name)])
    return page(request, "signing/proposals.html", listing=listing, search=search, accounts=confirmation.waiting(site))


@router.get("/proposals/{proposal}", dependencies=[READ])
def proposed_plan(request: Request, site: TheSite, proposal: str) -> Response:
    return _form(request, site, proposal)


@router.post("/proposals/{proposal}")
def rule_on_plan(
    request: Request,
    site: TheSite,
    person: Officer,
    proposal: str,
    meaning: Annotated[Literal["approved", "rejected"], Form()],
    statement: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        username = own_username(site, person, username)
        if meaning == "approved":
            proposals.accept(site, proposal, username=username, password=password)
        else:
            proposals.reject(site, proposal, statement, username=username, password=password)
    except NotFound:
        raise
    except InputError as error:
        return _form(request, site, proposal, error, meaning, statement)
    return redirect(f"/proposals/{proposal}", f"You have signed this plan as {meaning}.")


def _form(
    request: Request,
    site: Site,
    identifier: str,
    error: InputError | None = None,
    meaning: str = "",
    statement: str = "",
) -> Response:
    proposal, closed = proposals.find(site, identifier)
    return form_page(
        request,
        "signing/proposal.html",
        error,
        proposal=proposal,
        closed=closed,
        plan=proposal.draft.plan,
        amendment=amendment_of(site.history(proposal.model), proposal.draft),
        meaning=meaning,
        statement=statement,
    )
