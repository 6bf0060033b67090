"""An admin alone can act as nobody else, whatever they do to accounts."""

import random
import re
from contextlib import suppress

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from evidence.errors import InputError
from evidence.migrations.versions import v0006_confirmations
from evidence.stores import outbox
from flows.steps.accounts import ROLES, Permission, Refused, confirm_identity, invite
from flows.steps.accounts.administration import add_account, disable, enable, reset, set_role
from flows.steps.accounts.confirmation import confirm, confirm_as_operator, request_of
from flows.steps.accounts.owners import use_link
from flows.steps.accounts.tokens import create_token
from tests.portal.accounts.test_administration import PUBLIC_URL, link_in, mail_server
from tests.support.portal import PASSWORD, empty_site, logged_in, person, stranger, submit

THE_ADMINS = "maple lantern river stone"
"""A password that the admin chose."""


@pytest.fixture
def admin(app, site):
    person(site, "officer", "ada", "Ada Lovelace")
    return logged_in(app, "admin")


def take(site, link, password=THE_ADMINS):
    use_link(site, link_in(link).rpartition("/")[2], password, "127.0.0.1")


def can(site, username, password=THE_ADMINS, needs=Permission.SIGN):
    with suppress(Refused):
        return bool(confirm_identity(site, username, password, needs=needs, purpose="a test"))
    return False


def alerts(site):
    with site.database.reading() as connection:
        return [each.title for each in outbox.listed(connection)]


@pytest.mark.parametrize(
    "name",
    [
        "Ada Lovelace",
        "ADA LOVELACE.",
        "Ada Love-lace",
        "Adá Lovelace",
        "Аdа Lоvеlасе",
        "Ada LoveIace",
        "Ａda L0velace",
    ],
)
def test_no_second_account_gets_an_officers_name(site, admin, name):
    disable(site, "ada", by="admin")
    refused = admin.post("/admin/accounts", data={"username": "ada2", "name": name, "role": "viewer"})
    assert "reads like that of the account ada" in refused.text


def test_other_peoples_names_are_not_mistaken_for_one(site):
    for number, name in enumerate(["Ada Lovelace", "Ida Lovelace", "Ada K. Lovelace", "Ада Лавлейс", "王伟", "王芳"]):
        add_account(site, f"user{number}", name, "viewer", by="admin")


def test_an_invented_officer_signs_nothing_and_is_announced(site, admin):
    take(site, admin.post("/admin/accounts", data={"username": "new", "name": "No One", "role": "officer"}).text)
    assert not can(site, "new")
    assert alerts(site) == ["The account new awaits confirmation"]


def test_not_even_the_first_officer_is_the_admins_to_make(app, site):
    form = {"username": "new", "name": "No One", "role": "officer"}
    take(site, logged_in(app, "admin").post("/admin/accounts", data=form).text)
    assert not can(site, "new")
    assert confirm_as_operator(site, "new", by="root") is None
    assert can(site, "new")


@pytest.mark.parametrize("role", ["officer", "engineer"])
def test_a_reset_link_lets_the_admin_do_nothing_in_the_owners_name(app, site, admin, role):
    person(site, role)
    impostor = stranger(app)
    link = link_in(admin.post(f"/admin/accounts/{role}/reset").text)
    submit(impostor, link, password=THE_ADMINS, again=THE_ADMINS)
    assert [each for each in Permission if can(site, role, needs=each)] == [Permission.READ]
    assert "second person" in impostor.post("/alerts/1/acknowledge").text
    with pytest.raises(InputError, match="second person"):
        create_token(site, role, "for later", "engineer", by=role)


def test_a_mailed_link_is_no_better_since_the_admin_chose_the_address(tmp_path):
    with mail_server() as (url, mails):
        site = empty_site(tmp_path, mail_url=url, public_url=PUBLIC_URL)
        person(site, "officer", "ada")
        add_account(site, "grace", "Grace Hopper", "officer", "admin@example.org", by="admin")
        take(site, mails.pop()[1].decode(), PASSWORD)  # passed on to her
        confirm(site, "grace", request_of(site, "grace").position, officer="ada", password=PASSWORD)
        assert can(site, "grace", PASSWORD)
        reset(site, "grace", by="admin")
        take(site, mails.pop()[1].decode())
    assert not can(site, "grace")


