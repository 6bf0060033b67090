"""Against a real MLflow server."""

import json
import socket
import threading
import traceback
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import mlflow
import numpy as np
import pytest
import skl2onnx
import skops.io
import xgboost
from lightgbm import LGBMClassifier
from mlflow.models import infer_signature
from sklearn.linear_model import LogisticRegression

from evidence.errors import InputError, ServiceError
from registry.runtimes.formats import load
from registry.sources import open_registry
from registry.sources.base import Listing
from registry.sources.mlflow.client import MlflowRegistry
from tests.registry.clinic import DIED, NUMBERS
from tests.support.processes import free_port

CHAT = {"endpoint.url": "http://127.0.0.1:8000/v1", "endpoint.name": "seven"}
MATRIX = NUMBERS.to_numpy(np.float32)


@pytest.fixture
def client(mlflow_url):
    mlflow.set_tracking_uri(mlflow_url)
    yield mlflow.MlflowClient(mlflow_url, mlflow_url)
    mlflow.set_tracking_uri(None)


@pytest.fixture
def registry(mlflow_url):
    return MlflowRegistry(mlflow_url, page_size=2)


@pytest.fixture
def nowhere(client):
    """A source with no files, as a chat model has."""
    run = client.create_run("0").info
    return {"source": run.artifact_uri, "run_id": run.run_id}


@pytest.fixture
def register(client, registry, nowhere, tmp_path):
    """Adds a version to a model named after the test, and gives its listing."""
    name = f"model {tmp_path.name}"
    client.create_registered_model(name)

    def register(source=None, **details):
        client.create_model_version(name, **({"source": source} if source else nowhere), **details)
        return registry.versions(name)[-1]

    return register


def fetched(registry, listing):
    with registry.fetch(listing) as submission:
        return submission.version


def log_model(flavour, model, **options):
    signature = infer_signature(NUMBERS.astype(float))
    return flavour.log_model(model, name="model", signature=signature, pip_requirements=["numpy"], **options)


def test_every_page_is_read_oldest_first_with_aliases(client, registry, register):
    listings = [register() for _ in range(11)]
    name = listings[0].model
    client.set_registered_model_alias(name, "champion", "4")
    client.set_model_version_tag(name, "1", "touched", "last")

    found = registry.versions(name)
    assert [each.version for each in found] == [str(number) for number in range(1, 12)]
    assert {each.version: each.aliases for each in found if each.aliases} == {"4": {"champion"}}
    assert found[0].tags == {"touched": "last"}
    assert [each for each in registry.versions() if each.model == name] == found


@pytest.mark.parametrize(
    ("name", "asked"),
    [('St Mary\'s "ward" 3', None), ("50_50 (new), v2", None), ("de\u0301pistage #1?", "d\u00e9pistage #1?")],
)
def test_a_name_may_hold_quotes_spaces_and_accents(client, registry, nowhere, name, asked):
    client.create_registered_model(name)
    client.create_model_version(name, **nowhere, tags=CHAT)
    (listing,) = registry.versions(asked or name)
    assert listing.model == fetched(registry, listing).model == (asked or name)


def test_a_version_that_is_not_ready_is_not_listed(registry, register, monkeypatch):
    name = register().model
    monkeypatch.setattr(mlflow.entities.model_registry.ModelVersion, "status", "PENDING_REGISTRATION")
    assert registry.versions(name) == []


@pytest.mark.parametrize("kind", ["skops", "pickle", "xgboost", "onnx", "lightgbm", "lightgbm wrapper"])
def test_a_logged_model_arrives_with_its_names_and_predicts_as_before(registry, register, capfd, kind):
    boosted = xgboost.XGBClassifier if kind == "xgboost" else partial(LGBMClassifier, verbose=-1)
    model = (LogisticRegression() if kind in {"skops", "pickle", "onnx"} else boosted(n_estimators=2)).fit(MATRIX, DIED)
    flavour, logged, options = {
        "skops": lambda: (mlflow.sklearn, model, {}),
        "pickle": lambda: (mlflow.sklearn, model, {"serialization_format": "cloudpickle"}),
        "xgboost": lambda: (mlflow.xgboost, model, {}),
        "onnx": lambda: (mlflow.onnx, skl2onnx.to_onnx(model, MATRIX[:1]), {}),
        "lightgbm": lambda: (mlflow.lightgbm, model.booster_, {}),
        "lightgbm wrapper": lambda: (mlflow.lightgbm, model, {}),
    }[kind]()
    kind = kind.replace("lightgbm wrapper", "skops")
    with mlflow.start_run():
        info = log_model(flavour, logged, **options)
    listing = register(info.model_uri, model_id=info.model_id, description="Retrained")
    capfd.readouterr()

    with registry.fetch(listing) as submission:
        artifact = submission.version.artifact
        path = submission.files[artifact.sha256]
        np.testing.assert_allclose(load(path, kind).probabilities(NUMBERS), model.predict_proba(MATRIX), atol=1e-5)
    assert (artifact.format, artifact.features, submission.version.change) == (kind, ("age", "sbp"), "Retrained")
    assert submission.origin == f"models:/{listing.model}/1"
    assert not path.exists()
    assert capfd.readouterr() == ("", "")


