"""No worse version is cleared for want of a baseline, on a pass that has gone stale, or by luck."""

import pytest

from compliance.seal.authorities import load_trust
from compliance.verify import verify
from evidence.errors import InputError
from flows.jobs import reaudit_due
from flows.pipeline.memory import read_casebook
from flows.pipeline.status import standing
from tests.support.endpoint import Raw, completion, serving
from tests.support.subgroups import SENSITIVE, handed_in, patients, plan_for
from tests.support.world import BIOPSY_PLAN, outcomes, patient, quiz, quiz_plan
from vigil.release import release, withdraw
from vigil.signing import record_root_cause

CRITERIA = [
    {"metric": "robustness.accuracy", "at_least": 0.5},
    {"metric": "robustness.accuracy", "no_worse_than": "previous", "margin": 0.08},
]


@pytest.fixture
def endpoint(world):
    """A model named `75` gets the first 75 of the 100 items right, unless `skills` says otherwise or it is `away`."""

    def script(request):
        if request.model in endpoint.away:
            return Raw(404)
        number = patient(request) if "Patient" in request.prompt else 0
        return "B" if number < endpoint.skills.get(request.model, int(request.model)) else "A"

    with serving(script) as endpoint:
        endpoint.away, endpoint.skills = set(), {}
        world.approve(quiz_plan(endpoint.url, criteria=CRITERIA))
        yield endpoint


@pytest.fixture
def register(world, endpoint):
    return lambda version, skill: world.register("ward", version, endpoint={"url": endpoint.url, "name": str(skill)})


def status(world, version, model="ward"):
    """The verdict that stands, or why none does."""
    try:
        return standing(world.installation, world.installation.history(model), version).verdict
    except InputError as error:
        return error.cause


@pytest.fixture
def overtaken(world, register):
    """Versions 2 and 3 have both passed against 1, and the better has been released."""
    world.audit(register("1", 75))
    release(world.installation, "ward", "1", by="the test")
    assert [world.audit(register(*each)).verdict for each in (("2", 94), ("3", 75))] == ["pass", "pass"]
    release(world.installation, "ward", "2", by="the test")


def test_a_release_takes_the_clearance_from_passes_that_were_not_compared_with_it(undrawn, world, overtaken):
    assert (status(world, "2"), "not been compared with version 2" in status(world, "3")) == ("pass", True)
    with pytest.raises(InputError, match="no pass that counts"):
        release(world.installation, "ward", "3", by="the test")
    release(world.installation, "ward", "3", by="the test", reason="Urgent.")
    assert world.alerts()[-1].title == "vigil: ward version 3: released without a pass"
    assert "not been compared with version 2" in status(world, "3"), "being released clears nothing"


@pytest.mark.parametrize("by", ["the watcher", "the schedule", "vigil audit"])
def test_a_stale_pass_is_compared_again_from_its_stored_rows(undrawn, world, endpoint, register, overtaken, by):
    calls = len(endpoint.requests)
    for _ in range(2):
        if by == "vigil audit":
            world.audit(register("3", 75))
        else:
            world.watch() if by == "the watcher" else reaudit_due(world.installation)
    history = world.installation.history("ward")
    assert [(each.version.version, each.verdict) for each in history.decisions[3:]] == [("3", "fail")]
    assert history.decisions[-1].assessment.rulings[1].comparisons[0].estimate.value == pytest.approx(-0.19)
    assert (len(endpoint.requests), [each.title for each in world.alerts()]) == (calls, ["vigil: ward version 3: fail"])
    assert read_casebook(world.installation, history.decisions[-1].audit) is not None


def test_the_dossier_of_a_comparison_says_so_and_verifies(world, register, overtaken):
    again = world.audit(register("3", 75))
    assert "No model was called" in world.pages(again)[0]
    trust = load_trust([world.folder / "home/keys/ca.pem"])
    assert verify(world.pdf(again), trust, world.evidence(again)).problems == ()


def test_a_rollback_is_cleared_once_its_successor_is_withdrawn(undrawn, world, overtaken, register):
    with pytest.raises(InputError, match="first withdraw version 2"):
        world.audit(register("1", 75))
    assert "not been compared with version 2" in status(world, "1")
    withdraw(world.installation, "ward", "2", by="the test")
    assert (status(world, "1"), status(world, "3")) == ("pass", "pass")


def test_auditing_again_does_not_shake_off_a_version_in_use_that_was_never_audited(undrawn, world):
    world.approve(
        BIOPSY_PLAN | {"criteria": [BIOPSY_PLAN["criteria"][0] | {"at_least": 0.1}, BIOPSY_PLAN["criteria"][1]]}
    )
    world.biopsy("prod-a")
    release(world.installation, "biopsy", "prod-a", by="the test", reason="It was in use before vigil.")
    worse = world.biopsy("prod-b", "regressed")
    attempts = [world.audit(worse), world.audit(worse, again=True)]
    assert [(outcomes(each), each.baselines) for each in attempts] == [(["pass", "fail"], {"previous": "prod-a"})] * 2


