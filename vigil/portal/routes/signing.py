"""Signing a dossier. Being logged in is never enough: each signature takes both credentials again."""

from fastapi import APIRouter, Request, Response

from evidence.errors import InputError, ServiceError, VigilError
from flows.steps import signing
from flows.steps.accounts.credentials import own_username
from flows.steps.clearance import try_alias
from flows.steps.lookup import find_decision
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import Officer, Typed
from vigil.portal.views import form_page, redirect

router = APIRouter()


@router.get("/audits/{audit}/sign")
def signing_form(request: Request, site: TheSite, _: Officer, audit: str) -> Response:
    return _form(request, site, audit)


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
        return _form(request, site, audit, error, meaning, statement)
    trouble = try_alias(site, find_decision(site, audit)[0].model)
    notice = "Signed. The dossier that you download now shows your signature."
    return redirect(f"/audits/{audit}", f"{notice} {trouble}" if trouble else notice)


def _form(
    request: Request, site: Site, audit: str, error: VigilError | None = None, meaning: str = "", statement: str = ""
) -> Response:
    history, decision = find_decision(site, audit)
    return form_page(
        request,
        "signing/sign.html",
        error,
        decision=decision,
        signing=signing.state_of(history, decision),
        seal=history.seals.get(audit),
        latest=history.repeats(decision)[-1],
        meaning=meaning,
        statement=statement,
    )
