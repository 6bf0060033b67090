"""A custom `PythonModel`, in a real environment that is built from a folder of wheels."""

import pickle
import shutil
import socket

import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature

from evidence.errors import InputError, ServiceError
from tests.support import wdbc
from tests.support.networks import png
from tests.support.wheels import repack, write_wheel
from tests.support.world import BIOPSY_PLAN, TEST, TRAIN, skip_drawing

pytestmark = pytest.mark.filterwarnings("ignore:.*Add type hints")

PLAN = BIOPSY_PLAN | {"allow_code": True, "criteria": BIOPSY_PLAN["criteria"][:1]}
READS = ["worst radius", "worst concave points"]
SOURCE = """
import contextlib, glob, os, socket
import mlflow, pandas
from ward_units import logistic

class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        import fault
        fault.act(model_input)
        points = model_input["worst radius"] + 40 * model_input["worst concave points"]
        return pandas.DataFrame({"risk": logistic(points - 22)})

mlflow.models.set_model(Model())
"""
READER = """
import os, mlflow

class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        if model_input["scan"].max() == 255:
            os._exit(1)
        return model_input["scan"].mean(axis=(1, 2, 3)) / 255

mlflow.models.set_model(Model())
"""
UNITS = "import numpy\ndef logistic(x): return 1 / (1 + numpy.exp(-x))"
LOOKS_AROUND = """
import contextlib, glob, importlib.util, os, socket
def act(rows):
    assert "PLANTED" not in os.environ and not importlib.util.find_spec("sklearn")
    assert not any(map(os.path.exists, {outside!r}))
    assert not glob.glob(os.path.dirname(__file__) + "/**/test.csv", recursive=True)
    with contextlib.suppress(OSError):
        raise AssertionError(socket.create_connection({address!r}, 5))
    with contextlib.suppress(OSError):
        raise AssertionError(open(__file__, "a"))
"""


def save(world, version, fault, requirements=("mlflow-skinny", "ward-units")):
    """A model from code, whose `code/fault.py` is called with each batch."""
    path = world.register("biopsy", version, artifact="model").with_name("model")
    code = [str(world.write("fault.py", "def act(rows): pass")), str(world.write("ward_units.py", UNITS))]
    options = {"signature": infer_signature(TRAIN[READS]), "pip_requirements": list(requirements), "code_paths": code}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(world.folder)
        mlflow.pyfunc.save_model(str(path), python_model=str(world.write("model.py", SOURCE)), **options)
        theirs = mlflow.pyfunc.load_model(str(path), suppress_warnings=True).predict(TEST[READS])["risk"]
    (path / "code/ward_units.py").unlink()  # it is to come from its wheel
    (path / "code/fault.py").write_text(fault)
    return path.with_name("version.yaml"), theirs


def test_a_python_model_is_audited_confined_and_its_faults_are_its_own(world, monkeypatch):
    monkeypatch.setenv("PLANTED", "planted")
    wheels, home = world.folder / "wheels", world.installation.settings.home
    world.configure(package_index=wheels)
    world.approve(PLAN | {"allow_code": False})
    with socket.create_server(("127.0.0.1", 0)) as server:
        outside = [str(each) for each in (world.folder / "test.csv", home / "keys", home / "workspace", wheels)]
        first, theirs = save(world, "1", LOOKS_AROUND.format(outside=outside, address=server.getsockname()))
        shutil.copy(world.folder / "test.csv", first.with_name("model") / "code")
        with pytest.raises(InputError, match="allow_code"):
            world.audit(first)
        world.approve(PLAN)
        with pytest.raises(ServiceError, match="mount the folder"):
            world.audit(first)
        repack(wheels, "mlflow-skinny")
        repack(wheels, "pandas")
        assert world.watch() == [("1", "InputError")]
        write_wheel(wheels, "ward_units", {"ward_units.py": UNITS}, release="0.3")
        decision = world.audit(first)

    assert [row.value for row in world.bundle(decision).measurements["performance"].rows] == theirs.tolist()
    pages = world.pages(decision)
    assert decision.verdict == "pass"
    assert "without a sandbox" not in pages[0]
    assert "ward-units 0.3" in " ".join(pages)

    skip_drawing(monkeypatch)
    shutil.rmtree(wheels)  # the environment is kept
    world.approve(PLAN | {"memory_limit": 512})
    save(world, "2", "def act(rows): held = [b'x' * 2**20 for _ in range(2000)]; __import__('time').sleep(60)")
    save(world, "3", "def act(rows): raise ValueError(rows.to_csv())")
    assert world.watch()[-2:] == [("2", "invalid"), ("3", "invalid")]
    hoards, raises = (world.bundle(each) for each in world.installation.history("biopsy").decisions[-2:])
    assert "over the memory limit of 512 MB; mend it" in next(iter(hoards.measurements["performance"].missing))
    assert list(raises.measurements["performance"].missing) == [
        "The model gave no prediction: it raised an exception (ValueError)"
    ]
    reads_images_and_is_started_again_after_a_crash(world)


def reads_images_and_is_started_again_after_a_crash(world):
    """A step of that test, since it has built the environment."""
    images = np.random.default_rng(0).integers(0, 100, (40, 300, 200)) + 100 * (np.arange(40) % 2)[:, None, None]
    images[6, 0, 0] = 255
    for case, image in enumerate(images):
        (world.folder / f"{case}.png").write_bytes(png(image))
    world.write("cases.csv", "case,image,ill\n" + "".join(f"{n},{n}.png,{n % 2}\n" for n in range(40)))
    data = {"test": "cases.csv", "id": "case", "input": "image", "label": "ill"}
    world.approve(PLAN | {"model": "chest", "data": data, "max_error_rate": 0.05})
    path, example = world.register("chest", "1", artifact="model"), {"scan": np.float32(images[:1, None] / 255)}
    options = {"input_example": example, "pip_requirements": ["mlflow-skinny", "ward-units"]}
    mlflow.pyfunc.save_model(
        str(path.with_name("model")), python_model=str(world.write("reader.py", READER)), **options
    )
    with pytest.raises(InputError, match="input example has values of quite another size"):
        world.audit(path)
    decision = world.audit(world.register("chest", "1", artifact="model", preprocess={"scale": 1}))
    rows = world.bundle(decision).measurements["performance"].rows
    assert rows[6].reason == "The model gave no prediction: its process crashed"
    wanted = np.delete(images.mean(axis=(1, 2)) / 255, 6)
    assert [row.value for row in rows if row.status == "ok"] == pytest.approx(wanted, abs=1e-5)
    assert decision.verdict == "pass"
    assert "input example are of quite another size" in decision.sameness.statement


def test_page_one_says_when_code_ran_without_a_sandbox(world, monkeypatch):

    monkeypatch.setattr("registry.runtimes.process.confinement.sandbox_problem", lambda: "bubblewrap is not installed")
    world.approve(BIOPSY_PLAN | {"allow_pickle": True})
    version = world.biopsy("1", content=pickle.dumps(wdbc.baseline(TRAIN)))
    with pytest.raises(InputError, match="no sandbox can be made"):
        world.audit(version)
    world.configure(allow_unsandboxed="true")
    assert "code ran without a sandbox" in world.pages(world.audit(version))[0]
