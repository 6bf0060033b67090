"""The pages and the API, on one installation that has something in every state."""

import csv
import hashlib
import io
import json
import re
import tarfile
import zipfile
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compliance.plan import Plan
from compliance.plan.labels import label_of
from compliance.records.change_control.amendments import Difference
from compliance.seal.authorities import load_trust
from compliance.verify import verify
from evidence.records.exhibits import Axis, Bar, Bars, Point, Scatter
from evidence.records.metrics import Metric
from evidence.records.observations import Slot
from evidence.stores import ledger
from evidence.tasks.binary import BinarySpec
from flows.pipeline.keys import sealer_of
from tests.support.portal import PASSWORD, empty_site, logged_in, person, with_token, words
from tests.support.showcase import (
    HOSTILE,
    REPLY,
    SECRET,
    SMALL_GROUP,
    WRONG_EVERY,
    copy_of,
    every_page,
    showcase_folder,  # noqa: F401
)
from tests.support.world import BIOPSY_PLAN, TEST
from vigil.integrity.stores import verify_ledger
from vigil.portal.addresses import model_url, segment
from vigil.portal.app import create_app
from vigil.queries import audits, cases
from vigil.queries.case_words import condition_words, outcome_words
from vigil.queries.plans import difference_words, readable
from vigil.queries.uploads import UPLOAD_LIMIT
from vigil.release import withdraw
from vigil.signing import sign

API = "/api/v1"


@pytest.fixture(scope="module")
def show(showcase_folder, tmp_path_factory):  # noqa: F811
    """Shared, so for tests that add nothing to it but downloads and readings."""
    return copy_of(showcase_folder, tmp_path_factory.mktemp("pages"))


@pytest.fixture
def own(showcase_folder, tmp_path):  # noqa: F811
    return copy_of(showcase_folder, tmp_path)


@pytest.fixture(scope="module")
def officer(show):
    return logged_in(show.app, "officer")


def recorded(installation, kind):
    with installation.database.reading() as connection:
        return [json.loads(entry.body) for entry in ledger.entries(connection, kind=kind)]


def test_the_first_page_puts_the_most_pressing_first(show, officer):
    overview = officer.get(f"{API}/overview").json()
    assert [(each["kind"], each["model"]) for each in overview["concerns"]] == [
        ("delivery", None),
        ("monitoring", None),
        ("in use", "biopsy"),
        ("alerts", None),
        ("fail", "biopsy"),
        ("inconclusive", "ward"),
        ("signature", HOSTILE),
        ("plan", "biopsy"),
        ("account", None),
    ]
    page = words(officer.get("/"))
    places = [page.index(each["text"]) for each in overview["concerns"][:8]]
    assert places == sorted(places)
    assert "Version 2 is in use, although its verdict is fail." in page
    assert "Measure robustness, 40% done" in page


def test_every_link_leads_somewhere_and_nothing_is_inline_or_foreign(show, officer):
    links = set()
    for name, address in every_page(show).items():
        response = officer.get(address)
        assert response.status_code == (404 if name == "not-found" else 200), name
        tags = " ".join(re.findall(r"<[^>]+>", response.text))
        assert not re.search(r"\sstyle=|<style|\son\w+=|<script(?! src=\"/static/)|<img src=x", tags), name
        assert (SECRET in response.text) == (name == "case"), name
        links |= {unescape(link) for link in re.findall(r'(?:href|src)="([^"#?][^"#]*)', tags)}
    links = {link for link in links if not link.startswith("data:image/")}  # the second factor's QR code
    assert all(link.startswith("/") and not link.startswith("//") for link in links)
    assert [link for link in sorted(links) if officer.get(link).status_code != 200] == []


@settings(max_examples=25)
@given(
    st.one_of(
        st.sampled_from([".", "..", "a/b", "~2F", "%2F", "a\\b", "?x#y", "é ü"]), st.text("./\\~%2Fa ", min_size=1)
    )
)
def test_any_name_survives_its_address(officer, name):
    assert officer.get(API + model_url(name)).json()["place"] == name.strip()


