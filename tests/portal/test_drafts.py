"""Writing a plan in the portal and through the API."""

import io
import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Source, sha256
from evidence.stores import ledger
from tests.support.drafts import (
    MODEL,
    TABLE,
    begun,
    check_in_this_process,
    checked,
    completed,
    mapped,
    patients,
    save,
    shown,
    signed,
)
from tests.support.portal import PASSWORD, empty_site, logged_in, person, with_token, words
from vigil.drafts import checking, editing, store, submitting
from vigil.drafts.content import as_yaml
from vigil.plans import proposals
from vigil.plans.approve import check_plan, freeze
from vigil.plans.design import assume, review
from vigil.portal.app import create_app
from vigil.portal.drafting import FILES_LIMIT

MONITOR_ONLY = "model: m\nintended_use: x\nmonitoring: {criteria: [{metric: field.alert_rate, at_most: 0.3}]}\n"
CHAT = """
model: {model}
intended_use: Answers questions.
endpoints: [{{url: "https://models.example.org/v1", temperature: null, parameters: {{top_p: 0.9}}, {more}}}]
audits: {{privacy: {{}}}}
criteria: [{{metric: privacy.leak_rate, at_most: 0.5}}]
"""
RICH = """
model: rich
intended_use: "Line one.\\nLine two: “quoted”, # and null"
revision: "1.10"
data:
  test: ../elsewhere/cases.csv
  label: sepsis
  positive: yes
  id: case_id
  patient: mrn
  subgroups: [sex]
  not_features: [risk]
  scores: any
  threshold: 0.5
  max_uses: 7
audits: {performance: {}}
criteria:
  - {id: C1, metric: performance.sensitivity, at_least: 0.5, judge_on: estimate, rationale: "Two\\nlines"}
  - {metric: performance.specificity, at_least: 0.5, each: sex, action: warn}
modifications: [{id: M1, description: Re-train, criteria: [C1]}]
monitoring:
  retention: 3 years
  known_labels: {sex: [F, M]}
  criteria: [{metric: field.alert_rate, at_most: 0.6, action: stop}]
release: {signature: true}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(empty_site(tmp_path_factory.mktemp("drafts")))


@pytest.fixture(scope="module")
def site(app):
    return app.state.installation


@pytest.fixture(scope="module")
def lead(app):
    return logged_in(app, "officer")


@pytest.fixture(autouse=True)
def _quick_and_tidy(request, site, monkeypatch):
    if "real_process" not in request.node.name:
        check_in_this_process(monkeypatch)
    yield
    for draft in store.every_draft(site):
        editing.discard(site, person(site, "admin"), draft.id)


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(checking, "result", lambda *_: None)


def keys(client, draft):
    return yaml.load(client.get(f"{draft}/plan.yaml").text, yaml.BaseLoader)


def uploaded(client, text, **files):
    sent = [("plan", ("my plan.yaml", text.encode())), *(("files", each) for each in files.items())]
    return client.post("/drafts/upload", files=sent)


def draft_of(answer):
    assert answer.status_code == 303, answer.text
    return answer.headers["location"].rpartition("/")[0]


def accept(site, answer):
    assert answer.status_code == 303, answer.text
    person(site, "officer", "second")
    return proposals.accept(site, answer.headers["location"].split("/")[-1], username="second", password=PASSWORD)


def approved_at_a_terminal(site, path):
    person(site, "engineer"), person(site, "officer", "second")
    draft = freeze(site, check_plan(path), "engineer")
    proposal = proposals.submit(site, draft, (), username="engineer", password=PASSWORD)
    return proposals.accept(site, proposal.id, username="second", password=PASSWORD)


def test_a_plan_from_the_forms_is_the_terminals_plan_with_a_real_process(lead, site, tmp_path):
    draft = begun(lead, "sepsis")
    assert "PATIENT-00004" in lead.get(f"{draft}/table").text
    save(lead, f"{draft}/table", {"data.label": "sepsis", "score": "risk"})
    form = shown(lead.get(f"{draft}/columns"))
    assert (form["data.positive"], form["data.patient"], form["data.threshold"]) == (["yes"], ["mrn"], [""])
    save(lead, f"{draft}/columns", {"data.threshold": "0.45", "data.id": "case_id", "data.subgroups": "sex"})
    added = {"new-metric": "performance.npv", "new-value": "0.8", "new-each": "sex"}
    save(lead, f"{draft}/limits", {"value-1": "0.8", "expected-1": "0.85", "remove-3": "true"} | added)
    save(lead, f"{draft}/monitoring", {"monitoring.columns.time": "Scored at", "rows": "600", "remove-3": "true"})

    (tmp_path / "plan.yaml").write_bytes(lead.get(f"{draft}/plan.yaml").content)
    (tmp_path / "past cases.csv").write_bytes(TABLE)
    at_the_terminal = check_plan(tmp_path / "plan.yaml")
    design = review(at_the_terminal, site.history("sepsis"), assume(["performance.sensitivity=0.85"], rows=600))
    limits, monitoring = (words(checked(lead, draft, step)) for step in ("limits", "monitoring"))
    for page, powers in ((limits, design.power[:3]), (monitoring, design.power[3:])):
        cards = page.split("Remove Power ")[1:]
        assert [card.partition(" False-pass")[0] for card in cards] == [each.cells[1] for each in powers]
    assert design.warnings
    for warning in (*at_the_terminal.warnings, *design.warnings):  # pages give a metric's title for its name
        assert [part for part in re.split(r"`?(?:performance|field)\.\w+`?", warning) if part not in limits] == []

    assert signed(lead, draft, password="wrong").status_code == 400
    assert not site.is_kept(sha256(TABLE))
    answer = signed(lead, draft)
    with pytest.raises(InputError, match="the author of a plan cannot approve it"):
        proposals.accept(site, answer.headers["location"].split("/")[-1], username="officer", password=PASSWORD)
    submitting.erase_approved(site)
    assert "it awaits approval" in words(lead.get("/drafts"))
    approval = accept(site, answer)
    assert site.kept(sha256(TABLE), "the table") == TABLE
    assert approval.digest == freeze(site, at_the_terminal, "anyone").digest
    plan = approval.plan
    assert [(each.metric, each.at_least, each.each) for each in plan.criteria] == [
        ("performance.sensitivity", 0.8, None),
        ("performance.specificity", 0.7, None),
        ("performance.npv", 0.8, "sex"),
    ]
    assert (plan.monitoring.columns.model_dump(), plan.monitoring.features) == (
        {"id": "case_id", "time": "Scored at", "score": "risk"},
        ("lactate",),
    )
    submitting.erase_approved(site)
    assert list(site.workspace.keys("drafts/")) == []


@pytest.mark.parametrize(
    ("task", "outcome", "columns", "metric"),
    [
        ("binary", {"data.label": "sepsis"}, {"data.scores": "probability", "data.threshold": "0.3"}, "auroc"),
        ("multiclass", {"data.label": "grade"}, {}, "sensitivity.severe"),
        ("ordinal", {"data.label": "grade"}, {"data.classes": "none\r\nmild\r\nsevere"}, "kappa"),
        ("multilabel", {"data.labels": ["effusion", "nodule"]}, {"data.threshold": "0.5"}, "specificity.nodule"),
        ("regression", {"data.label": "lactate"}, {"data.tolerance": "0.5"}, "within_tolerance"),
        ("survival", {"data.label": "sepsis", "data.time": "days"}, {"data.horizon": "365"}, "c_index_ipcw"),
    ],
)
def test_each_tabular_task_gives_a_plan_that_the_terminal_accepts(lead, tmp_path, task, outcome, columns, metric):
    table = patients().to_csv(index=False).encode()
    draft = begun(lead, task, table, **{"data.task": task, "role": "manufacturer"})
    save(lead, f"{draft}/table", outcome)
    if columns:  # which no table can tell
        assert lead.post(f"{draft}/columns", data=shown(lead.get(f"{draft}/columns"))).status_code == 400
    save(lead, f"{draft}/columns", columns)
    save(lead, f"{draft}/limits", {"value-2": "0.2", "value-3": "0.2"} if task == "survival" else {})  # few cases
    assert save(lead, f"{draft}/monitoring") == f"{draft}/review"

    (tmp_path / "plan.yaml").write_bytes(lead.get(f"{draft}/plan.yaml").content)
    (tmp_path / "past cases.csv").write_bytes(table)
    plan = check_plan(tmp_path / "plan.yaml").plan
    assert plan.data.task == task
    assert {f"performance.{metric}", f"field.{metric}"} <= {each.metric for each in plan.every_criterion}


def test_a_model_without_a_table_is_only_monitored_and_its_examples_are_never_submitted_unseen(lead, site):
    draft = begun(lead, "unseen", table=None)
    assert lead.post(f"{draft}/without-table").headers["location"] == f"{draft}/monitoring"
    refused = lead.post(f"{draft}/review", data={"username": "officer", "password": PASSWORD})
    assert "Monitoring: this step still holds blanks or examples" in words(refused, 400)
    form = shown(lead.get(f"{draft}/monitoring")) | {"monitoring.label": "Sepsis"}
    assert "Threshold: no value is given" in words(lead.post(f"{draft}/monitoring", data=form), 400)
    save(lead, f"{draft}/monitoring", {"monitoring.label": "Sepsis", "monitoring.threshold": "0.2"})

    plan = accept(site, signed(lead, draft)).plan
    assert (plan.monitors_only, plan.monitoring.threshold, plan.monitoring.label) == (True, 0.2, "Sepsis")
    again = lead.post("/drafts/new", data=MODEL | {"model": " unseen "})
    assert "a model of this name has an approved plan" in words(again, 400)
    assert shown(again)["intended_use"] == [MODEL["intended_use"]]


def test_an_amendment_changes_what_was_changed_and_nothing_else(lead, site):
    first = accept(site, signed(lead, draft_of(uploaded(lead, RICH, **{"cases.csv": TABLE}))))
    assert first.files == {"file:../elsewhere/cases.csv": sha256(TABLE)}
    draft = draft_of(lead.post("/models/rich/amendment"))
    assert draft_of(lead.post("/models/rich/amendment")) == draft
    for step in ("model", "table", "columns", "limits", "monitoring"):
        save(lead, f"{draft}/{step}")
    assert shown(checked(lead, draft))["digest"] == [first.digest]

    save(lead, f"{draft}/limits", {"value-1": "0.4"})
    save(lead, f"{draft}/columns", {"data.patient": "", "data.not_features": ["mrn", "risk"]})
    stale = {"digest": first.digest, "reason": "Fewer misses are feared."}
    assert "has changed since this page was drawn" in words(signed(lead, draft, **stale), 400)
    assert "an amendment needs one" in words(signed(lead, draft), 400)
    second = accept(site, signed(lead, draft, reason=stale["reason"]))
    expected = json.loads(first.text)
    expected["criteria"][0]["at_least"] = 0.4
    expected["data"] |= {"patient": None, "not_features": ["mrn", "risk"]}
    expected["monitoring"]["patient"] = None
    assert (json.loads(second.text), second.files, second.reason) == (expected, first.files, stale["reason"])


@pytest.mark.parametrize("path", ["{secret}", "../../../../../../../..{secret}"])
def test_a_path_in_a_plan_is_never_opened(lead, tmp_path, path):
    (secret := tmp_path / "other.csv").write_bytes(TABLE)
    draft = draft_of(uploaded(lead, RICH.replace("../elsewhere/cases.csv", path.format(secret=secret))))

    assert "no file of this name was uploaded with the plan" in words(checked(lead, draft))
    assert "PATIENT-" not in lead.get(f"{draft}/table").text + lead.get(f"{draft}/columns").text


def test_nor_is_a_path_in_a_table(lead, tmp_path):
    table = patients().assign(image=str(tmp_path / "scan.png")).to_csv(index=False).encode()
    draft = draft_of(uploaded(lead, RICH.replace("max_uses: 7", "input: image"), **{"cases.csv": table}))

    assert "this table names a file for each case, and those are not uploaded" in words(checked(lead, draft))


def test_two_paths_are_not_taken_for_one_upload(lead):
    draft = draft_of(uploaded(lead, RICH.replace("max_uses: 7", "train: old/cases.csv"), **{"cases.csv": TABLE}))

    assert "an upload has no folder to tell them apart" in words(checked(lead, draft))


@pytest.mark.parametrize(
    "key",
    [
        "api_key_env: MODEL_KEY",
        "token_file: /run/token",
        "headers_env: {X-Key: MODEL_KEY}",
        "proxy_env: MODEL_PROXY",
        "oauth: {token_url: 'https://login.example.org/token', client_id: a, client_secret_env: MODEL_KEY}",
    ],
)
def test_an_upload_cannot_name_a_secret_of_the_server(lead, key):
    refusal = words(uploaded(lead, CHAT.format(model="chat", more=key)), 400)

    assert f"my plan.yaml, line 4 (endpoints[1].{key.partition(':')[0]}): an uploaded plan cannot choose" in refusal


def test_an_amendment_that_would_give_a_rare_count_away_is_refused(lead, site, tmp_path):
    def table(ill):
        cases = patients()
        return pd.concat([cases[cases.sepsis == "no"], cases[cases.sepsis == "yes"][:ill]]).to_csv(index=False)

    plan = {"model": "rare", "intended_use": "Flags.", "audits": {"performance": {}}}
    plan["data"] = {"test": "cases.csv", "label": "sepsis", "positive": "yes", "threshold": 0.5, "id": "case_id"}
    plan["criteria"] = [{"metric": "performance.specificity", "at_least": 0.5}]
    (tmp_path / "plan.yaml").write_text(yaml.dump(plan))
    (tmp_path / "cases.csv").write_text(table(7))
    approved_at_a_terminal(site, tmp_path / "plan.yaml")
    draft = draft_of(lead.post("/models/rare/amendment"))
    lead.post(f"{draft}/upload", files={"table": ("cases.csv", table(60).encode())})
    save(lead, f"{draft}/table")
    save(lead, f"{draft}/columns", {"data.scores": "probability"})
    assert "dossiers would give their number" in words(checked(lead, draft))


def test_an_amendment_keeps_an_approved_secret_but_only_for_its_address(lead, site, tmp_path):
    (tmp_path / "plan.yaml").write_text(CHAT.format(model="assistant", more="api_key_env: MODEL_KEY"))
    first = approved_at_a_terminal(site, tmp_path / "plan.yaml")
    draft = draft_of(lead.post("/models/assistant/amendment"))
    assert save(lead, f"{draft}/model") == f"{draft}/limits"
    save(lead, f"{draft}/limits")
    moved = lead.get(f"{draft}/plan.yaml").content.replace(b"models.example", b"other.example")

    assert "cannot choose" in words(lead.post(f"{draft}/files", files={"plan": ("plan.yaml", moved)}), 400)
    second = accept(site, signed(lead, draft, reason="None."))
    assert (second.digest, second.exams) == (first.digest, first.exams)


@pytest.mark.usefixtures("unchecked")
def test_only_its_author_sees_a_draft_and_each_preview_is_logged(app, lead, site):
    draft = mapped(lead, "private")
    for other in (logged_in(app, "officer", "second"), admin := logged_in(app, "admin")):
        for page in ("table", "columns", "review", "plan.yaml"):
            assert other.get(f"{draft}/{page}").status_code == 404
        assert other.post(f"{draft}/model", data=MODEL | {"model": "theirs"}).status_code == 404
    assert logged_in(app, "officer", "second").post(f"{draft}/discard").status_code == 404

    with site.database.reading() as connection:
        entries = list(ledger.entries(connection, model="private"))
    assert [(each.kind, json.loads(each.body)["by"]) for each in entries] == [("table preview", "officer")] * 2
    assert "officer read the first rows" in words(lead.get("/trail?model=private"))
    assert "private" not in words(lead.get("/"))
    holders = [path for path in site.settings.home.rglob("*") if path.is_file() and b"PATIENT-0" in path.read_bytes()]
    assert {path.relative_to(site.settings.home).parts[0] for path in holders} == {"workspace"}

    assert "By The officer" in words(admin.get("/drafts"))
    assert admin.post(f"{draft}/discard").status_code == 303
    assert list(site.workspace.keys("drafts/")) == []


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (b"%PDF-1.7", "ward 4.csv: this is a PDF"),
        (b"", "ward 4.csv: expected a header and rows of data, found 0 rows"),
        (TABLE.partition(b"\n")[2], "ward 4.csv, line 1: this is not a row of column names"),
        (TABLE.replace(b"C00007", b'"C00007'), "ward 4.csv, line 9: a quote is out of place"),
        (TABLE.replace(b"lactate", "lactáte".encode("cp1252")), "“Encoding” on this form"),
    ],
    ids=["a PDF", "empty", "no header", "a bad row", "not Unicode"],
)
def test_a_table_that_cannot_be_read_is_refused_by_its_own_name_and_not_kept(lead, site, table, message):
    draft = begun(lead, "bad", table=None)
    answer = lead.post(f"{draft}/upload", files={"table": ("C:\\Exports\\ward 4.csv", table)})

    assert message in words(answer, 400)
    assert str(site.settings.home) not in answer.text
    assert list(site.workspace.keys(f"{draft[1:]}/files/")) == []


def _workbook(table):
    table.to_excel(file := io.BytesIO(), index=False, startrow=2)
    return file.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table.to_csv(sep=";").encode("utf-16"),
        lambda table: b"Sepsis audit\r\n\r\n" + table.to_csv(index=False).encode(),
        lambda table: table.to_parquet(),
        _workbook,
    ],
    ids=["index, semicolons and UTF-16", "a title", "Parquet", "Excel"],
)
def test_the_header_is_found_however_the_table_was_saved(lead, site, saved):
    table = patients(20)
    preview = store.latest(site, begun(lead, "saved", saved(table)).split("/")[-1]).preview

    assert (preview.columns, preview.rows, preview.first_rows[0][0]) == (tuple(table), 20, "C00000")


@pytest.mark.usefixtures("unchecked")
def test_a_refused_form_stays_filled_in_and_saves_nothing(lead):
    draft = begun(lead, "refused", TABLE.replace(b"C00007", b"C00006"))
    save(lead, f"{draft}/table", {"data.label": "sepsis", "score": "risk"})
    before = keys(lead, draft)
    for typed, message in (
        ({"data.threshold": "45%"}, "Threshold: this is not a plain number"),
        ({"data.threshold": "45"}, "a probability's “Threshold” lies from 0 to 1"),
        ({"data.threshold": "0.4", "data.id": "case_id"}, "past cases.csv, line 9, column `case_id`: this id is on an"),
    ):
        answer = lead.post(f"{draft}/columns", data=shown(lead.get(f"{draft}/columns")) | typed)
        assert message in words(answer, 400)
        assert shown(answer)["data.threshold"] == [typed["data.threshold"]]
    assert keys(lead, draft) == before

    save(lead, f"{draft}/columns", {"data.threshold": "0.4"})
    typed = {"value-2": "70%", "rationale-1": "Agreed <b>in</b> May", "new-metric": "performance.npv", "new-value": "1"}
    answer = lead.post(f"{draft}/limits", data=shown(lead.get(f"{draft}/limits")) | typed)
    assert "Limit 2: this is not a plain number" in words(answer, 400)
    assert [shown(answer)[name] for name in ("value-2", "rationale-1", "value-4")] == [
        ["70%"],
        ["Agreed <b>in</b> May"],
        ["1"],
    ]


def test_the_checks_fault_stands_beside_its_limit_and_bars_submission(lead):
    draft = completed(lead, "impossible")
    save(lead, f"{draft}/limits", {"value-2": "90"})

    page = words(checked(lead, draft, "limits"))
    assert "Remove Refused “Specificity” runs from 0 to 1. Write 90% as 0.90. 3." in page
    assert "Mend it under Limits" in words(checked(lead, draft))
    assert lead.post(f"{draft}/review", data={"username": "officer", "password": PASSWORD}).status_code == 400


def test_a_real_process_that_dies_is_reported_and_can_be_tried_again(lead, monkeypatch):
    monkeypatch.setattr(checking.sys, "executable", "false")
    draft = draft_of(uploaded(lead, MONITOR_ONLY))
    assert "The check did not finish" in words(checked(lead, draft))

    check_in_this_process(monkeypatch)
    lead.post(f"{draft}/check")
    assert "The plan can be approved" in words(checked(lead, draft))


def test_the_api_writes_the_same_plan_as_the_pages(app, lead):
    by_page, api = completed(lead, "alike"), with_token(app)
    draft = "/api/v1/drafts/" + api.post("/api/v1/drafts", json=MODEL | {"model": "alike"}).json()["id"]
    assert api.post(f"{draft}/steps/limits", json={}).json()["cause"] == "the step Table comes first"
    api.post(f"{draft}/table", files={"table": ("past cases.csv", TABLE)})
    for step, answers in {
        "table": {"data.label": "sepsis", "score": "risk"},
        "columns": {"data.threshold": 0.45, "data.id": "case_id", "data.subgroups": ["sex"]},
        "limits": {},
        "monitoring": {},
    }.items():
        asked = api.get(f"{draft}/steps/{step}").json()
        given = {each["key"]: each["value"] for each in asked["questions"]} | {"criteria": asked["criteria"]}
        answer = api.post(f"{draft}/steps/{step}", json=given | answers)
        assert answer.status_code == 200, answer.text

    assert answer.json()["pending"] == []
    assert keys(api, draft) == keys(lead, by_page)
    for odd in ({"criteria": "x"}, {"criteria": [7]}, {"criteria": asked["criteria"], "expected": [1]}):
        assert api.post(f"{draft}/steps/limits", json=odd).status_code == 400
    assert api.post(f"{draft}/discard").status_code == 200
    assert api.get(draft).status_code == 404


def test_a_stored_draft_says_its_format_and_a_later_one_is_not_misread(lead, site):
    draft = begun(lead, "stored", table=None)
    (key,) = site.workspace.keys(draft[1:])
    record = site.workspace.get(key)
    assert json.loads(record)["format"] == 1

    site.replace(key, record.replace(b'"format":1', b'"format":2'))
    assert "is a later release's" in unescape(lead.get(draft).text)
    assert lead.get("/drafts").status_code == 200
    site.replace(key, record)


@pytest.mark.parametrize(
    "text", ["null", "~", "no", "1.10", "“a”", "a: b", "- a", " a ", "a\u00a0#", "a\tb\n", "😀\x85", ""]
)
def test_any_text_is_read_back_as_it_was_written(text):
    content = {"title": text, "data": {"features": [text], "id": None}}

    assert parse_yaml(Source("plan.yaml", as_yaml(content).encode())).content == content


def test_a_plan_of_images_is_amended_with_the_files_that_were_approved(lead, site, tmp_path):
    table = patients(60).assign(image=[f"{n}.png" for n in range(60)])[["case_id", "image", "sepsis"]]
    for n, name in enumerate(table.image):
        Image.fromarray(np.random.default_rng(n).integers(0, 255, (8, 8), np.uint8)).save(tmp_path / name)
    table.to_csv(tmp_path / "cases.csv", index=False)
    data = "{test: cases.csv, label: sepsis, positive: yes, id: case_id, input: image}"
    criteria = "[{metric: performance.sensitivity, at_least: 0.5}]"
    (tmp_path / "plan.yaml").write_text(f"model: images\nintended_use: x\ndata: {data}\ncriteria: {criteria}\n")
    first = approved_at_a_terminal(site, tmp_path / "plan.yaml")

    draft = draft_of(lead.post("/models/images/amendment"))
    assert accept(site, signed(lead, draft, reason="None.")).digest == first.digest


def test_a_table_over_the_limit_is_refused_unread_on_its_own_form(lead):
    draft = begun(lead, "large", table=None)
    form = {"data": {"encoding": "windows-1250"}, "files": {"table": ("all years.csv", TABLE)}}
    answer = lead.post(f"{draft}/upload", **form, headers={"Content-Length": str(2 * FILES_LIMIT)})

    assert "all years.csv: the file is over the limit of 256 MB" in words(answer, 400)
    assert shown(answer)["encoding"] == ["windows-1250"]


def test_a_plan_for_a_model_of_the_inventory_joins_its_entry(lead):
    assert lead.post("/inventory", data={"name": "Fall Risk"}).status_code == 303
    assert 'href="/drafts/new?model=Fall+Risk"' in lead.get("/inventory/Fall Risk").text
    assert shown(lead.get("/drafts/new?model=Fall+Risk"))["model"] == ["Fall Risk"]

    refused = lead.post("/drafts/new", data=MODEL | {"model": "fall risk"})
    assert "the inventory has “Fall Risk”" in words(refused, 400)
    assert 'href="/inventory/Fall%20Risk"' in lead.get(f"{begun(lead, 'Fall Risk', table=None)}/model").text
    assert "List it there now" in words(lead.get(f"{begun(lead, 'unlisted', table=None)}/model"))


def test_a_new_table_leaves_the_keys_that_nobody_changed(lead, unchecked):
    plan = RICH.replace("max_uses: 7", "missing_values: []")
    draft = draft_of(uploaded(lead, plan, **{"cases.csv": TABLE}))
    before = keys(lead, draft)

    lead.post(f"{draft}/upload", files={"table": ("later.csv", TABLE)})
    for step in ("table", "columns"):
        save(lead, f"{draft}/{step}")

    assert keys(lead, draft)["data"] == before["data"] | {"test": "later.csv"}


def test_no_preview_is_shown_of_a_table_that_has_been_replaced(lead, unchecked):
    draft = begun(lead, "replaced")
    save(lead, f"{draft}/table", {"data.label": "sepsis"})

    lead.post(f"{draft}/files", files={"files": ("past cases.csv", TABLE.replace(b"PATIENT", b"PERSON"))})

    page = lead.get(f"{draft}/columns", follow_redirects=True)
    assert (page.url.path, "PATIENT" in page.text, "PERSON" in page.text) == (f"{draft}/table", False, True)


def test_an_uploaded_plan_cannot_begin_a_models_record_anew_in_other_capitals(lead, site, tmp_path, unchecked):
    (tmp_path / "plan.yaml").write_text(MONITOR_ONLY.replace("model: m", "model: triage"))
    approved_at_a_terminal(site, tmp_path / "plan.yaml")

    assert "the inventory has “triage”" in words(uploaded(lead, MONITOR_ONLY.replace("model: m", "model: Triage")), 400)


def test_the_api_leaves_what_an_answer_does_not_name(app, lead, unchecked):
    draft, client = draft_of(uploaded(lead, RICH, **{"cases.csv": TABLE})), with_token(app, "officer")
    before = keys(lead, draft)

    client.post(f"/api/v1{draft}/steps/model", json={"model": "rich", "intended_use": "New.", "role": "deployer"})
    client.post(f"/api/v1{draft}/steps/columns", json={"data.subgroups": []})

    del before["data"]["subgroups"]
    assert keys(lead, draft) == before | {"intended_use": "New.", "role": "deployer"}
