"""Handing a version in, go-live and withdrawal, and extracts: through the pages and the API."""

import gzip
import pickle
import re
import shutil
from dataclasses import replace
from datetime import timedelta
from tempfile import SpooledTemporaryFile
from unittest.mock import Mock

import pytest

from compliance.records.events import Signature
from compliance.records.version_standing import held_back_by
from compliance.reports.dossier import compile_dossier
from evidence.errors import InputError, ServiceError
from evidence.stores import ledger
from evidence.stores.database import now
from flows.jobs import Runner
from flows.pipeline.monitoring.requests import run_requested
from flows.pipeline.monitoring.schedule import due
from flows.pipeline.observer import Observer
from flows.workers.handover import Dispatcher, work
from registry.sources.folder import FolderRegistry
from tests.support import wdbc
from tests.support.field_feed import HEADER, approve_monitoring, day, kept, row
from tests.support.portal import PASSWORD, empty_site, logged_in, person, with_token, words
from tests.support.world import BIOPSY_PLAN, TEST, TRAIN, model_bytes
from vigil import release
from vigil.plans import proposals
from vigil.plans.approve import check_plan, freeze
from vigil.portal.app import create_app
from vigil.queries.entries import explained
from vigil.service.polling import Watcher
from vigil.signing import handed_in_by, sign

pytestmark = pytest.mark.usefixtures("undrawn")

HAND_IN, API = "/models/biopsy/hand-in", "/api/v1/models/biopsy/versions"
EXTRACT = "/models/sepsis/versions/1/extract"
SCORES = wdbc.baseline(TRAIN).predict_proba(TEST.drop(columns=wdbc.LABEL))[:, 1].round(4)
CASES = TEST.assign(case=range(len(TEST)), vendor=SCORES)
PLAN = BIOPSY_PLAN | {
    "data": {"test": "test.csv", "label": wdbc.LABEL, "positive": 1, "threshold": 0.5, "id": "case"},
    "criteria": BIOPSY_PLAN["criteria"][:1],
}


def predictions(scores=SCORES, name="März.csv"):
    return {"predictions": (name, CASES[["case"]].assign(score=scores).to_csv(index=False))}


def approved(world, **changes):
    CASES.to_csv(world.folder / "test.csv", index=False)
    world.approve(PLAN | changes)
    return create_app(world.installation)


def signing(**fields):
    return {"username": "engineer", "password": PASSWORD} | fields


def trail(world):
    with world.installation.database.reading() as connection:
        return [explained(entry).description for entry in ledger.entries(connection)]


class Marking(FolderRegistry):
    """A registry with tags and aliases."""

    def __init__(self, world):
        super().__init__(world.folder / "home/registry")
        self.aliases, self.tagged = {}, []
        world.installation.registry = self

    def versions(self, model=None):
        return [
            replace(each, aliases=frozenset(name for name, on in self.aliases.items() if on == each.version))
            for each in super().versions(model)
        ]

    def annotate(self, listing, tags):
        self.tagged.append(listing.version)

    def set_alias(self, listing, alias):
        self.aliases[alias] = listing.version

    def remove_alias(self, listing, alias):
        del self.aliases[alias]


def registered(world, version, scores=SCORES):
    path = world.register("biopsy", version, predictions="p.csv")
    path.with_name("p.csv").write_text(predictions(scores)["predictions"][1])
    return path


def test_a_version_waits_for_the_service_and_gets_the_verdict_that_the_terminal_gives(world):
    client = logged_in(approved(world, watch={"alias": "candidate"}), "engineer")
    registry = Marking(world)

    sent = client.post(HAND_IN, data={"version": "3.1", "change": "Retrained.\r\nOn more."}, files=predictions())

    assert "Waiting its turn" in words(client.get(sent.headers["location"]))
    assert world.installation.history("biopsy").decisions == []
    assert (world.watch(), world.watch(), registry.tagged) == ([("3.1", "pass")], [], [])
    page = words(client.get(sent.headers["location"]))
    assert re.search("Handed in by The engineer on .*: März.csv.* Cleared for release", page)
    assert "engineer handed in version 3.1: März.csv." in trail(world)
    ours, theirs = world.installation.history("biopsy").latest("3.1"), world.audit(registered(world, "4"))
    assert (ours.fingerprint, ours.assessment.metrics) == (theirs.fingerprint, theirs.assessment.metrics)
    assert ours.version.change == "Retrained.\nOn more."