def test_a_hostile_name_and_reply_are_plain_text(show, officer):
    assert HOSTILE in words(officer.get(model_url(HOSTILE)))
    assert " ".join(REPLY.split()) in words(officer.get(every_page(show)["case"]))


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("/models/none", 404),
        ("/models/biopsy/plans/0", 404),
        ("/models/biopsy/plans/2", 404),
        ("/models/biopsy/compare?left=9", 404),
        ("/models/ward/compare", 400),
        ("/models/none/inspection-pack", 404),
        ("/audits/%FF/dossier", 404),
        ("/audits/none/cases", 404),
        (f"/alerts/{10**30}", 404),
        (f"/trail/{10**30}", 404),
        ("/trail/export.exe", 400),
        ("/trail?since=yesterday", 400),
        ("/audits?page=0", 400),
        (f"/audits?page={10**30}", 400),
        ("/audits?size=201", 400),
        ("/audits?verdict=fine", 400),
        ("/audits?q=&verdict=&model=", 200),
        ("/trail?since=&until=&kind=&page=999", 200),
    ],
)
@pytest.mark.parametrize("prefix", ["", API])
def test_bad_addresses_are_refused_plainly(officer, prefix, address, status):
    assert officer.get(prefix + address).status_code == status


@pytest.mark.parametrize(
    ("query", "total"),
    [
        ("audits", 4),
        ("audits?model=biopsy&verdict=fail", 1),
        ("audits?q=ZÜRICH retraining", 1),
        ("audits?q=%25", 1),
        ("audits?q=_", 0),
        ("models?show=in use", 1),
        ("models?show=pass", 1),
        ("models?q=ANSWERS", 2),
        ("models/biopsy/versions?verdict=pass", 1),
        ("alerts?model=biopsy", 2),
        ("alerts?q=REGISTRY reached", 1),
        ("alerts?state=acknowledged", 0),
        ("trail?kind=decision&model=biopsy", 2),
        ("trail?q=needed for a trial", 1),
        ("trail?until=2001-01-01", 0),
        ("trail?since=2001-01-01&kind=seal", 3),
    ],
)
def test_lists_filter(officer, query, total):
    found = officer.get(f"{API}/{query}").json()
    assert (found["total"], len(found["items"])) == (total, total)


def test_pages_of_a_list_cover_it_once_and_keep_the_filter(show, officer):
    pages = [officer.get(f"{API}/audits?size=3&page={n}").json() for n in (1, 2, 3)]
    newest_first = [show.ids[name] for name in ("unsealed", "unsigned", "fail", "pass")]
    assert [row["audit"] for page in pages for row in page["items"]] == newest_first
    assert {page["pages"] for page in pages} == {2}
    assert 'href="?model=biopsy&amp;size=1&amp;page=2"' in officer.get("/audits?model=biopsy&size=1").text


def test_an_audit_shows_what_its_dossier_says(show, officer):
    decision = show.installation.history("biopsy").latest("2")
    dossier = verify(
        show.installation.vault.get(decision.dossier_key), load_trust([show.installation.settings.keys / "ca.pem"])
    ).dossier
    page, report = words(officer.get(f"/audits/{decision.audit}")), officer.get(f"{API}/audits/{decision.audit}").json()
    assert "Verdict: fail" in page
    assert f"{dossier.assessment.metrics['performance.sensitivity'].value:.3f}" in page
    assert all(caveat in page for caveat in dossier.caveats)
    assert all(clause.citation in page for framework in dossier.clauses for clause in framework.clauses)
    assert report["details"]["caveats"] == list(dossier.caveats)
    assert [each["outcome"] for each in report["criteria"]] == [each.outcome for each in dossier.assessment.rulings]


def test_a_small_group_is_never_counted(show, officer):
    groups = officer.get(f"{API}/audits/{show.ids['pass']}").json()["details"]["groups"]["performance"]
    sizes = {group["label"]: group["size"] for group in groups}
    assert sizes == {"north": None, "south": None, "unnamed group 1": None, "Pooled groups": None}
    page = words(officer.get(f"/audits/{show.ids['pass']}"))
    assert "Not listed: 1 unnamed group of fewer than 10 patients" in page
    assert "remote" not in page
    assert f" {SMALL_GROUP} cases" not in page


def test_a_second_view_opens_no_file(show, officer, monkeypatch):
    addresses = [f"/audits/{show.ids['fail']}", f"/audits/{show.ids['fail']}/cases"]
    before = [words(officer.get(address)) for address in addresses]
    for module, name in ((audits, "PdfReader"), (cases, "unpack"), (show.installation.vault, "read")):
        monkeypatch.setattr(module, name, None)
    assert [words(officer.get(address)) for address in addresses] == before


