"""Audits, and signing, overruling and verifying them. Each signature takes both credentials again."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response, UploadFile

from evidence.errors import InputError, NotFound, ServiceError
from flows.lookup import find_decision
from flows.people import REASON_LIMIT
from flows.pipeline.clearance import try_alias
from vigil import signing
from vigil.accounts.credentials import own_username
from vigil.follow_up.cases import PERMANENT
from vigil.follow_up.overrule import last_overruling, overrule, reviewable
from vigil.portal.asking import POLL, READ, SIGN, UPLOAD, Confidant, InQuery, Officer, Typed, uploaded
from vigil.portal.forms import FormRoute
from vigil.portal.views import View, redirect
from vigil.queries import audits, cases
from vigil.queries.alerts import AlertSearch, find_alerts
from vigil.queries.audits import running_audits
from vigil.queries.cases import judgements, read_outcome
from vigil.queries.items import item_key
from vigil.queries.overview import damaged_models, model_names
from vigil.queries.uploads import UPLOAD_LIMIT, check_upload

router = APIRouter(route_class=FormRoute)


@router.get("/audits", dependencies=[READ])
def all_audits(view: View, search: InQuery[audits.AuditSearch]) -> Response:
    listing = audits.find_audits(view.installation, search)
    return view.page(
        "audits.html",
        listing=listing,
        search=search,
        models=model_names(view.installation),
        running=running_audits(view.installation),
        waiting=audits.waiting_versions(view.installation),
        damaged=damaged_models(view.installation),
    )


@router.get("/audits/{audit}", dependencies=[READ])
def one_audit(view: View, audit: str) -> Response:
    run, found = audits.so_far(view.installation, audit)
    if found is None:
        return view.page("running.html", run=run)
    return view.page(
        "audit.html",
        run=run,
        view=found,
        decision=found.decision,
        signing=signing.state_of(found.history, found.decision),
        alerts=find_alerts(view.installation, AlertSearch(audit=audit)).items,
    )


@router.get("/audits/{audit}/progress", dependencies=[POLL])
def progress(view: View, audit: str) -> Response:
    """A piece of the page, for progress.js. It is empty once the audit has ended."""
    run = audits.under_way(view.installation, audit)
    return view.page("progress.html", run=run) if run else Response(status_code=204)


@router.get("/audits/{audit}/cases", dependencies=[READ])
def failing_cases(view: View, audit: str, search: InQuery[cases.CaseSearch]) -> Response:
    return view.page("cases.html", failures=cases.failures(view.installation, audit, search), search=search)


@router.get("/audits/{audit}/cases/{case}")
def transcript(view: View, person: Confidant, audit: str, case: str) -> Response:
    file = cases.read_case(view.installation, audit, case, person.username)
    return view.page("case.html", file=file, ruled=last_overruling(view.installation, audit, case))


@router.get("/audits/{audit}/worst")
def worst_cases(view: View, person: Confidant, audit: str) -> Response:
    return view.page("worst.html", found=cases.worst_cases(view.installation, audit, person.username))


@router.get("/audits/{audit}/sign", dependencies=[SIGN])
def signing_form(view: View, audit: str) -> Response:
    history, decision = find_decision(view.installation, audit)
    return view.page(
        "signing/sign.html",
        decision=decision,
        signing=signing.state_of(history, decision),
        seal=history.seals.get(audit),
        standing=audits.standing_at(view.installation, history, decision),
        latest=history.repeats(decision)[-1],
        meaning="",
        statement="",
    )


@router.post("/audits/{audit}/sign")
def sign_dossier(
    view: View,
    person: Officer,
    audit: str,
    meaning: Typed = "",
    statement: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        username = own_username(view.installation, person, username)
        signing.sign(view.installation, audit, meaning, username=username, password=password, statement=statement)
    except (InputError, ServiceError) as error:
        return signing_form(view.refusing(error, meaning=meaning, statement=statement), audit)
    trouble = try_alias(view.installation, find_decision(view.installation, audit)[0].model)
    notice = "Signed. The dossier that you download now shows your signature."
    return redirect(f"/audits/{audit}", f"{notice} {trouble}" if trouble else notice)


@router.get("/audits/{audit}/outcomes", dependencies=[READ])
def judged_outcomes(view: View, audit: str, search: InQuery[cases.OutcomeSearch]) -> Response:
    judged = judgements(view.installation, reviewable(view.installation, audit), search)
    return view.page("review/outcomes.html", judged=judged, search=search)


@router.post("/audits/{audit}/cases")
@router.post("/audits/{audit}/outcomes")
def find_item(view: View, person: Confidant, item: Typed = "") -> Response:
    """A form and not a query, since addresses are kept by browsers and proxies."""
    query = f"?item={item_key(view.installation, item)}" if item.strip() else ""
    return redirect(f"{view.request.url.path}{query}#cases")


@router.get("/audits/{audit}/outcomes/{outcome}")
def overruling_form(view: View, person: Officer, audit: str, outcome: str) -> Response:
    found = reviewable(view.installation, audit)
    file, becomes = read_outcome(view.installation, found, outcome, person.username), found.outcome(outcome).becomes
    return view.page(
        "review/overrule.html", file=file, becomes=becomes, reason="", permanent=PERMANENT, limit=REASON_LIMIT
    )


@router.post("/audits/{audit}/outcomes/{outcome}")
def overrule_outcome(
    view: View,
    person: Officer,
    audit: str,
    outcome: str,
    ruling: Annotated[Literal["overrule", "void"], Form()],
    reason: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        signer = {"username": own_username(view.installation, person, username), "password": password}
        decision = overrule(
            view.installation, audit, [outcome], void=ruling == "void", reason=reason, seen=audit, **signer
        )
    except NotFound:
        raise
    except (InputError, ServiceError) as error:
        return overruling_form(view.refusing(error, reason=reason), person, audit, outcome)
    trouble = try_alias(view.installation, decision.version.model)
    notice = "Signed. This new dossier shows both verdicts; the first is unchanged."
    return redirect(f"/audits/{decision.audit}", f"{notice} {trouble}" if trouble else notice)


@router.get("/verify", dependencies=[READ])
def verifying_form(view: View) -> Response:
    return view.page("verify.html", report=None, limit=UPLOAD_LIMIT >> 20)


@router.post("/verify", dependencies=[UPLOAD])
def verify_upload(view: View, dossier: UploadFile | None = None, evidence: UploadFile | None = None) -> Response:
    try:
        report = check_upload(view.installation, uploaded(dossier) or b"", uploaded(evidence))
    except InputError as error:
        return verifying_form(view.refusing(error))
    return view.page("verify.html", report=report, limit=UPLOAD_LIMIT >> 20)