@pytest.mark.parametrize(("skill", "verdict"), [(75, "fail"), (95, "pass")])
def test_a_version_waits_for_a_first_one_that_an_outage_kept_away(undrawn, world, endpoint, register, skill, verdict):
    endpoint.away = {"94"}
    register("1", 94), register("2", skill)
    assert world.watch() == [("1", "invalid"), ("2", "inconclusive")]
    assert world.watch() == []
    endpoint.away = set()
    assert world.watch() == [("1", "pass"), ("2", verdict)]


def test_a_version_in_use_is_the_baseline_although_it_failed(undrawn, world, endpoint, register):
    world.approve(quiz_plan(endpoint.url, criteria=[CRITERIA[0] | {"at_least": 0.95}, CRITERIA[1]]))
    assert world.audit(register("1", 88)).verdict == "fail"
    release(world.installation, "ward", "1", by="the test", reason="There is nothing better.")
    world.approve(quiz_plan(endpoint.url, criteria=CRITERIA))
    assert outcomes(world.audit(register("2", 65))) == ["pass", "fail"]


def test_a_chat_version_in_use_that_was_never_audited_is_waited_for(undrawn, world, register):
    register("9", 94), register("10", 75)
    release(world.installation, "ward", "9", by="the test", reason="It was in use before vigil.")
    assert world.audit(register("10", 75)).verdict == "inconclusive"
    assert world.watch() == [("9", "pass"), ("10", "fail")]


@pytest.fixture
def mlflow(world, endpoint, mlflow_url, tmp_path):
    """A model of the test's own in a real registry."""
    from mlflow import MlflowClient

    client, name = MlflowClient(mlflow_url, mlflow_url), tmp_path.name
    world.configure(registry_url=f"mlflow+{mlflow_url}")
    world.approve(quiz_plan(endpoint.url, model=name, criteria=CRITERIA))
    run = client.create_run("0").info

    def add(skill):
        tags = {"endpoint.url": endpoint.url, "endpoint.name": str(skill)}
        return f"models:/{name}/{client.create_model_version(name, run.artifact_uri, run.run_id, tags).version}"

    client.create_registered_model(name)
    client.name, client.add = name, add
    yield client
    client.delete_registered_model(name)


def test_moving_the_alias_to_a_failed_version_alerts_once(undrawn, world, mlflow):
    def titles():
        world.watch()
        return [
            each.title.removeprefix(f"vigil: {mlflow.name} ") for each in world.alerts() if mlflow.name in each.title
        ]

    mlflow.add(94), mlflow.add(60)
    assert titles() == ["version 2: fail"]
    mlflow.set_registered_model_alias(mlflow.name, "champion", "1")
    assert titles() == ["version 2: fail"]
    mlflow.set_registered_model_alias(mlflow.name, "champion", "2")
    assert titles() == titles() == ["version 2: fail", "version 2: in use without a pass"]


def test_status_sees_a_move_of_the_alias_that_no_watcher_has(undrawn, world, mlflow):
    world.audit(mlflow.add(75))
    mlflow.set_registered_model_alias(mlflow.name, "champion", "1")
    world.audit(mlflow.add(94)), world.audit(mlflow.add(76))
    assert status(world, "3", mlflow.name) == "pass"
    mlflow.set_registered_model_alias(mlflow.name, "champion", "2")
    assert "not been compared with version 2" in status(world, "3", mlflow.name)


@pytest.mark.parametrize("champion", [False, True], ids=["with no alias", "and given the alias"])
def test_a_model_that_is_deleted_and_registered_anew_keeps_its_baseline(undrawn, world, mlflow, champion):
    world.audit(mlflow.add(70)), world.audit(mlflow.add(94))
    mlflow.set_registered_model_alias(mlflow.name, "champion", "2")
    world.watch()
    mlflow.delete_registered_model(mlflow.name)
    mlflow.create_registered_model(mlflow.name)
    anew = mlflow.add(72)
    if champion:
        mlflow.set_registered_model_alias(mlflow.name, "champion", "1")
    decision = world.audit(anew)
    assert (decision.verdict, decision.baselines) == ("fail", {"previous": "2"})


