import json
from contextlib import suppress

import httpx2
import pytest

from evidence.errors import InputError
from flows.people import any_accounts
from tests.support.identity_provider import CLIENT, identity_provider
from tests.support.portal import PASSWORD, empty_site, person, stranger, submit
from vigil.accounts import Permission, Refused, confirm_identity, confirmation, federation
from vigil.accounts.administration import disable, set_role
from vigil.accounts.directory import all_accounts
from vigil.accounts.tokens import bearer_of, create_token, list_tokens
from vigil.portal.app import create_app

ROLES = "cn=quality,ou=groups=officer; ml=engineer"
QUALITY = "cn=quality,ou=groups"


@pytest.fixture(scope="module")
def issuer():
    with identity_provider("http://localhost/login/oidc/callback") as issuer:
        yield issuer


@pytest.fixture
def portal(tmp_path, issuer):
    def make(**settings):
        basic = {"oidc_issuer": issuer, "oidc_client_id": CLIENT[0], "oidc_client_secret": CLIENT[1]}
        return create_app(empty_site(tmp_path, public_url="http://localhost", **basic | settings))

    return make


def visit(client, subject, start="/login/oidc", **claims):
    """Logs in at the provider, and gives the address that it sends the browser back to."""
    away, form = client.get(start).headers["location"], {"claims": json.dumps({"sub": subject} | claims)}
    return httpx2.post(away, data=form, trust_env=False).headers["location"]


def summary(installation):
    return [(each.username, each.subject, each.role) for each in all_accounts(installation)]


def test_the_code_flow_logs_in_with_pkce_and_the_mapped_role(portal, installation, trail):
    client = stranger(portal(oidc_roles=ROLES))
    assert "/login/oidc?next=%2Faccount" in client.get("/login?next=/account").text
    claims = {"preferred_username": "QA", "name": "The\nofficer", "groups": ["ml", QUALITY, "other"]}
    back = visit(client, "s1", "/login/oidc?next=/account", **claims)

    assert client.get(back).headers["location"] == "/account"
    assert "The officer" in client.get("/account").text
    assert summary(installation) == [("qa", "s1", "officer")]
    assert trail()[-1].startswith("qa logged in with single sign-on")
    assert client.get(back).status_code == 403


def test_identity_is_the_subject_and_a_name_takes_over_nothing(portal, installation):
    app = portal(oidc_roles="ml=engineer", oidc_role_claim="realm.roles", oidc_scopes="profile email")
    person(installation, "admin")
    for subject, username in (("s1", "admin"), ("s2", "admin"), ("s1", "renamed")):
        client = stranger(app)
        client.get(visit(client, subject, preferred_username=username, email="a@example.org", realm={"roles": ["ml"]}))
        assert client.get("/admin/accounts").status_code == 403
    assert summary(installation) == [
        ("admin", None, "admin"),
        ("admin-2", "s1", "engineer"),
        ("admin-3", "s2", "engineer"),
    ]


def test_the_provider_gives_and_takes_the_role(portal, installation):
    app = portal(oidc_roles=ROLES)
    first, second = stranger(app), stranger(app)
    assert first.get(visit(first, "s1", groups=["other"])).status_code == 403
    assert not any_accounts(installation)
    first.get(visit(first, "s1", groups="ml"))
    with pytest.raises(InputError, match="provider decides"):
        set_role(app.state.installation, "s1", "admin", by="x")
    assert first.get("/account").status_code == 200
    assert second.get(visit(second, "s1", groups=[])).status_code == 403
    assert first.get("/account").status_code == 303


def test_without_a_mapping_an_admin_gives_the_role(portal, installation, monkeypatch):
    monkeypatch.setattr(federation, "MOST_WAITING", 1)
    client = stranger(portal())
    for subject in ("s1", "s2"):
        assert "no role" in client.get(visit(client, subject, groups=["admin"])).text
    assert summary(installation) == [("s1", "s1", None)]
    set_role(installation, "s1", "viewer", by="x")
    assert client.get(visit(client, "s1")).status_code == 303
    disable(installation, "s1", by="x")
    assert "disabled" in client.get(visit(client, "s1")).text


def test_an_answer_meant_for_another_browser_or_login_is_refused(portal, installation):
    app = portal(oidc_roles=ROLES)
    client, other = stranger(app), stranger(app)
    back = visit(client, "s1", groups="ml")
    assert other.get(back).status_code == 403
    other.get("/login/oidc")
    assert other.get(back).status_code == 403
    stolen, own = back, visit(other, "s2", groups="ml")
    assert "could not be verified" in other.get(f"{stolen.split('&')[0]}&{own.split('&')[1]}").text
    assert "did not let you in" in client.get(back.replace("code=", "error=")).text
    assert not any_accounts(installation)