def test_a_column_of_the_test_table_and_a_model_come_through_the_api(world):
    client = with_token(approved(world))

    client.post(API, data={"version": "1", "score": "vendor"})
    model = {"artifact": ("../model.bin", model_bytes("baseline"))}
    taken = client.post(API, data={"version": "2", "more": "components: {site: north}"}, files=model)

    assert world.watch() == [("1", "pass"), ("2", "pass")]
    found = client.get(f"{API}/2").json()
    assert (taken.status_code, found["standing"]["audit"]) == (202, taken.json()["audit"])
    assert (found["handed_in"]["source"], found["handed_in"]["version"]["components"]) == (
        "model.bin",
        {"site": "north"},
    )
    assert client.get(f"{API}/2/status").json()["cleared"]


def test_what_is_wrong_is_said_at_once_with_the_form_as_it_was_and_nothing_is_kept(world):
    client = logged_in(approved(world), "engineer")
    bad = [*map(str, SCORES[:5]), "Mrs Example", *map(str, SCORES[6:])]
    with pytest.raises(InputError) as at_the_terminal:
        world.audit(registered(world, "0", bad))
    before = set(world.installation.workspace.keys())

    for fields, files, said in [
        ({}, predictions(bad), f"März.csv, line 7, column `score`: {at_the_terminal.value.cause}"),
        ({}, {"predictions": ("a.pdf", b"%PDF-1.7\0\xff")}, "a.pdf"),
        ({}, {"artifact": ("m.skops", pickle.dumps(print))}, "m.skops: the file is a pickle"),
        ({}, {"artifact": predictions()["predictions"]}, "März.csv: the file is in none of the formats"),
        ({}, predictions() | {"artifact": ("m", model_bytes("baseline"))}, "both `artifact` and `predictions`"),
        ({}, {"artifact": ("m", model_bytes("baseline")), "expected": ("own.csv", "case,score\n-1,0.5\n")}, "own.csv"),
        ({}, predictions(None), "März.csv: it has no prediction for any test case"),
        ({}, None, "nothing was handed in"),
        ({"score": "vendr"}, None, "Did you mean `vendor`?"),
        ({"threshold": "0.9"}, predictions(), "the plan allows only 0.5"),
        ({"threshold": "1,500"}, predictions(), "(threshold)"),
        ({"more": "artifact: /a/file"}, None, "this key cannot be given here"),
        ({"more": "endpoint: {url: 'http://127.0.0.1:9'}"}, None, "to go to no endpoint"),
        ({"version": " "}, predictions(), "a name has 1 to 200 printable characters"),
        ({"version": "0"}, predictions(), "the registry has a version of this name"),
    ]:
        answer = client.post(HAND_IN, data={"version": "3.1", "change": "My note"} | fields, files=files)
        assert said in words(answer, 400)
        assert ">My note</textarea>" in answer.text
        assert "Mrs Example" not in answer.text

    assert set(world.installation.workspace.keys()) == before
    assert not any("handed in" in each for each in trail(world))


def test_a_version_is_never_replaced_but_can_be_audited_anew(world):
    client = with_token(approved(world))

    def send(scores=SCORES, **fields):
        return client.post(API, data={"version": "1"} | fields, files=predictions(scores)).json()

    first = send()
    assert "No version is ever replaced" in send(SCORES / 2)["remedy"]
    watcher = world.watcher()
    assert len(list(watcher.poll())) == 1
    assert (send(), send(SCORES / 2)["place"]) == (first, "biopsy version 1")

    again = send(reason="The plan was amended.")

    [result] = watcher.poll()
    assert (result.decision.audit, result.decision.reason) == (again["audit"], "The plan was amended.")
    assert again != first


