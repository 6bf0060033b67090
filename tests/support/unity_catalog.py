"""A stand-in for Unity Catalog on loopback, for MLflow's real client: Databricks' routes and the open-source ones.

It refuses what Databricks documents that it refuses, and keeps the files in S3 behind temporary credentials.
"""

import os
import re
import threading
from collections import Counter
from unittest.mock import patch

import pytest
from flask import Flask, abort, jsonify, request
from werkzeug.serving import make_server

from tests.support.sagemaker import Account

TOKEN = "a-dummy-token"
PAGE = 2
DATABRICKS, OPEN = "/api/2.0/mlflow/unity-catalog", "/api/2.1/unity-catalog"


def refuse(status, code):
    response = jsonify(error_code=code, message="a canary")
    response.status_code = status
    abort(response)


def page_of(key, entries):
    """Newest first, as no order is promised."""
    start = int(request.args.get("page_token") or 0)
    more = {"next_page_token": str(start + PAGE)} if start + PAGE < len(entries) else {}
    return {key: entries[::-1][start : start + PAGE], **more}


class Catalog:
    def __init__(self, account):
        self.account, self.models, self.calls, self.refusal = account, {}, Counter(), None
        self.app = Flask(__name__)
        self.app.before_request(self._admit)
        self._serve_databricks()
        self._serve_open_source()

    def register(self, name, files=None, tags=None, description="", status="READY", run_id=""):
        model = self.models.setdefault(name, {"versions": {}, "aliases": {}, "description": ""})
        number = str(len(model["versions"]) + 1)
        for path, content in (files or {}).items():
            self.account.upload(f"{name}/{number}/{path}", content)
        model["versions"][number] = {
            **{"tags": dict(tags or {}), "description": description, "status": status, "run_id": run_id},
            "location": f"s3://{self.account.bucket}/{name}/{number}",
        }
        return model["versions"][number]

    def _admit(self):
        self.calls[request.path.rpartition("/")[2]] += 1
        if request.path.startswith("/api/") and request.headers.get("Authorization") != f"Bearer {TOKEN}":
            refuse(401, "UNAUTHENTICATED")
        if request.path.startswith("/api/") and self.refusal:
            refuse(*self.refusal)

    def _model(self, name):
        return self.models.get(name) or refuse(404, "RESOURCE_DOES_NOT_EXIST")

    def _version(self, name, number, absent="RESOURCE_DOES_NOT_EXIST"):
        return self._model(name)["versions"].get(str(number)) or refuse(404, absent)

    def _serve_databricks(self):
        def given():
            return request.get_json(silent=True) or request.args

        def asked():
            return self._version(given()["name"], given()["version"])

        def summary(name, number):
            known = self._version(name, number)
            stated = {key: known[key] for key in ("description", "status", "run_id")}
            return {"name": name, "version": number, "creation_timestamp": 1, "source": "dbfs:/elsewhere", **stated}

        def aliases(name, number=None):
            pointers = self._model(name)["aliases"].items()
            return [{"alias": alias, "version": target} for alias, target in pointers if number in {None, target}]

        route = self.app.route

        @route("/.well-known/databricks-config")
        def configuration():
            return {"oidc_endpoint": f"{request.host_url}oidc"}

        @route("/oidc/.well-known/oauth-authorization-server")
        def provider():
            return {f"{name}_endpoint": f"{request.host_url}oidc/{name}" for name in ("authorization", "token")}

        @route("/oidc/token", methods=["POST"])
        def token():
            return {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}

        @route(f"{DATABRICKS}/registered-models/search")
        def search_models():
            return page_of("registered_models", [{"name": name} for name in self.models])

        @route(f"{DATABRICKS}/registered-models/get")
        def get_model():
            return {"registered_model": {"name": given()["name"], "aliases": aliases(given()["name"])}}

        @route(f"{DATABRICKS}/model-versions/search")
        def search_versions():
            named = re.fullmatch(r"name = '([^.']+\.[^.']+\.[^.']+)'", given().get("filter", ""))
            name = named[1] if named else refuse(400, "INVALID_PARAMETER_VALUE")
            return page_of("model_versions", [summary(name, number) for number in self._model(name)["versions"]])

        @route(f"{DATABRICKS}/model-versions/get")
        def get_version():
            name, number = given()["name"], given()["version"]
            tags = [{"key": key, "value": value} for key, value in asked()["tags"].items()]
            return {"model_version": summary(name, number) | {"tags": tags, "aliases": aliases(name, number)}}

        @route(f"{DATABRICKS}/model-versions/set-tag", methods=["POST"])
        def set_tag():
            key, value, tags = given()["key"], given()["value"], asked()["tags"]
            if set(key) & set(".,-=/:") or len(value) > 1000 or value != value.strip() or len({*tags, key}) > 50:
                refuse(400, "INVALID_PARAMETER_VALUE")
            tags[key] = value
            return {}

        @route(f"{DATABRICKS}/model-versions/delete-tag", methods=["DELETE"])
        def delete_tag():
            del asked()["tags"][given()["key"]]
            return {}

        @route(f"{DATABRICKS}/registered-models/alias", methods=["POST", "DELETE"])
        def alias():
            pointers = self._model(given()["name"])["aliases"]
            pointers.pop(given()["alias"], None)
            if request.method == "POST":
                pointers[given()["alias"]] = given()["version"]
            return {}

        @route(f"{DATABRICKS}/registered-models:is-databricks-sdk-models-artifact-repository-enabled")
        def uses_files_api():
            return {}

        @route(f"{DATABRICKS}/model-versions/get-download-uri")
        def location():
            return {"artifact_uri": asked()["location"]}

        @route(f"{DATABRICKS}/model-versions/generate-temporary-credentials", methods=["POST"])
        def credentials():
            return {"credentials": self._credentials(given()["operation"])}

        @route("/api/2.0/mlflow/runs/get")
        def run():
            return {"run": {"info": {"artifact_uri": f"s3://{self.account.bucket}/{given()['run_id']}"}}}

    def _serve_open_source(self):
        def model_info(name):
            parts = dict(zip(("catalog_name", "schema_name", "name"), name.split("."), strict=True))
            return parts | {"comment": self._model(name)["description"]}

        def version_info(name, number):
            known, parts = self._version(name, number, "NOT_FOUND"), model_info(name)
            return {
                **{"model_name": parts.pop("name"), **parts, "version": int(number), "created_at": 1},
                **{"comment": known["description"], "status": known["status"], "run_id": known["run_id"]},
                "storage_location": known["location"],
            }

        def update(known):
            if request.method == "PATCH":
                known["description"] = request.json.get("comment") or known["description"]

        route = self.app.route

        @route(f"{OPEN}/models")
        def list_models():
            return page_of("registered_models", [model_info(name) for name in self.models])

        @route(f"{OPEN}/models/<name>", methods=["GET", "PATCH"])
        def model(name):
            update(self._model(name))
            return model_info(name)

        @route(f"{OPEN}/models/<name>/versions")
        def list_versions(name):
            return page_of("model_versions", [version_info(name, each) for each in self._model(name)["versions"]])

        @route(f"{OPEN}/models/<name>/versions/<number>", methods=["GET", "PATCH"])
        def version(name, number):
            update(self._version(name, number, "NOT_FOUND"))
            return version_info(name, number)

        @route(f"{OPEN}/temporary-model-version-credentials", methods=["POST"])
        def open_credentials():
            return self._credentials(request.json["operation"])

    def _credentials(self, operation):
        if "WRITE" in operation:
            refuse(403, "PERMISSION_DENIED")
        self.calls["credentials"] += 1
        return {"aws_temp_credentials": {"access_key_id": "lent", "secret_access_key": "lent", "session_token": "lent"}}


@pytest.fixture
def catalog(moto_url):
    """`databricks` and `open_source` are its two values for VIGIL_REGISTRY_URL."""
    from mlflow.store.artifact.s3_artifact_repo import _cached_get_s3_client
    from mlflow.tracking._model_registry.utils import _get_store_registry
    from mlflow.utils.rest_utils import get_workspace_client

    served = Catalog(Account(moto_url))
    server = make_server("127.0.0.1", 0, served.app, threaded=True)
    address = f"http://127.0.0.1:{server.port}"
    served.databricks, served.open_source = "mlflow+databricks-uc", f"mlflow+uc:{address}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with patch.dict(os.environ, AWS_ENDPOINT_URL=moto_url, MLFLOW_UC_OSS_TOKEN=TOKEN):  # the adapters add settings too
        os.environ.update(DATABRICKS_HOST=address, DATABRICKS_TOKEN=TOKEN, DATABRICKS_AUTH_TYPE="pat")
        yield served
    server.shutdown()
    for cached in (get_workspace_client, _cached_get_s3_client, _get_store_registry()._get_store_with_resolved_uri):
        cached.cache_clear()