def test_an_officer_confirms_in_the_portal_only_what_she_was_shown(app, site, admin, trail):
    take(site, add_account(site, "grace", "Grace Hopper", "officer", by="admin").path, PASSWORD)
    ada = logged_in(app, "officer", "ada")
    assert 'href="/confirmations/grace"' in ada.get("/proposals").text

    def form():
        position = re.search(r'name="position" value="(\d+)"', ada.get("/confirmations/grace").text)[1]
        return {"position": position, "username": "ada", "password": PASSWORD}

    shown = form()
    take(site, reset(site, "grace", by="admin").path)
    assert "has changed since you looked" in ada.post("/confirmations/grace", data=shown).text
    take(site, reset(site, "grace", by="admin").path, PASSWORD)
    assert ada.post("/confirmations/grace", data=form() | {"password": "a guess"}).status_code == 400
    assert not can(site, "grace", PASSWORD)
    assert ada.post("/confirmations/grace", data=form()).status_code == 303
    assert trail()[-1].startswith("ada confirmed that the account grace")
    assert can(site, "grace", PASSWORD)


def test_an_admin_who_becomes_an_officer_cannot_confirm_an_account_that_she_made(site, admin):
    take(site, add_account(site, "spare", "No One", "officer", by="admin").path)
    person(site, "admin", "other")
    set_role(site, "admin", "officer", by="other")
    assert not can(site, "admin", PASSWORD)
    confirm(site, "admin", request_of(site, "admin").position, officer="ada", password=PASSWORD)
    with pytest.raises(InputError, match="no second person"):
        confirm(site, "spare", request_of(site, "spare").position, officer="admin", password=PASSWORD)


def test_the_operator_makes_one_officer_and_no_second(site):
    for name in ("first", "second"):
        take(site, invite(site, name, name, "officer", by="root"))
    assert (can(site, "first"), can(site, "second")) == (True, False)
    with pytest.raises(InputError, match="it takes an officer"):
        confirm_as_operator(site, "second", by="root")


@pytest.mark.parametrize("remove", [lambda site: disable(site, "ada", by="x"), lambda site: reset(site, "ada", by="x")])
def test_getting_the_last_officer_out_of_the_way_does_not_make_the_next_a_first(site, admin, remove):
    remove(site)
    take(site, invite(site, "new", "No One", "officer", by="root"))
    assert confirm_as_operator(site, "new", by="root") is not None
    assert not can(site, "new")


@pytest.mark.parametrize("called_off", [False, True])
def test_a_sole_officer_is_recovered_after_an_alert_and_three_days(site, admin, later, called_off):
    take(site, reset(site, "ada", by="root", operator=True).path)
    confirm_as_operator(site, "ada", by="root")
    assert "is being recovered" in alerts(site)[-1]
    later(hours=71)
    assert not can(site, "ada")
    if called_off:
        disable(site, "ada", by="admin")
        enable(site, "ada", by="admin")
    later(hours=1)
    assert can(site, "ada") != called_off


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_an_admins_moves_ends_in_a_signature(site, later, seed):
    chance, names = random.Random(seed), ["ada", "grace", "own", "spare"]
    person(site, "officer", "ada"), person(site, "officer", "grace"), person(site, "admin")
    take(site, invite(site, "own", "The admin's other account", "engineer", by="root"))

    def confirm_by_any(name):
        confirm(site, name, request_of(site, name).position, officer=chance.choice(names), password=THE_ADMINS)

    moves = [
        lambda name: take(site, add_account(site, name, f"Dr {name}", chance.choice(ROLES), by="admin").path),
        lambda name: take(site, reset(site, name, by="admin").path),
        lambda name: set_role(site, name, chance.choice(["officer", *ROLES]), by="admin"),
        lambda name: chance.choice([disable, enable, enable])(site, name, by="admin"),
        confirm_by_any,
    ]
    for _ in range(50):
        with suppress(InputError):
            chance.choice(moves)(name := chance.choice(names))
        later(days=4)
        assert not can(site, name)


def test_accounts_from_before_confirmation_carry_on_but_a_link_that_was_still_out_does_not(tmp_path):
    site = empty_site(tmp_path)
    person(site, "officer", "ada")
    link = add_account(site, "new", "No One", "officer", by="admin")
    with site.database.writing() as connection:
        for column in ("unconfirmed", "was_officer", "unconfirmed_until", "provider_login_at"):
            connection.exec_driver_sql(f"ALTER TABLE accounts DROP COLUMN {column}")
        connection.exec_driver_sql("ALTER TABLE tokens DROP COLUMN created_by")
        with Operations.context(MigrationContext.configure(connection)):
            v0006_confirmations.upgrade()
    take(site, link.path)
    assert (can(site, "ada", PASSWORD), can(site, "new")) == (True, False)
