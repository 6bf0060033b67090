"""The GitHub Actions workflow of docs/pipelines.md, run as the page shows it."""

import base64
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.authorities import issue
from tests.support.endpoint import serving
from tests.support.portal import person
from tests.support.processes import ROOT
from tests.support.result_files import lines, states
from tests.support.world import pages_of, quiz_plan
from vigil.accounts.tokens import create_token

pytestmark = pytest.mark.acceptance


def test_the_manuals_workflow_runs_on_two_fresh_runners(world, postgres_url, s3_bucket, tmp_path_factory):
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/pipelines.md").read_text(), re.DOTALL)[1])
    vault, workspace = s3_bucket(locked=True), s3_bucket(locked=False)
    world.configure(database_url=postgres_url, vault_url=vault, workspace_url=workspace)
    seal = issue("Seal", issue("Root", ca=True)).export(world.folder / "seal.p12", "a password").read_bytes()
    known = {name: value for name, value in (os.environ | world.environment).items() if name != "VIGIL_HOME"}
    known |= {"VIGIL_SEAL_PKCS12_BASE64": base64.encodebytes(seal).decode(), "VIGIL_SEAL_PASSWORD": "a password"}
    known |= {"VIGIL_ALERT_URLS": ""}

    def run(job):
        """Each step that calls vigil, as a runner would. Returns their exit codes and the job's summary."""
        runner, codes = tmp_path_factory.mktemp("runner"), []
        machine = {name: os.environ[name] for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED")}
        machine |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": ROOT, "HOME": runner}
        machine |= {"RUNNER_TEMP": runner, "GITHUB_OUTPUT": runner / "output"}
        machine |= {"GITHUB_STEP_SUMMARY": runner / "summary"}
        for name in ("output", "summary"):
            (runner / name).touch()
        for step in workflow["jobs"][job]["steps"]:
            if re.search(r"(?m)^\s*vigil ", step.get("run", "")):
                named = workflow["env"] | step.get("env", {})
                given = {name: known[re.fullmatch(r"\$\{\{ \S+\.(\w+) }}", text)[1]] for name, text in named.items()}
                command = ["bash", "-e", "-c", step["run"]]
                codes.append(subprocess.run(command, cwd=world.folder, env=machine | given, check=False).returncode)
        known.update(line.split("=", 1) for line in (runner / "output").read_text().splitlines())
        return codes, lines((runner / "summary").read_text())

    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url, model="ward aide"))
        served = {"url": endpoint.url, "name": "assistant"}
        world.write("version.yaml", {"model": "ward aide", "version": "1.10", "endpoint": served})
        codes, summary = run("audit")
    assert (codes, summary[0], summary[1][:13]) == ([0, 0], "vigil: ward aide version 1.10", "Result: pass.")
    assert states(world.folder / "results/junit.xml") == ["passed", "passed", "skipped"]
    (dossier,) = world.folder.glob("results/*.pdf")
    assert "development certificate" not in pages_of(dossier.read_bytes())[0]
    known["VIGIL_TOKEN"] = create_token(
        world.installation, person(world.installation, "engineer").username, "ci", "engineer", by="x"
    )
    assert run("deploy") == ([0, 0], summary)
    assert [use.version for use in world.installation.history("ward aide").in_use()] == ["1.10"]