def test_a_model_that_failed_under_another_number_is_not_cleared_without_a_root_cause(world, endpoint, register):
    endpoint.skills["90"] = 30
    assert world.audit(register("1", 90)).verdict == "fail"
    endpoint.skills.clear()
    lucky = world.audit(register("2", 90))
    assert "no root cause" in status(world, "2")
    assert "failed before as version 1" in world.pages(lucky)[0]

    with pytest.raises(InputError, match="empty"):
        record_root_cause(world.installation, lucky.audit, by="the test", statement=" ")
    record_root_cause(world.installation, lucky.audit, by="the test", statement="The server had loaded other weights.")
    assert status(world, "2") == "pass"


def test_a_pass_does_not_outlive_the_same_models_failure_under_another_number(undrawn, world, endpoint, register):
    world.audit(register("1", 90))
    endpoint.skills["90"] = 30
    world.audit(register("2", 90))
    assert "has since failed as version 2" in status(world, "1")


@pytest.mark.parametrize(("right", "verdict"), [("A", "fail"), ("B", "invalid")], ids=["always wrong", "always right"])
def test_cut_off_replies_hide_no_certain_failure(world, endpoint, register, right, verdict):
    endpoint.script = lambda request: completion(right, "length" if patient(request) < 4 else "stop")
    decision = world.audit(register("1", 0))
    assert (decision.verdict, list(decision.assessment.invalid)) == (verdict, ["robustness"])
    trust = load_trust([world.folder / "home/keys/ca.pem"])
    assert verify(world.pdf(decision), trust, world.evidence(decision)).problems == ()


@pytest.mark.parametrize("before", [[], [CRITERIA[1] | {"no_worse_than": "original"}]], ids=["none", "another"])
def test_a_pass_owes_the_comparison_that_an_amendment_brings(undrawn, world, endpoint, register, before):
    world.approve(quiz_plan(endpoint.url, criteria=[CRITERIA[0], *before]))
    for each in (("1", 75), ("2", 94), ("3", 75)):
        world.audit(register(*each))
    release(world.installation, "ward", "2", by="the engineer")
    world.approve(quiz_plan(endpoint.url, criteria=CRITERIA))
    assert (status(world, "2"), "not been compared with version 2" in status(world, "3")) == ("pass", True)
    assert world.audit(register("3", 75)).verdict == "fail"


@pytest.mark.parametrize(("now", "verdict"), [(94, "pass"), (70, "fail")])
def test_a_repeated_audit_of_an_endpoint_is_held_to_its_first_pass(undrawn, world, endpoint, register, now, verdict):
    world.audit(register("1", 94))
    release(world.installation, "ward", "1", by="the engineer")
    endpoint.skills["94"] = now
    assert world.audit(register("1", 94), again=True).verdict == verdict


def test_a_file_that_failed_is_no_new_model_for_stating_a_threshold_or_a_build(undrawn, world):
    table = patients({"north": (200, 200)})
    world.approve(plan_for(world, table, SENSITIVE | {"at_least": 0.97}))
    assert world.audit(handed_in(world, table)).verdict == "fail"
    world.approve(plan_for(world, table, SENSITIVE))
    path = handed_in(world, table, "2")
    world.register("mortality", "2", predictions="risks.csv", threshold=0.5, components={"build": "2"})
    assert world.audit(path).verdict == "pass"
    assert "no root cause" in status(world, "2", "mortality")


def test_asking_again_until_it_passes_needs_a_root_cause(undrawn, world, endpoint, register):
    assert world.audit(register("1", 55)).verdict == "inconclusive"
    endpoint.skills["55"] = 61
    lucky = world.audit(register("1", 55), again=True)
    assert (lucky.verdict, "no root cause" in status(world, "1")) == ("pass", True)
    record_root_cause(world.installation, lucky.audit, by="the engineer", statement="The index had not loaded.")
    assert status(world, "1") == "pass"


def test_a_placeholder_id_does_not_make_a_failing_ward_too_small_to_count(undrawn, world):
    table = patients({"north": (200, 200), "south": (100, 100)})
    table.loc[table.ward == "south", "mrn"] = "0"
    world.approve(plan_for(world, table))
    assert world.audit(handed_in(world, table)).verdict == "pass"
    table.loc[table.ward == "south", "risk"] = 0.01
    assert world.audit(handed_in(world, table, "2")).verdict == "inconclusive"


def test_items_that_the_baseline_was_never_asked_do_not_drop_out(undrawn, world, endpoint, register):
    world.audit(register("1", 200))
    release(world.installation, "ward", "1", by="the engineer")
    world.write("quiz.jsonl", quiz(range(200)))
    world.approve(quiz_plan(endpoint.url, criteria=CRITERIA))
    versions = {"worse": register("2", 140), "equal": register("3", 199)}
    assert [world.audit(each).verdict for each in versions.values()] == ["inconclusive", "pass"]
    world.audit(register("1", 200), again=True)
    assert world.audit(versions["worse"]).verdict == "fail"