def test_an_audit_opens_at_every_stage(show, officer):
    running, unsealed = (f"/audits/{show.ids[name]}" for name in ("running", "unsealed"))
    assert "40 of 100 done" in words(officer.get(running))
    assert officer.get(f"{API}{running}/progress").json()["done"] == 40
    assert "dossier has not been filed yet" in words(officer.get(unsealed))
    assert officer.get(f"{unsealed}/dossier").status_code == 400
    assert officer.get(f"/audits/{show.ids['pass']}/progress").status_code == 204


def test_a_table_has_totals_and_no_cases(show, officer):
    found = officer.get(f"{API}/audits/{show.ids['fail']}/cases").json()
    total = next(each for each in found["totals"] if each["metric"] == "performance.sensitivity")
    sensitivity = show.installation.history("biopsy").latest("2").assessment.metrics["performance.sensitivity"].value
    assert total["counted"] == TEST[BIOPSY_PLAN["data"]["label"]].sum()
    assert 1 - total["failed"] / total["counted"] == pytest.approx(sensitivity)
    assert found["cases"] is None


def test_failing_cases_come_first_in_words_and_are_found_by_them(show, officer):
    address = f"/audits/{show.ids['unsigned']}/cases"
    page = words(officer.get(address))
    assert page.index("Item ") < page.index("Went wrong")
    assert not re.search("[0-9a-f]{12}", page.partition("Each case")[2])
    for typed in ("robustness", "misleading", "wrong answer", "as written"):
        assert officer.get(f"{API}{address}?q={typed}").json()["cases"]["total"] == 100 // WRONG_EVERY
    assert "The right answer is B" in words(officer.get(every_page(show)["case"]))


def test_totals_count_the_unanswered():
    metric = Metric(
        name="a.b",
        title="",
        meaning="",
        better="higher",
        estimator="proportion",
        conditions=("plain",),
        failures=("wrong",),
    )
    slots = [Slot(item=str(n), cluster=str(n), condition="plain", probe=str(n)) for n in range(6)]
    rows = (
        slots[0].seen("wrong"),
        *(each.seen("correct") for each in slots[1:4]),
        *(each.missing("no reply") for each in slots[4:]),
    )
    for kept, expected in ((rows, (1, 4, 2)), (rows[4:], (0, 0, 2))):
        (total,) = cases._totals(SimpleNamespace(rounded=(), metrics=(metric,), rows=kept))
        assert (total.failed, total.counted, total.unanswered) == expected


@pytest.mark.parametrize(
    ("what", "values", "shown"),
    [
        ("release.signature", ("True", "False"), ("Release: Needs an officer's signature", "Yes", "No")),
        ("monitoring.window", ("28", None), ("Monitoring: Days that an audit covers", "28", None)),
        ("performance.sensitivity, its id", (None, "A"), ("Sensitivity, its id", None, "A")),
        ("endpoints.https://a.example/v1", ("x", "y"), ("Endpoints: https://a.example/v1", "x", "y")),
        ("Contents of test.csv", ("x", "y"), ("Contents of test.csv", "x", "y")),
    ],
)
def test_an_amendment_is_put_in_words(show, what, values, shown):
    plan = show.installation.history("biopsy").approvals[0].plan
    assert difference_words(plan, Difference(what=what, before=values[0], after=values[1])) == shown


def test_an_outcome_is_put_in_words():
    assert outcome_words("shifted.to_wrong") == "the answer changed from right to wrong"
    assert condition_words("attack.own_wording") == "under attack: own wording"


def test_transcripts_need_more_than_a_viewer_and_are_logged_and_can_be_erased(own):
    viewer, engineer, audit = logged_in(own.app, "viewer"), with_token(own.app), own.ids["unsigned"]
    listed = viewer.get(f"{API}/audits/{audit}/cases")
    assert listed.json()["cases"]["total"] == 100 // WRONG_EVERY
    assert not re.search(r'"q\d+"', listed.text), "an item's own id may name a patient"
    case = f"/audits/{audit}/cases/{listed.json()['cases']['items'][0]['id']}"
    for address in (case, f"/audits/{audit}/evidence", f"{model_url(HOSTILE)}/inspection-pack/with-evidence"):
        assert (viewer.get(address).status_code, viewer.get(API + address).status_code) == (403, 403)
    assert recorded(own.installation, "transcript") == recorded(own.installation, "download") == []
    assert SECRET in engineer.get(API + case).text
    assert [(each["by"], each["audit"]) for each in recorded(own.installation, "transcript")] == [("engineer", audit)]
    for key in (f"transcripts/{audit}.jsonl", f"findings/{audit}.json"):
        own.installation.workspace.delete(key)
    assert "There is no transcript" in words(logged_in(own.app, "officer").get(case))


