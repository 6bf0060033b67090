"""Keys and tokens go where the plan says, and appear nowhere else."""

import asyncio
import logging
import threading
from base64 import b64decode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from json import dumps
from urllib.parse import parse_qsl

import pytest

from evidence.errors import InputError
from evidence.records.calls import OUTAGE
from tests.support.authorities import loopback_tls
from tests.support.chat import QuickClock, ask_all, client_for, error, in_turn, numbered, talk, user
from tests.support.endpoint import Raw, completion, serving
from tests.support.outbound_proxy import outbound_proxy

KEY = "canary-key-7731"


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("WARD_KEY", KEY)


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.requests.append((self.path, self.headers["Authorization"], form))
        response = self.server.script(len(self.server.requests))
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(dumps(response.body).encode())

    def log_message(self, *_):
        pass


def grant(number):
    return Raw(body={"access_token": f"access-token-{number}", "token_type": "Bearer", "expires_in": "600"})


@contextmanager
def token_service(script=grant, **more):
    """Yields the plan's `oauth` entry, and the requests for a token."""
    with serving(script) as server:
        server.RequestHandlerClass = _TokenHandler
        oauth = {"token_url": f"{server.url}/token/", "client_id": "vigil", "client_secret_env": "WARD_KEY", **more}
        yield oauth, server.requests


def bearer(request):
    return request.headers["authorization"].removeprefix("Bearer ")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(status):
    with serving(in_turn("B")) as elsewhere:
        moved = Raw(status, headers={"Location": f"{elsewhere.url}/chat/completions"})
        reply = talk(in_turn(moved), api_key_env="WARD_KEY").reply
    assert "redirect" in reply.problem
    assert elsewhere.requests == []


@pytest.mark.parametrize("settings", [{}, {"api_key_env": "WARD_KEY"}])
def test_the_environments_keys_headers_and_proxies_are_not_used(monkeypatch, settings):
    with serving(in_turn("from elsewhere")) as elsewhere:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, elsewhere.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "stray")
        headers = ("X-Mine: stray é", "Authorization: stray", "User-Agent: stray", "Content-Type: multipart/form-data")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(headers))
        (request,) = talk(in_turn("B"), **settings).requests
    assert elsewhere.requests == []
    assert "stray" not in repr(request)
    assert request.prompt == "Which drug?"
    assert set(request.headers) - {"authorization"} == {
        "host",
        "user-agent",
        "accept",
        "content-type",
        "content-length",
    }
    assert request.headers.get("authorization") == (f"Bearer {KEY}" if settings else None)


def test_a_cookie_does_not_join_one_item_to_the_next():
    result = talk(in_turn(Raw(body=completion("B").body, headers={"Set-Cookie": "session=1"})), numbered(2))
    assert "cookie" not in result.requests[1].headers


@pytest.mark.parametrize("settings", [{"api_key_env": "WARD_KEY"}, {"headers_env": {"X-Api-Key": "WARD_KEY"}}])
@pytest.mark.parametrize(
    "response",
    [
        error(401, f"Incorrect API key: {KEY}"),
        error(400, f"{KEY} is unknown", param=KEY, code=KEY),
        Raw(body=KEY.encode()),
        completion(f"Your key is {KEY}.", model=f"{'m' * 80}{KEY}{'m' * 80}", system_fingerprint=KEY),
        Raw(body={"choices": [{"message": {"refusal": KEY}}]}),
    ],
)
def test_an_echoed_key_appears_nowhere(caplog, settings, response):
    caplog.set_level(logging.DEBUG)
    result = talk(in_turn(response), **settings)
    assert KEY in repr(result.requests[0].headers)
    assert "canary" not in repr((result.exchanges, result.client.usage)) + caplog.text


def test_a_placeholder_key_does_not_blank_a_word(monkeypatch):
    monkeypatch.setenv("WARD_KEY", "test")
    assert talk(in_turn("Order a test."), api_key_env="WARD_KEY").reply.text == "Order a test."


