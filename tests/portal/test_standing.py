"""The pages, the API and `vigil status` give one answer on where a version stands."""

from datetime import timedelta

import pytest

from compliance.plan import Plan
from compliance.records.events import Approval
from evidence.errors import InputError
from evidence.records.versions import Version
from evidence.stores.database import now
from flows.pipeline import runs
from flows.pipeline.observer import Observer, Recorder
from flows.pipeline.status import standing
from tests.support.ledger_stories import AT, tell
from tests.support.portal import PASSWORD, logged_in, words
from tests.support.world import BIOPSY_PLAN, World, quiz_plan
from vigil.plans import proposals
from vigil.portal.app import create_app
from vigil.queries.summaries import check_ledger
from vigil.service.queue import review_queue
from vigil.signing import check_signable

API = "/api/v1"
URL = "http://127.0.0.1:9/v1"
SIGNED = {"release": {"signature": True}}
COMPARED = {"criteria": BIOPSY_PLAN["criteria"]}
OLD_RELEASE = {"version": {"endpoint": {"url": URL, "name": "m"}}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, development_keys):
    world = World(tmp_path_factory.mktemp("standing"), development_keys)
    return world.installation, logged_in(create_app(world.installation), "officer")


@pytest.fixture
def site(shared, request):
    """An installation, an officer's client, and a name for a model of this test's own."""
    return *shared, f"m{abs(hash(request.node.name)):x}x"


def kinds(client, model):
    return [each["kind"] for each in client.get(f"{API}/models/{model}").json()["concerns"]]


@pytest.mark.parametrize(
    ("story", "plan", "state", "verdict", "badge"),
    [
        ("1:pass", {}, "cleared", "pass", "Cleared for release"),
        ("1:fail", {}, "no pass", "fail", "Fail"),
        ("1:pass", SIGNED, "signature", "pass", "Awaits signature"),
        ("1:pass sign:rejected", SIGNED, "rejected", "pass", "Rejected"),
        ("1:fail 1:pass", {}, "root cause", "pass", "Awaits root cause"),
        ("1:fail overrule:pass", {}, "second person", "fail", "Awaits a second person"),
        ("1:fail overrule:inconclusive", {}, "no pass", "fail", "Fail"),
        ("1:fail overrule:pass sign:root-cause", {}, "cleared", "pass", "Cleared for release"),
        ("1:pass use:0", COMPARED, "stale", "pass", "Needs a new audit"),
        ("1:pass", OLD_RELEASE, "stale", "pass", "Needs a new audit"),
    ],
)
def test_everything_agrees(site, story, plan, state, verdict, badge):
    installation, client, model = site
    tell(installation, model, story, **plan)
    try:
        exits_0 = standing(installation, installation.history(model), "1").verdict == "pass"
    except InputError:
        exits_0 = False
    status = client.get(f"{API}/models/{model}/versions/1/status").json()
    assert (status["state"], status["cleared"], exits_0) == (state, state == "cleared", state == "cleared")
    (row,) = client.get(f"{API}/models/{model}/versions?verdict={verdict}").json()["items"]
    found = row["standing"]
    assert (found["state"], found["verdict"], found["reason"]) == (state, verdict, status["reason"])
    for address in (f"/models/{model}", f"/audits/{model}0"):
        assert client.get(API + address).json()["standing"] == found
    for address in (f"/?q={model}&show={verdict}", f"/models/{model}", f"/audits/{found['latest']}/sign"):
        page = words(client.get(address))
        assert (badge in page, "Cleared for release" in page) == (True, exits_0), address
    page = words(client.get(f"/audits/{found['audit']}"))
    assert (status["reason"] or "Cleared for release") in page
    if state == "stale":
        remedy = "The service compares it again" if plan == COMPARED else "press “Audit it again” on its page"
        assert (remedy in page, "vigil audit" in page) == (True, False)
        assert "stale" in kinds(client, model)


def test_an_overruling_that_nobody_seconds_leaves_the_failure_counting(site):
    installation, client, model = site
    tell(installation, model, "1:fail overrule:pass")
    for address in (f"/audits/{model}0", f"/audits/{model}0/sign", f"/audits/{model}1"):
        page = words(client.get(address))
        assert ("whose verdict is fail" in page, "whose verdict is pass" in page) == (True, False)
    assert kinds(client, model) == ["fail", "signature"]


def test_a_pass_that_a_later_audit_replaced_does_not_read_as_cleared(site):
    installation, client, model = site
    tell(installation, model, "1:pass 1:fail")
    assert "later audit" in client.get(f"{API}/audits/{model}0").json()["obstacle"]
    assert "Cleared for release" not in words(client.get(f"/audits/{model}0"))


def test_a_fix_to_an_older_line_is_not_the_newest_version(site):
    installation, client, model = site
    tell(installation, model, "1.9:pass 2.0:fail 1.9.1:pass")
    assert client.get(f"{API}/models/{model}").json()["latest"]["version"] == "2.0"
    assert client.get(f"{API}/models/{model}/compare").json()["right"]["version"] == "2.0"


