"""Follow-up cases, through the steps, the portal, the API and the command line."""

import json

import pytest

from evidence.errors import InputError
from evidence.stores import ledger, outbox
from evidence.stores.outbox import Notice
from tests.support.endpoint import Raw, serving
from tests.support.field_feed import MODEL, approve_monitoring
from tests.support.follow_up import command
from tests.support.portal import PASSWORD, empty_site, logged_in, person, with_token
from vigil.follow_up.cases import add_step, all_cases, find_case, open_case
from vigil.portal.app import create_app

AWARE = "2025-03-07T16:00+01:00"


@pytest.fixture
def installation(tmp_path):
    installation = empty_site(tmp_path)
    approve_monitoring(installation)
    with installation.database.writing() as connection:
        outbox.raise_once(connection, "one", MODEL, Notice("vigil: sepsis version 1: fail", "It drifted."))
    return installation


def alerts(installation):
    with installation.database.reading() as connection:
        return outbox.listed(connection)


def test_closing_takes_an_assessment_an_action_and_an_officer(installation):
    engineer, officer = person(installation, "engineer"), person(installation, "officer")
    assert open_case(installation, 1, engineer, owner="Officer").owner == "officer"
    assert alerts(installation)[0].acknowledged_by == "engineer"
    with pytest.raises(InputError, match="needs an assessment and an action"):
        add_step(installation, 1, "closed", officer, text="Done.")
    for action in ("assessed", "assessed", "acted"):  # the second is the first, sent again
        add_step(installation, 1, action, engineer, text="The unit changed.")
    with pytest.raises(InputError, match="takes the role officer"):
        add_step(installation, 1, "closed", engineer, text="Done.")
    assert add_step(installation, 1, "closed", officer, text="Done.").closed_at
    with pytest.raises(InputError, match="it is closed"):
        add_step(installation, 1, "acted", engineer, text="More.")
    assert add_step(installation, 1, "reopened", engineer, text="Again.").needs == ("an assessment", "an action")
    with installation.database.reading() as connection:
        steps = [json.loads(each.body) for each in ledger.entries(connection, kind="case")]
    assert [(each["action"], each["by"]) for each in steps] == [
        *(("opened", "engineer"), ("assessed", "engineer"), ("acted", "engineer")),
        *(("closed", "officer"), ("reopened", "engineer")),
    ]


def test_a_possible_incident_alerts_and_needs_a_fresh_assessment(installation):
    engineer = person(installation, "engineer")
    open_case(installation, 1, engineer)
    add_step(installation, 1, "assessed", engineer, text="Harmless.")
    case = add_step(installation, 1, "marked", engineer, text="A missed warning.", aware_at=AWARE)
    assert (case.stage, str(find_case(installation, 1).clocks[0].due)) == ("awaits an assessment", "2025-03-09")
    assert "no authority has been told" in alerts(installation)[-1].body
    assert "missed" not in alerts(installation)[-1].body
    with pytest.raises(InputError, match="takes the role officer"):
        add_step(installation, 1, "unmarked", engineer, text="No.")
    assert (
        add_step(installation, 1, "unmarked", person(installation, "officer"), text="No harm was possible.").clocks
        == ()
    )


@pytest.mark.parametrize(
    ("action", "stated", "message"),
    [
        ("assessed", {"text": " \n"}, "leave out anything about a patient"),
        ("acted", {"text": "x" * 2001}, "over the limit"),
        ("assigned", {"owner": "viewer"}, "nobody of this username can work"),
        ("marked", {"text": "x", "aware_at": "03/04/2025"}, "not a date and time"),
        ("marked", {"text": "x", "aware_at": "2025-03-04T10:00"}, "no time zone"),
        ("marked", {"text": "x", "aware_at": "2999-03-04T10:00Z"}, "in the future"),
        ("opened", {}, "opened already"),
    ],
)
def test_a_wrong_step_is_refused_and_leaves_nothing(installation, action, stated, message):
    person(installation, "viewer")
    open_case(installation, 1, engineer := person(installation, "engineer"))
    with pytest.raises(InputError, match=message):
        add_step(installation, 1, action, engineer, **stated)
    assert len(find_case(installation, 1).steps) == 1


