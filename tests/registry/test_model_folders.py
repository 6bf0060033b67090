"""What of an MLflow model folder makes a version, and that a version recorded by its file alone stays the same."""

import json
import shutil

import pytest

from evidence.errors import InputError
from registry.sources.folder import FolderRegistry
from registry.sources.versions import model_folders
from registry.sources.versions.version_file import read_version_file
from tests.support.world import BIOPSY_PLAN, model_bytes

SKLEARN = {"sklearn": {"pickled_model": "model.skops"}, "python_function": {"loader_module": "mlflow.sklearn"}}
CUSTOM = {"python_function": {"loader_module": "mlflow.pyfunc.model"}}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


@pytest.fixture
def logged(tmp_path):
    """Writes files into a version that is its own model folder, and reads it."""
    folder = tmp_path / "triage/1"

    def logged(files, **facts):
        write(folder, {"version.yaml": {"model": "triage", "version": "1", "artifact": ".", **facts}, **files})
        return read_version_file(folder / "version.yaml").version

    logged.folder = folder
    return logged


@pytest.mark.parametrize("flavours", [SKLEARN, CUSTOM])
@pytest.mark.parametrize("name", ["code/deep/rules.py", "requirements.txt", "artifacts/weights"])
def test_any_changed_file_is_a_changed_version(tmp_path, logged, flavours, name):
    before = logged({"MLmodel": {"flavors": flavours}, "model.skops": b"weights", name: b"1"})
    (listed,) = FolderRegistry(tmp_path).versions()
    (logged.folder / name).write_bytes(b"22")
    assert FolderRegistry(tmp_path).versions()[0].stamp != listed.stamp
    assert logged({}).fingerprint != before.fingerprint


def test_what_comes_and_goes_around_a_model_is_no_part_of_it(logged):
    before = logged({"MLmodel": {"flavors": CUSTOM}, "code/rules.py": b"1"})
    litter = {"code/__pycache__/rules.pyc": b"1", ".DS_Store": b"1", ".env": b"1", "registered_model_meta": b"1"}
    after = logged(litter | {"ours.csv": b"id,score"}, change="Reworded", expected="ours.csv")
    assert after.fingerprint == before.fingerprint


def test_a_python_function_that_is_logged_again_is_the_same_model(logged):
    first = logged({"MLmodel": {"flavors": CUSTOM, "run_id": "a"}, "python_model.pkl": b"1"})
    again, other = logged({"MLmodel": {"flavors": CUSTOM, "run_id": "b"}}), logged({"python_model.pkl": b"2"})
    assert first.artifact.format == "python_function"
    assert (again.is_same_model(first), other.is_same_model(first)) == (True, False)


def test_a_flavours_file_is_not_taken_for_a_model_with_a_loader_of_its_own(logged):
    files = {"MLmodel": {"flavors": SKLEARN | CUSTOM}, "model.skops": model_bytes("baseline")}
    assert logged(files).artifact.format == "python_function"


@pytest.mark.parametrize(("limit", "value"), [("ENTRY_LIMIT", 3), ("FOLDER_LIMIT", 200)])
def test_a_folder_over_a_limit_is_refused(logged, monkeypatch, limit, value):
    monkeypatch.setattr(model_folders, limit, value)
    logged({"MLmodel": {"flavors": CUSTOM}, "code/a.py": b"1" * 100})
    with pytest.raises(InputError, match="folder is over the limit"):
        logged({"code/b.py": b"1" * 100})


def test_a_version_that_was_recorded_by_its_file_alone_is_not_audited_again(world, undrawn):
    """Release 0.1 recorded an MLflow folder exactly as it did the bare file."""
    world.approve(BIOPSY_PLAN)
    first = world.audit(path := world.biopsy("1"))
    write(path.parent, {"MLmodel": {"flavors": SKLEARN}})
    world.register("biopsy", "1", artifact=".")
    shutil.copytree(path.parent, path.parent.with_name("2"))
    world.register("biopsy", "2", artifact=".")

    world.watch()
    same, second = world.installation.history("biopsy").decisions
    assert (same, first.version.artifact.folder) == (first, None)
    assert (second.verdict, second.baseline_fingerprints["previous"]) == ("pass", first.fingerprint)
    listing = json.loads(world.installation.kept(second.version.artifact.folder, "the folder"))
    assert {name: world.installation.is_kept(hashed) for name, hashed in listing.items()} == {
        "MLmodel": True,
        "model.skops": True,
    }
