"""Every page in a real browser: by axe-core, on a phone, by keyboard, and with and without JavaScript."""

import json
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from flows.pipeline.observer import Observer, Recorder
from tests.support import drafts
from tests.support.browser import NARROW, WIDE, accessibility_faults, chromium
from tests.support.dossiers import skip_drawing
from tests.support.portal import PASSWORD, empty_site, logged_in, session_secret
from tests.support.showcase import (
    EMPTY_PAGES,
    copy_of,
    every_page,
    inventory_pages,
    labelling_pages,
    served,
    showcase_folder,  # noqa: F401
)
from tests.support.world import World
from vigil.accounts import invite
from vigil.portal.app import create_app

PATIENCE = 60_000


@pytest.fixture(scope="module")
def show(showcase_folder, tmp_path_factory):  # noqa: F811
    return copy_of(showcase_folder, tmp_path_factory.mktemp("browser"))


@pytest.fixture(scope="module")
def begun(tmp_path_factory, development_keys):
    world = World(tmp_path_factory.mktemp("labelling"), development_keys)
    with pytest.MonkeyPatch.context() as patch:
        skip_drawing(patch)
        return create_app(world.installation), labelling_pages(world)


@pytest.fixture(scope="module")
def browser(show, begun):  # after them, as building them runs an event loop
    with chromium() as browser:
        yield browser


@contextmanager
def visiting(browser, app, role="officer", **options):
    with served(app) as address, browser.new_context(base_url=address, viewport=WIDE, **options) as context:
        context.add_cookies(
            [{"name": "vigil_session", "value": session_secret(app.state.installation, role), "url": address}]
        )
        context.set_default_timeout(PATIENCE)
        page, trouble = context.new_page(), []
        page.on("request", lambda request: request.url.startswith(address) or trouble.append(request.url))
        page.on("console", lambda message: "Content Security" in message.text and trouble.append(message.text))
        page.on("pageerror", trouble.append)
        yield page
        assert trouble == []


