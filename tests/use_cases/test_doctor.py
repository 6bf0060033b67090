"""`vigil doctor` against real services, up and down. Prefect's part is in tests/cli, where its server is."""

import re
import shutil
import socket
import sqlite3
from collections import namedtuple
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from compliance.records.events import Seal
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.schema import REVISION
from flows.alerts import incidents
from flows.pipeline import keys
from tests.support.authorities import issue, timestamp_authority
from tests.support.endpoint import serving
from tests.support.identity_provider import identity_provider
from tests.support.packages import installed
from tests.support.portal import empty_site
from tests.support.processes import ROOT, free_port
from tests.support.service import mail_sink
from tests.support.world import quiz_plan
from vigil import system_libraries
from vigil.doctor import examine, machine
from vigil.doctor.findings import Visit, attempt

NOTICE = outbox.Notice("A title", "A body")


@pytest.fixture(autouse=True)
def no_sandbox(monkeypatch):
    """Starting one takes longer than all the other checks. The command's own test does."""

    async def missing():
        return "bubblewrap is not installed"

    monkeypatch.setattr("flows.audits.agent_audit.sandbox.sandbox_problem", missing)


@pytest.fixture
def doctor(tmp_path):
    def run(*, test_alert=False, **settings):
        environment = {"VIGIL_HOME": str(tmp_path / "home")}
        environment |= {f"VIGIL_{name.upper()}": str(value) for name, value in settings.items()}
        found = examine(environment, seconds=60, test_alert=test_alert)
        said = {subject: f"{each.status}: {each.detail} {each.remedy or ''}" for subject, each in found}
        assert "canary" not in str(said)
        assert "broke off" not in str(said)
        return said

    return run


def says(line, status, *words):
    return line.startswith(f"{status}: ") and all(each in line for each in words)


def problems(found):
    return {subject for subject, line in found.items() if line.startswith("problem")}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def file_a_dossier(installation):
    stored = installation.vault.put("ward/1.pdf", b"%PDF")
    with installation.database.writing() as connection:
        Seal(audit="1", at=now(), dossier=stored, evidence=stored).append(connection, "ward")


def test_a_new_installation_has_no_problem_and_is_not_made(doctor, tmp_path):
    found = doctor()
    assert problems(found) == set()
    assert says(found["home"], "warning", "does not exist yet")
    assert says(found["alerts"], "warning", "nobody is told")
    assert says(found["bubblewrap"], "warning", "not installed")
    assert not {"timestamps", "mail", "single sign-on", "work pool"} & found.keys()
    assert contents(tmp_path) == {}


def test_a_used_home_is_read_and_left_as_it_was(doctor, world):
    file_a_dossier(world.installation)
    world.installation.keep(b"a file")
    world.biopsy("1", content=b"a model")
    world.installation.database.engine.dispose()
    before = contents(world.folder)
    found = doctor()
    assert contents(world.folder) == before
    assert says(found["database"], "ok", "SQLite", REVISION)
    assert says(found["workspace"], "ok", "written, read and erased")
    assert says(found["registry"], "ok", "1 version.")
    assert says(found["vault"], "warning", "only its permissions")
    assert says(found["certificate"], "warning", "development")
    assert says(doctor(vault_url=world.folder / "other")["vault"], "problem", "1.pdf is missing")


@pytest.mark.parametrize(("revision", "status", "words"), [("0001", "warning", "Back"), ("9999", "problem", "Upgrade")])
def test_a_database_of_another_revision_is_neither_migrated_nor_read(doctor, tmp_path, revision, status, words):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(f"CREATE TABLE vigil_revision AS SELECT '{revision}' AS version_num")
    before = contents(tmp_path)
    found = doctor(database_url=f"sqlite:///{tmp_path}/old.db")
    assert says(found["database"], status, words)
    assert says(found["plans"], "warning", "Not checked")
    assert contents(tmp_path) == before


def test_postgres_empty_in_use_and_misnamed(doctor, tmp_path, postgres, postgres_url):
    for _ in range(2):
        assert says(doctor(database_url=postgres_url)["database"], "warning", "none of vigil's tables")
    empty_site(tmp_path, database_url=postgres_url).database.engine.dispose()
    found = doctor(database_url=postgres_url, field_database_url=postgres_url)
    assert says(found["database"], "ok", "Postgres", REVISION)
    assert says(found["field database"], "ok")
    assert says(doctor(database_url=f"{postgres}/absent")["database"], "problem", "no database of that name")
    stranger = postgres_url.replace("vigil@", "canary:canary@")
    assert says(doctor(database_url=stranger)["database"], "problem", "refused the user")


