import os
import subprocess
import sys

import pytest

from evidence.errors import InputError, ServiceError
from registry.sources import open_registry
from tests.support.processes import ROOT


def register(root, model, version, file="version.yaml", stated=None):
    folder = root / model / version
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.bin").write_bytes(b"first")
    (folder / file).write_text(stated or f"model: {model}\nversion: {version}\nartifact: model.bin")
    return folder


def fetched(registry, listing):
    with registry.fetch(listing) as submission:
        return submission


def test_versions_come_in_natural_order_without_hidden_or_unfinished_folders(tmp_path):
    for model, version in [("b", "10"), ("b", "9"), ("a", "1.10"), ("a", "1.9"), ("a", ".draft"), (".git", "1")]:
        register(tmp_path, model, version)
    register(tmp_path, "b", "11", "version.yml")
    (tmp_path / "b/12").mkdir()
    (tmp_path / "notes.txt").touch()
    registry = open_registry(str(tmp_path))

    assert [f"{each.model} {each.version}" for each in registry.versions()] == [
        "a 1.9",
        "a 1.10",
        "b 9",
        "b 10",
        "b 11",
    ]
    assert [each.version for each in registry.versions("a")] == ["1.9", "1.10"]
    assert registry.versions("..") == []
    assert fetched(registry, registry.versions()[-1]).origin == str(tmp_path / "b/11/version.yml")


def test_a_folder_with_decomposed_accents_is_the_same_model(tmp_path):
    register(tmp_path, "de\u0301pistage", "1")
    registry = open_registry(str(tmp_path))
    (listing,) = registry.versions("d\u00e9pistage")
    assert listing.model == fetched(registry, listing).version.model == "d\u00e9pistage"


@pytest.mark.parametrize(
    ("file", "stated", "message"),
    [
        ("version.yaml", "model: a\nversion: 1\nartifact: model.bin", r"line 2 \(version\).*folder is named `2`"),
        ("version.yaml", "model: b\nversion: 2\nartifact: model.bin", r"line 1 \(model\).*folder is named `a`"),
        ("version.yaml", "model: [", "not YAML"),
        ("version.yml", None, "several version files"),
    ],
)
def test_a_bad_version_is_listed_and_refused_when_fetched(tmp_path, file, stated, message):
    register(tmp_path, "a", "2")
    register(tmp_path, "a", "2", file, stated)
    registry = open_registry(str(tmp_path))
    (listing,) = registry.versions()
    with pytest.raises(InputError, match=message):
        fetched(registry, listing)


def test_the_stamp_follows_a_file_outside_the_folder_and_nothing_else(tmp_path):
    weights = tmp_path / "weights"
    weights.write_bytes(b"first")
    folder = register(tmp_path / "registry", "a", "1", stated=f"model: a\nversion: 1\nartifact: {weights}")
    registry = open_registry(str(tmp_path / "registry"))
    (before,) = registry.versions()

    registry.annotate(before, {"vigil.verdict": "pass"})
    (folder / "notes.txt").touch()
    assert registry.versions() == [before]

    weights.write_bytes(b"other")
    os.utime(weights, (0, 0))
    assert registry.versions()[0].stamp != before.stamp


def test_a_folder_that_vanishes_is_an_outage_and_not_an_empty_registry(tmp_path):
    registry = open_registry(str(tmp_path))
    tmp_path.rmdir()
    with pytest.raises(ServiceError, match="cannot be read"):
        registry.versions()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("absent", "no such folder"),
        ("http://me:canary@127.0.0.1:9", "put `mlflow\\+`"),
        ("mlflow+", "not the address"),
        ("mlflow+http://127.0.0.1:9?token=canary", "no query"),
    ],
)
def test_a_wrong_registry_address_is_bad_input(url, message):
    with pytest.raises(InputError, match=message) as refusal:
        open_registry(url)
    assert "canary" not in str(refusal.value)


def test_reading_a_folder_imports_no_heavy_library(tmp_path):
    register(tmp_path, "a", "1")
    script = """
import sys
from registry.sources import open_registry
registry = open_registry(sys.argv[1])
with registry.fetch(registry.versions()[0]):
    print(sorted({"numpy", "pandas", "sklearn", "mlflow"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT, text=True) == "[]\n"
