"""Requirements, and the environments that the real uv builds from them."""

import io
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evidence.errors import InputError, ServiceError
from evidence.settings import Settings
from registry.runtimes.mlflow import environments
from registry.runtimes.mlflow.manifest import Manifest
from registry.runtimes.mlflow.requirements import Requirements, read_requirements
from tests.support.processes import free_port
from tests.support.wheels import write_wheel

OWN_PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def build(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "wheels").mkdir()

    def build(*wanted, index=tmp_path / "wheels", constraints=()):
        settings = Settings.from_environment({"VIGIL_HOME": str(tmp_path / "home"), "VIGIL_PACKAGE_INDEX": str(index)})
        python = environments.find_python(OWN_PYTHON)
        return environments.environment_for(Requirements(wanted, constraints), python, settings)

    return build


def required(folder, text, encoding="utf-8", mlflow="3.1.0"):
    (folder / "requirements.txt").write_text(text, encoding)
    return read_requirements(folder, mlflow)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_have_one_spelling_and_what_the_worker_needs(tmp_path, encoding):
    (tmp_path / "constraints.txt").write_text("NumPy<2\n")
    text = "# ours\r\ntorch==2.1.0+cpu  # small\r\n\r\nScikit_Learn == 1.5.2 ; os_name == 'posix'\r\n-c constraints.txt"
    wanted = ("mlflow-skinny", "pandas", 'scikit-learn==1.5.2; os_name == "posix"', "torch==2.1.0+cpu")
    assert required(tmp_path, text, encoding) == Requirements(wanted, ("numpy<2",))
    assert required(tmp_path, "mlflow==2.9.2", mlflow="2.9.2").wanted == ("mlflow==2.9.2", "pandas", "setuptools<81")


@pytest.mark.parametrize(
    "line",
    [
        *("--index-url https://me:canary@packages.invalid", "--extra-index-url=canary", "-f canary", "-r canary.txt"),
        *("-e .", ".", "/canary", "wheels/canary-1-py3-none-any.whl", "canary-1-py3-none-any.whl", "canary.tar.gz"),
        *("a @ https://canary.invalid/a.whl", "a@file:canary", "git+https://canary.invalid/a", "-c ../constraints.txt"),
        *("a --no-binary :all:", "a==1 --hash=sha256:canary", "a; os_name == '${CANARY}'", "a \\", "a;" + "(" * 900),
    ],
)
def test_a_model_cannot_say_where_packages_come_from(tmp_path, line):
    with pytest.raises(InputError, match=r"requirements\.txt, line 2: .*no index, address, file or option") as refusal:
        required(tmp_path, f"numpy\n{line}\n")
    assert "canary" not in str(refusal.value).lower()


def test_a_python_is_named_by_its_release_alone_and_must_be_installed():
    def python(stated):
        return Manifest.model_validate({"flavors": {"python_function": {"python_version": stated}}}).python

    assert (python("3.10.13"), python("3.9/../../bin/sh")) == ("3.10", "3.9")
    for stated in ("./python", "3.7.16", None):
        with pytest.raises(InputError, match=r"no Python from 3\.8 on"):
            python(stated)
    with pytest.raises(InputError, match=r"Python 3\.99, which is not installed"):
        environments.find_python("3.99")


def test_an_environment_is_built_once_even_by_several_and_after_a_kill(tmp_path, build, monkeypatch):
    write_wheel(tmp_path / "wheels", "ward_rules", {"rules.py": "CUT = 3"}, ["units"])
    for release in ("1.0", "2.0"):
        write_wheel(tmp_path / "wheels", "units", {"units.py": ""}, release=release)
    first = build("ward-rules")
    first.folder.rename(first.folder.with_suffix(".part"))
    (first.folder.with_suffix(".part") / "half written").touch()

    builds, real = [], environments._build
    monkeypatch.setattr(environments, "_build", lambda *given: builds.append(real(*given)))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(build, ["ward-rules"] * 3)) == [first] * 3
    assert build("ward-rules", index=tmp_path / "gone") == first
    assert (len(builds), first.packages) == (1, {"units": "2.0", "ward-rules": "1.0"})
    assert not (first.folder / "half written").exists()
    assert build("ward-rules", constraints=("units<2",)).packages["units"] == "1.0"


def test_nothing_that_is_installed_runs_while_it_is_built(tmp_path, build, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    leave_a_note = f"import pathlib; pathlib.Path({str(tmp_path / 'note')!r}).touch()\n"
    write_wheel(tmp_path / "wheels", "eager", {"eager.pth": leave_a_note, "compileall.py": leave_a_note})
    with tarfile.open(tmp_path / "wheels/source-1.0.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("source-1.0/setup.py")
        member.size = len(leave_a_note)
        archive.addfile(member, io.BytesIO(leave_a_note.encode()))
    elsewhere = write_wheel(tmp_path / "elsewhere", "hidden", {})
    write_wheel(tmp_path / "wheels", "pointing", {}, [f"hidden @ {elsewhere.as_uri()}"])

    environment = build("eager")
    (outside := tmp_path / "outside.py").touch()
    environment.compile(map(str, [outside, *environment.folder.rglob("compileall.py")]))
    assert [path.name.partition(".")[0] for path in tmp_path.rglob("*.pyc")] == ["compileall"]
    for name, cause in [("source", "no usable wheels"), ("pointing", "URL"), ("eager==2", "eager==2")]:
        with pytest.raises(InputError, match=f"cannot be installed .*{cause}.*\n.*Nothing is built from source"):
            build(name)
    assert not (tmp_path / "note").exists()
    assert not list((tmp_path / "home").glob("environments/*.part"))
    subprocess.run([environment.python, "-c", ""], check=True)
    assert (tmp_path / "note").exists(), "the wheel would have run"


@pytest.mark.parametrize("status", [None, 401, 403, 503])
def test_an_index_that_is_down_is_an_outage_told_without_its_login(build, monkeypatch, status):
    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with HTTPServer(("127.0.0.1", 0), Index) as index:
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(ServiceError, match="could not be fetched") as outage:
                build(
                    "units", index=f"http://me:canary@127.0.0.1:{index.server_port if status else free_port()}/canary"
                )
        finally:
            index.shutdown()
    assert "canary" not in str(outage.value)


def test_a_folder_of_wheels_that_is_not_mounted_is_an_outage(tmp_path, build):
    with pytest.raises(ServiceError, match="neither an address nor a folder"):
        build("units", index=tmp_path / "gone")