def test_buckets_with_and_without_object_lock_are_left_empty(doctor, minio, s3_bucket):
    locked, plain, versioned = s3_bucket(True), s3_bucket(False), s3_bucket(False)
    minio.put_bucket_versioning(Bucket=versioned.split("/")[2], VersioningConfiguration={"Status": "Enabled"})
    found = doctor(vault_url=locked, workspace_url=versioned)
    assert says(found["vault"], "ok", "Object Lock", "3,653 days")
    assert says(found["workspace"], "ok")
    assert says(doctor(vault_url=locked, retention_days=1)["vault"], "warning", "1 day.")
    found = doctor(vault_url=plain, workspace_url=locked)
    assert says(found["vault"], "warning", "no Object Lock, and keeps no versions")
    assert says(found["workspace"], "warning", "has Object Lock")
    found = doctor(vault_url=versioned, workspace_url=f"{versioned}/inside")
    assert says(found["vault"], "warning", "no Object Lock, and keeps versions")
    assert says(found["workspace"], "problem", "overlaps")
    for url in (locked, plain, versioned):
        assert not {"Versions", "DeleteMarkers"} & minio.list_object_versions(Bucket=url.split("/")[2]).keys()


def test_an_absent_bucket_and_a_wrong_key(doctor, s3_bucket, monkeypatch):
    assert says(doctor(vault_url="s3://absent/vigil")["vault"], "problem", "Create the bucket")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "canary")
    assert says(doctor(vault_url=s3_bucket(True))["vault"], "problem", "AWS_SECRET_ACCESS_KEY")


def test_mlflow(doctor, mlflow_url):
    assert says(doctor(registry_url=f"mlflow+{mlflow_url}")["registry"], "ok", "MLflow lists")


def test_with_everything_down_each_thing_is_named_and_no_secret(doctor, monkeypatch):
    gone = f"canary:canary@127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{gone.partition('@')[2]}")
    found = doctor(
        database_url=f"postgresql://{gone}/vigil",
        field_database_url=f"postgresql://{gone}/field",
        vault_url="s3://dossiers/vigil",
        workspace_url="s3://canary:canary@scratch/vigil",
        registry_url=f"mlflow+http://{gone}",
        alert_urls=f"json://{gone}/ canary",
        escalation_urls="canary://canary",
        timestamp_url=f"http://{gone}/",
        seal_pkcs12="/absent.p12",
        seal_password="canary",
        mail_url=f"json://{gone}",
        oidc_issuer=f"http://{gone}",
        oidc_client_id="vigil",
        public_url="https://vigil.example.org",
        deployment="vigil-audit/workers",
        retention_days="ever",
        idle_minutes="canary",
        remind_hours="-1",
        test_alert=True,
    )
    assert problems(found) == {
        *("database", "vault", "workspace", "registry", "work pool", "certificate", "timestamps"),
        *("alert address 1", "alert address 2", "escalation address 1", "mail", "single sign-on", "values"),
        "field database",
    }
    assert says(found["values"], "problem", "VIGIL_RETENTION_DAYS", "VIGIL_IDLE_MINUTES", "VIGIL_REMIND_HOURS")
    assert all(says(found[subject], "warning", "Not checked") for subject in ("alerts", "monitoring", "plans"))
    assert says(found["Pango"], "ok", "Version 1.")


@pytest.mark.parametrize("url", ["me:canary@host/vigil", "mlflow:canary", "s3:/canary"])
def test_a_mistyped_url_is_not_taken_for_a_folder(doctor, url):
    assert problems(doctor(vault_url=url, workspace_url=url, registry_url=url)) == {"vault", "workspace", "registry"}


def test_a_check_that_hangs_or_breaks_is_a_problem():
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.create_connection(silent.getsockname()) as line:
        assert attempt(lambda _: line.recv(1), Visit(None, 0.05)).detail == "No answer within 0.05 seconds."
    broken = attempt(lambda _: int("canary"), Visit(None, 60))
    assert (broken.status, broken.detail) == ("problem", "The check broke off with ValueError.")


