"""A form that is sent twice acts once, and one that is refused gives its text back."""

import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from lxml import html

from evidence.stores import ledger, outbox
from evidence.stores.outbox import Notice
from evidence.stores.schema.accounts import sessions
from tests.support.portal import PASSWORD, empty_site, logged_in, person, stranger, submit, with_token, words
from vigil.accounts import invite, tokens
from vigil.follow_up.alerts import acknowledge
from vigil.follow_up.cases import find_case, open_case
from vigil.portal import guards
from vigil.portal.app import create_app


@pytest.fixture
def installation(tmp_path):
    installation = empty_site(tmp_path)
    with installation.database.writing() as connection:
        outbox.raise_once(connection, "one", "", Notice("vigil: it drifted", "It drifted."))
    return installation


@pytest.fixture
def app(installation):
    return create_app(installation)


def filled(client, page, **fields):
    return dict(re.findall(r'name="(csrf|form|page)" value="([^"]+)"', client.get(page).text)) | fields


def entries(installation):
    with installation.database.reading() as connection:
        return len(list(ledger.entries(connection)))


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/account/tokens", {"label": "ci"}),
        (
            "/account/password",
            {"old": PASSWORD, "new": "tulip ladder comet spoon", "again": "tulip ladder comet spoon"},
        ),
        ("/admin/accounts", {"username": "new", "name": "New Person", "role": "viewer"}),
        ("/admin/accounts/viewer/reset", {}),
        ("/alerts/1/acknowledge", {"note": "Seen."}),
    ],
)
def test_a_second_click_gets_the_first_answer_and_a_reload_does_nothing(app, installation, path, fields):
    person(installation, "viewer")
    admin = logged_in(app, "admin")
    form = filled(admin, "/account", **fields)
    first, before = admin.post(path, data=form), entries(installation)
    second = admin.post(path, data=form)
    assert (first.status_code, second.status_code, second.headers) == (303, 303, first.headers)
    assert [admin.get(first.headers["location"]).status_code for _ in range(2)] == [200, 200]
    assert entries(installation) == before


def test_clicks_at_once_make_one_token_and_a_fresh_form_another(app, installation):
    with logged_in(app, "viewer") as client, ThreadPoolExecutor(4) as pool:
        form = filled(client, "/account", label="ci")
        assert len(set(pool.map(lambda _: client.post("/account/tokens", data=form).headers["location"], "1234"))) == 1
        client.post("/account/tokens", data=filled(client, "/account", label="ci"))
    assert len(tokens.list_tokens(installation, "viewer")) == 2


def test_a_token_is_shown_to_its_session_alone_for_a_while_and_is_not_kept_readable(app, monkeypatch):
    client = logged_in(app, "viewer")
    page = client.post("/account/tokens", data=filled(client, "/account", label="ci")).headers["location"]
    token = re.search(r"vigil_\w{8}_[\w-]+", client.get(page).text)[0]
    assert token in client.get(page).text
    assert token not in repr(vars(app.state.receipts)) + page + repr(client.cookies)
    assert logged_in(app, "viewer").get(page).status_code == 410
    monkeypatch.setattr(app.state.receipts, "minutes", 0)
    assert "revoke the token" in words(client.get(page), 410)


def test_setting_a_password_twice_logs_in_that_browser_and_no_other(app, installation):
    link, client = invite(installation, "new", "New Person", "viewer", "operator"), stranger(app)
    form = filled(client, link, password=PASSWORD, again=PASSWORD)
    first, second = client.post(link, data=form), client.post(link, data=form)
    assert (second.status_code, second.headers) == (303, first.headers)
    assert "Your password is set" in words(client.get("/"))
    assert stranger(app).post(link, data=form).status_code == 403


def test_text_comes_back_when_a_colleague_acted_first(app, installation):
    client = logged_in(app, "engineer")
    acknowledge(installation, 1, person(installation, "officer"), "Mine & more.")
    refused = client.post("/alerts/1/acknowledge", data={"note": "Mine &"})
    assert re.search(r'id="unsaved-1".*>Mine &amp;</textarea>', refused.text)


def test_text_that_is_still_in_its_form_is_not_shown_twice(app):
    refused = logged_in(app, "engineer").post("/alerts/1/acknowledge", data={"note": "<" * 2001})
    assert (refused.text.count("&lt;" * 2001), "unsaved" in refused.text) == (1, False)


def lapse(installation):
    with installation.database.writing() as connection:
        connection.execute(sessions.delete())


