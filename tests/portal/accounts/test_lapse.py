"""Typed text outlasts an ordinary lapse: the session runs out, its cookie stays, and the login takes a code."""

from urllib.parse import parse_qs, urlsplit

from lxml import html

from tests.portal.accounts.test_second_factor import PAGE, code_of, offered
from tests.support.drafts import check_in_this_process, mapped
from tests.support.portal import PASSWORD, empty_site, logged_in, submit
from tests.support.world import BIOPSY_PLAN
from vigil.portal.app import create_app


def form_with(page, name):
    [form] = [each for each in html.fromstring(page.text).forms if name in each.inputs]
    return form


def test_each_form_comes_back_filled_in(world, later, monkeypatch):
    check_in_this_process(monkeypatch)
    world.approve(BIOPSY_PLAN)
    client = logged_in(create_app(empty_site(world.folder, require_second_factor=True)), "officer")
    key = offered(client)
    assert submit(client, PAGE, password=PASSWORD, code=code_of(key)).status_code == 303
    draft = mapped(client, "sepsis")
    del client.headers["X-CSRF-Token"]
    forms = {
        "/drafts/new": {"model": "falls", "intended_use": "Flags <falls> & more.", "role": "deployer"},
        f"{draft}/columns": {"data.threshold": "0,3", "data.reference_standard": "By chart review."},
        f"{draft}/limits": {"value-1": "0.61", "rationale-1": "As agreed.", "new-value": "0.2"},
        "/models/biopsy/hand-in": {"version": "3.1", "change": "Retrained.", "more": "simulated: true"},
        "/inventory/biopsy/edit": {"vendor": "Acme", "note": "Reviewed.", "next_review": "2031-01-01"},
    }
    for address, typed in forms.items():
        form = form_with(client.get(address), next(iter(typed)))
        files = {"predictions": ("p.csv", b"0.5\n" * 50_000)} if form.get("enctype") else None
        later(days=1)

        sent = client.post(form.action or address, data=dict(form.form_values()) | typed, files=files)

        assert client.cookies["vigil_session"]
        back = parse_qs(urlsplit(sent.headers["location"]).query)["next"][0]
        client.cookies.delete("vigil_session")  # the test client would not replace the one that it was given
        login = submit(client, "/login", username="officer", password=PASSWORD, code=code_of(key), next=back)
        fields = form_with(client.get(login.headers["location"]), next(iter(typed))).fields
        assert {name: fields[name] for name in typed} == typed, address
