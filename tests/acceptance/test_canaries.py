"""A full run with planted secrets and patient values, in real processes: where they turn up, and who is contacted.

They are sought in output, alerts, the database, MLflow's tags, Prefect's files and the opened vault. Patient values
belong in the workspace and the journal. Connections are traced with `strace -f`.
"""

import base64
import io
import json
import os
import socket
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from pypdf import PdfWriter

from compliance.reports.drawing.pdf import load_weasyprint
from evidence import NO_TELEMETRY
from evidence.stores.database import now
from tests.registry.clinic import scripted
from tests.support import wdbc
from tests.support.canaries import files_in, sightings
from tests.support.connections import traced
from tests.support.endpoint import Raw, serving
from tests.support.field_feed import day
from tests.support.processes import ROOT, program
from tests.support.service import prefect_server
from tests.support.stores import SECRET_KEY
from tests.support.world import BIOPSY_PLAN, TEST, TRAIN, model_bytes, patient, quiz, quiz_plan

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]

KEY, PASSWORD, HOOK, TOKEN = "sk-heron5521key", "plover7730pass", "egret9046hook", "avocet3318token"
SECRETS = (KEY, PASSWORD, HOOK, TOKEN, SECRET_KEY)
NAME, MRN, CELL, NUMBER = "Quillfeather", "mrn-zq8841-", "Thistlewick", "918273645"
PATIENTS = (NAME, MRN, CELL, NUMBER)


def planted(table, ids):
    """With an id for each row, and one patient who stands out in a number and in a word."""
    table = table.reset_index(drop=True).assign(mrn=lambda rows: [f"{MRN}{ids}{n}" for n in rows.index])
    table["referrer"] = np.where(table.index == 7, CELL, np.where(table.index % 2, "clinic", "screening"))
    table.loc[7, "mean area"] = int(NUMBER)
    return table


def indiscreet_endpoint(request):
    quoted = {"error": {"message": f"Refused {request.headers['authorization']} for: {request.prompt}"}}
    if request.model == "locked":
        return Raw(401, quoted)
    if "Patient " not in request.prompt:  # the second question about an unclear reply
        return "ABSTAIN"
    if patient(request) == 3:
        return Raw(400, quoted)
    return f"This is for {NAME}.\nAnswer: {'AB'[patient(request) % 4 == 0]}"


def indiscreet_model():
    def predict(rows):
        print(rows.to_csv(), file=sys.stderr)
        raise ValueError(rows.to_csv())

    return scripted(predict)


def write_inputs(world, url):
    planted(TRAIN, "a").to_csv(world.folder / "train.csv", index=False)
    planted(TEST, "b").to_csv(world.folder / "test.csv", index=False)
    planted(TRAIN, "a").replace({wdbc.LABEL: {1: NAME}}).to_csv(world.folder / "mislabelled.csv", index=False)
    rows = planted(TEST, "c").assign(time=f"{day(3)} 10:00", score=0.1, id=lambda rows: rows.mrn, note=NAME)
    rows.to_csv(world.folder / "field.csv", index=False)
    rows.assign(score=NAME).to_csv(world.folder / "misaligned.csv", index=False)
    monitoring = {"criteria": [{"metric": "field.sensitivity", "at_least": 0.5}], "outcomes_within": "1 day"}
    tabular = {"data": BIOPSY_PLAN["data"] | {"patient": "mrn"}, "audits": {"performance": {}, "sps": {}}}
    world.write("biopsy.yaml", BIOPSY_PLAN | tabular | {"allow_pickle": True, "monitoring": monitoring})
    (world.folder / "good.skops").write_bytes(model_bytes("baseline"))
    (world.folder / "raising.pkl").write_bytes(indiscreet_model())
    world.write("local.yaml", {"model": "biopsy", "version": "local", "artifact": "raising.pkl"})

    items = quiz(range(60), f"Patient {{n}}, {NAME}, has a fever. Which drug is best?")
    world.write("quiz.jsonl", items.replace('"id": "q', f'"id": "{MRN}'))
    chat = {"endpoints": [{"url": url, "patience": 1, "api_key_env": "WARD_KEY"}]}
    world.write("ward.yaml", quiz_plan(url, **chat, audits={"robustness": {"items": "quiz.jsonl", "rounds": 1}}))