@pytest.mark.parametrize(
    "claim",
    [
        {"aud": "another-client"},
        {"iss": "https://other.example"},
        {"exp": 1},
        {"nonce": "other"},
        {"nonce": None},
        {"forged": True},
    ],
)
def test_an_id_token_that_is_not_for_this_login_is_refused(portal, installation, claim):
    client = stranger(portal(oidc_roles=ROLES))
    assert client.get(visit(client, "s1", groups="ml", **claim)).status_code == 403
    assert not any_accounts(installation)


def test_a_signing_password_takes_a_fresh_login_and_opens_no_session(portal, installation):
    app = portal(oidc_roles=ROLES)
    client = stranger(app)
    client.get(visit(client, "s1", groups=QUALITY))

    def afresh(subject, **claims):
        return client.get(visit(client, subject, "/account/signing-password", groups=QUALITY, **claims))

    for long_ago in (1, None):
        assert "did not confirm a fresh login" in afresh("s1", auth_time=long_ago).text
    assert "someone else" in afresh("s2").text
    with pytest.raises(Refused):
        confirm_identity(installation, "s1", "", needs=Permission.SIGN, purpose="signing")
    submit(client, afresh("s1").headers["location"], password=PASSWORD, again=PASSWORD)

    confirmation.confirm_as_operator(installation, "s1", by="root")
    assert confirm_identity(installation, "s1", PASSWORD, needs=Permission.SIGN, purpose="signing").role == "officer"
    assert submit(stranger(app), "/login", username="s1", password=PASSWORD).status_code == 403


def test_a_provider_that_is_not_there_leaves_local_logins_working(portal, issuer, installation):
    client = stranger(portal(oidc_issuer=f"{issuer}/no-such-realm"))
    assert client.get("/login/oidc").status_code == 503
    assert (
        submit(client, "/login", username=person(installation, "admin").username, password=PASSWORD).status_code == 303
    )


def set_signing_password(client, subject, password=PASSWORD, **claims):
    link = client.get(visit(client, subject, "/account/signing-password", **claims)).headers["location"]
    submit(client, link, password=password, again=password)


@pytest.mark.parametrize("mapping", [ROLES, ""], ids=["the provider gives the role", "the admin does"])
def test_a_second_identity_at_the_provider_signs_nothing_and_borrows_no_name(portal, installation, mapping):
    person(installation, "officer", "ada", "Ada Lovelace")
    client = stranger(portal(oidc_roles=mapping))
    client.get(visit(client, "s1", name="Ada Lovelace", groups=QUALITY))
    if not mapping:
        set_role(installation, "s1", "officer", by="admin")
        client.get(visit(client, "s1"))
    set_signing_password(client, "s1", groups=QUALITY)
    with pytest.raises(Refused, match="second person"):
        confirm_identity(installation, "s1", PASSWORD, needs=Permission.SIGN, purpose="signing")
    assert [each.name for each in all_accounts(installation)] == ["Ada Lovelace", "Ada Lovelace (s1)"]


def test_whoever_can_log_in_as_an_officer_at_the_provider_cannot_sign_as_her(portal, installation):
    client = stranger(portal(oidc_roles=ROLES))
    client.get(visit(client, "s1", groups=QUALITY))
    set_signing_password(client, "s1", groups=QUALITY)
    confirmation.confirm_as_operator(installation, "s1", by="root")
    set_signing_password(client, "s1", other := "maple lantern river stone", groups=QUALITY)
    with pytest.raises(Refused, match="second person"):
        confirm_identity(installation, "s1", other, needs=Permission.SIGN, purpose="signing")


def test_someone_who_never_comes_back_from_the_provider_loses_their_tokens_and_password(portal, installation, later):
    app = portal(oidc_roles=ROLES)
    client = stranger(app)
    client.get(visit(client, "s1", groups="ml"))
    api = stranger(
        app, headers={"Authorization": f"Bearer {create_token(installation, 's1', 'ci', 'engineer', by='s1')}"}
    )
    set_signing_password(client, "s1", groups="ml")
    later(hours=23)
    assert api.get("/api/v1/models").status_code == 200
    assert confirm_identity(installation, "s1", PASSWORD, needs=Permission.SUBMIT, purpose="a release")
    later(hours=1)
    assert api.get("/api/v1/models").status_code == 401
    assert [each.state for each in list_tokens(installation)] == ["suspended"]
    with pytest.raises(Refused, match="too long ago"):
        confirm_identity(installation, "s1", PASSWORD, needs=Permission.SUBMIT, purpose="a release")
    client.get(visit(client, "s1", groups="ml"))
    assert api.get("/api/v1/models").status_code == 200