def test_the_training_table_is_found_in_the_artifact_or_else_the_run(client, registry, register, tmp_path):
    (tmp_path / "train.csv").write_text("in the artifact")
    with mlflow.start_run() as run:
        logged = log_model(mlflow.sklearn, LogisticRegression().fit(MATRIX, DIED))
        client.log_model_artifact(logged.model_id, str(tmp_path / "train.csv"))
        mlflow.log_text("in the run", "data/train.csv")

    def train(name):
        listing = register(f"runs:/{run.info.run_id}/model", run_id=run.info.run_id, tags={"vigil.train": name})
        with registry.fetch(listing) as submission:
            return submission.files[submission.version.train].read_text()

    assert (train("train.csv"), train("data/train.csv")) == ("in the artifact", "in the run")
    for name, message in [("absent.csv", "there is no file"), ("../train.csv", "inside the folder")]:
        with pytest.raises(InputError, match=message):
            train(name)


def test_a_source_may_be_one_file_or_a_copy_of_another_version(client, registry, register, tmp_path):
    skops.io.dump(LogisticRegression().fit(MATRIX, DIED), tmp_path / "model.skops")
    with mlflow.start_run() as run:
        mlflow.log_artifact(str(tmp_path / "model.skops"))
    first = register(f"runs:/{run.info.run_id}/model.skops", run_id=run.info.run_id)
    copy = register(f"models:/{first.model}/1")
    assert fetched(registry, first).artifact == fetched(registry, copy).artifact
    assert fetched(registry, copy).artifact.format == "skops"


def test_tags_name_a_scoring_endpoint_or_a_file_of_predictions(client, registry, register, nowhere):
    client.log_text(nowhere["run_id"], "id,p\n1,0.5\n", "risks.csv")
    tags = {"endpoint.url": "http://127.0.0.1:9/invocations", "threshold": "0.4", "train": "risks.csv"}
    served = fetched(registry, register(tags=tags | {"predictions": "means something else"}))
    assert (served.endpoint.name, served.threshold, served.predictions) == ("", 0.4, None)
    recorded = fetched(registry, register(tags={"vigil.predictions": "risks.csv", "vigil.predictions.score": "p"}))
    assert (recorded.predictions.sha256, recorded.predictions.score, recorded.artifact) == (served.train, "p", None)


def test_the_masks_that_predictions_name_are_fetched_with_them(client, registry, register, nowhere):
    client.log_text(nowhere["run_id"], "id,prediction\n1,masks/1.png\n2,\n", "out/masks.csv")
    listing = register(tags={"vigil.predictions": "out/masks.csv"})
    with pytest.raises(InputError, match="line 2, column `prediction`: there is no such file"):
        fetched(registry, listing)
    client.log_text(nowhere["run_id"], "a mask", "out/masks/1.png")
    with registry.fetch(listing) as submission:
        ((mask,),) = json.loads(submission.files[submission.version.predictions.files]).values()
        assert submission.files[mask].read_text() == "a mask"


def test_a_chat_version_is_its_tags_and_the_prefix_wins(registry, register):
    tags = {"vigil.endpoint.name": "eight", "vigil.change": "New prompt", "endpoint.system_prompt": "Be brief."}
    tags |= {"components.index.date": "2026-11", "simulated": "true", "train": "yes", "vigil.train": "", "team": "a"}
    version = fetched(registry, register(tags=CHAT | tags, description="Unused"))
    assert (version.endpoint.name, version.endpoint.system_prompt) == ("eight", "Be brief.")
    assert (version.change, version.components, version.simulated) == ("New prompt", {"index.date": "2026-11"}, True)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({}, "neither a file nor a folder"),
        ({"endpoint.name": "seven"}, r"/1 \(endpoint.url\): `url` is missing"),
        ({"threshold": "high"}, r"\(threshold\): this is not a plain number"),
        ({"vigil.treshold": "0.4"}, "Did you mean `vigil.threshold`"),
    ],
)
def test_a_bad_version_is_listed_and_refused_when_fetched(registry, register, tags, message):
    listing = register(tags=tags)
    with pytest.raises(InputError, match=message):
        fetched(registry, listing)