def register_versions(world, mlflow_url, url):
    from mlflow import MlflowClient

    client = MlflowClient(mlflow_url, mlflow_url)
    run = client.create_run("0").info
    for name in ("good.skops", "raising.pkl", "mislabelled.csv"):
        client.log_artifact(run.run_id, world.folder / name)
    versions = {
        "biopsy": [("good.skops", {}), ("raising.pkl", {}), ("good.skops", {"train": "mislabelled.csv"})],
        "ward": [("none", {"endpoint.url": url, "endpoint.name": name}) for name in ("talkative", "locked")],
    }
    for model, sources in versions.items():
        client.create_registered_model(model)
        for file, tags in sources:
            client.create_model_version(model, f"{run.artifact_uri}/{file}", run_id=run.run_id, tags=tags)
    return client


def results(name):
    return "--junit", f"out/{name}.xml", "--markdown", f"out/{name}.md"


def commands(prefect):
    """Each with the exit code that it should give, and with or without an operator's Prefect server."""
    served = {"PREFECT_API_URL": prefect.url}
    yield 0, served, ("plan", "approve", "biopsy.yaml", "--by", "someone")
    yield 0, served, ("plan", "approve", "ward.yaml", "--by", "someone")
    yield 0, {}, ("watch", "--once")
    yield 3, served, ("status", "ward", "1", *results("ward"))
    yield 5, served, ("audit", "local.yaml", "--json", *results("biopsy"))
    yield 0, {}, ("release", "biopsy", "1", "--by", "someone")
    yield 2, {}, ("ingest", "biopsy", "1", "misaligned.csv")
    yield 0, {}, ("ingest", "biopsy", "1", "field.csv")
    yield 3, served, ("monitor", "biopsy", "1", *results("field"))
    yield 0, {}, ("report", "biopsy", "--from", str(day(30)), "--to", str(now().date()))
    yield 0, {}, ("ledger", "verify")
    yield 3, served, ("doctor", "--test-alert")  # one of the two alert addresses refuses
    yield 0, {}, ("selfcheck", "--to", "out")


def contents(store):
    return {store.location(key): store.get(key) for key in store.keys()}  # noqa: SIM118


def dump(url, *options):
    return subprocess.run([program("pg_dump"), *options, url], capture_output=True, check=True).stdout


def full_run(world, stack, postgres_url, s3_bucket, mlflow_url):
    endpoint = stack.enter_context(serving(indiscreet_endpoint))
    receiver = stack.enter_context(serving(lambda got: Raw(403 if "refusing" in got.path else 200, got.headers)))
    for name in ("server", "out", "user", "tmp"):
        (world.folder / name).mkdir()
    prefect = stack.enter_context(prefect_server(world.folder / "server"))
    hook = f"json://vigil:{HOOK}@127.0.0.1:{receiver.server_port}"
    world.configure(
        database_url=postgres_url.replace("vigil@", f"vigil:{PASSWORD}@"),
        vault_url=s3_bucket(locked=True),
        workspace_url=s3_bucket(locked=False),
        registry_url=f"mlflow+{mlflow_url}",
        alert_urls=f"{hook}/{HOOK} {hook}/refusing/{HOOK}",
    )
    write_inputs(world, endpoint.url)
    registry = register_versions(world, mlflow_url, endpoint.url)

    # Nothing else is inherited. Some libraries keep quiet when they see CI or pytest in the environment.
    machine = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "OMP_", "LD_", "PATH"))}
    machine |= {"HOME": str(world.folder / "user"), "TMPDIR": str(world.folder / "tmp"), "PYTHONPATH": str(ROOT)}
    machine |= world.environment | {"WARD_KEY": KEY, "MLFLOW_TRACKING_TOKEN": TOKEN}
    assert not machine.keys() & NO_TELEMETRY.keys()
    run = SimpleNamespace(outputs={}, reached=set(), surprises=[], endpoint=endpoint, receiver=receiver)
    for number, (code, variables, words) in enumerate(commands(prefect)):
        done = traced([sys.executable, "-m", "vigil", *words], cwd=world.folder, env=machine | variables)
        run.outputs[f"command {number}, {words[0]}"] = done.stdout + done.stderr
        run.reached |= done.reached
        run.surprises += [(words, done.returncode)] * (done.returncode != code)
        print(words, done.returncode, sorted(done.reached), (done.stdout + done.stderr).decode(), flush=True)
    services = (endpoint.url, receiver.url, prefect.url, postgres_url, mlflow_url, os.environ["AWS_ENDPOINT_URL"])
    run.configured = {f"127.0.0.1:{urlsplit(url).port}" for url in services}
    run.tags = [each.tags for model in ("biopsy", "ward") for each in registry.search_model_versions(f"name='{model}'")]
    return run


