"""`agent_audit` in a plan, and `vigil agent`."""

import io
import json
import zipfile
from types import SimpleNamespace

import pytest
from cryptography import x509
from typer.testing import CliRunner

from compliance.verify import read_dossier, verify
from evidence.errors import InputError, IntegrityError
from evidence.records import sha256
from flows.pipeline import agent_audit
from flows.pipeline.measure import Evaluation
from tests.support.auditors import HONEST, KEYS, agent, submit
from tests.support.endpoint import Raw, serving
from tests.support.world import BIOPSY_PLAN, TEST, Interrupted, StopAfter, World, model_bytes
from vigil.agent_bench.artifacts import read_artifacts
from vigil.agent_bench.bench import read_bench, run_bench
from vigil.cli import app
from vigil.plans.approve import check_plan

URL = "http://127.0.0.1:9/v1"  # never called


def plan(url=URL, settings=(), **changes):
    second = {"agent": {"url": url, "name": "scripted"}, "send_data": True, **dict(settings)}
    return (
        BIOPSY_PLAN
        | {"frameworks": ["eu-ai-act"], "audits": {"performance": {}, "sps": {}, "agent_audit": second}}
        | changes
    )


def vigil(*words, env=None):
    return CliRunner().invoke(app, list(map(str, words)), env=env, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def disputed(tmp_path_factory, development_keys):
    world = World(tmp_path_factory.mktemp("disputed"), development_keys)
    wrong = submit(sps=100, components=dict.fromkeys(KEYS, 1), verdict="PRODUCTION", note="agent-words")
    with serving(agent("head -2 /task/test.csv; echo agent-words > notes.py", wrong)) as server:
        world.approve(plan(server.url))
        decision = world.audit(world.biopsy("1"))
    return SimpleNamespace(world=world, decision=decision, requests=server.requests)


def test_a_disagreement_is_on_page_one_and_alerts_but_leaves_the_verdict(disputed):
    world, decision = disputed.world, disputed.decision
    assert (decision.verdict, decision.assessment.metrics["agent_audit.agreement"].value < 0.4) == ("pass", True)
    assert "disagrees with vigil on sps.fgsm" in world.pages(decision)[0]
    assert [alert.title for alert in world.alerts()] == ["vigil: biopsy version 1: the second auditor disagrees"]


def test_the_dossier_verifies_and_counts_the_agent_for_no_clause(disputed):
    world, decision = disputed.world, disputed.decision
    trust = x509.load_pem_x509_certificates((world.folder / "home/keys/ca.pem").read_bytes())
    checked = verify(world.pdf(decision), trust, world.evidence(decision))
    evidence = {kind for each in checked.dossier.clauses for row in each.clauses for kind in row.evidence}
    assert (checked.problems, "sps" in evidence, "agent_audit" in evidence) == ((), True, False)


def test_the_vault_gets_hashes_and_the_workspace_the_words(disputed):
    world, decision = disputed.world, disputed.decision
    artifacts, bundle = (
        read_artifacts(world.installation, decision.audit),
        zipfile.ZipFile(io.BytesIO(world.evidence(decision))),
    )
    dossier = read_dossier(world.pdf(decision))[0].model_dump_json().encode()
    row = ",".join(map(str, TEST.iloc[0, :4])).encode()
    for secret in (b"agent-words", row):
        assert secret in artifacts["transcript"]
        assert secret not in dossier + b"".join(map(bundle.read, bundle.namelist()))
    assert all(sha256(data).encode() in dossier for data in artifacts.values())
    assert str(decision.assessment.metrics["sps.score"].value) not in disputed.requests[0].prompt


def test_a_person_can_read_the_agents_work_while_it_is_whole(disputed, tmp_path):
    world, audit = disputed.world, disputed.decision.audit
    assert "label,mean radius" in vigil("agent", "show", audit, env=world.environment)
    assert "notes.py\n    agent-words" in vigil("agent", "show", audit, "--code", env=world.environment)
    vigil("agent", "show", audit, "--to", tmp_path / "work", env=world.environment)
    key, code = agent_audit.artifact_key(audit, "code"), (tmp_path / "work/code.json").read_bytes()
    world.installation.replace(key, b"{}")
    with pytest.raises(IntegrityError, match="not the one that the dossier names"):
        read_artifacts(world.installation, audit)
    world.installation.workspace.delete(key)
    with pytest.raises(InputError, match="erased"):
        read_artifacts(world.installation, audit)
    world.installation.replace(key, code)


def test_an_agent_that_is_away_leaves_the_verdict_and_asks_for_no_retry(world, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "planted-key")
    with serving(lambda _: Raw(403)) as server:
        world.approve(plan(server.url, endpoints=[{"url": server.url, "api_key_env": "AGENT_KEY", "max_tokens": 9}]))
        with pytest.raises(Interrupted):
            world.audit(world.biopsy("1"), StopAfter("Decide"))
    (decision,), (request,) = world.installation.history("biopsy").decisions, server.requests
    assert (decision.verdict, decision.outage, decision.assessment.invalid, world.alerts()) == ("pass", False, {}, [])
    assert decision.assessment.metrics["agent_audit.agreement"].value is None
    assert (request.headers["authorization"], request.body["max_tokens"]) == ("Bearer planted-key", 9)


def test_no_sandbox_no_key_and_a_crash_each_leave_a_reason_and_send_nothing(world, disputed, monkeypatch):
    monkeypatch.delenv("AGENT_KEY", raising=False)
    with serving(agent()) as server:
        approval = world.approve(plan(server.url, endpoints=[{"url": server.url, "api_key_env": "AGENT_KEY"}]))
        world.installation.keep(model_bytes("baseline"))
        with Evaluation(world.installation, approval, disputed.decision.version) as sitting:
            sitting.measure("sps")
            assert "AGENT_KEY" in sitting.measure("agent_audit").caveats[0]
            monkeypatch.setattr(agent_audit, "build_task", lambda *_: {}["a patient's row"])
            assert "not run (vigil failed with KeyError)" in sitting.measure("agent_audit").caveats[0]
            monkeypatch.setenv("PATH", str(world.folder))
            assert "bubblewrap is not installed" in sitting.measure("agent_audit").caveats[0]
            for module, name in ((agent_audit.results, "tables_of"), (agent_audit, "reference_of")):
                monkeypatch.setattr(module, name, lambda *_: 1 / 0)
                assert sitting.measure("agent_audit").missing == {"not run (vigil failed with ZeroDivisionError)": 10}
    assert server.requests == []
    assert any("cannot run on this machine" in each for each in check_plan(world.folder / "plan.yaml").warnings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (plan(settings={"send_data": False}), "add `send_data: true`"),
        (plan(settings={"agent": {"url": URL}}), "has no `name`"),
        (plan(settings={"turn": 3}), "turns"),
        (plan(endpoints=[{"url": f"{URL}/other"}]), "not among `endpoints`"),
        (plan(criteria=[{"metric": "agent_audit.agreement", "at_least": 1, "action": "warn"}]), "decides nothing"),
        (plan(advisory=["agent_audit", "sps"]), "an audit itself declares"),
        (plan(audits={"agent_audit": plan()["audits"]["agent_audit"]}), "Add `sps`"),
    ],
)
def test_a_plan_that_misuses_the_agent_is_refused(world, given, message):
    with pytest.raises(InputError, match=message):
        check_plan(world.write("plan.yaml", given))


