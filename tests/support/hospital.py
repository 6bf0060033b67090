"""A hospital that has one command, for its first account, and then only a browser without JavaScript."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from evidence.stores.database import now
from tests.support.browser import WIDE, accessibility_faults
from tests.support.portal import PASSWORD
from tests.support.processes import free_port
from tests.support.service import vigil_serving

MODEL, VERSION = "sepsis-alert", "2026.1"
PATIENCE = 240


def cases(rows, skill, seed):
    """A vendor's scores with their outcomes. With a `skill` of 0 the score says nothing."""
    random = np.random.default_rng(seed)
    ill = random.random(rows) < 0.3
    risk = (0.2 + skill * ill + random.normal(0, 0.12, rows)).clip(0.01, 0.99).round(3)
    return pd.DataFrame(
        {"id": [f"C{seed}-{n:05}" for n in range(rows)], "risk": risk, "sepsis": np.where(ill, "yes", "no")}
    )


class Person:
    """Someone at a keyboard, who reaches every control by Tab."""

    def __init__(self, page, username):
        self.page, self.username = page, username

    def reach(self, control):
        control.wait_for()
        focused = control.and_(self.page.locator(":focus"))
        for _ in range(150):
            if focused.count():
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {control}")

    def press(self, name, role="button"):
        self.reach(self.page.get_by_role(role, name=name).first)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")
        assert not self.page.get_by_role("alert").count(), self.page.get_by_role("alert").inner_text()

    def follow(self, name):
        self.press(name, "link")

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).filter(visible=True).first

    def type(self, label, text):
        """In a list, typing chooses."""
        self.reach(self.field(label))
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.type(text)

    def tick(self, label):
        self.reach(self.page.get_by_role("radio").first)
        for key in ("Space", *["ArrowDown"] * 5):
            if not self.field(label).is_checked():
                self.page.keyboard.press(key)
        expect(self.field(label)).to_be_checked()

    def choose(self, label, file):
        self.reach(self.field(label))
        self.field(label).set_input_files(file)

    def sign(self, button="Sign", labels=("Username", "Password")):
        for label, text in zip(labels, (self.username, PASSWORD), strict=True):
            self.type(label, text)
        self.press(re.compile(f"^{button}$"))

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)

    def waits_for(self, text):
        deadline = time.monotonic() + PATIENCE
        while not re.search(text, said := self.page.locator("main").inner_text()):
            assert time.monotonic() < deadline, said
            time.sleep(2)
            self.page.reload()