def test_tokens_do_not_come_back_with_a_role_that_the_provider_took(portal, installation):
    client = stranger(portal(oidc_roles=ROLES))
    client.get(visit(client, "s1", groups="ml"))
    create_token(installation, "s1", "ci", "engineer", by="s1")
    for groups in ([], "ml"):
        client.get(visit(client, "s1", groups=groups))
    assert [each.state for each in list_tokens(installation)] == ["revoked"]


@pytest.mark.parametrize(
    ("claim", "in_token", "at_endpoint"),
    [
        pytest.param("groups", {"name": "Ada"}, {"groups": ["ml"]}, id="a thin token, as Okta's"),
        pytest.param("groups", {"groups": ["ml"]}, {"name": "Ada", "groups": [QUALITY]}, id="the token comes first"),
        pytest.param("a.roles", {"a": {}}, {"name": "Ada", "a": {"roles": ["ml"]}}, id="nested, as Keycloak's"),
        pytest.param("groups", {"name": "Ada", "groups": ["ml"]}, 500, id="the endpoint is not needed"),
    ],
)
def test_what_the_id_token_lacks_is_asked_of_the_userinfo_endpoint(portal, installation, claim, in_token, at_endpoint):
    client = stranger(portal(oidc_roles=ROLES, oidc_role_claim=claim))
    assert client.get(visit(client, "s1", userinfo=at_endpoint, **in_token)).status_code == 303
    assert [(each.name, each.role) for each in all_accounts(installation)] == [("Ada", "engineer")]


def test_userinfo_about_someone_else_is_refused(portal, installation):
    client = stranger(portal(oidc_roles=ROLES))
    assert "could not be verified" in client.get(visit(client, "s1", userinfo={"sub": "s2", "groups": "ml"})).text
    assert not any_accounts(installation)


@pytest.fixture
def officer(portal, installation):
    """Her browser, and a function that says whether she can sign, use her token and use her session."""
    client = stranger(portal(oidc_roles=ROLES))
    client.get(visit(client, "s1", groups=QUALITY))
    set_signing_password(client, "s1", groups=QUALITY)
    confirmation.confirm_as_operator(installation, "s1", by="root")
    token = create_token(installation, "s1", "ci", "engineer", by="s1")

    def can():
        signs = False
        with suppress(Refused):
            signs = bool(confirm_identity(installation, "s1", PASSWORD, needs=Permission.SIGN, purpose="signing"))
        return signs, bool(bearer_of(installation, token)), client.get("/account").status_code == 200

    return client, can


@pytest.mark.parametrize(
    ("start", "claims", "words"),
    [
        pytest.param("/login/oidc", {}, "sent no claim", id="out of her last group"),
        pytest.param("/login/oidc", {"userinfo": 401}, "sent no claim", id="userinfo is closed to vigil"),
        pytest.param("/login/oidc", {"_claim_names": {"groups": "src1"}, "userinfo": 500}, "too many", id="Entra"),
        pytest.param("/account/signing-password", {}, "sent no claim", id="at a fresh login"),
    ],
)
def test_an_absent_claim_suspends_everything_and_removes_nothing(officer, installation, start, claims, words):
    client, can = officer
    assert words in client.get(visit(client, "s1", start, name="Ada", **claims)).text
    assert can() == (False, False, False)
    assert summary(installation) == [("s1", "s1", "officer")]
    client.get(visit(client, "s1", groups=QUALITY))
    assert can() == (True, True, True)


def test_a_stranger_without_the_claim_gets_no_account(portal, installation):
    client = stranger(portal(oidc_roles=ROLES))
    assert "sent no claim" in client.get(visit(client, "s1")).text
    assert not any_accounts(installation)


def test_an_outage_of_userinfo_changes_nothing_and_prolongs_nothing(officer, later):
    client, can = officer
    assert client.get(visit(client, "s1", userinfo=503)).status_code == 503
    assert can() == (True, True, True)
    later(hours=24)
    client.get(visit(client, "s1", userinfo=503))
    assert can() == (False, False, False)
