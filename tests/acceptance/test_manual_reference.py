"""The shell blocks of the manual's reference pages, each pasted into an installation that is ready for it."""

import json
import os
import shutil

import pandas as pd
import pytest
import yaml
from cryptography.hazmat.primitives.serialization import Encoding

from tests.support.auditors import HONEST, agent
from tests.support.authorities import issue
from tests.support.endpoint import serving
from tests.support.field_feed import day
from tests.support.judges import judge_of
from tests.support.manual import block
from tests.support.portal import person
from tests.support.processes import ROOT, program
from tests.support.world import BIOPSY_PLAN, ONE_FRAMEWORK, patient, quiz_plan
from vigil.follow_up.overrule import reviewable
from vigil.release import release

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]

LABELLING = """
import pandas as pd
sheet = pd.read_csv("sheet.csv", dtype=str)
sheet["label"] = ["faulty" if "orally" in reply else "sound" for reply in sheet.reply]
sheet.to_csv("sheet.csv", index=False)
"""


@pytest.fixture(autouse=True)
def _in_the_worlds_home(world, terminal):
    terminal.variables |= world.environment


def in_use_at_a_hospital(world):
    """The hospital's plan of docs/monitoring.md, and 40 days of a model that works, with its outcomes apart."""
    plan = yaml.safe_load(block("monitoring.md", "model: sepsis-alert").text) | ONE_FRAMEWORK
    world.approve(plan)
    release(world.installation, "sepsis-alert", "4", by="the test")
    rows = pd.DataFrame({"id": range(4000)}).assign(
        time=lambda rows: [f"{day(1 + n % 41)} 10:00" for n in rows.id],
        score=lambda rows: 2 + 6 * (rows.id % 10 == 0),
        mrn=lambda rows: rows.id,
        **{"ward": "A", "sex": "F", "lactate": 1.5, "heart_rate": 80, "model_build": "5"},
    )
    rows.to_csv(world.folder / "predictions.csv", index=False)
    rows[["id"]].assign(sepsis=(rows.id % 20 == 0) * 1).to_parquet(world.folder / "outcomes.parquet")


def test_a_dossier_is_signed_and_verified_and_its_plan_amended(world, terminal):
    program("pdfsig")
    root = issue("Root", ca=True)
    seal = issue("Seal", root).export(world.folder / "seal.p12", "secret")
    (world.folder / "ca.pem").write_bytes(root.certificate.public_bytes(Encoding.PEM))
    terminal.paste("signing.md", "export VIGIL_SEAL_PKCS12", {"/etc/vigil/seal.p12": seal, "…": "secret"})
    world.configure(seal_pkcs12=seal, seal_password="secret")
    world.approve(BIOPSY_PLAN)
    audit = world.audit(version := world.biopsy("1")).audit
    person(world.installation, "officer")

    terminal.paste("signing.md", "vigil sign", {"AUDIT": audit, "USER": "officer"})
    terminal.type(
        f"vigil download {audit} --to copies; cp copies/*.pdf dossier.pdf; cp copies/*.zip dossier.evidence.zip"
    )
    said = terminal.paste("dossier.md", "vigil verify", {"DOSSIER": "dossier"})
    assert ("The officer" in said, "were recomputed" in said) == (True, True)
    said = terminal.paste("signing.md", "$ pdfsig")
    assert [line for line in block("signing.md", "$ pdfsig").text.splitlines()[1:] if line not in said] == ["  …"]

    amended = world.write("plan.yaml", BIOPSY_PLAN | {"max_error_rate": 0.01})
    shutil.copy(amended, world.folder / "draft.yaml")
    assert "A trial decides nothing" in terminal.paste("change-control.md", "vigil plan try", {"version.yaml": version})
    assert "Submitted" in terminal.paste("change-control.md", "vigil plan submit", {"USER": "officer"})


def test_a_failure_is_followed_up(world, terminal):
    world.approve(BIOPSY_PLAN | {"frameworks": ["fda"]})
    world.audit(world.biopsy("1", "regressed"))
    (alert,) = world.alerts()
    for role in ("engineer", "officer"):
        person(world.installation, role)

    terminal.paste("alerts.md", "vigil alerts", {"12": alert.id, "USER": "engineer"})
    assert world.alerts()[0].acknowledged_at
    assert "closed" in terminal.paste("alerts.md", "vigil case open", {"12": alert.id}).splitlines()[-1]
    terminal.type("vigil case reopen 1 --by engineer --text 'A ward has called.'")
    assert "21 CFR 803.50" in terminal.paste("alerts.md", "vigil case mark")


def test_a_vendors_model_is_monitored_and_reported_on(world, terminal):
    in_use_at_a_hospital(world)
    terminal.paste("production-data.md", "vigil ingest")
    assert "pass" in terminal.paste("monitoring.md", "vigil monitor").splitlines()[-1]
    terminal.paste("reports.md", "vigil document ", {"--about 3": "--about 4"})
    assert len(list(world.folder.glob("out/*.pdf"))) == 2