def test_an_alert_has_one_case_and_a_bare_name_does_only_without_accounts(installation):
    assert not open_case(installation, 1, "the operator").steps[0].authenticated
    with pytest.raises(InputError, match="is follow-up case 1 already"):
        open_case(installation, 1, "the operator")
    person(installation, "officer")
    with pytest.raises(InputError, match="a name alone"):
        add_step(installation, 1, "acted", "officer", text="x")


def test_in_the_portal_a_case_stays_on_the_first_page_until_it_is_signed_off(installation):
    officer = logged_in(create_app(installation), "officer")
    assert "Open a follow-up case" in officer.get("/alerts/1").text
    assert officer.post("/alerts/1/follow-up").headers["location"] == "/follow-up/1"
    marking = {"action": "marked", "text": "<script>x</script>", "aware_at": "2025-03-07T16:00", "offset": "+01:00"}
    for form in (marking, {"action": "assessed", "text": "a"}, {"action": "acted", "text": "b"}):
        assert officer.post("/follow-up/1", data=form).status_code == 303
    page = officer.get("/follow-up/1").text
    assert ("21 CFR 803.53" in page, "&lt;script&gt;" in page, "<script>" in page) == (True, True, False)
    assert "Possible incident" in officer.get("/").text

    closing = {"action": "closed", "text": "Reported.", "username": "officer"}
    refused = officer.post("/follow-up/1", data=closing | {"password": "wrong"})
    assert (refused.status_code, "Reported." in refused.text) == (400, True)
    assert officer.post("/follow-up/1", data=closing | {"password": PASSWORD}).status_code == 303
    assert "Open follow-up cases" not in officer.get("/").text
    assert "Case 1:" in officer.get("/follow-up?state=closed").text
    assert "Follow-up case 1, by officer. Closed: Reported." in officer.get("/trail").text
    assert officer.get("/follow-up/2").status_code == 404


def test_a_token_can_do_all_but_close(installation):
    api = with_token(create_app(installation), "officer")
    assert api.post("/api/v1/follow-up", json={"alert": 1}).status_code == 201
    for action in ("assessed", "acted"):
        case = api.post("/api/v1/follow-up/1/steps", json={"action": action, "text": "x"}).json()
    assert case["needs"] == []
    assert api.post("/api/v1/follow-up/1/steps", json={"action": "closed", "text": "x"}).is_client_error
    assert api.get("/api/v1/overview").json()["follow_up"] == api.get("/api/v1/follow-up").json()["items"] == [case]


def test_at_the_command_line(installation, capsys):
    def case(*arguments):
        return command(installation.settings.home, capsys, "case", *arguments)

    person(installation, "engineer")
    by = ("--by", "engineer", "--text", "x")
    assert case("open", 1, "--by", "engineer").code == 0
    assert "2025-03-14" in case("mark", 1, *by, "--aware", AWARE).out
    assert [case(step, 1, *by).code for step in ("assess", "act", "close")] == [0, 0, 2]
    assert json.loads(case("list", "--json").out) == [each.model_dump(mode="json") for each in all_cases(installation)]


def test_an_account_that_is_locked_on_opening_a_case_is_alerted_at_once(installation, capsys, monkeypatch):
    person(installation, "engineer")
    monkeypatch.setenv("VIGIL_LOCKOUT_FAILURES", "1")
    monkeypatch.setattr("vigil.cli.installation.ask_password", lambda _: "not the password")
    with serving(lambda _: Raw()) as hook:
        monkeypatch.setenv("VIGIL_ALERT_URLS", f"json://127.0.0.1:{hook.server_port}/")
        assert command(installation.settings.home, capsys, "case", "open", 1, "--by", "engineer").code == 2
    assert "The account engineer is locked" in hook.requests[-1].body["title"]