def log_in_again(client, answer):
    assert "nothing was changed" in words(client.get(answer.headers["location"]))
    back = parse_qs(urlsplit(answer.headers["location"]).query)["next"][0]
    client.cookies.delete("vigil_session")
    del client.headers["X-CSRF-Token"]
    return client.get(submit(client, "/login", username="officer", password=PASSWORD, next=back).headers["location"])


def test_after_a_lapse_and_a_login_the_form_is_filled_in_again_but_for_its_credentials(app, installation):
    client, text = logged_in(app, "officer"), "A <long>\r\nnote & more."
    open_case(installation, 1, person(installation, "engineer"))
    form = filled(client, "/follow-up/1", action="marked", text=text, aware_at="2025-03-07T16:00", password=PASSWORD)
    lapse(installation)
    before, answer = entries(installation), client.post("/follow-up/1", data=form)
    assert (entries(installation), "long" in repr(vars(app.state.unsaved))) == (before, False)

    page = log_in_again(client, answer).text

    (box,) = [each for each in html.fromstring(page).xpath("//details[@open]//textarea") if each.value]
    (fields,) = [dict(each.fields) for each in box.iterancestors("form")]
    assert (fields["action"], fields["aware_at"], box.value.split()) == ("marked", "2025-03-07T16:00", text.split())
    assert (PASSWORD in page, "unsaved-1" in page, "not yet saved" in page) == (False, False, True)
    assert "long" not in client.get("/follow-up/1").text.replace("longer", ""), "it comes back once"


def test_text_whose_form_went_during_the_lapse_can_still_be_copied(app, installation):
    client = logged_in(app, "officer")
    form = filled(client, "/alerts/1", note="A long note.")
    lapse(installation)
    answer = client.post("/alerts/1/acknowledge", data=form)
    acknowledge(installation, 1, person(installation, "engineer"), "Mine.")
    assert re.search(r'id="unsaved-1".*>A long note.</textarea>', log_in_again(client, answer).text)


@pytest.mark.parametrize(("site", "refilled"), [("same-origin", True), ("cross-site", False)])
def test_a_form_that_is_older_than_the_login_is_filled_in_again_unless_it_is_another_sites(app, site, refilled):
    old = filled(logged_in(app, "engineer"), "/account", label="Nightly\0", role="engineer", days="7")
    client = stranger(app, cookies=logged_in(app, "engineer").cookies)
    client.post("/account/tokens", data=old, headers={"Sec-Fetch-Site": site})
    fields = dict(html.fromstring(client.get("/account").text).forms[-1].fields)
    assert ((fields["label"], fields["role"], fields["days"]) == ("Nightly ", "engineer", "7")) == refilled
    assert tokens.list_tokens(app.state.installation, "engineer") == []


def test_a_refused_form_is_filled_in_although_its_route_does_not_do_so(app):
    form = {"email": "typo@example", "password": PASSWORD}
    page = logged_in(app, "viewer").post("/account/email", data=form).text
    assert ('value="typo@example"' in page, PASSWORD in page) == (True, False)


def test_line_breaks_are_kept_and_count_once(app, installation):
    client, lines = logged_in(app, "engineer"), ["x"] * 1000
    assert client.post("/alerts/1/acknowledge", data={"note": "\r\n".join(lines)}).status_code == 303
    open_case(installation, 1, person(installation, "engineer"))
    assert client.post("/follow-up/1", data={"action": "acted", "text": "\r\n".join(lines)}).status_code == 303
    assert all("\n".join(lines) in client.get(page).text for page in ("/alerts/1", "/follow-up/1"))
    assert "\n" not in find_case(installation, 1).steps[-1].describe()


def test_an_account_over_its_rate_waits_for_the_next_minute_and_holds_up_nobody_else(app, monkeypatch):
    script, owner, clock = with_token(app, "viewer"), logged_in(app, "viewer"), SimpleNamespace(monotonic=lambda: 20)
    monkeypatch.setattr(guards, "time", clock)
    monkeypatch.setattr(guards, "REQUESTS_A_MINUTE", 2)
    answers = [script.get("/api/v1/alerts") for _ in range(3)]
    assert ([each.status_code for each in answers], answers[-1].headers["Retry-After"]) == ([200, 200, 429], "40")
    assert owner.get("/alerts").status_code == with_token(app).get("/api/v1/alerts").status_code == 200
    clock.monotonic = lambda: 60
    assert script.get("/api/v1/alerts").status_code == 200
