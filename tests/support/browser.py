"""The system's Chromium, driven by Playwright and kept off the network."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.support.processes import ROOT

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
AXE = ROOT / ".tools/node_modules/axe-core/axe.min.js"

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


@contextmanager
def chromium():
    """A browser. Playwright runs an event loop in this thread until the block ends, so `asyncio.run` cannot."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def accessibility_faults(page):
    """What axe-core finds wrong with the open page, by WCAG 2.2 AA and its own best practices."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed")
    page.evaluate(AXE.read_text())  # the page's policy would refuse a script tag
    found = page.evaluate("axe.run({resultTypes: ['violations'], rules: {'target-size': {enabled: true}}})")
    return [f"{each['impact']}: {each['id']} at {each['nodes'][0]['html'][:150]}" for each in found["violations"]]
