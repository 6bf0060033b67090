"""Overruling a judge, and voiding a probe. As with any signature, both credentials are asked for again."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from evidence.errors import InputError, NotFound, ServiceError, VigilError
from flows.installation import Installation
from flows.people import REASON_LIMIT
from flows.pipeline.clearance import try_alias
from vigil.accounts import Person
from vigil.accounts.credentials import own_username
from vigil.follow_up.cases import PERMANENT
from vigil.follow_up.overrule import overrule, reviewable
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, Officer, Typed
from vigil.portal.views import form_page, page, redirect
from vigil.queries.paging import Search
from vigil.queries.review import judgements, read_outcome

router = APIRouter(prefix="/audits/{audit}/outcomes")


@router.get("", dependencies=[READ])
def judged_outcomes(
    request: Request, installation: TheInstallation, audit: str, search: Annotated[Search, Query()]
) -> Response:
    return page(
        request, "review/outcomes.html", judged=judgements(reviewable(installation, audit), search), search=search
    )


@router.get("/{outcome}")
def overruling_form(
    request: Request, installation: TheInstallation, person: Officer, audit: str, outcome: str
) -> Response:
    return _form(request, installation, person, audit, outcome)


@router.post("/{outcome}")
def overrule_outcome(
    request: Request,
    installation: TheInstallation,
    person: Officer,
    audit: str,
    outcome: str,
    ruling: Annotated[Literal["overrule", "void"], Form()],
    reason: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        signer = {"username": own_username(installation, person, username), "password": password}
        decision = overrule(installation, audit, [outcome], void=ruling == "void", reason=reason, seen=audit, **signer)
    except NotFound:
        raise
    except (InputError, ServiceError) as error:
        return _form(request, installation, person, audit, outcome, error, reason)
    trouble = try_alias(installation, decision.version.model)
    notice = "Signed. This new dossier shows both verdicts; the first is unchanged."
    return redirect(f"/audits/{decision.audit}", f"{notice} {trouble}" if trouble else notice)


def _form(
    request: Request,
    installation: Installation,
    person: Person,
    audit: str,
    outcome: str,
    error: VigilError | None = None,
    reason: str = "",
) -> Response:
    found = reviewable(installation, audit)
    return form_page(
        request,
        "review/overrule.html",
        error,
        file=read_outcome(installation, found, outcome, person.username),
        becomes=found.outcome(outcome).becomes,
        reason=reason,
        permanent=PERMANENT,
        limit=REASON_LIMIT,
    )