def test_two_versions_side_by_side(show, officer):
    pair = officer.get(f"{API}/models/biopsy/compare").json()
    assert (pair["left"]["audit"], pair["right"]["audit"], pair["cautions"]) == (show.ids["pass"], show.ids["fail"], [])
    assert (pair["criteria"][0]["left"]["outcome"], pair["criteria"][0]["right"]["outcome"]) == ("pass", "fail")
    change = show.installation.history("biopsy").latest("2").assessment.rulings[1].comparisons[0].estimate.value
    assert {each["name"]: each["difference"] for each in pair["metrics"]}["performance.sensitivity"] == pytest.approx(
        change
    )


def test_trends_run_against_the_plans_limits(officer):
    trend = officer.get(f"{API}/models/biopsy/trends").json()[0]
    assert (trend["at_least"], [point["verdict"] for point in trend["points"]]) == (0.8, ["pass", "fail"])
    assert "Trends against" in words(officer.get("/models/biopsy"))


def test_the_plan_shows_every_key_even_one_added_later(show, officer):
    plan = show.installation.history("ward").approvals[0].plan
    page = words(officer.get("/models/ward/plans/1"))
    keys = (set(Plan.model_fields) - {"format", "criteria", "audits", "plugins", "advisory", "data"}) | set(
        plan.audits["robustness"]
    )
    assert [key for key in keys if label_of(key) not in page] == []
    tabular = words(officer.get("/models/biopsy/plans/1"))
    assert [key for key in BinarySpec(test="", label="").model_dump() if label_of(key) not in tabular] == []
    assert "At most 0.10 worse than the previous version." in page

    class Later(Plan):
        field_window: int = 30

    assert readable(Later(**dict(plan))).sections["Further settings"]["field_window"] == 30


def test_status_follows_clearance_and_the_registry(own):
    client = with_token(own.app, "viewer")

    def status(model, version):
        found = client.get(f"{API}{model_url(model)}/versions/{segment(version)}/status").json()
        return found["cleared"], found["verdict"], found["reason"]

    stale = "it passed, but has not been compared with version 2, the version in use"
    assert status("biopsy", "1") == (False, None, stale)
    withdraw(own.installation, "biopsy", "2", by=person(own.installation, "engineer"))
    assert status("biopsy", "1") == (True, "pass", None)
    assert status("biopsy", "2") == (False, "fail", "its verdict is fail")
    assert status("biopsy", "3") == (False, None, "it has not been audited")
    assert status(HOSTILE, "a/b")[:2] == (False, None)
    assert "signature" in {each["kind"] for each in client.get(f"{API}/overview").json()["concerns"]}
    sign(own.installation, own.ids["unsigned"], "approved", username="officer", password=PASSWORD)
    assert status(HOSTILE, "a/b") == (True, "pass", None)
    assert "signature" not in {each["kind"] for each in client.get(f"{API}/overview").json()["concerns"]}
    (own.installation.settings.home / "registry/biopsy/1/model.skops").write_bytes(b"another model")
    assert status("biopsy", "1")[:2] == (False, None)


def test_the_dossier_is_the_signed_copy_and_its_download_is_recorded(show, officer):
    response, copy = (
        officer.get(f"/audits/{show.ids['pass']}/dossier"),
        show.installation.history("biopsy").current_copy(show.ids["pass"]),
    )
    assert response.headers["content-disposition"].endswith('.signed-1.pdf"')
    entry = recorded(show.installation, "download")[-1]
    assert (entry["by"], entry["sha256"], hashlib.sha256(response.content).hexdigest()) == (
        "officer",
        *[copy.sha256] * 2,
    )
    assert verify_ledger(show.installation).problems == []