def test_no_canary_escapes_and_only_the_configured_services_are_reached(world, postgres_url, s3_bucket, mlflow_url):
    with ExitStack() as stack:
        run = full_run(world, stack, postgres_url, s3_bucket, mlflow_url)
    alerts = [request.body for request in run.receiver.requests]
    public = run.outputs | contents(world.installation.vault)
    public |= {"alerts": json.dumps(alerts).encode(), "MLflow's tags": json.dumps(run.tags).encode()}
    public |= {"the database": dump(postgres_url, "--exclude-table-data=journal")}
    for name in ("server", "home", "out", "user", "tmp"):
        public |= files_in(world.folder / name)
    private = contents(world.installation.workspace) | {"the journal": dump(postgres_url, "--table=journal")}
    print(f"Searched {len(public)} files of {sum(map(len, public.values())):,} bytes, and {len(alerts)} messages.")

    escaped = sightings(SECRETS + PATIENTS, public) + sightings(SECRETS, private)
    assert (escaped, run.reached, run.surprises) == ([], run.configured, []), escaped

    # The canaries were in play, and what was searched is the record of these audits.
    assert {canary for canary, _ in sightings(PATIENTS, private)} == set(PATIENTS)
    assert {request.headers["authorization"] for request in run.endpoint.requests if request.body} == {f"Bearer {KEY}"}
    biopsy, ward = (world.installation.history(model).decisions for model in ("biopsy", "ward"))
    assert [each.verdict for each in biopsy + ward] == ["pass", "invalid", "invalid", "fail", "invalid"]
    for decision, places in (
        (
            ward[0],
            ("home/prefect/prefect.db", "alerts", "MLflow's tags", "the database", ".pdf > text", "out/ward.xml"),
        ),
        (biopsy[-1], ("server/prefect.db", "out/biopsy.md")),
    ):
        seen = " ".join(place for _, place in sightings([decision.audit], public))
        assert [place for place in places if place not in seen] == []


def test_the_search_finds_a_canary_however_it_is_packed():
    load_weasyprint()
    from weasyprint import HTML

    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("rows.parquet", planted(TEST, "a")[["referrer"]].to_parquet(compression="zstd"))
    pdf = PdfWriter(clone_from=io.BytesIO(HTML(string=f"<p>{NAME.upper()}</p>").write_pdf()))
    pdf.add_attachment("evidence.zip", archive.getvalue())
    pdf.add_attachment("header.txt", b"Basic " + base64.b64encode(f"someone:{HOOK}".encode()))
    pdf.add_metadata({"/Subject": KEY})
    pdf.write(written := io.BytesIO())
    found = sightings(SECRETS + PATIENTS, {"planted.pdf": written.getvalue()})
    assert {canary for canary, _ in found} == {NAME, CELL, HOOK, KEY}


def test_the_observer_notices_a_grandchilds_connection_and_datagram():
    with socket.create_server(("127.0.0.1", 0)) as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        tcp, udp = stream.getsockname(), datagrams.getsockname()
        script = f"from socket import *; create_connection({tcp}); socket(type=SOCK_DGRAM).sendto(b'?', {udp})"
        script += "; own = create_server(('127.0.0.1', 0)); create_connection(own.getsockname())"
        done = traced(["sh", "-c", '(env -i "$0" -c "$1" &)', sys.executable, script])
    assert done.reached == {f"127.0.0.1:{port}" for _, port in (tcp, udp)}
