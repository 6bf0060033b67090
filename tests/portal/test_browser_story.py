"""From an empty installation to a closed case, in Chromium and against a real `vigil serve`."""

import re

import pytest
import yaml

from tests.support.authorities import loopback_tls
from tests.support.browser import chromium
from tests.support.hospital import MODEL, PATIENCE, VERSION, Hospital
from tests.support.processes import wait_for
from tests.support.service import kill_with_children, mail_sink, text_of

PLAN = {
    "model": MODEL,
    "intended_use": "Flags sepsis for the ward's nurses.",
    "role": "deployer",
    "data": {
        "test": "past cases.csv",
        "id": "id",
        "label": "sepsis",
        "positive": "yes",
        "threshold": 0.45,
        "not_features": ["risk"],
    },
    "audits": {"performance": {}},
    "criteria": [{"metric": "performance.sensitivity", "at_least": 0.5}],
    "release": {"signature": True, "alias": "cleared"},
    "monitoring": {
        "columns": {"score": "risk"},
        "outcomes_within": "14 days",
        "criteria": [{"metric": "field.sensitivity", "at_least": 0.5, "action": "stop"}],
    },
}


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


def writes_a_plan(hospital):
    admin = hospital.admin
    admin.follow("Models")
    admin.follow("Add a model")
    admin.type("Name", MODEL)
    admin.type("Intended use", PLAN["intended_use"])
    admin.field("Your organisation's role").select_option("deployer")
    admin.field("What the model predicts").select_option("binary")
    admin.press("Save and continue")
    admin.choose("Table", hospital.past)
    admin.press("Upload")
    admin.field("Outcome").select_option("sepsis")
    admin.field("The model's score").select_option("risk")
    admin.press("Save and continue")
    admin.type("Threshold", "0.45")
    admin.field("Case id").select_option("id")
    for _ in ("columns", "limits", "monitoring"):
        admin.press("Save and continue")


def test_a_hospital_needs_no_command_after_its_first_account(browser, tmp_path):
    hospital = Hospital(browser, tmp_path)
    hospital.the_one_command()
    with hospital.serving():
        hospital.sets_up_accounts()
        writes_a_plan(hospital)
        hospital.approves_the_draft()
        hospital.hands_in()
        hospital.verifies(hospital.signs_the_dossier())
        hospital.goes_live()
        hospital.uploads_an_extract()
        hospital.officer.press("Audit these days")
        hospital.closes_the_case()
        hospital.withdraws()


@pytest.mark.acceptance
def test_nor_on_postgres_and_s3_with_mlflow_and_mail_over_tls(browser, tmp_path, postgres_url, s3_bucket, mlflow_url):
    from mlflow import MlflowClient

    def aliases():
        return {alias: str(version) for alias, version in mlflow.get_registered_model(MODEL).aliases.items()}

    def mailed(pattern):
        found = (re.search(pattern, f"{each['Subject']} {text_of(each)}") for each in mail.received)
        return next((each[0] for each in found if each), None)

    mlflow, (tls, certificate) = MlflowClient(mlflow_url, mlflow_url), loopback_tls(tmp_path)
    (plan := tmp_path / "plan.yaml").write_text(yaml.safe_dump(PLAN))
    with mail_sink(tls) as mail:
        stores = {"VIGIL_DATABASE_URL": postgres_url, "VIGIL_REGISTRY_URL": f"mlflow+{mlflow_url}"}
        stores |= {"VIGIL_VAULT_URL": s3_bucket(locked=True), "VIGIL_WORKSPACE_URL": s3_bucket(locked=False)}
        mails = {"VIGIL_ALERT_URLS": mail.address(), "VIGIL_MAIL_URL": mail.address(None)}
        hospital = Hospital(browser, tmp_path, **stores, **mails, SSL_CERT_FILE=str(certificate))
        hospital.the_one_command()
        with hospital.serving() as service:
            hospital.sets_up_accounts(lambda: mailed(r"http\S+/invitations/\S+"))
            hospital.admin.page.goto("/drafts/upload")
            hospital.admin.choose("Plan", plan)
            hospital.admin.choose("Files that the plan names", hospital.past)
            hospital.admin.press("Upload")
            hospital.approves_the_draft()
            hospital.hands_in()
            kill_with_children(service.process)
        with hospital.serving():
            hospital.verifies(hospital.signs_the_dossier())
            hospital.goes_live()
            hospital.uploads_an_extract()
        with hospital.serving():  # whose schedule finds the extract, unasked
            hospital.closes_the_case()
            wait_for(lambda: mailed(f"{MODEL} version {VERSION}.*use should stop"), "the alert's e-mail", PATIENCE)
            hospital.withdraws()

            run = mlflow.create_run("0").info
            mlflow.log_artifact(run.run_id, tmp_path / "vendor.csv")
            mlflow.create_registered_model(MODEL)
            tags = {"vigil.predictions": "vendor.csv", "vigil.predictions.score": "risk"}
            mlflow.create_model_version(MODEL, run.artifact_uri, run_id=run.run_id, tags=tags)
            hospital.officer.page.goto(f"/models/{MODEL}")
            hospital.officer.waits_for("Awaits signature")
            assert aliases() == {}
            hospital.signs_the_dossier("1")
            hospital.goes_live("1")
            assert aliases() == {"cleared": "1"}
            hospital.withdraws("1")
            assert aliases() == {}
    in_the_home = (each.read_bytes() for each in (tmp_path / "home").rglob("*") if each.is_file())
    assert not any(re.search(rb"C[01]-00007", data) for data in in_the_home), "no upload is left outside the bucket"
