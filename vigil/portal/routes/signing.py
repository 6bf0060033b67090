"""Signing dossiers and plans. Being logged in is never enough: each signature takes both credentials again."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from compliance.change_control import amendment_of
from evidence.errors import InputError, NotFound, ServiceError, VigilError
from flows.steps import proposals, signing
from flows.steps.accounts import Permission, Person
from flows.steps.accounts.credentials import own_username
from flows.steps.browse.paging import Search
from flows.steps.clearance import try_alias
from flows.steps.lookup import find_decision
from flows.steps.site import Site
from vigil.portal.access import TheSite, needs
from vigil.portal.views import page, redirect

router = APIRouter(include_in_schema=False)

Reader = Annotated[Person, needs(Permission.READ)]
Officer = Annotated[Person, needs(Permission.SIGN)]
Typed = Annotated[str, Form()]


@router.get("/audits/{audit}/sign")
def signing_form(request: Request, site: TheSite, _: Officer, audit: str) -> Response:
    return _signing_form(request, site, audit)


@router.post("/audits/{audit}/sign")
def sign_dossier(
    request: Request,
    site: TheSite,
    person: Officer,
    audit: str,
    meaning: Typed = "",
    statement: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        username = own_username(site, person, username)
        signing.sign(site, audit, meaning, username=username, password=password, statement=statement)
    except (InputError, ServiceError) as error:
        return _signing_form(request, site, audit, error, meaning, statement)
    trouble = try_alias(site, find_decision(site, audit)[0].model)
    notice = "Signed. The dossier that you download now shows your signature."
    return redirect(f"/audits/{audit}", f"{notice} {trouble}" if trouble else notice)


@router.get("/proposals")
def waiting_plans(request: Request, site: TheSite, _: Reader, search: Annotated[Search, Query()]) -> Response:
    listing = search.of([each for each in proposals.waiting(site) if search.finds(each.model, each.name)])
    return page(request, "signing/proposals.html", listing=listing, search=search)


@router.get("/proposals/{proposal}")
def proposed_plan(request: Request, site: TheSite, _: Reader, proposal: str) -> Response:
    return _proposed_plan(request, site, proposal)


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
        return _proposed_plan(request, site, proposal, error, meaning, statement)
    return redirect(f"/proposals/{proposal}", f"You have signed this plan as {meaning}.")


def _signing_form(
    request: Request, site: Site, audit: str, error: VigilError | None = None, meaning: str = "", statement: str = ""
) -> Response:
    history, decision = find_decision(site, audit)
    shown: dict[str, Any] = {
        "decision": decision,
        "signing": signing.state_of(history, decision),
        "seal": history.seals.get(audit),
    }
    shown["latest"] = history.repeats(decision)[-1]
    return page(
        request, "signing/sign.html", _status(error), error=error, meaning=meaning, statement=statement, **shown
    )


def _proposed_plan(
    request: Request,
    site: Site,
    identifier: str,
    error: VigilError | None = None,
    meaning: str = "",
    statement: str = "",
) -> Response:
    proposal, closed = proposals.find(site, identifier)
    shown: dict[str, Any] = {"proposal": proposal, "closed": closed, "plan": proposal.draft.plan}
    shown["amendment"] = amendment_of(site.history(proposal.model), proposal.draft)
    return page(
        request, "signing/proposal.html", _status(error), error=error, meaning=meaning, statement=statement, **shown
    )


def _status(error: VigilError | None) -> int:
    return 200 if error is None else 400 if isinstance(error, InputError) else 503