def faults(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.set_viewport_size(NARROW)
    too_wide = page.evaluate("document.documentElement.scrollWidth") > NARROW["width"]
    page.set_viewport_size(WIDE)
    return accessibility_faults(page) + ["it is wider than a phone"] * too_wide


def faults_of(page, addresses):
    return {name: found for name, address in addresses.items() if page.goto(address) and (found := faults(page))}


def test_axe_finds_no_fault_on_any_page(browser, show):
    with visiting(browser, show.app) as page:
        assert faults_of(page, every_page(show)) == {}
        signed = show.installation.vault.read(show.installation.history("biopsy").current_copy(show.ids["pass"]))
        for data, heading in ((signed, "The file is verified"), (signed[:-500], "Do not rely on this file")):
            page.goto("/verify")
            page.get_by_label("Dossier").set_input_files(
                {"name": "a.pdf", "mimeType": "application/pdf", "buffer": data}
            )
            page.get_by_role("button", name="Verify").click()
            page.get_by_role("heading", name=heading).wait_for()
            assert faults(page) == []


def test_nor_in_an_empty_installation(browser, tmp_path):
    installation = empty_site(tmp_path)
    invitation = invite(installation, "new", "The new officer", "officer", "admin")
    with visiting(browser, create_app(installation), "admin") as page:
        assert faults_of(page, EMPTY_PAGES | {"accounts": "/admin/accounts", "one": "/admin/accounts/admin"}) == {}
        page.context.clear_cookies()
        assert faults_of(page, {"invitation": invitation, "login": "/login"}) == {}
        page.evaluate("document.querySelector('label').remove()")
        assert any("label" in fault for fault in accessibility_faults(page)), "axe does look"


def test_an_alert_is_acknowledged_by_keyboard_without_javascript(browser, show):
    with visiting(browser, show.app, java_script_enabled=False) as page:
        page.goto("/alerts/2")
        links = page.locator("main a:visible").count()
        for key in ("Tab", "Enter", *["Tab"] * links, "Tab"):  # skip to the content, and pass its links
            page.keyboard.press(key)
        expect(page.get_by_label("Note")).to_be_focused()
        page.keyboard.type("Withdrawn today")
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text("The alert is acknowledged", timeout=PATIENCE)


def test_the_labelling_pages_have_no_fault_and_a_reply_is_labelled_by_keyboard_without_javascript(browser, begun):
    app, pages = begun
    with visiting(browser, app) as page:
        assert faults_of(page, pages) == {}
    with visiting(browser, app, java_script_enabled=False) as page:
        page.goto(pages["label"])
        links = page.locator("main .crumbs a").count()
        for key in ("Tab", "Enter", *["Tab"] * links, "Tab", "ArrowDown"):
            page.keyboard.press(key)
        expect(page.get_by_label("Faulty.")).to_be_checked()
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("Reply 2 is saved.", timeout=PATIENCE)
        expect(page.get_by_role("heading", level=1)).to_have_text("Reply 3 of 10")


def test_an_export_takes_the_filters_as_chosen_and_enter_only_applies_them(browser, show):
    with visiting(browser, show.app, java_script_enabled=False) as page:
        page.goto("/trail")
        page.get_by_label("Kind").select_option("decision")
        with page.expect_download() as download:
            page.get_by_role("button", name="Export as JSON Lines").click()
        assert {json.loads(line)["kind"] for line in download.value.path().read_text().splitlines()} == {"decision"}
        page.get_by_label("Version").press("Enter")
        page.wait_for_url("**/trail?*kind=decision*")


def test_the_inventory_has_no_fault_and_is_kept_by_keyboard_without_javascript(browser, show):
    pages = inventory_pages(show)
    with visiting(browser, show.app) as page:
        assert faults_of(page, pages) == {}
    with visiting(browser, show.app, java_script_enabled=False) as page:
        page.goto("/inventory")
        for key in ("Tab", "Enter", "Tab", "Enter", "Tab", *"Scribe", "Enter"):  # skip to the content, and unfold
            page.keyboard.press(key)
        page.wait_for_url("**/inventory/Scribe/edit")
        for key in ("Tab", "Enter", "Tab", "Tab", "Tab", *"Acme", "Enter"):  # past the two links back
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text("That is saved", timeout=PATIENCE)
        expect(page.get_by_role("definition").first).to_have_text("Acme")


def test_progress_moves_by_itself(browser, show):
    with visiting(browser, show.app) as page:
        page.goto(f"/audits/{show.ids['running']}")
        expect(page.get_by_role("progressbar")).to_have_attribute("value", "40")
        recorder = Recorder(show.installation, show.ids["running"], Observer())
        recorder.stage("Measure privacy", lambda: recorder.progress(7, 9))
        expect(page.get_by_role("progressbar")).to_have_attribute("value", "7", timeout=PATIENCE)
        expect(page.get_by_role("status")).to_have_text("Now: Measure privacy")


def test_a_plan_is_written_by_keyboard_without_javascript_and_axe_finds_no_fault(browser, tmp_path, monkeypatch):
    drafts.check_in_this_process(monkeypatch)
    app = create_app(empty_site(tmp_path))
    client = logged_in(app, "officer")
    with visiting(browser, app, java_script_enabled=False) as page:
        page.goto("/drafts/new")
        page.get_by_label("Name").focus()
        for text in ("sepsis", "Flags sepsis.", "", "We use", "A risk"):
            page.keyboard.type(text)
            page.keyboard.press("Tab")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        draft = urlsplit(page.url).path.removesuffix("/table")
        with page.expect_navigation():
            page.get_by_role("button", name="Only monitor it").press("Enter")
        page.get_by_label("Extract's column of outcomes").press_sequentially("sepsis")
        page.get_by_label("Threshold").press_sequentially("0.3")
        page.get_by_label("Remove").first.press("Space")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        drafts.checked(client, draft)
        with page.expect_navigation():
            page.get_by_role("link", name="Review and submit").press("Enter")
        page.get_by_label("Username").press_sequentially("officer")
        page.get_by_label("Password").press_sequentially(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Awaiting approval")).to_be_visible(timeout=PATIENCE)

    tested = drafts.mapped(client, "tested")
    drafts.save(client, f"{tested}/limits", {"value-1": "90"})
    drafts.checked(client, tested)
    addresses = ["/drafts", "/drafts/new", "/drafts/upload", f"{draft}/monitoring", f"{draft}/review"]
    addresses += [f"{tested}/{step}" for step in ("model", "table", "columns", "limits", "files")]
    with visiting(browser, app) as page:
        assert faults_of(page, {each: each for each in addresses}) == {}
