import asyncio
from typing import Annotated

import pytest
from fastapi import APIRouter, UploadFile
from hypothesis import given
from hypothesis import strategies as st

from evidence.errors import InputError, ServiceError
from tests.support.portal import PASSWORD, csrf_in, empty_site, logged_in, person, stranger, submit
from vigil.accounts import Permission, Person
from vigil.portal import routes
from vigil.portal.access import BODY_LIMIT, PUBLIC, local_path, needs
from vigil.portal.app import create_app

trial = APIRouter()


@trial.post("/upload")
def upload(file: UploadFile, _: Annotated[Person, needs(Permission.READ, body_limit=2 * BODY_LIMIT)]):
    return file.size


@trial.get("/poll", dependencies=[needs(Permission.READ, keeps_alive=False)])
def poll():
    return "still running"


@trial.get("/crash", dependencies=[PUBLIC])
@trial.get("/api/crash", dependencies=[PUBLIC])
def crash(known: bool = False):
    raise (ServiceError if known else KeyError)("a private " + "detail")


@pytest.fixture(autouse=True)
def trial_pages(monkeypatch):
    both = APIRouter()
    for router in (routes.router, trial):
        both.include_router(router)
    monkeypatch.setattr(routes, "router", both)


@pytest.mark.parametrize("rules", [[], [PUBLIC, needs(Permission.READ)]])
def test_the_app_does_not_start_unless_each_route_has_one_rule(installation, monkeypatch, rules):
    monkeypatch.setattr(routes, "router", router := APIRouter())
    router.get("/forgotten", dependencies=rules)(lambda: None)
    with pytest.raises(TypeError, match="/forgotten"):
        create_app(installation)