def test_an_officer_has_a_version_audited_again_without_its_file_and_may_still_sign(world):
    app = approved(world, data=PLAN["data"] | {"not_features": ["vendor"]})
    engineer, officer, page = logged_in(app, "engineer"), logged_in(app, "officer"), "/models/biopsy/versions/1"
    assert '<option value="vendor">' in engineer.get(HAND_IN).text
    engineer.post(HAND_IN, data={"version": "1", "threshold": "0,5"}, files=predictions())
    assert "has not been audited yet" in words(officer.post(f"{page}/audits", data={"reason": "Early."}), 400)
    watcher = world.watcher()
    [first] = watcher.poll()
    assert "Audit it again" in words(officer.get(page))
    assert "no reason is given" in words(officer.post(f"{page}/audits", data={"reason": " "}), 400)

    for _ in range(2):
        assert officer.post(f"{page}/audits", data={"reason": "An outage."}).status_code == 303

    [again] = [each.decision for each in watcher.poll()]
    assert (again.version, again.reason, again.kind) == (first.decision.version, "An outage.", "re-audit")
    assert trail(world).count("officer asked for version 1 to be audited again.") == 1
    assert handed_in_by(world.installation, world.installation.history("biopsy"), again) == {"engineer"}
    assert "Handed in by The engineer" in words(officer.get(page))


def test_other_bytes_that_take_its_name_are_not_put_back(world):
    client = with_token(approved(world))
    for version in "12":
        client.post(API, data={"version": version}, files=predictions())
    world.watch()
    registered(world, "1", SCORES / 9)
    elsewhere = world.write(
        "version.yaml", {"model": "biopsy", "version": "2", "predictions": "home/registry/biopsy/1/p.csv"}
    )
    world.audit(elsewhere)

    assert (world.watch(), world.watch()) == ([("1", "fail")], [])
    assert client.get(f"{API}/1").json()["handed_in"] is None


def test_a_model_that_does_not_fit_says_why_and_frees_its_name(world):
    client = logged_in(approved(world), "engineer")
    model = {"artifact": ("model.skops", model_bytes("baseline"))}
    client.post(HAND_IN, data={"version": "1", "output": "benign"}, files=model)

    assert world.watch() == [("1", "InputError")]
    assert re.search("It could not be audited.*benign", words(client.get("/models/biopsy/versions/1")))
    client.post(HAND_IN, data={"version": "1"}, files=predictions())
    assert world.watch() == [("1", "pass")]
    assert "could not be audited" not in words(client.get("/models/biopsy/versions/1"))


def test_whoever_handed_a_model_in_cannot_approve_it_even_by_a_token_or_another_name(world):
    app = approved(world, release={"signature": True})
    with_token(app, "officer").post(API, data={"version": "1"}, files=predictions())
    registered(world, "2")
    world.watch()

    for decision in world.installation.history("biopsy").decisions:
        with pytest.raises(InputError, match="you handed this model in yourself"):
            sign(world.installation, decision.audit, "approved", username="officer", password=PASSWORD)


RESORTED = {"predictions": ("again.csv", CASES[["case"]].assign(score=SCORES)[::-1].to_csv(index=False, sep=";"))}


def test_predictions_do_not_shed_a_failure_by_coming_again_in_another_file(world):
    client = with_token(approved(world, data=PLAN["data"] | {"threshold": 0.99999}))
    client.post(API, data={"version": "1"}, files=predictions())
    assert world.watch() == [("1", "fail")]
    amend(world, PLAN)

    client.post(API, data={"version": "2"}, files=RESORTED)
    client.post(API, data={"version": "3", "score": "score"}, files=predictions())
    client.post(API, data={"version": "4", "score": "vendor"})
    client.post(API, data={"version": "5"}, files=predictions(SCORES * 0.99))

    assert world.watch() == [(each, "pass") for each in "2345"]
    assert [client.get(f"{API}/{each}/status").json()["state"] for each in "2345"] == 3 * ["root cause"] + ["cleared"]
    history = world.installation.history("biopsy")
    dossier = compile_dossier(history, decision := history.latest("2"), world.bundle(decision), None, decision.at)
    assert "failed before as version 1" in " ".join(dossier.caveats)


