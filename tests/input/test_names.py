"""Labels, a version and a model's name as people write them, from the plan to the portal."""

import json
import re
import unicodedata
from datetime import timedelta
from urllib.parse import quote

import pytest

from evidence.stores.database import now
from tests.support.portal import logged_in, with_token
from tests.support.world import TEST, World
from vigil.cli import main
from vigil.portal.app import create_app

pytestmark = pytest.mark.acceptance  # four sealed PDFs

NAME = "Biopsie évaluée n° 2"
ON_A_MAC = unicodedata.normalize("NFD", NAME)
PLAN = f"""\
model: {ON_A_MAC}
intended_use: Ranks aspirates.
frameworks: [hipaa]
data: {{test: test.csv, label: malignant, positive: Yes, features: [size]}}
audits: {{performance: {{}}}}
criteria:
  - {{metric: performance.sensitivity, at_least: 0.80}}
monitoring:
  criteria:
    - {{metric: field.sensitivity, at_least: 0.5}}
"""
SPELLINGS = {1: ["Yes", "yes ", "1.0", "TRUE"], 0: ["No", " no", "0.0", "false"]}


@pytest.fixture
def world(tmp_path, development_keys, s3_bucket, monkeypatch):
    world = World(tmp_path / "Mes données", development_keys, vault_url=s3_bucket(True), workspace_url=s3_bucket(False))
    for name, value in world.environment.items():
        monkeypatch.setenv(name, value)
    return world


def test_each_means_what_was_meant_all_the_way(world, capsys):
    def vigil(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, capsys.readouterr().out

    truth = TEST["malignant"].to_numpy()
    rows = TEST.iloc[:, :1].set_axis(["size"], axis=1).assign(id=range(len(TEST)))
    rows["malignant"] = [SPELLINGS[label][n % 4] for n, label in enumerate(truth)]
    rows.to_csv(world.folder / "test.csv", index=False)
    assert vigil("plan", "approve", world.write("plan.yaml", PLAN), "--by", "Zoë")[0] == 0

    # Version 1.10 finds every case, and 1.1 none. Each folder spells the name otherwise than its file.
    for version, folder, stated, risk in (("1.1", NAME, ON_A_MAC, 0.3), ("1.10", ON_A_MAC, NAME, 0.9)):
        facts = f"model: {stated}\nversion: {version}\npredictions: risks.csv\n"
        path = world.write(f"home/registry/{folder}/{version}/version.yaml", facts)
        rows[["id"]].assign(score=0.05 + risk * truth).to_csv(path.with_name("risks.csv"), index=False)
    assert sorted(world.watch()) == [("1.1", "fail"), ("1.10", "pass")]

    for name in (NAME, ON_A_MAC):
        assert [vigil("status", name, version)[0] for version in ("1.1", "1.10")] == [3, 0]
        audits = {each["version"]: each for each in json.loads(vigil("history", name, "--json")[1])}
        assert {each["model"] for each in audits.values()} == {NAME}
    passed = audits["1.10"]
    assert passed["metrics"]["performance.sensitivity"]["n"] == truth.sum()
    stem = f"Biopsie-evaluee-n-2-1.10-{passed['audit']}"
    assert re.fullmatch(rf"s3://[\w-]+/vigil/Biopsie-evaluee-n-2/{stem}\.pdf", passed["dossier"])

    assert vigil("download", passed["audit"], "--to", world.folder)[0] == 0
    code, said = vigil("verify", world.folder / f"{stem}.pdf")
    assert (code, f"{NAME} version 1.10: pass" in said) == (0, True)

    yesterday = now().date() - timedelta(1)
    rows.assign(time=yesterday, score=0.05 + 0.9 * truth).to_csv(world.folder / "field.csv", index=False)
    assert (
        vigil("release", ON_A_MAC, "1.10")[0] == vigil("ingest", ON_A_MAC, "1.10", world.folder / "field.csv")[0] == 0
    )
    looked = json.loads(vigil("monitor", ON_A_MAC, "1.10", "--json")[1])
    assert (looked["model"], looked["version"], looked["verdict"]) == (NAME, "1.10", "pass")
    assert abs(looked["metrics"]["field.sensitivity"]["n"] - truth.sum()) < 10
    assert vigil("report", ON_A_MAC, "--from", yesterday, "--to", now().date(), "--by", "Zoë")[0] == 0
    assert vigil("reports", NAME, "--download", world.folder)[0] == 0
    (report,) = world.folder.glob("Biopsie-evaluee-n-2-periodic-report-*.pdf")
    assert f"Periodic monitoring report: {NAME}" in vigil("verify", report)[1]
    assert vigil("ledger", "verify")[0] == 0

    app = create_app(world.installation)
    officer, program = logged_in(app, "officer"), with_token(app)
    assert f'href="/models/{quote(NAME)}"' in officer.get("/").text
    for path in (f"/models/{quote(name)}" for name in (NAME, ON_A_MAC)):
        assert NAME in officer.get(path).text
        for version, verdict, batches in (("1.1", "fail", 0), ("1.10", "pass", 1)):
            assert program.get(f"/api/v1{path}/versions/{version}/status").json()["verdict"] == verdict
            assert program.get(f"/api/v1{path}/versions/{version}/field/batches").json().get("total", 0) == batches
        pack = officer.get(f"{path}/inspection-pack").headers["Content-Disposition"]
        assert re.fullmatch(r'attachment; filename="[\w.-]*Biopsie-evaluee[\w.-]*\.zip"', pack, re.ASCII)
    dossier = program.get(f"/api/v1/audits/{passed['audit']}/dossier")
    assert dossier.headers["Content-Disposition"] == f'attachment; filename="{stem}.pdf"'