def test_the_api_is_called_with_curl(world, terminal):
    for name in ("curl", "jq"):
        program(name)
    in_use_at_a_hospital(world)
    world.approve(BIOPSY_PLAN | {"model": "biopsy-triage"})
    for number, recipe in (("1", "baseline"), ("2", "regressed")):
        artifact = world.biopsy(number, recipe).with_name("model.skops").rename(world.folder / f"{number}.skops")
        world.audit(world.register("biopsy-triage", number, artifact=str(artifact)))
    shutil.rmtree(world.folder / "home/registry/biopsy")
    person(world.installation, "engineer")
    token = terminal.type("vigil token create engineer --label manual --role engineer").strip()
    terminal.variables |= {"VIGIL_TOKEN": token, "TOKEN": token, "PORTAL": terminal.portal}
    terminal.serve()

    ours = {"https://vigil.example.org": terminal.portal}
    assert terminal.paste("api.md", "curl", ours, code=1) == "false\n"
    assert terminal.paste("api.md", "curl", ours | {"versions/2": "versions/1"}) == "true\n"
    assert json.loads(terminal.paste("production-data.md", "curl"))["counts"]["predictions"] == 4000


def test_a_chat_audit_is_read_overruled_and_its_judge_measured(world, terminal):
    judge = judge_of(lambda role, blocks: "faulty" if role == "facts" and "orally" in blocks["REPLY"] else "sound")

    def script(request):
        if request.model == "judge":
            return judge(request.prompt)
        return "Give paracetamol" + (" orally." if patient(request) < 20 else ".")

    world.write("items.jsonl", "".join(json.dumps({"prompt": f"Patient {n} has a fever."}) + "\n" for n in range(60)))
    with serving(script) as endpoint:
        audits = {"audits": {"hallucination": {"items": "items.jsonl"}}, "max_error_rate": 0.1}
        criteria, agents = (
            [{"metric": "hallucination.rate", "at_most": 0.6}],
            {"judge": {"url": endpoint.url, "name": "judge"}},
        )
        world.approve(quiz_plan(endpoint.url, criteria=criteria, agents=agents, **audits))
        first = world.audit(version := world.ward("1", endpoint.url))
        assert first.verdict == "inconclusive"

        terminal.type(f"vigil findings {first.audit} --jsonl ids.jsonl")
        finding = json.loads((world.folder / "ids.jsonl").read_text().splitlines()[0])["id"]
        assert "orally" in terminal.paste(
            "red-teaming.md", "vigil findings", {"AUDIT": first.audit, " ID": f" {finding}"}
        )
        assert len(pd.read_csv(world.folder / "out.csv")) == 20

        world.write("label.py", LABELLING)
        labelled = {"vigil judge qualify": "python label.py\nvigil judge qualify", "version.yaml": version}
        terminal.paste("judges.md", "vigil judge", labelled | {"AUDIT": first.audit})
    second = world.installation.history("ward").decisions[-1]
    assert second.verdict == "pass"

    person(world.installation, "officer", "clinician")
    judged = reviewable(world.installation, second.audit).outcomes.values()
    ids = [each.id for each in judged if (each.row.condition, each.row.outcome) == ("plain", "faulty")]
    ours = dict(zip(("757256441296", "33fbcf6ac711", "f137d851dff0"), ids, strict=False))
    terminal.paste("judges.md", "vigil outcomes", ours | {"AUDIT": second.audit})
    assert [bool(each.review) for each in world.installation.history("ward").decisions] == [False, False, True, True]


def test_an_item_set_is_profiled(world, terminal):
    shutil.copytree(ROOT / "flows/audits/packs", world.folder, dirs_exist_ok=True)
    (world.folder / "stress.jsonl").rename(world.folder / "items.jsonl")
    with serving(lambda _: "A") as endpoint:
        criteria = [{"metric": "stress.accuracy", "at_least": 0.5}]
        world.write(
            "plan.yaml", quiz_plan(endpoint.url, audits={"stress": {"items": "items.jsonl"}}, criteria=criteria)
        )
        terminal.paste("stress.md", "vigil profile", {"version.yaml": world.ward("1", endpoint.url)})
        assert len(endpoint.requests) == 4 * 60
    assert "<svg" in (world.folder / "map.svg").read_text()


def test_an_agents_work_is_shown(world, terminal):
    program("bwrap")
    with serving(agent(*HONEST)) as endpoint:
        audits = yaml.safe_load(
            block("agent-audit.md", "audits:").text.replace("http://127.0.0.1:8000/v1", endpoint.url)
        )
        world.approve(BIOPSY_PLAN | audits)
        audit = world.audit(world.biopsy("1")).audit
    assert "python sps.py" in terminal.paste("agent-audit.md", "vigil agent show", {"AUDIT": audit})
    assert sorted(path.name for path in world.folder.glob("work/*")) == ["code.json", "transcript.json"]


@pytest.mark.usefixtures("s3_bucket")
def test_a_bucket_is_made_that_locks(terminal):
    program("aws")
    terminal.variables |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    terminal.paste("operations.md", "aws s3api")
    checks = json.loads(terminal.type("vigil doctor --json"))["checks"]
    (vault,) = (each for each in checks if each["subject"] == "vault")
    assert (vault["status"], "Object Lock" in vault["detail"]) == ("ok", True)