def test_a_copy_does_not_shed_a_rejection_or_who_handed_the_model_in(world):
    client = with_token(approved(world))
    with_token(client.app, "officer").post(API, data={"version": "1"}, files=predictions())
    client.post(API, data={"version": "2"}, files=RESORTED)
    world.watch()
    history = world.installation.history("biopsy")
    first, second = history.decisions

    assert held_back_by(history, first) == [second]
    with pytest.raises(InputError, match="you handed this model in yourself"):
        sign(world.installation, second.audit, "approved", **signing(username="officer"))
    reject(world, first)
    assert "signed as rejected" in client.get(f"{API}/2/status").json()["reason"]


def amend(world, plan):
    person(world.installation, "engineer"), person(world.installation, "officer")
    draft = freeze(world.installation, check_plan(world.write("plan.yaml", plan)), "engineer")
    proposal = proposals.submit(world.installation, draft.model_copy(update={"reason": "Too strict."}), (), **signing())
    proposals.accept(world.installation, proposal.id, **signing(username="officer"))


def reject(world, decision):
    """As its entry alone, since these dossiers are not drawn."""
    stored = world.installation.history("biopsy").current_copy(decision.audit)
    said = {"meaning": "rejected", "subject": "dossier", "statement": "No.", "dossier": stored.sha256}
    with world.installation.database.writing() as connection:
        Signature(audit=decision.audit, at=now(), by="second", name="X", file=stored, **said).append(
            connection, "biopsy"
        )


def test_a_rejection_during_a_go_live_stops_it(world, monkeypatch):
    client = with_token(approved(world))
    decision = world.audit(registered(world, "1"))
    monkeypatch.setattr(release, "present_fingerprint", lambda *_: reject(world, decision))

    assert "meanwhile" in client.post(f"{API}/1/uses", json={"action": "release"}).text
    assert world.installation.history("biopsy").uses == []


def test_a_page_does_not_put_the_registrys_pass_down_to_the_version_in_use(world):
    client = logged_in(approved(world), "engineer")
    client.post(HAND_IN, data={"version": "1"}, files=predictions(SCORES / 9))
    world.watch()
    client.post("/models/biopsy/go-live", data=signing(version="1", reason="A silent trial."))
    other = "What is in use under this name is not what was last audited"
    assert other not in words(client.get("/models/biopsy/versions/1"))
    registered(world, "1")

    assert world.watch() == [("1", "pass")]
    assert other in words(client.get("/models/biopsy/versions/1"))
    assert "Other files are in use" in words(client.get("/models/biopsy"))
    assert "recorded already" not in words(client.get("/models/biopsy/go-live?version=1"))


@pytest.mark.parametrize("needed", [True, False])
def test_the_form_promises_an_approval_only_if_the_plan_needs_one(world, needed):
    client = logged_in(approved(world, release={"signature": needed}), "engineer")

    assert ("someone else must sign" in words(client.get(HAND_IN))) == needed


