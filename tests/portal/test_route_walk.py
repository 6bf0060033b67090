"""Every route, tried by every kind of caller. A new route needs one line in ROUTES."""

import re

import pytest
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from tests.support.portal import empty_site, logged_in, stranger, with_token
from vigil.portal.access import rules_of
from vigil.portal.app import create_app
from vigil.portal.forms import FormRoute

ROLES = {"viewer", "engineer", "officer", "admin"}
TOKENS = {f"{role}'s token" for role in ROLES}

ANYONE = {"nobody"} | ROLES | TOKENS
READERS = ROLES
WORKERS = ROLES - {"viewer"}
OFFICERS = {"officer"}
ADMINS = {"admin"}
API_READERS = READERS | TOKENS
API_WORKERS = WORKERS | (TOKENS - {"viewer's token"})

# Who gets past the door. What a route then says to a made-up id or an empty form is for its own tests.
ROUTES = {
    "GET /login": ANYONE,
    "POST /login": ANYONE,
    "POST /logout": READERS,
    "GET /invitations/{secret}": ANYONE,
    "POST /invitations/{secret}": ANYONE,
    "GET /login/oidc": ANYONE,
    "GET /account/signing-password": READERS,
    "GET /login/oidc/callback": ANYONE,
    "GET /receipts/{receipt}": READERS,
    "GET /account": READERS,
    "POST /account/password": READERS,
    "POST /account/email": READERS,
    "GET /account/second-factor": READERS,
    "POST /account/second-factor": READERS,
    "POST /account/second-factor/remove": READERS,
    "POST /account/tokens": READERS,
    "POST /account/tokens/{token}/revoke": READERS,
    "GET /admin/accounts": ADMINS,
    "POST /admin/accounts": ADMINS,
    "GET /admin/accounts/{username}": ADMINS,
    "POST /admin/accounts/{username}/role": ADMINS,
    "POST /admin/accounts/{username}/email": ADMINS,
    "POST /admin/accounts/{username}/disable": ADMINS,
    "POST /admin/accounts/{username}/enable": ADMINS,
    "POST /admin/accounts/{username}/reset": ADMINS,
    "POST /admin/accounts/{username}/tokens/{token}/revoke": ADMINS,
    "POST /hooks/mlflow": ANYONE,
    "GET /healthz": ANYONE,
    "GET /metrics": API_READERS,
    "GET /audits/{audit}/sign": OFFICERS,
    "POST /audits/{audit}/sign": OFFICERS,
    "GET /confirmations/{account}": OFFICERS,
    "POST /confirmations/{account}": OFFICERS,
    "GET /proposals": READERS,
    "GET /proposals/{proposal}": READERS,
    "POST /proposals/{proposal}": OFFICERS,
    "GET /api/v1/proposals": API_READERS,
    "GET /api/v1/proposals/{proposal}": API_READERS,
    "GET /api/v1/overview": API_READERS,
    "GET /api/v1/models": API_READERS,
    "GET /api/v1/models/{model}": API_READERS,
    "GET /api/v1/models/{model}/versions": API_READERS,
    "GET /api/v1/models/{model}/versions/{version}/status": API_READERS,
    "GET /api/v1/models/{model}/trends": API_READERS,
    "GET /api/v1/models/{model}/compare": API_READERS,
    "GET /api/v1/models/{model}/plans/{number}": API_READERS,
    "GET /api/v1/models/{model}/inspection-pack": API_READERS,
    "GET /api/v1/models/{model}/inspection-pack/with-evidence": API_WORKERS,
    "GET /api/v1/models/{model}/field": API_READERS,
    "GET /api/v1/models/{model}/versions/{version}/field/audits": API_READERS,
    "GET /api/v1/models/{model}/versions/{version}/field/trends": API_READERS,
    "GET /api/v1/models/{model}/versions/{version}/field/batches": API_READERS,
    "POST /api/v1/models/{model}/versions/{version}/field/batches": API_WORKERS,
    "GET /api/v1/audits": API_READERS,
    "GET /api/v1/audits/{audit}": API_READERS,
    "GET /api/v1/audits/{audit}/progress": API_READERS,
    "GET /api/v1/audits/{audit}/cases": API_READERS,
    "GET /api/v1/audits/{audit}/cases/{case}": API_WORKERS,
    "GET /api/v1/audits/{audit}/worst": API_WORKERS,
    "GET /api/v1/audits/{audit}/dossier": API_READERS,
    "GET /api/v1/audits/{audit}/evidence": API_WORKERS,
    "POST /api/v1/verify": API_READERS,
    "GET /api/v1/alerts": API_READERS,
    "GET /api/v1/alerts/{alert}": API_READERS,
    "POST /api/v1/alerts/{alert}/acknowledge": API_WORKERS,
    "GET /api/v1/trail": API_READERS,
    "GET /api/v1/trail/export.{form}": API_READERS,
    "GET /api/v1/trail/{position}": API_READERS,
    "GET /api/v1/openapi.json": API_READERS,
    "GET /": READERS,
    "GET /attention": READERS,
    "GET /models/{model}": READERS,
    "GET /models/{model}/plans/{number}": READERS,
    "GET /models/{model}/compare": READERS,
    "GET /models/{model}/inspection-pack": READERS,
    "GET /models/{model}/inspection-pack/with-evidence": WORKERS,
    "GET /models/{model}/versions/{version}/field": READERS,
    "GET /models/{model}/versions/{version}/field/batches": READERS,
    "GET /models/{model}/hand-in": WORKERS,
    "POST /models/{model}/hand-in": WORKERS,
    "GET /models/{model}/go-live": WORKERS,
    "POST /models/{model}/go-live": WORKERS,
    "GET /models/{model}/versions/{version}": READERS,
    "POST /models/{model}/versions/{version}/audits": WORKERS,
    "GET /models/{model}/versions/{version}/withdrawal": WORKERS,
    "POST /models/{model}/versions/{version}/withdrawal": WORKERS,
    "GET /models/{model}/versions/{version}/extract": WORKERS,
    "POST /models/{model}/versions/{version}/extract": WORKERS,
    "POST /models/{model}/versions/{version}/field/audits": WORKERS,
    "POST /api/v1/models/{model}/versions": API_WORKERS,
    "GET /api/v1/models/{model}/versions/{version}": API_READERS,
    "POST /api/v1/models/{model}/versions/{version}/uses": API_WORKERS,
    "POST /api/v1/models/{model}/versions/{version}/field/audits": API_WORKERS,
    "GET /first-officer/{secret}": READERS,
    "POST /first-officer/{secret}": READERS,
    "GET /audits": READERS,
    "GET /audits/{audit}": READERS,
    "GET /audits/{audit}/progress": READERS,
    "GET /audits/{audit}/cases": READERS,
    "GET /audits/{audit}/cases/{case}": WORKERS,
    "GET /audits/{audit}/worst": WORKERS,
    "GET /audits/{audit}/dossier": READERS,
    "GET /audits/{audit}/evidence": WORKERS,
    "GET /alerts": READERS,
    "GET /alerts/{alert}": READERS,
    "POST /alerts/{alert}/acknowledge": WORKERS,
    "GET /follow-up": READERS,
    "GET /follow-up/{case}": READERS,
    "POST /follow-up/{case}": WORKERS,
    "POST /alerts/{alert}/follow-up": WORKERS,
    "GET /audits/{audit}/outcomes": READERS,
    "GET /audits/{audit}/outcomes/{outcome}": OFFICERS,
    "POST /audits/{audit}/outcomes/{outcome}": OFFICERS,
    "POST /audits/{audit}/cases": WORKERS,
    "POST /audits/{audit}/outcomes": WORKERS,
    "POST /api/v1/item-keys": API_WORKERS,
    "GET /audits/{audit}/labels": READERS,
    "POST /audits/{audit}/labels": OFFICERS,
    "POST /audits/{audit}/labels/close": OFFICERS,
    "GET /audits/{audit}/labels/{number}": OFFICERS,
    "POST /audits/{audit}/labels/{number}": OFFICERS,
    "GET /models/{model}/documents": READERS,
    "POST /models/{model}/documents": WORKERS,
    "GET /models/{model}/documents/{document}.{form}": READERS,
    "GET /api/v1/models/{model}/documents": API_READERS,
    "POST /api/v1/models/{model}/documents": API_WORKERS,
    "GET /api/v1/models/{model}/documents/{document}.{form}": API_READERS,
    "POST /models/{model}/reports": WORKERS,
    "GET /models/{model}/reports/{report}": READERS,
    "GET /api/v1/follow-up": API_READERS,
    "POST /api/v1/follow-up": API_WORKERS,
    "GET /api/v1/follow-up/{case}": API_READERS,
    "POST /api/v1/follow-up/{case}/steps": API_WORKERS,
    "GET /api/v1/audits/{audit}/outcomes": API_READERS,
    "GET /api/v1/models/{model}/reports": API_READERS,
    "POST /api/v1/models/{model}/reports": API_WORKERS,
    "GET /api/v1/models/{model}/reports/{report}": API_READERS,
    "GET /inventory": READERS,
    "POST /inventory": WORKERS,
    "GET /inventory.xlsx": READERS,
    "GET /inventory/{model}": READERS,
    "GET /inventory/{model}/edit": WORKERS,
    "POST /inventory/{model}/edit": WORKERS,
    "POST /inventory/{model}/cards": WORKERS,
    "GET /inventory/{model}/cards/{card}": WORKERS,
    "POST /inventory/{model}/cards/{card}": WORKERS,
    "GET /inventory/{model}/claims/{claim}": WORKERS,
    "POST /inventory/{model}/claims/{claim}": WORKERS,
    "GET /api/v1/inventory": API_READERS,
    "POST /api/v1/inventory": API_WORKERS,
    "GET /api/v1/inventory.xlsx": API_READERS,
    "GET /api/v1/inventory/{model}": API_READERS,
    "POST /api/v1/inventory/{model}": API_WORKERS,
    "POST /api/v1/inventory/{model}/cards": API_WORKERS,
    "POST /api/v1/inventory/{model}/cards/{card}": API_WORKERS,
    "GET /api/v1/inventory/{model}/claims": API_READERS,
    "POST /api/v1/inventory/{model}/claims/{claim}": API_WORKERS,
    "GET /drafts": WORKERS,
    "GET /drafts/new": WORKERS,
    "POST /drafts/new": WORKERS,
    "GET /drafts/upload": WORKERS,
    "POST /drafts/upload": WORKERS,
    "POST /models/{model}/amendment": WORKERS,
    "GET /drafts/{draft}": WORKERS,
    "GET /drafts/{draft}/plan.yaml": WORKERS,
    "GET /drafts/{draft}/files": WORKERS,
    "POST /drafts/{draft}/files": WORKERS,
    "POST /drafts/{draft}/discard": WORKERS,
    "GET /drafts/{draft}/progress": WORKERS,
    "POST /drafts/{draft}/check": WORKERS,
    "GET /drafts/{draft}/review": WORKERS,
    "POST /drafts/{draft}/review": WORKERS,
    "POST /drafts/{draft}/upload": WORKERS,
    "POST /drafts/{draft}/without-table": WORKERS,
    "POST /drafts/{draft}/without-monitoring": WORKERS,
    "GET /drafts/{draft}/{step}": WORKERS,
    "POST /drafts/{draft}/{step}": WORKERS,
    "GET /api/v1/drafts": API_WORKERS,
    "POST /api/v1/drafts": API_WORKERS,
    "POST /api/v1/drafts/upload": API_WORKERS,
    "POST /api/v1/models/{model}/amendment": API_WORKERS,
    "GET /api/v1/drafts/{draft}": API_WORKERS,
    "GET /api/v1/drafts/{draft}/plan.yaml": API_WORKERS,
    "POST /api/v1/drafts/{draft}/discard": API_WORKERS,
    "POST /api/v1/drafts/{draft}/table": API_WORKERS,
    "POST /api/v1/drafts/{draft}/files": API_WORKERS,
    "GET /api/v1/drafts/{draft}/steps/{step}": API_WORKERS,
    "POST /api/v1/drafts/{draft}/steps/{step}": API_WORKERS,
    "POST /api/v1/drafts/{draft}/without-table": API_WORKERS,
    "POST /api/v1/drafts/{draft}/without-monitoring": API_WORKERS,
    "GET /trail": READERS,
    "GET /trail/export.{form}": READERS,
    "GET /trail/{position}": READERS,
    "GET /verify": READERS,
    "POST /verify": READERS,
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(empty_site(tmp_path_factory.mktemp("walk")))


def call(client, route):
    method, path = route.split()
    return client.request(method, re.sub(r"\{.*?\}", "1", path))


def turned_away(response):
    if response.status_code == 303:
        logged_out = "vigil_session=" in response.headers.get("Set-Cookie", "")
        return response.headers["location"].startswith("/login") and not logged_out
    return response.status_code in (401, 403) and bool(re.search("needs a login|does not allow this", response.text))


def test_every_route_has_a_rule_and_a_row(app):
    assert {f"{method} {route.path}" for route, _ in rules_of(app) for method in route.methods} == set(ROUTES)


@pytest.mark.parametrize("caller", sorted(ANYONE))
def test_each_caller_gets_in_where_the_table_says_and_nowhere_else(app, caller):
    role, _, token = caller.partition("'s ")
    client = stranger(app) if caller == "nobody" else with_token(app, role) if token else logged_in(app, role)

    answers = {route: call(client, route) for route in sorted(ROUTES, key="POST /logout".__eq__)}

    assert [route for route, answer in answers.items() if answer.status_code >= 500] == []
    admitted = {route for route, answer in answers.items() if not turned_away(answer)}
    assert admitted == {route for route, allowed in ROUTES.items() if caller in allowed}


@pytest.mark.parametrize("role", ["officer", "admin"])
def test_once_a_second_factor_is_required_an_earlier_session_or_token_reaches_only_its_enrolment(app, role):
    session, token = logged_in(app, role), with_token(app, role)
    strict = create_app(empty_site(app.state.installation.settings.home.parent, require_second_factor=True))
    session, token = (stranger(strict, cookies=each.cookies, headers=each.headers) for each in (session, token))
    routes = sorted((route for route, allowed in ROUTES.items() if allowed != ANYONE), key="POST /logout".__eq__)

    reached = {route for route in routes if "second factor first" not in call(session, route).text}

    assert reached == {"GET /account/second-factor", "POST /account/second-factor", "POST /logout"}
    assert [route for route in routes if not turned_away(call(token, route))] == []


@pytest.mark.parametrize("role", ["officer", "admin"])
def test_no_route_changes_anything_for_a_cookie_alone(app, role):
    client = logged_in(app, role)
    del client.headers["X-CSRF-Token"]
    for route, allowed in ROUTES.items():
        if role in allowed and not route.startswith("GET") and route != "POST /hooks/mlflow":
            answer = call(client, route)
            assert (answer.status_code, "came from another site" in answer.text) == (403, True), route


def test_every_form_acts_once_however_often_it_is_sent(app, monkeypatch):
    """Each route's own work is replaced by a count, so that no form needs a story in which it succeeds."""
    forms = [route for route, _ in rules_of(app) if "POST" in route.methods and not re.match("/api|/hooks", route.path)]
    assert [route.path for route in forms if not isinstance(route.original_route, FormRoute)] == []
    acted = []

    async def act(request):
        acted.append(request.url.path)
        return HTMLResponse("Done.")

    monkeypatch.setattr(APIRoute, "get_route_handler", lambda _: act)
    counting = create_app(app.state.installation)
    clients = {role: logged_in(app, role) for role in ("officer", "admin")}
    for route in (each.path for each in forms if each.path != "/verify"):  # which changes nothing
        client = stranger(counting, cookies=clients[max(ROUTES[f"POST {route}"] & set(clients))].cookies)
        acted.clear()
        first, second = (client.post(re.sub(r"\{.*?\}", "1", route), data={"form": "one"}) for _ in range(2))
        assert (len(acted), first.status_code, second.headers) == (1, 303, first.headers), route


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json"])
def test_the_framework_adds_no_pages_of_its_own(app, path):
    assert stranger(app).get(path).status_code == 404
