"""vigil as its users get it: from what is committed, into an empty environment, away from the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, program

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PREFECT_"))}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
        run(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=tmp_path)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    # Without the constraints file, as a user's own installer would.
    run("env/bin/pip", "install", "--quiet", requirement, cwd=tmp_path)
    assert "ward-assistant version 2: fail" in run("env/bin/vigil", "demo", cwd=tmp_path)
    assert "plan.yaml" in run("env/bin/vigil", "init", cwd=tmp_path)
    assert "pass  I2" in run("env", f"VIGIL_HOME={tmp_path / 'home'}", "env/bin/vigil", "selfcheck", cwd=tmp_path)


def test_make_demo_does_all_its_own_set_up(tmp_path):
    run("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
    assert "ward-assistant version 2: fail" in run(program("make"), "demo", cwd=tmp_path / "clone")
    assert run("git", "status", "--short", cwd=tmp_path / "clone") == ""
