"""The first page, and each model with its plans and post-market monitoring."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from compliance.records.change_control.record import amendment_of
from evidence.errors import InputError, NotFound
from flows.plan_metrics import every_metric
from vigil.accounts import confirmation
from vigil.accounts.credentials import own_username
from vigil.plans import proposals
from vigil.portal.asking import READ, InQuery, ModelHistory, Officer, Typed, VersionName
from vigil.portal.forms import FormRoute
from vigil.portal.routes import documents
from vigil.portal.views import View, redirect
from vigil.queries import field, models, overview, plans, reports
from vigil.queries.alerts import AlertSearch, find_alerts
from vigil.queries.audits import running_audits, waiting_versions
from vigil.queries.paging import Paging, Search
from vigil.queries.proposals import proposed_amendment

router = APIRouter(route_class=FormRoute)
router.include_router(documents.router)


@router.get("/", dependencies=[READ])
def first_page(view: View, search: InQuery[overview.ModelSearch]) -> Response:
    every = overview.all_models(view.installation)
    listing = overview.find_models(every, search)
    return view.page("home.html", overview=overview.overview(view.installation, every), listing=listing, search=search)


@router.get("/attention", dependencies=[READ])
def attention(view: View, paging: InQuery[Paging]) -> Response:
    concerns = overview.overview(view.installation, overview.all_models(view.installation)).concerns
    return view.page("attention.html", listing=paging.of(concerns))


@router.get("/models/{model}", dependencies=[READ])
def model(view: View, history: ModelHistory, search: InQuery[models.VersionSearch]) -> Response:
    deployments = field.deployments(view.installation, history)
    return view.page(
        "model.html",
        deployments=deployments,
        field_trends=_worth_drawing(field.trends(history, deployments[0].version)) if deployments else [],
        history=history,
        row=overview.model_row(view.installation, history.model),
        running=running_audits(view.installation, model=history.model),
        waiting=waiting_versions(view.installation, history.model),
        alerts=find_alerts(view.installation, AlertSearch(model=history.model, state="open", size=5)),
        trends=_worth_drawing(models.trends(history)),
        listing=models.versions(view.installation, history, search),
        search=search,
    )


@router.get("/models/{model}/plans/{number}", dependencies=[READ])
def plan(view: View, history: ModelHistory, number: int) -> Response:
    approved = plans.approved_plan(history, number)
    amendment, latest = amendment_of(history, history.approval(number)), len(history.approvals)
    return view.page("plan.html", approved=approved, plan=approved.plan, latest=latest, amendment=amendment)


@router.get("/models/{model}/compare", dependencies=[READ])
def compare(view: View, history: ModelHistory, left: str = "", right: str = "") -> Response:
    return view.page("compare.html", history=history, pair=reports.side_by_side(history, left, right))


@router.get("/models/{model}/versions/{version}/field", dependencies=[READ])
def monitoring_audits(view: View, history: ModelHistory, number: VersionName, paging: InQuery[Paging]) -> Response:
    return view.page(
        "field/audits.html",
        history=history,
        deployment=field.deployment(view.installation, history, number),
        trends=_worth_drawing(field.trends(history, number)),
        titles=field.titles(history),
        listing=field.field_audits(history, number, paging),
    )


@router.get("/models/{model}/versions/{version}/field/batches", dependencies=[READ])
def batches(view: View, history: ModelHistory, number: VersionName, paging: InQuery[Paging]) -> Response:
    deployment = field.deployment(view.installation, history, number)
    listing = field.arrivals(view.installation, history.model, number, paging)
    return view.page("field/batches.html", history=history, deployment=deployment, listing=listing)


@router.get("/proposals", dependencies=[READ])
def waiting_plans(view: View, search: InQuery[Search]) -> Response:
    listing = search.of([each for each in proposals.waiting(view.installation) if search.finds(each.model, each.name)])
    return view.page(
        "signing/proposals.html", listing=listing, search=search, accounts=confirmation.waiting(view.installation)
    )


@router.get("/proposals/{proposal}", dependencies=[READ])
def proposed_plan(view: View, proposal: str) -> Response:
    found, closed = proposals.find(view.installation, proposal)
    amendment = proposed_amendment(view.installation, found, waiting=not closed)
    shown = {"proposal": found, "closed": closed, "plan": found.draft.plan, "amendment": amendment}
    titles = {name: each.title for name, each in every_metric(found.draft.plan).items()}
    return view.page("signing/proposal.html", **shown, titles=titles, meaning="", statement="")


@router.post("/proposals/{proposal}")
def rule_on_plan(
    view: View,
    person: Officer,
    proposal: str,
    meaning: Annotated[Literal["approved", "rejected"], Form()],
    statement: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        username = own_username(view.installation, person, username)
        if meaning == "approved":
            proposals.accept(view.installation, proposal, statement, username=username, password=password)
        else:
            proposals.reject(view.installation, proposal, statement, username=username, password=password)
    except NotFound:
        raise
    except InputError as error:
        return proposed_plan(view.refusing(error, meaning=meaning, statement=statement), proposal)
    return redirect(f"/proposals/{proposal}", f"You have signed this plan as {meaning}.")


def _worth_drawing(trends: Sequence[models.Trend | field.FieldTrend]) -> list[models.Trend | field.FieldTrend]:
    """One point is no trend, as in a dossier."""
    return [each for each in trends if sum(point.estimate.value is not None for point in each.points) > 1]
