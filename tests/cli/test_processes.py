"""The few checks that need a whole process."""

import json
import os
import re
import subprocess
import sys
import threading
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import psutil
import pytest

from tests.support.endpoint import serving
from tests.support.pdf_tools import assert_pdf_a3b
from tests.support.processes import ROOT, wait_for
from tests.support.world import patient, quiz, quiz_plan

VIGIL = [sys.executable, "-m", "vigil"]


def environment(**settings):
    users = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "OMP_"))}
    return users | settings


def test_the_demo_tells_its_story_and_leaves_the_users_home_alone(tmp_path):
    done = subprocess.run(
        [*VIGIL, "demo"],
        cwd=tmp_path,
        env=environment(VIGIL_HOME=str(tmp_path / "own")),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    verdicts = re.findall(r"^(\S+) +(\d) +(pass|fail|inconclusive|invalid) ", done.stdout, re.MULTILINE)
    assert [" ".join(each) for each in verdicts] == [
        *("biopsy-triage 1 pass", "biopsy-triage 2 pass", "biopsy-triage 3 fail"),
        *("nodule-finder 1 pass", "nodule-finder 2 fail"),
        *("ward-assistant 1 pass", "ward-assistant 2 fail"),
        *("image-reader 1 pass", "image-reader 2 fail"),
        "biopsy-triage 2 fail",  # in real use
    ]
    assert "Fail: Privacy leaks" in done.stdout
    assert re.findall(r"Fail: Discrimination \(AUROC\) (lost|with \w+ \w+)", done.stdout) == ["with the anatomy"]
    assert [path.name for path in tmp_path.iterdir()] == ["vigil-demo"]
    assert_pdf_a3b(*(tmp_path / name for name in re.findall(r"^vigil-demo/\S+\.pdf$", done.stdout, re.MULTILINE)))
    suggested = done.stdout.rpartition("  vigil ")[2].replace("\\", "").split()
    assert subprocess.run([*VIGIL, *suggested], cwd=tmp_path, env=environment(), capture_output=True).returncode == 0


def test_an_audit_killed_midway_resumes_to_the_same_result_and_pays_nothing_twice(world):
    stalled, killed = threading.Event(), threading.Event()

    def script(request):
        if len(endpoint.requests) == 61:
            stalled.set()
            killed.wait()
        return "AB"[patient(request) % 10 > 0]

    # The last two items have the same text, and no id to tell them apart.
    world.write("quiz.jsonl", re.sub(r'"id": "\w+", ', "", quiz([*range(99), 98])))
    with serving(script) as endpoint:
        world.approve(quiz_plan(endpoint.url, concurrency=1))
        command = [*VIGIL, "audit", world.ward("1", endpoint.url), "--json"]
        options = {"env": environment(**world.environment), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, **options) as first:
            wait_for(lambda: stalled.is_set() or first.poll() is not None, "the 61st call")
            assert psutil.Process(first.pid).children() == [], "a one-off audit starts no server"
            first.kill()
            first.communicate()
        killed.set()
        second = subprocess.run(command, **options)
    accuracy = json.loads(second.stdout)["metrics"]["robustness.accuracy"]
    assert (second.returncode, second.stderr, accuracy["value"], accuracy["n"]) == (0, b"", 0.9, 100)
    assert len(endpoint.requests) == 101 + 20, "the call in flight, and 20 to show that the same model answers"
    assert len(world.installation.history("ward").decisions) == 1


def test_quick_commands_and_audits_load_only_what_they_need(world):
    program = """
import contextlib, sys
from vigil.cli import main
for arguments in (["--help"], ["history", "ward"], ["status", "ward", "1"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
    assert arguments != ["--help"] or "numpy" not in sys.modules
assert not {"scipy", "pandas", "prefect", "alembic", "openai"} & set(sys.modules)
for arguments in (["audit", sys.argv[1]], ["plan", "try", "draft.yaml", sys.argv[1]]):
    try:
        main(arguments)
    except SystemExit as ending:
        assert ending.code == 0
assert "prefect" not in sys.modules
"""
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        world.write("draft.yaml", quiz_plan(endpoint.url))
        command = [sys.executable, "-c", program, world.ward("1", endpoint.url)]
        done = subprocess.run(command, cwd=world.folder, env=environment(**world.environment), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert not (world.installation.settings.home / "prefect").exists()


@pytest.mark.parametrize("package", ["vigil", "flows", "compliance", "registry", "evidence"])
def test_no_dependency_has_taken_one_of_our_generic_names(package):
    assert Path(import_module(package).__file__).parent == ROOT / package
    assert set(packages_distributions().get(package, [])) <= {"clinical-vigil"}


def test_a_name_that_the_locale_cannot_print_does_not_change_the_exit_code(world):
    plan = world.write("plan.yaml", quiz_plan("http://127.0.0.1:9/v1", model="Évaluation\u00a0B"))
    ascii_only = environment(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    done = subprocess.run([*VIGIL, "plan", "check", plan], env=ascii_only, capture_output=True)
    assert (done.returncode, b"valuation B can be approved" in done.stdout) == (0, True)