def test_a_deleted_version_is_bad_input(client, registry, register):
    listing = register()
    client.delete_model_version(listing.model, listing.version)
    with pytest.raises(InputError, match="no longer in MLflow"):
        fetched(registry, listing)


@pytest.mark.parametrize("source", ["http://{}/api/2.0/mlflow-artifacts/artifacts/m", "mlflow-artifacts://{}/m"])
def test_a_source_cannot_send_vigil_to_another_server(registry, register, monkeypatch, source):
    listing = register()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        stranger.setblocking(False)
        location = source.format(f"127.0.0.1:{stranger.getsockname()[1]}")
        # A recent server may itself refuse to register such a source; an older one does not.
        monkeypatch.setattr(mlflow.MlflowClient, "get_model_version_download_uri", lambda *_: location)
        with pytest.raises(InputError, match="neither on the registry's artifact server"):
            fetched(registry, listing)
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_results_are_written_once_and_do_not_make_a_new_version(client, registry, register, monkeypatch):
    before = register(tags=CHAT)
    fingerprint = fetched(registry, before).fingerprint
    results = {"vigil.verdict": "pass", "vigil.dossier": "s3://vault/one.pdf", "vigil.audit": "1"}
    registry.annotate(before, results)

    (after,) = registry.versions(before.model)
    assert after.tags == CHAT | results
    assert (after.stamp, fetched(registry, after).fingerprint) == (before.stamp, fingerprint)

    client.set_model_version_tag(before.model, "1", "endpoint.name", "eight")
    assert registry.versions(before.model)[0].stamp != before.stamp

    registry.annotate(before, {"vigil.audit": ""})
    assert registry.versions(before.model)[0].tags["vigil.audit"] == ""
    registry.annotate(before, results)

    written = []
    monkeypatch.setattr(mlflow.MlflowClient, "set_model_version_tag", lambda *call: written.append(call[3:]))
    registry.annotate(before, results | {"vigil.verdict": "fail"})
    assert written == [("vigil.verdict", "fail")]


def test_a_server_that_is_down_is_an_outage_told_without_credentials(caplog):
    host = f"127.0.0.1:{free_port()}"
    registry, listing = open_registry(f"mlflow+http://me:canary@{host}"), Listing("a", "1", "")
    for attempt in (registry.versions, lambda: fetched(registry, listing), lambda: registry.annotate(listing, {})):
        with pytest.raises(ServiceError, match=f"{host} is out of reach") as outage:
            attempt()
        assert "canary" not in "".join(traceback.format_exception(outage.value))
    assert "canary" not in caplog.text


@pytest.mark.parametrize(("status", "message"), [(401, "refused vigil's credentials"), (200, "answered with an error")])
def test_a_login_page_is_an_outage_and_not_an_empty_registry(status, message):
    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"<h1>Sign in, canary</h1>")

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(ServiceError, match=message) as outage:
                MlflowRegistry(f"http://127.0.0.1:{gateway.server_port}").versions()
        finally:
            gateway.shutdown()
    assert "canary" not in str(outage.value)


def test_a_download_that_breaks_off_is_an_outage_and_not_a_bad_version(mlflow_url, register, monkeypatch):
    with mlflow.start_run() as run:
        mlflow.log_text("weights", "model.bin")
    listing = register(f"{run.info.artifact_uri}/model.bin", run_id=run.info.run_id)
    registry = MlflowRegistry(mlflow_url.replace("//", "//me:canary@"))
    assert fetched(registry, listing).artifact.format == "unknown"

    def break_off(*_):
        raise ConnectionResetError("canary")

    monkeypatch.setattr("mlflow.store.artifact.http_artifact_repo.HttpArtifactRepository._download_file", break_off)
    with pytest.raises(ServiceError) as outage:
        fetched(registry, listing)
    assert "canary" not in str(outage.value)


def test_a_mistyped_database_is_not_created(tmp_path):
    with pytest.raises(ServiceError, match="no MLflow database"):
        open_registry(f"mlflow+sqlite:///{tmp_path}/typo.db").versions()
    assert not list(tmp_path.iterdir())


def test_an_alias_moves_and_is_removed_only_from_the_version_that_has_it(client, registry, register):
    first, second = register(), register()
    registry.set_alias(first, "cleared")
    registry.set_alias(second, "cleared")
    registry.remove_alias(first, "cleared")
    assert [each.aliases for each in registry.versions(first.model)] == [set(), {"cleared"}]
    registry.remove_alias(second, "cleared")
    assert not client.get_registered_model(first.model).aliases
    with pytest.raises(InputError, match="does not take `v2`"):
        registry.set_alias(first, "v2")
