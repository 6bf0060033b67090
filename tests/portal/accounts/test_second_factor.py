"""A code from an authenticator app, at each door that a password opens."""

import hmac
import io
import logging
import re
from base64 import b32decode, b32encode, b64decode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import zxingcpp
from PIL import Image

from evidence.errors import InputError
from evidence.stores import ledger, outbox
from evidence.stores.database import now
from evidence.stores.outbox import Notice
from tests.support.portal import PASSWORD, csrf_in, empty_site, logged_in, person, stranger, submit, with_token, words
from tests.support.processes import ROOT
from vigil.accounts import Permission, Refused, confirm_identity, confirmation, directory, invite, owners, totp
from vigil.accounts.administration import reset
from vigil.accounts.tokens import bearer_of, create_token, list_tokens
from vigil.cli import main
from vigil.portal import receipts
from vigil.portal.app import create_app

PAGE, OTHER = "/account/second-factor", "granite spoon velvet comet"


@pytest.fixture(autouse=True)
def clock(later):
    """Stopped, so that no code runs out in the middle of a test."""


def code_of(key, steps=0):
    """What a phone shows, by RFC 4226, section 5.3."""
    digest = hmac.digest(b32decode(key), (int(now().timestamp()) // 30 + steps).to_bytes(8), "sha1")
    return f"{int.from_bytes(digest[digest[-1] & 15 :][:4]) % 2**31 % 10**6:06}"


def offered(client):
    return re.search(r'<code id="key">([A-Z2-7 ]+)<', client.get(PAGE).text)[1].replace(" ", "")


@pytest.fixture
def enrol(later):
    def set_up(client, password=PASSWORD, **more):
        key = offered(client)
        assert submit(client, PAGE, password=password, code=code_of(key), **more).status_code == 303
        later(seconds=30)
        return key

    return set_up


def log_in(app, code="", username="officer", password=PASSWORD):
    return submit(stranger(app), "/login", username=username, password=password, code=code)


def requiring(installation):
    return create_app(empty_site(installation.settings.home.parent, require_second_factor=True))


def signs(installation, username="officer", password=PASSWORD):
    return confirm_identity(installation, username, password, needs=Permission.SIGN, purpose="signing")


def alerts(installation):
    with installation.database.reading() as connection:
        return outbox.listed(connection)


@pytest.fixture
def vigil(installation, monkeypatch, capsys):
    monkeypatch.setenv("VIGIL_HOME", str(installation.settings.home))

    def run(command, *typed):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        with pytest.raises(SystemExit) as ending:
            main(command.split())
        return ending.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize(
    ("second", "code"),
    [
        (59, "94287082"),
        (1111111109, "07081804"),
        (1111111111, "14050471"),
        (1234567890, "89005924"),
        (2000000000, "69279037"),
        (20000000000, "65353130"),
    ],
)
def test_codes_are_those_of_rfc_6238_appendix_b(second, code):
    """Its rows for SHA-1. A code of six digits is the end of one of eight."""
    key, at = b32encode(b"12345678901234567890").decode(), datetime.fromtimestamp(second, UTC)
    assert totp.step_of(key, code[2:], at) == totp.step_of(key, f" {code[2:5]} {code[5:]}", at) == second // 30
    assert [totp.step_of(key, each, at) for each in (code, code[3:], "", "é\0\ud800")] == [None] * 4


def test_a_phones_clock_may_be_one_step_out():
    key = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
    accepted = [steps for steps in range(-3, 4) if totp.step_of(key, code_of(key, steps), now())]
    assert accepted == [-1, 0, 1]


def test_the_qr_code_holds_the_key_which_lasts_a_reload_and_is_the_sessions_own(app):
    client = logged_in(app, "officer")
    picture = b64decode(re.search(r'base64,([^"]+)"', client.get(PAGE).text)[1])
    address = urlsplit(zxingcpp.read_barcode(Image.open(io.BytesIO(picture)).convert("L")).text)
    assert (address.scheme, address.netloc, unquote(address.path)) == ("otpauth", "totp", "/vigil:officer at 127.0.0.1")
    assert parse_qs(address.query)["secret"] == [offered(client)] != [offered(logged_in(app, "officer"))]


def test_enrolling_takes_the_password_and_a_code_and_ends_other_sessions(app, installation, enrol):
    client, elsewhere = logged_in(app, "officer"), logged_in(app, "officer")
    key = offered(client)
    assert "does not match" in words(submit(client, PAGE, password=PASSWORD, code=code_of(key, 9)), 400)
    assert "not accepted" in words(submit(client, PAGE, password=OTHER, code=code_of(key)), 403)
    assert log_in(app).status_code == 303
    assert enrol(client) == key != offered(client)
    assert (client.get("/").status_code, elsewhere.get("/").status_code) == (200, 303)
    assert [log_in(app, code).status_code for code in ("", code_of(key, 9), code_of(key))] == [403, 403, 303]
    assert signs(installation), "in a session, a signature still takes the username and password"


def test_a_code_works_once_even_when_sent_at_once_and_no_earlier_one_after_it(app, installation, enrol, later):
    key = enrol(logged_in(app, "officer"))
    assert log_in(app, code_of(key, -1)).status_code == 403, "it confirmed the enrolment"
    later(seconds=30)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(lambda _: log_in(app, code_of(key)).status_code, range(3))) == [303, 403, 403]
    assert log_in(app, code_of(key, -1)).status_code == 403


def test_a_refusal_tells_nobody_that_the_password_was_right(app, enrol, trail):
    key = enrol(logged_in(app, "officer"))
    answers = log_in(app, code_of(key), password=OTHER), log_in(app, code_of(key, 9))
    assert words(answers[0], 403) == words(answers[1], 403)
    assert trail()[-1] == trail()[-2]
    assert log_in(app, code_of(key)).status_code == 303, "a stranger's attempt does not use the code up"


def test_wrong_codes_lock_the_account_whatever_right_passwords_come_between(app, installation, enrol, later):
    key = enrol(logged_in(app, "officer"))
    for _ in range(4):
        log_in(app, code_of(key, 9))
        signs(installation)
    log_in(app, code_of(key), password=OTHER)
    assert log_in(app, code_of(key)).status_code == 403
    assert [each.title for each in alerts(installation)] == ["The account officer is locked"]
    later(minutes=30)
    assert log_in(app, code_of(key)).status_code == 303


def test_a_second_click_enrols_and_logs_in_once_and_the_key_is_kept_nowhere_else(
    app, installation, trail, later, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    kept, keep = [], receipts.Receipts.keep
    monkeypatch.setattr(receipts.Receipts, "keep", lambda *given: (kept.append(vars(given[2])), keep(*given)))
    client, visitor = logged_in(app, "officer"), stranger(app)
    key = offered(client)
    client.post(PAGE, data={"form": "0", "password": OTHER, "code": code_of(key)})
    form = {"form": "1", "password": PASSWORD, "code": code_of(key)}
    assert [client.post(PAGE, data=form).status_code for _ in range(2)] == [303, 303]
    later(seconds=30)
    form |= {"username": "officer", "code": code_of(key), "csrf": csrf_in(visitor.get("/login"))}
    assert [visitor.post("/login", data=form).status_code for _ in range(2)] == [303, 303]
    assert [each.split()[1] for each in trail()[-2:]] == ["set", "logged"]
    with installation.database.reading() as connection:
        entries = [each.body for each in ledger.entries(connection)]
    account = directory.account_named(installation, "officer")
    everything = f"{entries}{alerts(installation)}{kept}{caplog.text}{account!r}{client.get('/account').text}"
    assert (len(kept), key[:12] in everything.replace(" ", "")) == (2, False)


def test_moving_it_to_another_phone_or_removing_it_takes_a_code(app, installation, enrol, later):
    client = logged_in(app, "officer")
    old = enrol(client)
    assert submit(client, PAGE, password=PASSWORD, code=code_of(offered(client))).status_code == 403
    new = enrol(client, old_code=code_of(old))
    assert [log_in(app, code_of(key)).status_code for key in (old, new)] == [403, 303]
    later(seconds=30)
    form = {"password": PASSWORD, "code": code_of(new)}
    strict = stranger(requiring(installation), cookies=client.cookies, headers=client.headers)
    assert "must have one" in words(strict.post(f"{PAGE}/remove", data=form), 400)
    assert [client.post(f"{PAGE}/remove", data=form | each).status_code for each in ({"code": ""}, {})] == [403, 303]
    assert log_in(app).status_code == 303


def test_a_reset_link_takes_a_code_too_and_guesses_there_lock_the_account(app, installation, enrol, later):
    key = enrol(logged_in(app, "officer"))
    link = reset(installation, "officer", by="admin").path

    def use(code):
        return submit(stranger(app), link, password=OTHER, again=OTHER, code=code).status_code

    assert [use(code) for code in ("", *[code_of(key, 9)] * 4, code_of(key))] == [403] * 6
    later(minutes=30)
    assert use(code_of(key)) == 303


def test_an_admin_who_resets_both_cannot_sign_as_the_owner_who_can_once_confirmed(app, installation, enrol):
    enrol(logged_in(app, "officer"))
    admin, second = logged_in(app, "admin"), person(installation, "officer", "second")

    def taken_up(password):
        page = admin.get(admin.post("/admin/accounts/officer/reset", data={"lost_phone": "true"}).headers["location"])
        client = stranger(app)
        submit(client, re.search(r"/invitations/[\w-]+", page.text)[0], password=password, again=password)
        enrol(client, password)
        return confirmation.request_of(installation, "officer")

    asked = taken_up(OTHER)
    with pytest.raises(Refused, match="can only read"):
        signs(installation, password=OTHER)
    assert "admin removed the second factor of officer." in [each.describe() for each in asked.changes]
    assert "The second factor of officer was removed" in [each.title for each in alerts(installation)]
    with pytest.raises(InputError, match="does not allow this"):
        confirmation.confirm(installation, "officer", asked.position, officer="admin", password=PASSWORD)
    confirmation.confirm(
        installation, "officer", taken_up(PASSWORD).position, officer=second.username, password=PASSWORD
    )
    assert signs(installation)


def test_the_only_admin_gets_back_in_through_the_operator_and_an_officer(app, installation, enrol, vigil):
    enrol(logged_in(app, "admin"))
    key, client = enrol(logged_in(app, "officer")), stranger(requiring(installation))
    link = re.search(r"/invitations/[\w-]+", vigil("account reset admin --second-factor")[1])[0]
    submit(client, link, password=OTHER, again=OTHER)
    enrol(client, OTHER)
    assert client.get("/admin/accounts").status_code == 403
    assert vigil("account confirm admin --by officer", PASSWORD, code_of(key))[0] == 0
    assert client.get("/admin/accounts").status_code == 200


def test_when_required_a_login_or_a_link_leads_to_enrolment_and_only_then_on(installation, enrol):
    strict, link = requiring(installation), invite(installation, "new", "New Person", "viewer", "operator")
    person(installation, "officer")
    invited, known = stranger(strict), stranger(strict)
    submit(invited, link, password=PASSWORD, again=PASSWORD)
    submit(known, "/login", username="officer", password=PASSWORD)
    for client in (invited, known):
        assert (client.get("/").headers["location"], client.get("/api/v1/models").status_code) == (PAGE, 403)
        enrol(client)
        assert client.get("/").status_code == 200


def test_when_required_peoples_tokens_wait_for_enrolment_and_a_pipelines_does_not(app, installation, enrol):
    own, strict = with_token(app).headers["Authorization"].split()[1], requiring(installation).state.installation
    invite(installation, "ci", "The pipeline", "engineer", "operator")
    pipeline = create_token(installation, "ci", "deploy", "engineer", by="root (command line)")
    assert (bearer_of(strict, own), bool(bearer_of(strict, pipeline))) == (None, True)
    assert {each.username: each.state for each in list_tokens(strict)} == {"engineer": "suspended", "ci": "active"}
    enrol(logged_in(app, "engineer"))
    assert bearer_of(strict, own)


def test_a_command_takes_a_code_and_when_required_refuses_an_account_with_none(
    app, installation, enrol, vigil, monkeypatch
):
    with installation.database.writing() as connection:
        outbox.raise_once(connection, "one", "", Notice("vigil: it drifted", "It drifted."))
    client, command = logged_in(app, "officer"), "alerts --acknowledge 1 --by officer --note Seen"
    monkeypatch.setenv("VIGIL_REQUIRE_SECOND_FACTOR", "true")
    assert "has no second factor" in vigil(command, PASSWORD)[1]
    key = enrol(client)
    assert all("not accepted" in vigil(command, PASSWORD, *code)[1] for code in ((), (code_of(key, 9),)))
    assert vigil(command, PASSWORD, code_of(key))[0] == 0


def test_no_command_asks_for_a_password_but_through_the_one_that_asks_for_the_code():
    asking = [
        each.name for each in (ROOT / "vigil").rglob("*.py") if re.search("ask_password|getpass\\(", each.read_text())
    ]
    assert asking == ["installation.py"]


def test_single_sign_on_is_left_to_its_provider(installation):
    strict, session = requiring(installation), logged_in(create_app(installation), "officer")
    with installation.database.writing() as connection:
        account = directory.named(connection, "officer")
        directory.update(connection, account, issuer="https://id.example.org", subject="1", provider_login_at=now())
    client = stranger(strict, cookies=session.cookies)
    assert (client.get("/").status_code, bool(signs(strict.state.installation))) == (200, True)
    assert "at the provider" in words(client.get(PAGE), 400)


def test_an_expired_password_opens_its_link_only_with_a_code(app, installation, enrol, later):
    key = enrol(logged_in(app, "officer"))
    ageing = empty_site(installation.settings.home.parent, password_days=1)
    later(days=2)
    with pytest.raises(Refused):
        owners.log_in(ageing, "officer", PASSWORD, "")
    assert owners.log_in(ageing, "officer", PASSWORD, "", code_of(key)).path