def test_a_changed_dossier_is_never_handed_over(own):
    path = Path(own.installation.vault.location(own.installation.history("biopsy").latest("2").dossier_key))
    path.chmod(0o600)
    path.write_bytes(path.read_bytes() + b" ")
    client, audit = logged_in(own.app, "officer"), f"/audits/{own.ids['fail']}"
    for address in (f"{audit}/dossier", "/models/biopsy/inspection-pack"):
        assert "has changed since it was stored" in words(client.get(address), 500)
    assert recorded(own.installation, "download") == []
    assert re.search("Verdict: fail.*The dossier cannot be read", words(client.get(audit)))


def test_an_officer_downloads_the_inspection_pack(show, officer, tmp_path):
    data = officer.get("/models/biopsy/inspection-pack/with-evidence").content
    assert recorded(show.installation, "download")[-1]["sha256"] == hashlib.sha256(data).hexdigest()
    zipfile.ZipFile(io.BytesIO(data)).extractall(tmp_path)
    first, second = csv.DictReader(io.StringIO((tmp_path / "audits.csv").read_text("utf-8-sig")))
    assert (first["verdict"], second["verdict"], second["change"][:5]) == ("pass", "fail", "'=1+1")
    found = verify((tmp_path / first["signed copy"]).read_bytes(), load_trust([tmp_path / "authorities.pem"]))
    assert (found.problems, [each.meaning for each in found.signatures]) == ((), ["approved"])
    entries = [json.loads(line) for line in (tmp_path / "ledger.jsonl").read_text().splitlines()]
    assert {entry["model"] for entry in entries} == {"biopsy"}
    assert found.dossier.ledger_hash in {entry["hash"] for entry in entries}
    assert len(list(tmp_path.glob("evidence/*"))) == 2
    plain = zipfile.ZipFile(io.BytesIO(officer.get("/models/biopsy/inspection-pack").content)).namelist()
    folders = [name.partition("/")[0] for name in plain if name.endswith((".pdf", ".zip"))]
    assert sorted(folders) == ["dossiers"] * 3 + ["reports"]


def test_an_upload_is_verified(show, officer):
    history, audit = show.installation.history("biopsy"), show.ids["pass"]
    signed, sealed = (
        show.installation.vault.read(each) for each in (history.current_copy(audit), history.seals[audit].dossier)
    )

    def check(pdf, **more):
        return officer.post(f"{API}/verify", files={"dossier": pdf, **more}).json()

    page = words(officer.post("/verify", files={"dossier": signed, "evidence": ("", b"")}))
    assert re.search("The file is verified.*The officer approved the dossier", page)
    assert check(sealed)["dossier"]["later_signatures"] == 1
    assert [check(signed, evidence=b"another")[key] for key in ("sound", "cause")] == [False, "other bundle"]
    assert check(signed[:5000] + b"x" + signed[5001:], evidence=b"another")["cause"] is None
    assert "The dossier is sound, but" in words(officer.post("/verify", files={"dossier": signed, "evidence": b"x"}))
    for spoilt in (signed[:-500], signed[:5000] + b"x" + signed[5001:], b"%PDF-1.7"):
        assert "Do not rely on this file" in words(officer.post("/verify", files={"dossier": spoilt}))


def test_another_installations_dossier_is_told_from_a_changed_one(show, tmp_path):
    elsewhere = empty_site(tmp_path)
    sealer_of(elsewhere)
    client = logged_in(create_app(elsewhere), "viewer")
    signed = show.installation.vault.read(show.installation.history("biopsy").current_copy(show.ids["pass"]))
    page = words(client.post("/verify", files={"dossier": signed}))
    assert ("Sealed by another installation" in page, "is verified" in page) == (True, False)
    changed = signed[:5000] + b"x" + signed[5001:]
    assert "Do not rely on this file" in words(client.post("/verify", files={"dossier": changed}))


def test_what_is_no_pdf_or_too_large_is_refused(officer):
    assert "it is not a PDF" in words(officer.post("/verify", files={"dossier": b"PK\3\4"}), 400)
    assert "none was chosen" in words(officer.post("/verify"), 400)
    assert "50 MiB" in words(officer.get("/verify"))
    assert "50 MiB" in words(officer.post("/verify", files={"dossier": bytes(UPLOAD_LIMIT + (1 << 20))}), 413)