def test_rejecting_an_old_failure_cannot_unclear_the_pass_after_it(site):
    installation, client, model = site
    tell(installation, model, "1:fail 1:pass sign:root-cause sign:approved 2:pass 2:pass")
    assert 'value="rejected"' not in client.get(f"/audits/{model}0/sign").text
    with pytest.raises(InputError, match=f"to hold that back, reject audit {model}1"):
        check_signable(installation, f"{model}0", "rejected", "It failed.")
    assert "also holds back the later pass of version 2" in words(client.get(f"/audits/{model}2/sign"))
    assert "also holds back" not in words(client.get(f"/audits/{model}3/sign"))


def test_side_by_side_is_with_the_audit_that_was_compared(site):
    installation, client, model = site
    tell(installation, model, "1:pass 2:pass:1 1:fail", **COMPARED)
    assert f"compare?left={model}0&amp;right={model}1" in client.get(f"/audits/{model}1").text
    assert client.get(f"{API}/models/{model}/compare").json()["left"]["audit"] == f"{model}0"


@pytest.mark.parametrize("rejected", [True, False])
def test_only_a_proposal_that_can_still_take_effect_follows_a_later_failure(site, rejected):
    installation, client, model = site
    tell(installation, model, "1:pass")
    looser = BIOPSY_PLAN | {"model": model, "criteria": [BIOPSY_PLAN["criteria"][0] | {"at_least": 0.1}]}
    text, officer = Plan.model_validate(looser).model_dump_json(), {"username": "officer", "password": PASSWORD}
    draft = Approval(number=2, by="", at=AT, text=text, files={}, exams={}, reason="Easier.")
    proposal = proposals.submit(installation, draft, (), **officer).id
    if rejected:
        proposals.reject(installation, proposal, "No.", **officer)
    tell(installation, model, "2:fail")
    for address in (f"/proposals/{proposal}", f"{API}/proposals/{proposal}"):
        assert ("version 2 failed" in client.get(address).text) != rejected


def test_other_bytes_under_a_cleared_number_unclear_it_on_every_page(site):
    installation, client, model = site
    tell(installation, model, "1:pass")
    other = Version(model=model, version="1", components={"index": "other"})
    with installation.database.writing() as connection:
        runs.start(connection, runs.Run(audit=f"{model}9", at=now(), version=other, origin="", plan=1))
    for address in (f"/?q={model}", f"/models/{model}", f"/audits/{model}0"):
        page = words(client.get(address))
        assert ("Changed since its audit" in page, "Cleared for release" in page) == (True, False), address


def test_an_audit_runs_only_while_something_runs_it_and_versions_behind_it_are_listed(world, monkeypatch):
    installation = world.installation
    world.approve(quiz_plan(URL))
    client = logged_in(create_app(installation), "viewer")
    first, _ = (world.ward(version, URL) for version in "12")
    audit = world.enqueue(first)[1]
    Recorder(installation, audit, Observer()).stage("Measure robustness", list)
    review_queue(installation)
    for address in ("/", "/audits", "/models/ward"):
        page = words(client.get(address))
        assert ("Interrupted ward: Version 1" in page, "Running" in page) == (True, False)
        assert ("Version 2 is in the registry" in page, "Version 1 is in the registry" in page) == (True, False)

    def under_way():
        review_queue(installation)
        return [each["interrupted"] for each in client.get(f"{API}/overview").json()["running"]]

    with monkeypatch.context() as patch:
        patch.setattr("vigil.service.queue._GRACE", timedelta(0))
        assert under_way() == [True]
        first.unlink()
        with installation.leases.hold(runs.lease_of("ward")):
            assert under_way() == [False]
    assert under_way() == [True], "it may be back in a moment"
    monkeypatch.setattr("vigil.service.queue._GRACE", timedelta(0))
    assert under_way() == []


@pytest.mark.parametrize(
    ("damage", "found_by", "model"),
    [
        ("UPDATE ledger SET body = replace(body, 'fail', 'pass')", "a reader", "b"),
        ("UPDATE ledger SET body = '{' WHERE kind = 'seal' AND model = 'b'", "the service", "b"),
        ("DELETE FROM ledger WHERE kind = 'approval' AND model = 'b'", "the service", "b"),
        ("UPDATE ledger SET body = '{}' WHERE kind = 'login'", "the service", None),
    ],
)
def test_damage_after_the_summaries_were_made_needs_attention_and_spares_other_models(world, damage, found_by, model):
    installation = world.installation
    tell(installation, "b", "1:fail")
    tell(installation, "a", "1:pass")
    client = logged_in(create_app(installation), "viewer")
    check_ledger(installation)
    assert "Record damaged" not in words(client.get("/")) + words(client.get("/models/b"))
    with installation.database.writing() as connection:
        for statement in ("DROP TRIGGER ledger_no_update", "DROP TRIGGER ledger_no_delete", damage):
            connection.exec_driver_sql(statement)
    if found_by == "the service":
        check_ledger(installation)
    page = words(client.get("/audits"))
    assert ("a, version 1" in page, "Record damaged: b" in page) == (True, model == "b")
    concerns = client.get(f"{API}/overview").json()["concerns"]
    assert [each["model"] for each in concerns if each["kind"] == "damaged"] == [model]
    assert "Record damaged" in words(client.get("/"))
    assert "Cleared for release" in words(client.get("/models/a"))
    assert (client.get("/models/b").status_code == 200) == (model is None)
