"""Mistakes can be put right, and whoever has to act next is told."""

import re

import pytest

from evidence.errors import InputError
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.outbox import Notice
from flows.alerts.delivery import deliver_alerts
from tests.support.field_feed import MODEL, approve_monitoring
from tests.support.portal import PASSWORD, empty_site, logged_in, person, stranger, words
from tests.support.service import mail_sink, text_of
from vigil.accounts import directory
from vigil.accounts.administration import add_account, disable, set_email, set_role
from vigil.follow_up.cases import add_step, all_cases, open_case
from vigil.plans import proposals
from vigil.portal.app import create_app


@pytest.fixture
def installation(tmp_path):
    installation = empty_site(tmp_path)
    approve_monitoring(installation)
    with installation.database.writing() as connection:
        outbox.raise_once(connection, "one", MODEL, Notice("vigil: sepsis version 1: fail", "It drifted."))
    open_case(installation, 1, person(installation, "engineer"))
    return installation


@pytest.fixture
def app(installation):
    return create_app(installation)


def last_alert(installation):
    with installation.database.reading() as connection:
        return outbox.listed(connection)[-1]


def mark(installation, aware_at="2025-03-07T16:00+01:00"):
    return add_step(installation, 1, "marked", person(installation, "engineer"), text="Harm.", aware_at=aware_at)


def test_correcting_an_address_ends_the_link_and_alerts(app, installation):
    link = add_account(installation, "new", "New Person", "viewer", "wrnog@example.org", by="admin")
    admin = logged_in(app, "admin")
    assert 'value="no address"' in admin.post("/admin/accounts/new/email", data={"email": "no address"}).text
    assert admin.post("/admin/accounts/new/email", data={"email": "right@example.org"}).status_code == 303
    assert directory.account_named(installation, "new").email == "right@example.org"
    assert stranger(app).get(link.path).status_code == 404
    assert "admin changed the e-mail address of new to right@example.org" in last_alert(installation).body
    assert "takes your password" in words(admin.post("/admin/accounts/admin/email", data={"email": ""}), 400)


@pytest.mark.parametrize("action", ["reset", "disable"])
def test_the_only_admin_cannot_lock_themselves_out(app, action):
    admin = logged_in(app, "admin")
    assert "last admin" in words(admin.post(f"/admin/accounts/admin/{action}"), 400)
    assert admin.get("/admin/accounts").status_code == 200


@pytest.mark.parametrize("ending", ["closed", "unmarked"])
def test_an_incidents_alert_leads_to_its_case_and_ends_with_it(app, installation, ending):
    mark(installation)
    alert, client, officer = last_alert(installation), logged_in(app, "officer"), person(installation, "officer")
    page = client.get(f"/alerts/{alert.id}").text
    assert ('href="/follow-up/1"' in page, "Open a follow-up case" in page) == (True, False)
    with pytest.raises(InputError, match="case 1 already"):
        open_case(installation, alert.id, officer)
    for action in ("assessed", "acted", ending):
        assert last_alert(installation).resolved_at is None
        add_step(installation, 1, action, officer, text="Done.")
    assert (bool(last_alert(installation).resolved_at), len(all_cases(installation))) == (True, 1)


def test_a_deadline_that_has_passed_says_so(app, installation):
    client = logged_in(app, "viewer")
    for aware_at, passed in ((now().isoformat(), False), ("2025-03-07T16:00+01:00", True)):
        mark(installation, aware_at)
        assert ("In the past" in words(client.get("/follow-up/1"))) == passed
        assert ("passed on" in words(client.get("/follow-up"))) == passed


@pytest.mark.parametrize("offset", ["+01:99", "-0160", "+15:00", "-13:00"])
def test_an_offset_that_no_place_has_is_refused(installation, offset):
    with pytest.raises(InputError, match="no place has this offset"):
        mark(installation, f"2025-03-07T16:00{offset}")
    assert mark(installation, "2025-03-07T16:00+05:45").incident