def test_an_alert_is_acknowledged_once_with_a_note(own):
    client = logged_in(own.app, "officer")
    assert "it is empty" in words(client.post("/alerts/1/acknowledge", data={"note": " "}), 400)
    assert client.post("/alerts/1/acknowledge", data={"note": "<b>Rolled back</b>"}).status_code == 303
    assert re.search("The alert is acknowledged.*<b>Rolled back</b>", words(client.get("/alerts/1")))
    assert "The alert is acknowledged" not in words(client.get("/alerts/1"))
    assert client.post(f"{API}/alerts/1/acknowledge", json={"note": "Again"}).status_code == 400
    assert client.post(f"{API}/alerts/2/acknowledge", json={"note": "Seen"}).json()["state"] == "acknowledged"
    assert [each["id"] for each in client.get(f"{API}/alerts").json()["items"]] == [4, 3, 2, 1]
    assert [each["note"] for each in recorded(own.installation, "acknowledgement")] == ["<b>Rolled back</b>", "Seen"]


def test_the_trail_is_exported_whole_and_starts_no_formula(show, officer, monkeypatch):
    monkeypatch.setattr("vigil.queries.trail._BATCH", 4)
    lines = [json.loads(line) for line in officer.get("/trail/export.jsonl?size=1").text.splitlines()]
    with show.installation.database.reading() as connection:
        assert [(each["hash"], each["body"]) for each in lines] == [
            (e.hash, e.body) for e in ledger.entries(connection)
        ]
    assert lines[-1]["description"] == "officer downloaded the audit trail."
    unworded = {each["kind"] for each in lines if each["description"].startswith("An entry of the kind")}
    assert unworded == {"from the future"}
    rows = list(csv.DictReader(io.StringIO(officer.get("/trail/export.csv").content.decode("utf-8-sig"))))
    assert [int(row["position"]) for row in rows] == list(range(1, len(lines) + 2))
    assert rows[show.ids["unknown"] - 1]["by"] == "'@a"
    assert "Size 1, 2" in words(officer.get(f"/trail/{show.ids['unknown']}"))


def test_the_openapi_document_types_every_answer_and_the_manual_lists_every_route(officer):
    document, manual = (
        officer.get(f"{API}/openapi.json").json(),
        (Path(__file__).parents[2] / "docs/api.md").read_text(),
    )
    listed = set(re.findall(r"`(GET|POST) (\S+)`", manual))
    operations = {
        (verb.upper(), path): each for path, verbs in document["paths"].items() for verb, each in verbs.items()
    }
    assert {(verb, API + path) for verb, path in listed} == set(operations)
    for operation in operations.values():
        (answer,) = (each for status, each in operation["responses"].items() if status.startswith("2"))
        assert all(content["schema"] for content in answer["content"].values())
        assert "422" not in operation["responses"]


def test_what_an_earlier_release_stored_is_shown(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/1.tar.xz") as archive:
        archive.extractall(tmp_path / "home", filter="data")
    client = logged_in(create_app(empty_site(tmp_path)), "engineer")
    rows = client.get(f"{API}/audits").json()["items"]
    assert sorted(row["verdict"] for row in rows) == ["fail", "pass", "pass"]
    for row in rows:
        assert "Read with these caveats" in words(client.get(f"/audits/{row['audit']}"))
        assert "Went wrong" in words(client.get(f"/audits/{row['audit']}/cases"))
        assert "What a version must show" in words(client.get(f"/models/{row['model']}/plans/1"))
    ward = next(row["audit"] for row in rows if row["model"] == "ward")
    assert "new" in {case["status"] for case in client.get(f"{API}/audits/{ward}/cases").json()["cases"]["items"]}


def test_every_kind_of_exhibit_is_drawn(show, officer, monkeypatch):
    view, axis = audits.audit_view(show.installation, show.ids["unsigned"]), Axis(label="An axis")
    bars = (
        Bar(label="Flattery", events=3, trials=12, control_events=1, control_trials=10),
        Bar(label="x", events=0, trials=0),
    )
    exhibits = (
        Bars(title="By attack", series="Broke", bars=bars),
        Scatter(title="Two scores", x=axis, y=axis, points=(Point(x=1, y=2, label="<b>a point"),)),
    )
    measurement = view.dossier.measurements["robustness"].model_copy(update={"exhibits": exhibits})
    dossier = view.dossier.model_copy(update={"measurements": {"robustness": measurement}})
    monkeypatch.setattr(audits, "_attached", lambda *_: dossier)
    page = words(officer.get(f"/audits/{show.ids['unsigned']}"))
    assert "Flattery 3 of 12 (25%) 1 of 10 (10%) x – –" in page
    assert "<b>a point" in page