class Hospital:
    def __init__(self, browser, folder, **settings):
        self.browser, self.folder, self.port = browser, folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings |= {"VIGIL_HOME": str(folder / "home"), "VIGIL_PUBLIC_URL": self.url}
        self.environment = settings
        self.past = folder / "past cases.csv"
        cases(400, 0.5, 0).to_csv(self.past, index=False)

    @contextmanager
    def serving(self):
        with vigil_serving(self, port=self.port) as service:
            yield service

    def the_one_command(self):
        command = [sys.executable, "-m", "vigil", "account", "add", "it", "--name", "The admin", "--role", "admin"]
        done = subprocess.run(command, env=os.environ | self.environment, capture_output=True, text=True, check=True)
        self.invitation, self.voucher = (re.search(r"http://\S+", said)[0] for said in (done.stdout, done.stderr))

    def joins(self, username, link):
        context = self.browser.new_context(base_url=self.url, viewport=WIDE, java_script_enabled=False)
        context.set_default_timeout(60_000)
        person = Person(context.new_page(), username)
        person.page.goto(link)
        for label in ("New password", "New password again"):
            person.type(label, PASSWORD)
        person.press("Set the password")
        if "/login" in person.page.url:
            person.sign("Log in")
        return person

    def has_no_fault(self, person):
        """axe-core needs JavaScript, so the page is opened once more."""
        with self.browser.new_context(storage_state=person.page.context.storage_state()) as context:
            page = context.new_page()
            page.goto(person.page.url)
            assert accessibility_faults(page) == []

    def sets_up_accounts(self, mailed_link=None):
        self.admin = admin = self.joins("it", self.invitation)
        admin.follow("Accounts")
        admin.type("Full name", "The officer")
        admin.type("Username", "quality")
        admin.page.get_by_label("Role").select_option("officer")
        admin.type("E-mail", "quality@example.org" if mailed_link else "")
        admin.press("Add the account")
        self.officer = self.joins(
            "quality", mailed_link() if mailed_link else admin.field("One-time link").input_value()
        )
        self.officer.sees("You can only read until an officer confirms")
        self.officer.page.goto(self.voucher)
        self.has_no_fault(self.officer)
        self.officer.sign("Confirm my account")

    def approves_the_draft(self):
        self.admin.waits_for("Submit for approval")
        self.admin.sign()
        self.officer.follow("Approvals")
        self.officer.follow(MODEL)
        self.officer.tick("Approved.")
        self.officer.sign()

    def opens_the_model(self, person):
        person.page.goto("/")
        person.follow(re.compile(f"^{MODEL}$"))

    def hands_in(self):
        """First a file with a bad row."""
        admin, scores = self.admin, pd.read_csv(self.past, dtype=str)[["id", "risk"]]
        scores.to_csv(good := self.folder / "vendor.csv", index=False)
        scores.assign(risk=scores.risk.mask(scores.index == 3, "high")).to_csv(
            bad := self.folder / "first try.csv", index=False
        )
        self.opens_the_model(admin)
        admin.follow("Hand in a version")
        admin.type("Version", VERSION)
        admin.type("What changed", "As delivered.")
        admin.type("Column of scores", "risk")
        admin.choose("File of predictions", bad)
        admin.page.get_by_role("button", name="Hand it in").press("Enter")
        admin.sees("first try.csv, line 5, column `risk`")
        expect(admin.field("What changed")).to_have_value("As delivered.")
        admin.choose("File of predictions", good)
        admin.press("Hand it in")
        admin.sees("Handed in by The admin")

    def signs_the_dossier(self, version=VERSION):
        """And gives the signed file."""
        officer = self.officer
        officer.page.goto(f"/models/{MODEL}/versions/{version}")
        officer.waits_for("Cleared for release|Awaits signature")
        officer.follow("See the audit and its dossier")
        officer.follow("Sign the dossier")
        officer.tick("Approved.")
        officer.sign()
        signed = self.folder / f"dossier {version}.pdf"
        signed.write_bytes(officer.page.request.get(f"{officer.page.url.partition('#')[0]}/dossier").body())
        return signed

    def verifies(self, dossier):
        self.officer.follow("Verify")
        self.officer.choose("Dossier", dossier)
        self.officer.press("Verify")
        self.officer.sees(re.compile("The file is verified.*Pass.*The officer approved the dossier", re.DOTALL))

    def goes_live(self, version=VERSION):
        officer = self.officer
        officer.page.goto(f"/models/{MODEL}/versions/{version}")
        officer.follow("Record go-live")
        officer.sees("Cleared for release")
        officer.sign()
        officer.sees("Go-live signed by The officer (quality)")

    def uploads_an_extract(self):
        """In which the score has stopped telling the ill from the well."""
        officer, rows = self.officer, cases(3000, 0, 1)
        rows["time"] = [f"{now() - timedelta(days=1 + n % 60):%Y-%m-%d} 10:00" for n in range(len(rows))]
        rows.to_csv(extract := self.folder / "extract.csv", index=False)
        officer.follow("Upload an extract")
        officer.choose("The extract", extract)
        officer.press("Upload")
        officer.sees(re.compile(r"Took batch 1.*New predictions\s*3,000", re.DOTALL))
        self.has_no_fault(officer)

    def closes_the_case(self):
        officer, title = self.officer, re.compile(f"{MODEL} version {VERSION}.*use should stop")
        officer.follow("Alerts")
        officer.waits_for(title)
        officer.follow(title)
        officer.type("Note", "The vendor has been called.")
        officer.press("Acknowledge")
        officer.follow("Case 1:")  # which a stop rule opens
        officer.type("What happened", "An update broke the feed of lactate.")
        officer.press("Record an assessment")
        officer.type("What was done", "The alert is switched off.")
        officer.press("Record an action")
        officer.type("Why nothing more is needed", "It is out of use.")
        officer.sign("Close the case")
        officer.sees("Reopen the case")

    def withdraws(self, version=VERSION):
        officer = self.officer
        officer.page.goto(f"/models/{MODEL}/versions/{version}")
        officer.follow("Record withdrawal")
        officer.sign()
        officer.sees("Withdrawal signed by The officer (quality)")
