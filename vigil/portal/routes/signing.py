"""Signing a dossier. Being logged in is never enough: each signature takes both credentials again."""

from fastapi import APIRouter, Request, Response

from evidence.errors import InputError, ServiceError, VigilError
from flows.installation import Installation
from flows.lookup import find_decision
from flows.pipeline.clearance import try_alias
from vigil import signing
from vigil.accounts.credentials import own_username
from vigil.portal.access import TheInstallation
from vigil.portal.asking import Officer, Typed
from vigil.portal.views import form_page, redirect

router = APIRouter()


@router.get("/audits/{audit}/sign")
def signing_form(request: Request, installation: TheInstallation, _: Officer, audit: str) -> Response:
    return _form(request, installation, audit)


@router.post("/audits/{audit}/sign")
def sign_dossier(
    request: Request,
    installation: TheInstallation,
    person: Officer,
    audit: str,
    meaning: Typed = "",
    statement: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        username = own_username(installation, person, username)
        signing.sign(installation, audit, meaning, username=username, password=password, statement=statement)
    except (InputError, ServiceError) as error:
        return _form(request, installation, audit, error, meaning, statement)
    trouble = try_alias(installation, find_decision(installation, audit)[0].model)
    notice = "Signed. The dossier that you download now shows your signature."
    return redirect(f"/audits/{audit}", f"{notice} {trouble}" if trouble else notice)


def _form(
    request: Request,
    installation: Installation,
    audit: str,
    error: VigilError | None = None,
    meaning: str = "",
    statement: str = "",
) -> Response:
    history, decision = find_decision(installation, audit)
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
