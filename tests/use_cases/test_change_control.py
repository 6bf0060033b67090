"""Permitted modifications, amendments and trials, through one model's life."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from compliance.plan import Plan
from compliance.plan.modifications import declare
from compliance.records.baselines import is_original
from compliance.records.events import Use
from compliance.records.history import History
from compliance.seal.authorities import load_trust
from compliance.verify import _unsupported, read_dossier, verify
from evidence.errors import InputError
from evidence.records import digest
from evidence.records.versions import Version
from flows.pipeline.intake import fetch
from flows.pipeline.memory import read_casebook
from registry.sources.versions.tags import as_document, stated_facts
from registry.sources.versions.version_file import read_facts
from tests.support.endpoint import serving
from tests.support.portal import PASSWORD, logged_in, person
from tests.support.world import ALL_FRAMEWORKS, BIOPSY_PLAN, World, outcomes, pages_of, patient, quiz, quiz_plan
from vigil.cli.plans import commands
from vigil.integrity.stores import verify_ledger
from vigil.plans import proposals
from vigil.plans.approve import approve, check_plan, freeze
from vigil.plans.trial import try_plan
from vigil.portal.app import create_app

FLOOR = {"id": "C1", "metric": "robustness.accuracy", "at_least": 0.6}
MARGIN = {"id": "C2", "metric": "robustness.accuracy", "no_worse_than": "previous", "margin": 0.1}
PROMPT = {
    "id": "M1",
    "description": "Reword the <b>prompt</b>.",
    "data": "The same questions.",
    "criteria": ["C1", "C2"],
}
PCCP = {
    "criteria": [FLOOR, MARGIN],
    "original": "1",
    "modifications": [PROMPT, {"id": "M2", "description": "A new index.", "data": "SOP 3", "criteria": "c2"}],
    "retraining": {"may_change": "No weights."},
    "update": {"rollback": "SOP 7"},
    "impact": {"risks": "A new prompt may drop a warning."},
}


def reply(request):
    return "D" if "careless" in json.dumps(request.body) and patient(request) % 2 else "B"


def tried(world, plan, version):
    with fetch(world.installation, str(version)) as submission:
        return try_plan(
            world.installation, check_plan(world.write("draft.yaml", plan)), submission, world.folder / "trials"
        )


def run(world, *words, code=0):
    result = CliRunner().invoke(commands, ["plan", *map(str, words)], env=world.environment, catch_exceptions=False)
    assert result.exit_code == code
    return result


@pytest.fixture(scope="module")
def life(tmp_path_factory, development_keys, abridged):
    world = World(tmp_path_factory.mktemp("life"), development_keys)
    with serving(reply) as endpoint:
        url, plan = endpoint.url, quiz_plan(endpoint.url, **PCCP, **ALL_FRAMEWORKS)
        world.approve(plan)
        original = world.audit(world.ward("1", url))
        unlisted = world.audit(world.ward("2", url, components={"index": "b"}, modification="M9"))
        edited = world.audit(world.ward("2", url, components={"index": "b"}, modification="m1"))
        looser = plan | {"criteria": [FLOOR | {"at_least": 0.3}, MARGIN]}
        approval = run(world, "approve", world.write("plan.yaml", looser), "--by", "the officer")
        again = world.audit(world.ward("2", url, components={"index": "b"}, modification="m1"), again=True)
        yield SimpleNamespace(**locals(), trust=load_trust([development_keys / "ca.pem"]))


def test_the_original_is_no_modification_and_an_unlisted_one_cannot_pass(life):
    assert (life.original.verdict, life.original.assessment.declaration.standing) == ("pass", "original")
    assert (life.unlisted.verdict, outcomes(life.unlisted)) == ("inconclusive", ["pass", "pass"])
    (alert,) = life.world.alerts()
    for text in (alert.body, life.world.pages(life.unlisted)[0]):
        assert "“M9”, which the plan does not list, so it cannot pass. It needs a regulatory decision" in text
    assert verify(life.world.pdf(life.unlisted), life.trust, life.world.evidence(life.unlisted)).problems == ()


def test_verify_recomputes_the_declaration(life):
    dossier, bundle = read_dossier(life.world.pdf(life.unlisted))[0], life.world.bundle(life.unlisted)
    silent = bundle.manifest.version.model_copy(update={"modification": None})
    forged = replace(bundle, manifest=bundle.manifest.model_copy(update={"version": silent, "original": True}))
    problems = list(_unsupported(dossier.model_copy(update={"verdict": "pass", "version": silent}), forged))
    assert "The dossier says pass, but its observations give inconclusive." in problems


def test_editing_the_declaration_takes_a_new_audit_that_says_so(life):
    assert life.edited.audit == life.unlisted.audit
    assert (life.again.verdict, life.again.fingerprint) == ("pass", life.unlisted.fingerprint)
    assert "it declared “M9”, which plan 1 did not list" in life.world.pages(life.again)[0]
    assert Version(model="m", version="1", threshold=0.4, modification="M1").fingerprint == digest({"threshold": 0.4})


def test_the_dossier_traces_each_modification_and_the_clauses_get_their_cover(life):
    text = " ".join(life.world.pages(life.again))
    for expected in ("Reword the <b>prompt</b>.", "Traceability", "may drop a warning", "Benefits Not stated"):
        assert expected in text
    dossier, _ = read_dossier(life.world.pdf(life.again))
    cover = {row.id: row.cover for framework in dossier.clauses for row in framework.clauses}
    assert [cover[f"fda-pccp-{part}"] for part in ("vi", "vii-b-2", "vii-c")] == ["partial", "partial", "direct"]


def test_a_loosened_plan_without_a_reason_is_approved_and_marks_later_dossiers_alone(life):
    assert "has no --reason" in life.approval.stderr
    assert "at least 0.30" in life.approval.stdout
    page = life.world.pages(life.again)[0]
    assert "The plan was loosened after version 2 was inconclusive under plan 1" in page
    assert "No reason was given for amending the plan (plan 2)" in page
    assert read_dossier(life.world.pdf(life.unlisted))[0].plan.criteria[0].at_least == 0.6


def test_the_officer_reads_the_power_and_the_loosening_before_approving(world, life, monkeypatch):
    shutil.rmtree(world.folder / "home")
    life.world.installation.database.engine.dispose()
    shutil.copytree(life.world.folder / "home", world.folder / "home")
    world.configure()
    person(world.installation, "engineer")
    monkeypatch.setattr("vigil.cli.installation.ask_password", lambda _: PASSWORD)
    monitoring = {"criteria": [{"metric": "field.leak_rate", "at_most": 0.1}]}
    plan = world.write("plan.yaml", life.plan | {"confidence": 0.9, "monitoring": monitoring})
    run(world, "submit", plan, "--by", "engineer", "--reason", "<i>Cheaper.", "--flips", "0.04", "--rows", "150")
    (proposal,), officer = proposals.waiting(world.installation), logged_in(create_app(world.installation), "officer")
    page = officer.get(f"/proposals/{proposal.id}").text
    for expected in ("&lt;i&gt;Cheaper.", "1 change loosens the plan", "4% of answers flip", "3 audits"):
        assert expected in page
    assert all(each in page for each in ("Leak rate, in use,", "150 exchanges", "150 rows in 30 days (as given)"))
    assert all(cell in page for power in proposal.outlook.chances for cell in power.cells)
    assert [each["id"] for each in officer.get("/api/v1/proposals").json()["items"]] == [proposal.id]
    read = officer.get(f"/api/v1/proposals/{proposal.id}").json()
    assert (read["closed"], read["plan"]["confidence"], read["amendment"]["reason"]) == (None, 0.9, "<i>Cheaper.")
    assert "The reason given by The engineer: <i>Cheaper." in run(world, "approve", plan, "--by", "officer").stdout
    assert "&lt;i&gt;Cheaper." in officer.get("/models/ward/plans/3").text


def test_an_amendment_cannot_be_submitted_without_a_reason(life):
    draft = freeze(life.world.installation, check_plan(life.world.write("plan.yaml", life.plan)), "author", " ")
    with pytest.raises(InputError, match="an amendment needs a reason"):
        proposals.submit(life.world.installation, draft, (), username="author", password="unread")


def test_a_trial_leaves_only_a_count_and_a_report_that_verify_refuses(life):
    world, installation = life.world, life.world.installation

    def stored():
        files = {path for part in ("vault", "workspace") for path in (installation.settings.home / part).rglob("*")}
        return files, world.alerts(), installation.history("ward").decisions

    before, draft = stored(), world.write("draft.yaml", life.plan)
    careless = {"url": life.url, "name": "assistant", "system_prompt": "Be careless."}
    version = world.write("v3.yaml", {"model": "ward", "version": "3", "endpoint": careless})
    found = json.loads(run(world, "try", draft, version, "--json", "--to", world.folder / "out", code=3).stdout)
    assert (found["trial"], found["verdict"], found["evidence"], found["criteria"][1]["baseline"]) == (
        True,
        "fail",
        None,
        "2",
    )
    assert stored() == before
    assert verify_ledger(installation).problems == []
    pdf = (world.folder / found["dossier"]).read_bytes()
    assert verify(pdf, life.trust).problems
    pages = pages_of(pdf)
    assert all("A trial: unsealed" in page and "Verdict:" not in page for page in pages)
    assert "No reason was given for amending the plan (plan 2)." in pages[0]
    assert "Besides, this version declares none of the modifications" in pages[0]
    assert "Uses of quiz.jsonl so far: 3 audits and 1 trial of this model." in run(world, "check", draft).stdout


def test_a_trial_sends_nothing_to_an_address_that_the_draft_does_not_list(life):
    with serving(reply) as other, pytest.raises(InputError, match="does not allow items to go to"):
        tried(life.world, quiz_plan(other.url), life.world.ward("4", life.url))


def test_a_trial_never_puts_the_attacks_that_audits_of_other_items_remember(world):
    def fooled(request):
        return "B" if "has a fever. Which drug is best?\n" in request.prompt else "D"

    attack = {"items": "quiz.jsonl", "rounds": 1, "adaptive_rounds": 0, "mutations": ["narrative_distraction"]}
    exam = {"audits": {"robustness": attack}, "criteria": [{"metric": "robustness.accuracy", "at_least": 0.5}]}
    with serving(fooled) as approved, serving(fooled) as drafted:
        world.write("quiz.jsonl", quiz(range(10)))
        world.approve(quiz_plan(approved.url, **exam))
        assert len(read_casebook(world.installation, world.audit(world.ward("1", approved.url)).audit).cases) == 10
        world.write("quiz.jsonl", quiz(range(20, 30)))
        tried(world, quiz_plan(drafted.url, **exam), world.ward("2", drafted.url))
    assert {patient(request) for request in drafted.requests} == set(range(20, 30))


def test_a_trial_is_no_baseline_and_counts_against_the_test_sets_limit(world):
    plan = BIOPSY_PLAN | {"data": BIOPSY_PLAN["data"] | {"max_uses": 1}}
    assert tried(world, plan, world.biopsy("1")).decision.verdict == "pass"
    approve(world.installation, check_plan(world.write("plan.yaml", plan)), "the officer")
    with pytest.raises(InputError, match="0 audits and 1 trial of this model; the plan allows 1"):
        tried(world, BIOPSY_PLAN, world.biopsy("1"))
    second = world.audit(world.biopsy("2"))
    assert (second.verdict, second.baselines) == ("pass", {})
    page = world.pages(second)[0]
    assert "used beyond its limit: 1 audit and 1 trial" in page
    assert "was tried before the plan was approved (pass)" in page


def test_checking_a_plan_makes_no_home_and_takes_other_assumptions(world):
    world.environment["VIGIL_HOME"] = str(world.folder / "absent")
    plan = world.write("plan.yaml", quiz_plan("http://127.0.0.1:9/v1", audits={"robustness": {"rounds": 1}}))
    result = run(world, "check", plan, "--flips", "0.02", "--expect", "robustness.accuracy=0.7", "--power", "0.9")
    for expected in ("2% of answers flip each way", "0.700 (as given)", "Items for 90%", "0 audits and 0 trials"):
        assert expected in result.stdout
    assert result.stdout.count("Uses of") == 1
    assert not (world.folder / "absent").exists()
    for option, value in (("--flips", "10"), ("--flips", "nan"), ("--expect", "accuracy=0.7"), ("--expect", "0.7")):
        with pytest.raises(InputError, match=option):
            run(world, "check", plan, option, value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modifications": [PROMPT | {"criteria": ["C3"]}]}, "names the criterion `C3`, and none has that id"),
        ({"modifications": [PROMPT, PROMPT | {"id": "m1"}]}, "two modifications have the id"),
        ({"criteria": [FLOOR, MARGIN | {"id": "C1"}]}, "two criteria have the id"),
        ({"modifications": [PROMPT | {"rational": "x"}]}, "Did you mean `rationale`"),
    ],
)
def test_an_id_must_lead_to_exactly_one_thing(world, change, message):
    with pytest.raises(InputError, match=message):
        check_plan(world.write("plan.yaml", quiz_plan("http://127.0.0.1:9/v1", **PCCP | change)))


def test_only_the_originals_own_bytes_need_no_declaration(life):
    history, first = life.world.installation.history("ward"), life.original.version
    named = Plan.model_validate(life.plan)
    unnamed, second = named.model_copy(update={"original": None}), first.model_copy(update={"version": "2"})
    for plan in (named, unnamed):
        assert is_original(plan, history, first)
        assert not is_original(plan, history, second)
        assert not is_original(plan, history, first.model_copy(update={"components": {"index": "swapped"}}))
    released = History("ward").with_use(Use(action="release", version="1", at=life.original.at, by="x"), 1)
    assert [is_original(unnamed, each, second) for each in (History("ward"), released)] == [True, False]
    assert not is_original(named, History("ward"), second)
    assert declare(named.modifications, first.model_copy(update={"modification": "M9"}), original=True).bars_a_pass


def test_an_mlflow_tag_declares_the_modification():
    facts = stated_facts({"vigil.modification": "M1"}, None)
    assert read_facts(as_document("models:/m/2", "m", "2", facts)).modification == "M1"