def test_go_live_and_withdrawal_are_signed(world):
    app = approved(world)
    client, page = logged_in(app, "engineer"), "/models/biopsy/versions/1"
    world.audit(registered(world, "1"))
    person(world.installation, "officer")

    for wrong in ({"password": "not it"}, {"username": "officer"}):
        assert client.post("/models/biopsy/go-live", data=signing(version="1", **wrong)).status_code == 400
    assert client.post(f"{API}/1/uses", json={"action": "release"}).status_code == 403
    assert world.installation.history("biopsy").uses == []
    assert 'name="reason"' not in client.get("/models/biopsy/go-live?version=1").text

    client.post("/models/biopsy/go-live", data=signing(version="1"))
    assert re.search("In use Go-live signed by The engineer", words(client.get(page)))
    client.post(f"{page}/withdrawal", data=signing(reason="The contract ended."))
    assert re.search("Withdrawn Withdrawal signed by The engineer.*The contract ended", words(client.get(page)))
    assert "The engineer (engineer) signed version 1 as withdrawn. Reason: The contract ended." in trail(world)

    recorded = with_token(app).post(f"{API}/1/uses", json={"action": "release"}).json()["use"]
    assert ("token" in recorded["by"], "signed_as" in recorded, world.alerts()) == (True, False, [])


def test_a_version_that_is_not_cleared_says_so_needs_a_reason_and_alerts(world):
    client = logged_in(approved(world), "engineer")
    world.audit(registered(world, "1", SCORES / 9))

    assert "not cleared for release: its verdict is fail" in words(client.get("/models/biopsy/go-live?version=1"))
    assert "give a reason" in words(client.post("/models/biopsy/go-live", data=signing(version="1")), 400)
    client.post("/models/biopsy/go-live", data=signing(version="1", reason="A silent trial."))

    assert "vigil: biopsy version 1: released without a pass" in [each.title for each in world.alerts()]


def test_the_release_alias_leaves_a_withdrawn_version_and_the_alias_in_use_is_never_moved(world):
    client = with_token(approved(world, release={"alias": "cleared"}))
    registry = Marking(world)
    registered(world, "1")
    client.post(API, data={"version": "2"}, files=predictions(SCORES * 0.99))
    world.watch()
    registry.aliases["champion"] = "1"

    def record(action):
        return client.post(f"{API}/1/uses", json={"action": action}).json()

    assert registry.aliases["cleared"] == "1"
    assert record("withdraw")["cause"] == "it is in use only by the registry's alias “champion”"
    record("release")
    assert "still counts as in use" in record("withdraw")["warnings"][0]
    assert registry.aliases == {"champion": "1"}
    record("release")
    assert registry.aliases == {"champion": "1", "cleared": "1"}


@pytest.fixture
def monitored(world):
    approve_monitoring(world.installation, criteria=[{"metric": "field.alert_rate", "at_most": 0.2}], threshold=0.5)
    client = logged_in(create_app(world.installation), "engineer")
    assert "Sign" in words(client.get("/models/sepsis/go-live?version=1"))
    assert client.post("/models/sepsis/go-live", data=signing(version="1")).status_code == 303
    return client


def upload(client, content, name="Jänner.csv", **options):
    return client.post(EXTRACT, data=options, files={"extract": (name, content)}, follow_redirects=True)


def test_a_repeated_go_live_does_not_put_off_the_alarm_for_a_feed_that_never_began(world, monitored, monkeypatch):
    client, later = with_token(monitored.app), now() + timedelta(8)
    monkeypatch.setattr(release, "now", lambda: later)

    def is_due_after(action):
        client.post("/api/v1/models/sepsis/versions/1/uses", json={"action": action})
        return bool(list(due(world.installation, world.installation.history("sepsis"), later)))

    assert [is_due_after(each) for each in ("release", "withdraw", "release")] == [True, False, False]


def test_an_extract_in_a_form_does_not_reach_the_systems_temporary_folder(monitored, monkeypatch):
    del monitored.headers["X-CSRF-Token"]
    monkeypatch.setattr("starlette.formparsers.SpooledTemporaryFile", spool := Mock(wraps=SpooledTemporaryFile))

    answer = monitored.post("/api/v1/models/sepsis/versions/1/field/batches", files={"file": HEADER + row(1)})

    assert (answer.status_code, spool.called) == (403, False)


