"""The link with which the operator vouches for the first officer in advance."""

from datetime import timedelta

import pytest

from evidence.stores.database import now
from tests.support.portal import PASSWORD, empty_site, logged_in, person, words
from vigil.accounts import directory, first_officer
from vigil.accounts.administration import add_account
from vigil.accounts.owners import use_link
from vigil.portal.app import create_app


@pytest.fixture
def app(tmp_path):
    installation = empty_site(tmp_path)
    person(installation, "admin")
    for name in ("first", "second"):
        use_link(
            installation, add_account(installation, name, f"The {name}", "officer", by="admin").secret, PASSWORD, ""
        )
    return create_app(installation)


@pytest.fixture
def link(app):
    return first_officer.make_link(app.state.installation, by="root (command line)")


def send(app, link, username, password=PASSWORD):
    return logged_in(app, "officer", username).post(link, data={"username": username, "password": password})


def confirmed(app):
    return [each.username for each in directory.all_accounts(app.state.installation) if each.confirmed]


def test_it_confirms_one_officer_in_the_operators_name(app, link):
    assert send(app, link, "first").status_code == 303
    assert send(app, link, "second").status_code == 404
    assert sorted(confirmed(app)) == ["admin", "first"]
    trail = words(logged_in(app, "admin").get("/trail"))
    assert "root (command line) (by a link) confirmed that the account first" in trail


def test_it_takes_the_link_an_officers_account_and_its_password_in_time(app, link, monkeypatch):
    assert send(app, link + "x", "first").status_code == 404
    assert "not an officer's account" in words(send(app, link, "admin"), 400)
    assert send(app, link, "first", "not the password").status_code == 400
    monkeypatch.setattr(first_officer, "now", lambda: now() + timedelta(hours=73))
    assert send(app, link, "first").status_code == 404
    assert confirmed(app) == ["admin"]