def test_a_home_that_is_a_file_or_nearly_full(doctor, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert says(doctor(home=tmp_path / "file/home")["home"], "problem", "not a folder")
    for megabytes, status in ((1024, "warning"), (100, "problem")):
        usage = namedtuple("Usage", "free")(megabytes << 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=usage: usage)
        assert says(doctor()["home"], status, "GB free")


def test_an_alert_is_sent_only_when_asked_for_and_those_that_wait_go_on_waiting(doctor, world):
    with mail_sink() as sink:
        assert says(doctor(alert_urls=sink.address())["alerts"], "ok")
        with world.installation.database.writing() as connection:
            outbox.raise_once(connection, "key", "ward", NOTICE)
        found = doctor(alert_urls=sink.address())
        assert says(found["alerts"], "problem", "1 alert did not reach every address")
        assert says(found["alert address 1"], "ok", "Nothing was sent")
        assert sink.received == []
        assert says(doctor(alert_urls=sink.address(), test_alert=True)["alert address 1"], "ok", "was sent")
    assert [message["Subject"] for message in sink.received] == ["vigil: a test alert"]
    assert [alert.delivered_at for alert in world.alerts()] == [None]


def test_a_lasting_trouble_of_the_service(doctor, world):
    incidents.report(world.installation, "registry", NOTICE)
    assert says(doctor()["monitoring"], "problem", "registry")


@pytest.mark.parametrize(
    ("days", "status", "words"), [(365, "ok", "valid until"), (9, "warning", "expires on"), (-1, "problem", "expired")]
)
def test_the_operators_certificate(doctor, tmp_path, days, status, words):
    file = issue("Seal", days=(-30, days)).export(tmp_path / "seal.p12", "canary")
    assert says(doctor(seal_pkcs12=file, seal_password="canary")["certificate"], status, words)
    assert not (tmp_path / "home").exists()


def test_a_timestamp_authority_before_and_after_it_is_trusted(doctor, world):
    root = issue("Time root", ca=True)
    with timestamp_authority(world.folder, issue("Time", root, timestamping=True)) as authority:
        assert says(doctor(timestamp_url=authority.url)["timestamps"], "warning", "does not trust")
        (file := world.folder / "root.pem").write_bytes(root.certificate.public_bytes(Encoding.PEM))
        keys.trust(world.installation, file, timestamps=True, by="the test")
        assert says(doctor(timestamp_url=authority.url)["timestamps"], "ok")


def test_mail_and_single_sign_on(doctor):
    mail = {"mail_url": "mailtos://canary:canary@127.0.0.1:9?from=vigil@example.org"}
    found = doctor(**mail, oidc_client_secret="canary")
    assert says(found["mail"], "problem", "VIGIL_PUBLIC_URL")
    assert says(found["single sign-on"], "warning", "It is off")
    with identity_provider("unused") as issuer:
        found = doctor(**mail, oidc_issuer=issuer, oidc_client_id="vigil", public_url="https://vigil.example.org")
    assert says(found["mail"], "ok")
    assert says(found["single sign-on"], "ok")


def test_a_plan_needs_its_frozen_files_and_its_approved_code(doctor, world):
    with serving(lambda _: "B") as endpoint:
        with installed(world.folder):
            plan = quiz_plan(endpoint.url)
            world.approve(plan | {"audits": plan["audits"] | {"own": {}}})
            assert says(doctor()["ward, plan"], "ok")
            assert says(doctor(workspace_url=world.folder / "other")["ward, plan"], "problem", "lacks a file")
        assert says(doctor()["ward, plan"], "problem", "ward-checks 1.0")
        with installed(world.folder, ("twenty", "twelve")):
            assert says(doctor()["ward, plan"], "problem", "ward-checks 1.0")


def test_a_plans_endpoint_and_its_key(doctor, world, monkeypatch):
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url, endpoints=[{"url": endpoint.url, "api_key_env": "VIGIL_WARD_KEY"}]))
        assert says(doctor()["ward, endpoint 1"], "problem", "VIGIL_WARD_KEY")
        monkeypatch.setenv("VIGIL_WARD_KEY", "canary-canary")
        found = doctor(ward_key="canary-canary")
    assert says(found["ward, endpoint 1"], "ok", "answers")
    assert says(found["variables"], "ok")
    assert [each.body for each in endpoint.requests] == [None], "the model is asked nothing"
    assert says(doctor()["ward, endpoint 1"], "warning", "could not be reached")


def test_a_missing_library(doctor, monkeypatch):
    monkeypatch.setattr(machine.sys, "platform", "linux")
    monkeypatch.setattr(system_libraries, "OPENMP", system_libraries.Library("absent", "vigil-absent", 1, ""))
    assert says(doctor()["OpenMP"], "warning", "libgomp1")


def test_a_mistyped_variable_gets_the_nearest_name(doctor):
    line = doctor(alert_url="json://canary", colour="canary")["variables"]
    assert says(line, "warning", "For VIGIL_ALERT_URL, did you mean VIGIL_ALERT_URLS?", "Unset VIGIL_COLOUR,")


def test_no_variable_is_read_or_named_that_the_settings_lack():
    packages = ("vigil", "flows", "compliance", "registry", "evidence")
    sources = (path.read_text() for package in packages for path in (ROOT / package).rglob("*.py"))
    named = {name for source in sources for name in re.findall(r'"(VIGIL_\w*[A-Z\d])"', source)}
    assert named - machine.VARIABLES == {"VIGIL_TEST_DATA"}
