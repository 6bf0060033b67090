"""The inventory, through its pages and the API."""

import io
import re
from datetime import datetime, timedelta
from html import unescape

import pytest
from openpyxl import load_workbook

from evidence.stores import ledger
from evidence.stores.database import now
from tests.support.ledger_stories import tell
from tests.support.portal import empty_site, logged_in, person, with_token, words
from vigil.accounts.administration import disable
from vigil.portal.addresses import segment
from vigil.portal.app import create_app
from vigil.queries import inventory

TODAY = now().date()


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(empty_site(tmp_path_factory.mktemp("inventory")))


@pytest.fixture
def site(app, tmp_path):
    app.state.installation = empty_site(tmp_path)
    return app.state.installation


@pytest.fixture
def officer(app, site):
    return logged_in(app, "officer")


@pytest.fixture
def api(app, site):
    return with_token(app)


def form_in(page):
    """What a browser would send of the edit form."""
    html = page.text.partition('/edit">')[2]
    fields = dict(re.findall(r'<textarea[^>]* name="(\w+)"[^>]*>([^<]*)', html))
    fields |= dict(re.findall(r'<select[^>]* name="(\w+)"(?:(?!</select).)*?value="([^"]*)" selected', html, re.S))
    for tag in re.findall(r"<input[^>]*>", html):
        if "checkbox" not in tag or "checked" in tag:
            fields[re.search(r' name="(\w+)"', tag)[1]] = "".join(re.findall(r' value="([^"]*)"', tag))
    return {name: unescape(value).replace("\n", "\r\n") for name, value in fields.items()}


def fill(client, model, **changes):
    address = f"/inventory/{segment(model)}/edit"
    return client.post(address, data=form_in(client.get(address)) | changes)


def listed(client, model, **changes):
    assert client.post("/inventory", data={"name": model}).status_code == 303
    assert fill(client, model, **changes).status_code == 303


def entry(client, model):
    return client.get(f"/api/v1/inventory/{segment(model)}").json()


def concerns(client):
    return [(each["kind"], each["model"]) for each in client.get("/api/v1/overview").json()["concerns"]]


def test_a_model_with_a_plan_is_listed_unasked_and_one_without_joins_its_later_plan(site, officer):
    tell(site, "planned", "1:pass use:1")
    listed(officer, "scribe", vendor="Acme", used_in="Ward 4\r\nWard 5")
    assert re.search(
        "planned Plan 1, version 1 in use Not stated.* scribe No plan Acme", words(officer.get("/inventory"))
    )
    assert [row["model"] for row in officer.get("/api/v1/models").json()["items"]] == ["planned"]
    tell(site, "scribe", "1:pass")
    found = entry(officer, "scribe")
    assert (found["plan"], found["details"]["used_in"]) == (1, "Ward 4\nWard 5")
    assert officer.get("/api/v1/inventory").json()["total"] == 2
    assert "“scribe” is in the inventory already" in words(officer.post("/inventory", data={"name": " Scribe"}), 400)


def test_each_change_is_in_the_trail_with_who_made_it(officer, api):
    listed(officer, "scribe", risk_tier="high", note="Reviewed in March")
    change = {"revision": entry(api, "scribe")["revision"], "risk_tier": None, "vendor": "Acme"}
    assert api.post("/api/v1/inventory/scribe", json=change).json()["details"]["vendor"] == "Acme"
    assert fill(officer, "scribe").status_code == 303  # which changes nothing
    by_token, *others = (each["description"] for each in api.get("/api/v1/trail?model=scribe").json()["items"])
    assert re.fullmatch(
        r"engineer \(.*token.*\) changed the inventory: vendor to “Acme”; risk tier to blank\.", by_token
    )
    assert others == [
        "officer changed the inventory: risk tier to “high”. They wrote: Reviewed in March",
        "officer listed the model in the inventory.",
    ]


def test_a_review_needs_attention_from_the_day_after_it_is_due(site, officer, monkeypatch):
    tell(site, "planned", "1:pass")
    fill(officer, "planned", next_review=str(TODAY))
    listed(officer, "scribe", next_review=str(TODAY))
    today = now().replace(year=TODAY.year, month=TODAY.month, day=TODAY.day)
    monkeypatch.setattr(inventory, "now", lambda: today)
    assert concerns(officer) == []
    monkeypatch.setattr(inventory, "now", lambda: today + timedelta(days=1))
    assert sorted(concerns(officer)) == [("review", "planned"), ("review", "scribe")]
    assert 'href="/inventory/scribe"><b>scribe:</b> Its review was due' in officer.get("/").text
    assert "Review overdue" in words(officer.get("/models/planned"))
    fill(officer, "scribe", next_review=str(TODAY + timedelta(days=365)))
    assert concerns(officer) == [("review", "planned")]


def test_retiring_a_model_ends_its_reviews_unless_it_is_in_use(site, officer):
    for model, story in (("idle", "1:pass"), ("running", "1:pass use:1")):
        tell(site, model, story)
        fill(officer, model, next_review="2020-01-01", retired="yes")
    assert concerns(officer) == [("review", "running")]