def test_an_extract_gets_its_report_and_a_second_time_changes_nothing(world, monitored):
    text = HEADER + row(1, time=f"{day(3):%d/%m/%Y} 10:00", ward="Zürich", sepsis=1)
    options = {"encoding": "windows-1252", "dates": "day-first", "zone": "Asia/Tokyo", "decimal": ""}

    refused = upload(monitored, text.encode("cp1252"), zone="Asia/Tokyo")
    first, second = (words(upload(monitored, gzip.compress(text.encode("cp1252")), **options)) for _ in range(2))

    assert re.search("Jänner.csv.*“Encoding”", words(refused, 400))
    assert 'value="Asia/Tokyo"' in refused.text
    assert re.search("Took batch 1 Jänner.csv Rows read 1 New predictions 1 New outcomes 1", first)
    assert "Nothing new Jänner.csv Rows read 1 Rows that had come before 1" in second
    stored = kept(world.installation).iloc[0]
    assert ("Zürich" in list(stored), f"{stored.time:%F %H}") == (True, f"{day(3)} 01")


def test_events_are_uploaded_with_the_day_through_which_they_are_complete(world, monitored):
    events = {"type": "kind", "time": "at", "outcome": "Sepsis"}
    approve_monitoring(world.installation, events=events, outcomes_within=2, label=None)
    content = f"id,kind,at\nM1,Sepsis,{day(3)} 12:00\n"

    assert "through" in words(upload(monitored, content, events="true", through="yesterday"), 400)
    page = words(upload(monitored, content, events="true", through=str(day(2))))

    assert "New events 1" in page
    assert f"Events are complete until {day(1)} 00:00 UTC" in page


def test_past_days_are_audited_on_request_by_the_service(world, monitored):
    asking = "/models/sepsis/versions/1/field/audits"
    assert "it has no production data" in words(monitored.post(asking, data={"until": str(day(60))}), 400)
    upload(monitored, HEADER + "".join(row(n, time=day(60 + n % 20), score=n / 400, mrn=n) for n in range(400)))

    assert "not a day from 1990 up to today" in words(monitored.post(asking, data={"until": str(day(-1))}), 400)
    monitored.post(asking, data={"until": str(day(60))})
    with_token(monitored.app).post(f"/api/v1{asking}", json={"until": str(day(60))})
    assert words(monitored.get("/models/sepsis/versions/1/field")).count("is waiting or running") == 1
    run_requested(world.installation, Runner(world.installation).monitor)

    [decision] = world.installation.history("sepsis").field_decisions
    assert (decision.look.window.until, decision.verdict) == (day(60), "fail")
    assert "is waiting or running" not in words(monitored.get("/models/sepsis/versions/1/field"))


def test_a_request_outlasts_an_outage_and_one_that_cannot_run_alerts(world, monitored):
    upload(monitored, HEADER + row(1))
    monitored.post("/models/sepsis/versions/1/field/audits", data={"until": str(day(1))})

    with pytest.raises(ServiceError):
        run_requested(world.installation, Mock(side_effect=ServiceError("The vault is away.")))
    crashing = Mock(side_effect=KeyError("Mrs Example"))
    for _ in range(2):
        run_requested(world.installation, crashing)

    [alert] = world.alerts()
    assert (crashing.call_count, "could not run" in alert.title, "Mrs Example" in alert.body) == (1, True, False)


def test_a_worker_with_a_home_of_its_own_audits_it_from_the_shared_workspace(world):
    with_token(approved(world)).post(API, data={"version": "1"}, files=predictions())
    pool, settings = Mock(**{"submit.return_value": "a run", "fate.return_value": None}), world.installation.settings
    watcher = Watcher(world.installation, Dispatcher(world.installation, pool))
    assert (list(watcher.poll()), watcher.waiting) == ([], True)

    shutil.copytree(settings.keys, world.folder / "worker/home/keys")
    shared = {name: getattr(settings, name) for name in ("vault_url", "workspace_url")}
    shared["database_url"] = world.installation.database.engine.url
    work(empty_site(world.folder / "worker", **shared), "biopsy", pool.submit.call_args.args[2], Observer())

    assert [each.decision.verdict for each in watcher.poll()] == ["pass"]