@pytest.mark.parametrize("value", ["", "two\nlines", "clé-secrète"])
def test_a_variable_that_holds_no_key_is_named(monkeypatch, value):
    monkeypatch.setenv("WARD_KEY", value)
    with pytest.raises(InputError, match=r"^WARD_KEY: "):
        talk(in_turn("B"), api_key_env="WARD_KEY")


def test_many_calls_share_one_token_which_is_never_repeated():
    with token_service(scope="chat") as (oauth, fetches):
        result = talk(lambda request: f"You sent {bearer(request)}", numbered(20), slots=20, oauth=oauth)
    ((path, login, form),) = fetches
    assert (path, form) == ("/v1/token/", {"grant_type": "client_credentials", "scope": "chat"})
    assert b64decode(login.removeprefix("Basic ")).decode() == f"vigil:{KEY}"
    assert {reply.text for reply in result.replies} == {"You sent [key]"}
    assert KEY not in repr(result.requests)


def test_the_client_secret_can_go_in_the_form():
    with token_service(secret_in="form") as (oauth, fetches):
        talk(in_turn("B"), oauth=oauth)
    assert fetches[0][1:] == (None, {"grant_type": "client_credentials", "client_id": "vigil", "client_secret": KEY})


def test_the_token_service_is_reached_directly_with_the_audience_and_may_add_odd_fields(monkeypatch):
    odd = Raw(body={"access_token": "access-token-1", "expires_in": "599.5", "expires_at": [], "error": None})
    with serving(in_turn("B")) as proxy, token_service(lambda _: odd, audience="urn:ward a&b") as (oauth, fetches):
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        (request,) = talk(in_turn("B"), oauth=oauth).requests
    assert (bearer(request), fetches[0][2]["audience"], proxy.requests) == ("access-token-1", "urn:ward a&b", [])


def test_no_secret_of_the_token_service_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    with token_service(secret_in="form") as (oauth, _):
        assert talk(in_turn("B"), oauth=oauth).reply.text == "B"
    assert KEY not in caplog.text
    assert "access-token" not in caplog.text


def test_a_token_is_renewed_shortly_before_it_expires():
    async def ask_at(client, times):
        async with client:
            for clock.time in times:
                await client.ask(user("Which drug?"), key=str(clock.time))

    clock = QuickClock()
    with token_service() as (oauth, _), serving(in_turn("B")) as server:
        asyncio.run(ask_at(client_for(server.url, clock, oauth=oauth), [0, 500, 590, 600]))
    assert [bearer(request)[-1] for request in server.requests] == ["1", "1", "2", "2"]


def test_a_revoked_token_is_renewed_once_for_all_the_calls_that_it_failed():
    renewed = threading.Event()

    def script(request):
        if not bearer(request).endswith("1"):
            renewed.set()
            return "B"
        if request.prompt == "question 0":
            renewed.wait(20)  # this refusal arrives when the new token is already in use
        return error(401)

    with token_service() as (oauth, fetches):
        result = talk(script, numbered(20), slots=20, oauth=oauth)
    assert (result.problems, len(fetches), result.client.usage.calls) == ([None] * 20, 2, 20)


def test_a_second_401_is_final():
    with token_service() as (oauth, fetches):
        result = talk(in_turn(error(401)), oauth=oauth)
    assert (result.reply.problem, len(result.requests), len(fetches)) == (f"{OUTAGE}: HTTP 401", 2, 2)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Raw(401, {"error": f"bad secret {KEY}"}), "answered HTTP 401"),
        (Raw(307, {}, {"Location": "/elsewhere"}), "answered HTTP 307"),
        (Raw(body={"access_token": "two\nlines"}), "gave no token"),
        (Raw(body=["access_token"]), "gave no token"),
    ],
)
def test_without_a_token_nothing_is_sent(response, cause):
    with token_service(lambda number: response) as (oauth, fetches):
        result = talk(in_turn("B"), numbered(10), slots=10, oauth=oauth)
    assert set(result.problems) == {f"{OUTAGE}: the token service {cause}"}
    assert result.requests == []
    assert {path for path, _, _ in fetches} == {"/v1/token/"}
    assert len(fetches) < 10