@pytest.mark.parametrize(
    ("leave", "heir"),
    [
        (lambda site: disable(site, "engineer", by="second"), "second"),
        (lambda site: disable(site, "engineer", by="root (command line)"), "admin"),
        (lambda site: set_role(site, "engineer", "viewer", by="second"), "second"),
    ],
    ids=["disabled", "by the operator", "made a viewer"],
)
def test_the_case_of_an_owner_who_leaves_goes_to_an_admin_until_it_is_handed_on(app, installation, leave, heir):
    client = logged_in(app, "officer")
    person(installation, "admin"), person(installation, "admin", "second")
    leave(installation)
    told = last_alert(installation)
    assert (all_cases(installation)[0].owner, told.recipient, told.resolved_at) == (heir, heir, None)
    assert 'href="/follow-up/1"' in client.get(f"/alerts/{told.id}").text
    assert "engineer can no longer work on it" in words(client.get("/follow-up/1"))
    client.post("/follow-up/1", data={"action": "assigned", "owner": "officer"})
    assert client.get(f"/api/v1/alerts/{told.id}").json()["state"] == "over"


def test_a_case_that_nobody_can_take_asks_for_an_owner(app, installation):
    disable(installation, "engineer", by="root (command line)")
    assert "case 1 needs a new owner" in last_alert(installation).title
    assert "Needs an owner" in words(logged_in(app, "officer").get("/follow-up/1"))


def test_whoever_reopens_the_case_of_someone_who_has_left_owns_it(installation):
    officer = person(installation, "officer")
    for action in ("assessed", "acted", "closed"):
        add_step(installation, 1, action, officer, text="Done.")
    disable(installation, "engineer", by="admin")
    assert add_step(installation, 1, "reopened", officer, text="Again.").owner == "officer"


def test_a_new_owner_and_a_rejected_author_are_mailed_in_person_once(installation, tmp_path):
    officer, heir = person(installation, "officer"), person(installation, "engineer", "heir")
    for username in ("heir", "engineer"):
        set_email(installation, username, f"{username}@example.org", by="admin")
    add_step(installation, 1, "assigned", officer, owner=heir.username)
    draft = installation.history(MODEL).approvals[-1].model_copy(update={"number": 2, "reason": "Stricter."})
    proposal = proposals.submit(installation, draft, (), username="engineer", password=PASSWORD)
    proposals.reject(installation, proposal.id, "No.", username="officer", password=PASSWORD)
    with mail_sink() as sink:
        url = sink.address("nobody").replace("&to=nobody", "")
        mailing = empty_site(tmp_path, mail_url=url, public_url="https://vigil.example.org")
        deliver_alerts(mailing), deliver_alerts(mailing)
    assert [(each["To"], re.search(r"https://\S+", text_of(each))[0]) for each in sink.received] == [
        ("heir@example.org", "https://vigil.example.org/follow-up/1"),
        ("engineer@example.org", f"https://vigil.example.org/proposals/{proposal.id}"),
    ]


@pytest.mark.parametrize("meaning", ["approved", "rejected"])
def test_a_ruling_on_a_plan_keeps_its_text_is_signed_once_and_a_rejection_is_told(app, installation, meaning):
    draft = installation.history(MODEL).approvals[-1].model_copy(update={"number": 2, "reason": "Stricter."})
    proposal = proposals.submit(installation, draft, (), username="engineer", password=PASSWORD)
    officer, address = logged_in(app, "officer"), f"/proposals/{proposal.id}"
    form = {"form": "1", "meaning": meaning, "statement": "One.\r\nTwo.", "username": "officer", "password": PASSWORD}
    assert [officer.post(address, data=form).status_code for _ in range(2)] == [303, 303]
    assert "who wrote: One.\nTwo." in officer.get(address).text
    assert ("The engineer proposed is rejected" in last_alert(installation).title) == (meaning == "rejected")