def test_a_disabled_owner_needs_attention_and_cannot_be_named_anew(site, officer):
    person(site, "viewer", "kim"), person(site, "admin")
    listed(officer, "scribe", owner="kim")
    listed(officer, "other")
    assert concerns(officer) == []
    disable(site, "kim", by="admin")
    assert fill(officer, "scribe", vendor="Acme").status_code == 303
    assert (concerns(officer), entry(officer, "scribe")["details"]["owner"]) == ([("owner", "scribe")], "kim")
    assert "no enabled account has this username" in words(fill(officer, "other", owner="kim"), 400)
    fill(officer, "scribe", owner="officer")
    assert concerns(officer) == []


def test_a_colleagues_edit_made_meanwhile_is_kept_or_shown(app, officer):
    listed(officer, "scribe", purpose="Drafts\r\nnotes")
    stale, address = form_in(officer.get("/inventory/scribe/edit")), "/inventory/scribe/edit"
    fill(logged_in(app, "engineer"), "scribe", vendor="Theirs", risk_tier="high", purpose="Letters")

    assert officer.post(address, data=stale | {"used_in": "Ward 4"}).status_code == 303
    refused = officer.post(address, data=stale | {"vendor": "Ours", "note": "By the contract"})
    assert "engineer changed it meanwhile: vendor to “Theirs”" in words(refused, 409)
    assert entry(officer, "scribe")["details"]["vendor"] == "Theirs"

    assert officer.post(address, data=form_in(refused)).status_code == 303
    details = {name: value for name, value in entry(officer, "scribe")["details"].items() if value}
    assert details == {"vendor": "Ours", "risk_tier": "high", "used_in": "Ward 4", "purpose": "Letters"}
    assert "By the contract" in words(officer.get("/inventory/scribe"))


def test_the_api_refuses_a_stale_change_and_takes_a_repeated_one_once(api):
    revision = api.post("/api/v1/inventory", json={"model": "a/b"}).json()["revision"]

    def send(**change):
        return api.post("/api/v1/inventory/a~2Fb", json={"revision": revision} | change)

    first, again = send(vendor="Acme", note="New"), send(vendor="Acme", note="New")
    assert (first.status_code, first.json()) == (200, again.json())
    assert [send(vendor="Other").status_code, send(revision=1).status_code, send(colour="red").status_code] == [
        409,
        400,
        400,
    ]
    assert api.post("/api/v1/inventory/absent", json={"revision": 0}).status_code == 404


@pytest.mark.parametrize(
    ("field", "typed", "cause"),
    [
        ("next_review", "03/04/2027", "this is not a day"),
        ("next_review", "2027-02-30", "this is not a day"),
        ("next_review", "2207-03-04", "over 10 years ahead"),
        ("risk_tier", "severe", "there is no such tier"),
        ("used_in", "x" * 2001, "over the limit of 2,000 characters"),
    ],
)
def test_a_bad_detail_is_refused_with_the_form_still_filled_in(officer, field, typed, cause):
    listed(officer, "scribe")
    refused = fill(officer, "scribe", purpose="Drafts notes", **{field: typed})
    assert cause in words(refused, 400)
    assert (form_in(refused)["purpose"], entry(officer, "scribe")["details"]["purpose"]) == ("Drafts notes", None)


def test_the_spreadsheet_keeps_text_as_text_and_heeds_the_filters(officer):
    texts = {"vendor": '=HYPERLINK("x")', "purpose": "007", "regulatory_status": "#N/A", "used_in": "Zürich\uffff"}
    listed(officer, "+1", owner="officer", risk_tier="high", next_review="2020-02-03", **texts)
    listed(officer, "other")
    sheet = load_workbook(io.BytesIO(officer.get("/inventory.xlsx?risk_tier=high&size=1&page=2").content)).active
    head, row = sheet.iter_rows()
    assert {title.value: cell.value for title, cell in zip(head[:10], row, strict=False)} == {
        "Model": "+1",
        "Vendor": '=HYPERLINK("x")',
        "Purpose": "007",
        "Owner": "The officer (officer)",
        "Risk tier": "high",
        "Regulatory status": "#N/A",
        "Where it is used": "Zürich\ufffd",
        "Next review": datetime.fromisoformat("2020-02-03"),
        "Retired": "no",
        "Needs attention": "Its review was due on 3 February 2020.",
    }
    assert {cell.data_type for cell in row[:7]} == {"s"}
    assert "officer downloaded the inventory" in words(officer.get("/trail"))


def test_a_changed_entry_is_not_believed_and_hides_no_other(site, officer):
    listed(officer, "scribe", next_review="2020-01-01")
    listed(officer, "other", vendor="Acme")
    officer.get("/")
    with site.database.writing() as connection:
        connection.exec_driver_sql("DROP TRIGGER ledger_no_update")
        connection.exec_driver_sql("UPDATE ledger SET body = replace(body, '2020-01-01', '2030-01-01')")
        assert list(ledger.broken_links(connection))
    assert concerns(officer) == [("damaged", "scribe")]
    assert re.search("scribe Record damaged other No plan Acme", words(officer.get("/inventory")))
    assert "was changed" in words(officer.get("/inventory/scribe"), 500)
