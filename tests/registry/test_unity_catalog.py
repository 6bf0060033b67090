"""Through MLflow's real client, against a stand-in for the server."""

import os

import pytest

from evidence.errors import InputError, ServiceError
from evidence.records import sha256
from registry.sources import adapter_name, open_registry
from registry.sources.base import Listing
from tests.registry.test_sagemaker import BOOSTER, MLMODEL, RESULTS
from tests.support.processes import free_port

NAME = "main.clinical.sepsis"
FILES = {"MLmodel": MLMODEL, "model.ubj": BOOSTER, "data/train.csv": b"a,b"}

both = pytest.mark.parametrize("kind", ["databricks", "open_source"])


def fetched(registry, listing=None):
    with registry.fetch(listing or registry.versions(NAME)[-1]) as submission:
        return submission.version


@both
def test_every_page_is_read_in_order_and_aliases_move(catalog, kind):
    for _ in range(10):
        catalog.register(NAME)
    catalog.register(NAME, status="PENDING_REGISTRATION")
    for other in ("system.ai.llama", "main.clinical.falls", "main.finance.churn"):
        catalog.register(other)
    registry = open_registry(getattr(catalog, kind))

    found = registry.versions(NAME)
    assert [each.version for each in found] == [str(number) for number in range(1, 11)]
    assert {each.model for each in registry.versions()} == {NAME, "main.clinical.falls", "main.finance.churn"}
    narrowed = open_registry(f"{getattr(catalog, kind)}#main.clinical.f")
    assert ([each.model for each in narrowed.versions()], registry.versions("sepsis")) == (["main.clinical.falls"], [])

    registry.set_alias(found[0], "cleared")
    registry.set_alias(found[3], "cleared")
    registry.remove_alias(found[0], "cleared")
    assert {each.version: each.aliases for each in registry.versions(NAME) if each.aliases} == {"4": {"cleared"}}
    registry.remove_alias(found[3], "cleared")
    assert registry.versions(NAME) == found


@both
def test_files_come_through_temporary_credentials(catalog, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalog.register(NAME, FILES, {"vigil_train": "data/train.csv"}, "vigil.train: data/train.csv")
    version = fetched(open_registry(getattr(catalog, kind)))
    assert (version.model, version.artifact.format, version.train) == (NAME, "xgboost", sha256(b"a,b"))
    assert catalog.calls["credentials"]
    assert list(tmp_path.iterdir()) == [], "MLflow started no database of its own"


def test_databricks_has_underscores_for_dots(catalog):
    tags = {"vigil_endpoint_url": "http://127.0.0.1:9/v1", "endpoint_system_prompt": "Be brief.", "cost_centre": "7"}
    stored = catalog.register(NAME, tags=tags | {"components_drug_list": "2026"}, description="Adds lactate.")
    registry = open_registry(catalog.databricks)
    version, (before,) = fetched(registry), registry.versions()
    assert (version.endpoint.url, version.endpoint.system_prompt) == ("http://127.0.0.1:9/v1", "Be brief.")
    assert (version.components, version.change) == ({"drug_list": "2026"}, "Adds lactate.")

    registry.annotate(before, RESULTS)
    registry.annotate(before, RESULTS)
    (after,) = registry.versions()
    assert (stored["tags"]["vigil_verdict"], catalog.calls["set-tag"]) == ("fail", 3)
    assert (after.stamp, after.tags["vigil.audit"], after.tags["cost_centre"]) == (before.stamp, "an-audit", "7")
    registry.annotate(before, RESULTS | {"vigil.dossier": "a" * 1001, "vigil.verdict": "pass"})
    assert (stored["tags"]["vigil_verdict"], "vigil_dossier" in stored["tags"]) == ("pass", False)

    registry.set_alias(after, "Cleared")
    assert all(alias in registry.versions()[0].aliases for alias in ("Cleared", "cleared")), "case does not matter"
    registry.remove_alias(after, "Cleared")
    assert catalog.models[NAME]["aliases"] == {}

    stored["tags"]["vigil_treshold"] = "0.3"
    with pytest.raises(InputError, match="unknown tag `vigil_treshold`\nDid you mean `vigil_threshold`"):
        fetched(registry)


def test_a_service_principal_logs_in_and_a_table_may_be_in_the_run(catalog):
    del os.environ["DATABRICKS_TOKEN"]
    os.environ.update(DATABRICKS_AUTH_TYPE="oauth-m2m", DATABRICKS_CLIENT_ID="vigil", DATABRICKS_CLIENT_SECRET="dummy")
    catalog.register(NAME, FILES, {"train": "2026.csv"}, run_id="arun")
    catalog.account.upload("arun/2026.csv", b"c,d")
    assert fetched(open_registry(catalog.databricks)).train == sha256(b"c,d")
    assert catalog.calls["token"]


def test_the_open_source_catalog_has_lines_of_the_description_for_tags(catalog):
    prose = "Adds lactate.\r\nvigil.threshold: 0.3\r\n\r\nSee: the notes."
    stored = catalog.register(NAME, FILES, description=prose)
    registry = open_registry(catalog.open_source)
    version, (before,) = fetched(registry), registry.versions()
    assert (version.threshold, version.change) == (0.3, "Adds lactate.\r\n\r\nSee: the notes.")

    registry.annotate(before, RESULTS | {"vigil.verdict": "pass"})
    registry.annotate(before, RESULTS)
    (after,) = registry.versions()
    assert stored["description"] == prose + "".join(f"\n{key}: {value}" for key, value in RESULTS.items())
    assert (after.stamp, after.tags["vigil.verdict"], fetched(registry)) == (before.stamp, "fail", version)


@both
def test_an_outage_is_told_from_a_bad_version(catalog, kind):
    catalog.register(NAME, {"model.ubj": BOOSTER})
    registry = open_registry(getattr(catalog, kind))
    with pytest.raises(InputError, match="MLmodel"):
        fetched(registry)
    with pytest.raises(InputError, match="no longer in"):
        fetched(registry, Listing(NAME, "2", ""))
    for catalog.refusal, said in (((403, "PERMISSION_DENIED"), "privileges"), ((500, "INTERNAL_ERROR"), "an error")):
        with pytest.raises(ServiceError, match=f"The Unity Catalog at .*{said}") as raised:
            fetched(registry, Listing(NAME, "1", ""))
        assert "canary" not in str(raised.value)


@pytest.mark.timeout(60)
def test_a_workspace_that_is_away_is_not_waited_for(monkeypatch):
    monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ServiceError, match="out of reach"):
        open_registry("mlflow+databricks-uc").versions()


@pytest.mark.parametrize("url", ["databricks-uc://https://canary", "uc:", "uc:canary", "uc:http://me:canary@host"])
def test_a_mistyped_address_is_refused_and_not_quoted(url):
    assert adapter_name(f"mlflow+{url}").startswith("Unity Catalog")
    with pytest.raises(InputError, match="VIGIL_REGISTRY_URL") as raised:
        open_registry(f"mlflow+{url}")
    assert "canary" not in str(raised.value)