def test_a_form_needs_the_token_of_its_own_session(app):
    client, other = logged_in(app, "viewer"), logged_in(app, "viewer")
    own = client.headers.pop("X-CSRF-Token")
    for token in ("", "é", other.headers["X-CSRF-Token"]):
        assert client.post("/logout", data={"csrf": token}).status_code == 403
    assert client.post("/logout", data={"csrf": own}, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert client.post("/logout", data={"csrf": own}).status_code == 303


def test_the_login_needs_the_token_of_its_own_browser(app, installation):
    person(installation, "viewer")
    client, form = stranger(app), {"username": "viewer", "password": PASSWORD}
    assert client.post("/login", data=form | {"csrf": ""}).status_code == 403
    client.get("/login")
    assert client.post("/login", data=form | {"csrf": csrf_in(stranger(app).get("/login"))}).status_code == 403
    assert "vigil_session" not in client.cookies


def test_pages_errors_and_files_all_carry_the_headers(app):
    client = stranger(app)
    for path in ("/login", "/account", "/nowhere", "/crash", "/api/crash", "/static/portal.css"):
        headers = client.get(path).headers
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Cache-Control"] == ("no-cache" if "static" in path else "no-store")
        assert "Strict-Transport-Security" not in headers


def test_cookies_are_secure_behind_a_tls_proxy(tmp_path):
    installation = empty_site(tmp_path, public_url="https://vigil.example.org")
    person(installation, "viewer")
    client = stranger(create_app(installation))
    response = submit(client, "/login", username="viewer", password=PASSWORD)
    assert response.headers["Set-Cookie"].startswith("__Host-vigil_session=")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(response.headers["Set-Cookie"].split("; "))
    proxied = stranger(client.app, base_url="http://vigil:8470").get("/login").headers
    assert "Secure" in proxied["Set-Cookie"]
    assert "Strict-Transport-Security" in proxied


def test_a_login_leads_back_to_the_page_that_was_wanted_but_never_to_another_site(app, installation):
    person(installation, "viewer")
    assert stranger(app).get("/account?a=b%2Fc").headers["location"] == "/login?next=%2Faccount%3Fa%3Db%252Fc"
    away = ("//other.example", "https://other.example", "/\\other.example", "/\t/other.example", "javascript:1")
    for wanted, reached in {"/account?a=b%2Fc": "/account?a=b%2Fc", **dict.fromkeys(away, "/")}.items():
        response = submit(stranger(app), "/login", username="viewer", password=PASSWORD, next=wanted)
        assert response.headers["location"] == reached


@given(st.text("/\\\t\r\n:a.@ "))
def test_no_way_back_reads_as_another_host(wanted):
    as_a_browser_reads_it = local_path(wanted).translate({9: None, 10: None, 13: None, 92: "/"})
    assert as_a_browser_reads_it[0] == "/" != as_a_browser_reads_it[1:2]


def test_only_names_that_a_stranger_could_have_registered_are_refused(tmp_path):
    plain = create_app(empty_site(tmp_path))
    named = create_app(
        empty_site(tmp_path, public_url="https://vigil.example.org", allowed_hosts="Inner.example.org:8470")
    )
    for app, reached_at, host, status in [
        (plain, "127.0.0.1", "rebound.example:8470", 421),
        (plain, "127.0.0.1", "localhost:8470", 200),
        (plain, "127.0.0.1", "[::1]:8470", 200),
        (plain, "127.0.0.1", "[broken", 421),
        (plain, "192.0.2.5", "rebound.example:8470", 421),
        (plain, "192.0.2.5", "192.0.2.5:8470", 200),
        (plain, "192.0.2.5", "server:8470", 200),
        (named, "127.0.0.1", "VIGIL.example.org.", 200),
        (named, "192.0.2.5", "inner.example.org:8470", 200),
        (named, "192.0.2.5", "vigil:8470", 200),
        (named, "192.0.2.5", "192.0.2.5:8470", 200),
        (named, "192.0.2.5", "vigil.example.org.rebound.example", 421),
    ]:
        # The test client calls the app in this process; `reached_at` only tells it which interface that stands for.
        response = stranger(app, base_url=f"http://{reached_at}").get("/login", headers={"Host": host})
        assert response.status_code == status, host


def send_endless_body(app, path, cookies):
    """The status of the answer, and how many bytes the app took before it gave it."""
    taken, sent = [], []

    async def receive():
        start = b"" if taken else b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        taken.append(start.ljust(1024, b"a"))
        return {"type": "http.request", "body": taken[-1], "more_body": True}

    async def send(message):
        sent.append(message)

    cookie = "; ".join(f"{name}={value}" for name, value in cookies.items()).encode()
    headers = [(b"host", b"localhost"), (b"content-type", b"multipart/form-data; boundary=x"), (b"cookie", cookie)]
    scope = {"type": "http", "method": "POST", "scheme": "http", "path": path, "raw_path": path.encode()}
    asyncio.run(app(scope | {"query_string": b"", "headers": headers}, receive, send))
    return sent[0]["status"], 1024 * len(taken)


def test_a_body_is_cut_off_at_its_limit_and_not_read_at_all_without_a_login(app):
    client = logged_in(app, "viewer")
    assert send_endless_body(app, "/upload", {}) == (303, 0)
    assert send_endless_body(app, "/admin/accounts", client.cookies) == (403, 0)
    assert send_endless_body(app, "/login", {}) == (413, BODY_LIMIT + 1024)
    assert send_endless_body(app, "/upload", client.cookies) == (413, 2 * BODY_LIMIT + 1024)
    assert client.post("/upload", files={"file": b"a" * (BODY_LIMIT + 1)}).json() == BODY_LIMIT + 1
    assert "limit of 128 KiB" in client.post("/upload", files={"file": b"a" * 2 * BODY_LIMIT}).text


def test_what_a_page_fetches_by_itself_does_not_keep_the_session_alive(app, later):
    client = logged_in(app, "viewer")
    for status in (200, 303):
        later(minutes=20)
        assert client.get("/poll").status_code == status


def test_a_crash_shows_neither_its_traceback_nor_its_message(app, caplog):
    client = stranger(app)
    for path, kind in (("/crash", "text/html"), ("/api/crash", "application/json")):
        response = client.get(path)
        assert (response.status_code, response.headers["Content-Type"].partition(";")[0]) == (500, kind)
        assert ".py" not in response.text
        assert "private detail" not in response.text + caplog.text
    assert "crashed with KeyError" in caplog.text
    assert "private detail" not in client.get("/crash?known=1").text
    assert "private detail" in logged_in(app, "viewer").get("/crash?known=1").text


def test_bad_requests_get_a_plain_refusal(app):
    client = logged_in(app, "admin")
    assert client.get("/api/crash?known=maybe").json()["place"] == "known"
    assert client.get("/admin/accounts/a%00").status_code == 400
    assert client.get("/admin/accounts/%3Cscript%3E").status_code == 404
    assert client.get("/static/%2e%2e/app.py").status_code == 404
    assert client.post("/account/tokens", data={"label": "x", "days": "many"}).status_code == 400
    assert client.post("/upload", content=b"x", headers={"Content-Type": "multipart/form-data"}).status_code == 400


@pytest.mark.parametrize(
    "settings",
    [{"idle_minutes": "0"}, {"public_url": "https://example.org/vigil"}, {"oidc_issuer": "http://a.example"}],
)
def test_a_wrong_setting_is_refused_at_the_start(tmp_path, settings):
    with pytest.raises(InputError, match=f"VIGIL_{next(iter(settings)).upper()}"):
        create_app(empty_site(tmp_path, **settings))