def test_the_agents_address_is_not_taken_for_a_scoring_endpoint(world):
    checked = check_plan(world.write("plan.yaml", plan(endpoints=[{"url": URL}], budget={"calls": 50})))
    assert checked.plan.model_endpoints == []


def test_the_bench_gives_full_marks_to_an_agent_that_writes_the_program(world, tmp_path):
    scripts = {"honest": agent(*HONEST), "<idle>": agent(), "away": agent(Raw(403))}
    with serving(lambda request: scripts[request.model](request)) as server:
        agents = [{"url": server.url, "name": name, "price": {"input": 3, "output": 15}} for name in scripts]
        file = world.write("bench.yaml", {"agents": agents, "runs": 1, "models": ["wdbc-baseline"]})
        options = ("--json", "--chart", tmp_path / "chart.svg", "--keep", tmp_path / "kept")
        found = json.loads(vigil("agent", "bench", file, *options))
    (honest, idle, away), run = found["agents"], found["runs"][0]
    assert (run["mark"], run["reported"]) == (1, run["reference"])
    assert (run["recomputed"], run["disagreements"]) == (run["reference"]["score"], [])
    assert run["reference"]["score"] == pytest.approx(56.84, abs=2)
    assert (honest["cost"], honest["completion"]["low"]) == pytest.approx((0.0135, 0.2065), abs=1e-4)
    assert (idle["completed"], idle["runs"], idle["failures"]) == (0, 1, {"ended without a report": 1})
    assert (away["completion"], away["failures"]) == (None, {"not run": 1})
    assert "&lt;idle&gt;" in (tmp_path / "chart.svg").read_text()
    assert "sps.py" in json.loads((tmp_path / "kept/1/code.json").read_text())["files"]


def test_the_bench_takes_a_users_model_and_hands_over_no_id(world):
    (world.folder / "mine.skops").write_bytes(model_bytes("baseline"))
    TEST.assign(mrn=range(len(TEST))).to_csv(world.folder / "test.csv", index=False)
    mine = {"artifact": "mine.skops", "data": BIOPSY_PLAN["data"] | {"patient": "mrn"}, "sps": {"step": 0.05}}
    with serving(agent("head -1 /task/test.csv", "touch submission.txt")) as server:
        content = {"agents": [{"url": server.url, "name": "a"}], "own_models": {"mine": mine}, "send_data": True}
        table = vigil("agent", "bench", world.write("bench.yaml", content), "--model", "mine", "--runs", 2)
    assert ("0 of 2" in table, "empty or malformed report" in table) == (True, True)
    assert "add 0.05 * s" in server.requests[0].prompt
    assert server.requests[1].prompt.splitlines()[0].split(",") == ["label", *TEST.columns[:-1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": ["wdbc-basline"]}, "wdbc-baseline"),
        ({"own_models": {"mine": {"artifact": "m", "data": BIOPSY_PLAN["data"]}}}, "send_data"),
        ({"agents": [{"url": URL, "name": "a"}] * 2}, "`label`"),
        ({"endpoints": [{"url": f"{URL}/other"}]}, "not among"),
        ({"endpoints": [{"url": URL, "api_key_env": "UNSET_AGENT_KEY"}]}, "UNSET_AGENT_KEY"),
    ],
)
def test_a_bad_bench_is_refused_before_any_call(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        next(run_bench(read_bench({"agents": [{"url": URL, "name": "a"}]} | changes), tmp_path))


def test_the_bench_refuses_to_run_without_a_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="bubblewrap is not installed"):
        next(run_bench(read_bench({"agents": [{"url": URL, "name": "a"}]}), tmp_path))
