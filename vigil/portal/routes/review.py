"""Overruling a judge, and voiding a probe. As with any signature, both credentials are asked for again."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from evidence.errors import InputError, NotFound, ServiceError, VigilError
from flows.steps.accounts import Person
from flows.steps.accounts.credentials import own_username
from flows.steps.browse.paging import Search
from flows.steps.browse.review import judgements, read_outcome
from flows.steps.clearance import try_alias
from flows.steps.follow_up.cases import PERMANENT
from flows.steps.follow_up.overrule import overrule, reviewable
from flows.steps.people import REASON_LIMIT
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, Officer, Typed
from vigil.portal.views import form_page, page, redirect

router = APIRouter(prefix="/audits/{audit}/outcomes")


@router.get("", dependencies=[READ])
def judged_outcomes(request: Request, site: TheSite, audit: str, search: Annotated[Search, Query()]) -> Response:
    return page(request, "review/outcomes.html", judged=judgements(reviewable(site, audit), search), search=search)


@router.get("/{outcome}")
def overruling_form(request: Request, site: TheSite, person: Officer, audit: str, outcome: str) -> Response:
    return _form(request, site, person, audit, outcome)


@router.post("/{outcome}")
def overrule_outcome(
    request: Request,
    site: TheSite,
    person: Officer,
    audit: str,
    outcome: str,
    ruling: Annotated[Literal["overrule", "void"], Form()],
    reason: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        signer = {"username": own_username(site, person, username), "password": password}
        decision = overrule(site, audit, [outcome], void=ruling == "void", reason=reason, seen=audit, **signer)
    except NotFound:
        raise
    except (InputError, ServiceError) as error:
        return _form(request, site, person, audit, outcome, error, reason)
    trouble = try_alias(site, decision.version.model)
    notice = "Signed. This new dossier shows both verdicts; the first is unchanged."
    return redirect(f"/audits/{decision.audit}", f"{notice} {trouble}" if trouble else notice)


def _form(
    request: Request,
    site: Site,
    person: Person,
    audit: str,
    outcome: str,
    error: VigilError | None = None,
    reason: str = "",
) -> Response:
    found = reviewable(site, audit)
    return form_page(
        request,
        "review/overrule.html",
        error,
        file=read_outcome(site, found, outcome, person.username),
        becomes=found.outcome(outcome).becomes,
        reason=reason,
        permanent=PERMANENT,
        limit=REASON_LIMIT,
    )
