"""From a new version in MLflow to a signed dossier, with every part real and nobody at a terminal."""

import os
import re
import sys
from urllib.request import urlopen

import pytest
from cryptography.fernet import Fernet

from evidence.stores import ledger
from tests.support import wdbc
from tests.support.browser import chromium
from tests.support.pdf_tools import pdfsig
from tests.support.portal import PASSWORD, person
from tests.support.processes import free_port, server, wait_for
from tests.support.service import mail_sink, text_of, vigil_serving
from tests.support.world import BIOPSY_PLAN, TRAIN

SECRET = "shared with mlflow"


@pytest.fixture
def registry_url(tmp_path, monkeypatch):
    """An MLflow server that may call loopback, and holds no other test's models."""
    home, port = tmp_path / "mlflow", free_port()
    home.mkdir()
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", f"sqlite:///{home}/mlflow.db", "--artifacts-destination", str(home / "artifacts")),
    ]
    webhooks = {
        "MLFLOW_WEBHOOK_CACHE_TTL": "0",  # or it remembers for a minute that there was none
        "MLFLOW_WEBHOOK_ALLOW_PRIVATE_IPS": "true",
        "MLFLOW_WEBHOOK_ALLOWED_SCHEMES": "http",
        "MLFLOW_WEBHOOK_SECRET_ENCRYPTION_KEY": Fernet.generate_key().decode(),
    }
    environment = os.environ | webhooks | {"HOME": str(home), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with server(command, port, home / "server.log", cwd=home, env=environment):
        url = f"http://127.0.0.1:{port}"
        urlopen(f"{url}/health", timeout=120).close()
        for name, value in (webhooks | {"MLFLOW_TRACKING_URI": url}).items():
            monkeypatch.setenv(name, value)  # the client checks a webhook's address too
        yield url


def register(model):
    import mlflow

    with mlflow.start_run():
        mlflow.sklearn.log_model(model, name="m", registered_model_name="biopsy", pip_requirements=[])


def download(page, path):
    with page.expect_download() as started:
        page.get_by_role("link", name="Download the dossier").click()
    started.value.save_as(path)
    return path


def sign_and_acknowledge(page, link, folder):
    page.goto(link)
    page.get_by_label("Username").fill("officer")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(link)
    page.get_by_role("heading", name="Verdict: fail").wait_for()
    assert "sensitivity" in page.inner_text("main").lower()
    sealed = download(page, folder / "sealed.pdf")

    page.get_by_role("link", name="Sign the dossier").click()
    page.locator("input[name=meaning][value=rejected]").check()
    page.get_by_label("Statement").fill("It misses too many cancers.")
    page.get_by_label("Username").fill("officer")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Password").press("Enter")
    page.locator("#signatures").get_by_text("The officer").wait_for()
    signed = download(page, folder / "signed.pdf")

    page.locator("main a[href^='/alerts/']").first.click()
    page.get_by_label("Note").fill("Version 2 will not be released.")
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_role("button", name="Acknowledge").wait_for(state="detached")
    return sealed, signed


def test_an_officer_hears_of_a_regression_reads_signs_and_acknowledges(world, registry_url, prefect_url, vigil):
    from mlflow import MlflowClient

    def filed():
        return len(world.installation.history("biopsy").seals)

    client = MlflowClient(registry_url, registry_url)
    world.approve(BIOPSY_PLAN)
    person(world.installation, "officer")
    register(wdbc.baseline(TRAIN))  # no webhook tells of this one
    with mail_sink() as mail:
        world.configure(registry_url=f"mlflow+{registry_url}", alert_urls=mail.address(), webhook_secret=SECRET)
        # After the first poll, only a webhook can bring another in time.
        with vigil_serving(world, "--every", "3600", PREFECT_API_URL=prefect_url.url) as served:
            client.create_webhook("vigil", f"{served.url}/hooks/mlflow", ["model_version.created"], secret=SECRET)
            wait_for(filed, "the version that polling finds", 300)
            register(wdbc.regressed(TRAIN))
            wait_for(lambda: mail.received and filed() == 2, "the e-mail and the dossier", 300)
            link = re.search(r"Read the audit: (\S+)", text_of(mail.received[0]))[1]
            with chromium() as browser:
                page = browser.new_page()
                page.set_default_timeout(120_000)
                sealed, signed = sign_and_acknowledge(page, link, world.folder)
            served.process.terminate()
            assert served.process.wait(60) == 0

    assert [message["Subject"] for message in mail.received] == ["vigil: biopsy version 2: fail"]
    assert [client.get_model_version("biopsy", each).tags["vigil.verdict"] for each in "12"] == ["pass", "fail"]
    (alert,) = world.alerts()
    assert (link, alert.acknowledged_by) == (f"{served.url}/audits/{alert.audit}", "officer")
    assert alert.raised_at <= alert.delivered_at <= alert.acknowledged_at
    assert signed.read_bytes().startswith(sealed.read_bytes())
    said = pdfsig(signed)
    assert (said.count("Signature is Valid"), said.count("Total document signed")) == (2, 1), said
    verified = vigil("verify", signed)
    assert (verified.code, "The officer" in verified.out) == (0, True), verified
    assert vigil("ledger", "verify").code == 0
    with world.installation.database.reading() as connection:
        assert {"login", "download", "signature", "acknowledgement"} <= {e.kind for e in ledger.entries(connection)}