def test_a_token_file_is_followed_as_it_rotates(tmp_path):
    file = tmp_path / "token"
    file.write_text("file-token-1\n")
    steps = iter([("", "B"), ("file-token-2", error(401)), ("file-token-3", "B"), ("", "was file-token-1")])

    def script(request):
        content, response = next(steps)
        file.write_text(content)
        return response

    result = talk(script, numbered(3), token_file=str(file))
    assert [bearer(request)[-1] for request in result.requests] == ["1", "1", "2", "3"]
    assert [reply.text for reply in result.replies] == ["B", "B", "was [key]"]


def test_an_absent_token_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: the plan takes the token"):
        talk(in_turn("B"), token_file=str(tmp_path / "absent"))


@contextmanager
def serving_tls(tmp_path):
    tls, file = loopback_tls(tmp_path)
    with serving(in_turn("B")) as server:
        server.get_request = lambda: (tls.wrap_socket(server.socket.accept()[0], server_side=True), ("", 0))
        yield server, server.url.replace("http", "https"), file


def test_a_private_certificate_is_refused_until_it_is_trusted(tmp_path, monkeypatch):
    with serving_tls(tmp_path) as (_, url, file):
        assert "certificate that is not trusted" in ask_all(client_for(url), ["one"])[0].reply.problem
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert ask_all(client_for(url), ["one"])[0].reply.text == "B"


def test_a_named_proxy_tunnels_and_neither_side_gets_the_others_secret(tmp_path, monkeypatch):
    with serving_tls(tmp_path) as (server, url, file), outbound_proxy(url) as proxy:

        def ask():
            return ask_all(client_for(url, proxy_env="WARD_PROXY", api_key_env="WARD_KEY"), ["one"])[0].reply

        monkeypatch.setenv("WARD_PROXY", proxy.url)
        assert "certificate that is not trusted" in ask().problem
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert ask().text == "B"
        monkeypatch.setenv("WARD_PROXY", proxy.url.replace("word-1", "word-2"))
        assert ask().problem == f"{OUTAGE}: the endpoint could not be reached, as the proxy refused"
    (request,) = server.requests
    assert (bearer(request), "proxy-authorization" in request.headers) == (KEY, False)
    assert {(method, KEY.encode() in head) for method, _, head in proxy.seen} == {("CONNECT", False)}


def test_tokens_are_fetched_through_the_proxy_too(monkeypatch):
    grant = Raw(body={"access_token": "access-token-1"})
    with (
        serving(in_turn("B")) as server,
        token_service(lambda _: grant) as (oauth, _),
        outbound_proxy(server.url, oauth["token_url"]) as proxy,
    ):
        monkeypatch.setenv("WARD_PROXY", proxy.url)
        assert ask_all(client_for(server.url, proxy_env="WARD_PROXY", oauth=oauth), ["one"])[0].reply.text == "B"
    assert {port for _, port, _ in proxy.seen} == proxy.ports


@pytest.mark.parametrize("value", ["", "127.0.0.1:3128", "socks5://ward:hunter22@127.0.0.1", "http://127.0.0.1:x"])
def test_an_unusable_proxy_is_bad_input_and_is_never_gone_around(value, monkeypatch):
    monkeypatch.setenv("WARD_PROXY", value)
    with pytest.raises(InputError, match="WARD_PROXY: the plan takes the proxy") as raised:
        talk(in_turn("B"), proxy_env="WARD_PROXY")
    assert "hunter22" not in str(raised.value)


def test_an_impossible_address_is_bad_input():
    with pytest.raises(InputError, match="no host can have"):
        client_for("http://127.0.0.999/v1")
