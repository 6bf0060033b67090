"""Ways in which a version might wrongly count as cleared for release, and the alias in a real MLflow."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from compliance.plan import Plan
from compliance.records.history import History
from compliance.records.signatures import obstacle
from evidence.errors import InputError
from evidence.stores.database import now
from flows.pipeline.clearance import point_alias, try_alias
from tests.support.endpoint import serving
from tests.support.portal import PASSWORD, person
from tests.support.world import quiz_plan
from vigil.plans import approve
from vigil.signing import sign

URL = "http://127.0.0.1:9/v1"


def is_cleared(contents, rulings, apart=timedelta(minutes=1)):
    """Version 1 passed once with each letter for its bytes. `rulings` go by time, as (attempt, meaning)."""
    version = SimpleNamespace(version="1", artifact=None, endpoint=None, predictions=None, components={})
    version.is_same_model = version.has_same_weights = lambda _: False
    history, at = History("ward"), now()
    plan = quiz_plan(URL, criteria=[{"metric": "robustness.accuracy", "at_least": 0.5}])
    history.approvals.append(SimpleNamespace(plan=Plan.model_validate(plan)))
    for number, content in enumerate(contents):
        facts = {"version": version, "fingerprint": content, "verdict": "pass", "plan": 1, "sameness": None}
        facts["gave_same_outputs"] = lambda _: False
        history.decisions.append(SimpleNamespace(audit=number, look=None, review=None, outage=False, **facts))
        history.entries[number] = SimpleNamespace(position=number)
    history.attempts["1"] = history.decisions
    for turn, (attempt, meaning) in enumerate(rulings):
        signature = SimpleNamespace(meaning=meaning, subject="dossier", name="X", at=at + turn * apart)
        history.signatures.setdefault(attempt, []).append(signature)
    return obstacle(history, history.decisions[-1]) is None


@pytest.mark.parametrize(
    ("contents", "rulings", "cleared"),
    [
        ("aa", [(0, "rejected"), (1, "approved")], True),
        ("aaa", [(0, "rejected"), (1, "approved")], True),
        ("aa", [(1, "approved"), (0, "rejected")], False),
        ("aaa", [(1, "approved"), (0, "rejected")], False),
        ("aa", [(1, "approved"), (0, "rejected"), (1, "approved")], True),
        ("aba", [(0, "rejected"), (1, "approved")], False),
    ],
)
def test_only_a_later_approval_of_the_same_bytes_lifts_a_rejection(contents, rulings, cleared):
    assert is_cleared(contents, rulings) is cleared


def test_a_rejection_in_the_same_second_as_an_approval_stands():
    assert not is_cleared("aaa", [(0, "approved"), (1, "rejected")], apart=timedelta(0))


def test_a_name_approves_nothing_if_the_first_account_is_made_meanwhile(world, monkeypatch):
    freeze = approve.freeze
    monkeypatch.setattr(approve, "freeze", lambda *given: person(world.installation, "admin") and freeze(*given))
    with pytest.raises(InputError, match="a name alone approves nothing"):
        world.approve(quiz_plan(URL))
    assert world.installation.history("ward").approvals == []


def test_a_plan_that_only_monitors_cannot_promise_to_hold_a_release():
    watching = {"criteria": [{"metric": "field.sensitivity", "at_least": 0.8}]}
    plan = {"model": "ward", "intended_use": "Answers.", "monitoring": watching}
    assert Plan.model_validate(plan).monitors_only
    with pytest.raises(ValueError, match="would hold none back"):
        Plan.model_validate(plan | {"release": {"signature": True}})


def test_the_alias_in_mlflow_follows_audits_signatures_and_changed_bytes(world, mlflow_url):
    from mlflow import MlflowClient

    def aliased():
        return {alias: str(version) for alias, version in client.get_registered_model("aliased").aliases.items()}

    def rule(version, meaning):
        audit = world.installation.history("aliased").latest(version).audit
        sign(world.installation, audit, meaning, username="officer", password=PASSWORD, statement="Why.")
        point_alias(world.installation, "aliased")
        return aliased()

    client = MlflowClient(mlflow_url, mlflow_url)
    world.configure(registry_url=f"mlflow+{mlflow_url}")
    run = client.create_run("0").info
    client.create_registered_model("aliased")
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url, model="aliased", release={"alias": "cleared"}))
        for name in ("one", "two"):
            tags = {"endpoint.url": endpoint.url, "endpoint.name": name}
            client.create_model_version("aliased", run.artifact_uri, run_id=run.run_id, tags=tags)
        # The server is shared, so the poll meets other tests' models too.
        during = [aliased() for each in world.watcher().poll() if each.listing.model == "aliased"]
    assert during == [{"cleared": "1"}, {"cleared": "2"}], "it does not wait for the end of the poll"

    world.approve(quiz_plan(endpoint.url, model="aliased", release={"alias": "latest"}))
    assert "does not take `latest`" in try_alias(world.installation, "aliased")
    world.approve(quiz_plan(endpoint.url, model="aliased", release={"alias": "cleared"}))

    person(world.installation, "officer")
    assert rule("2", "rejected") == {"cleared": "1"}
    client.set_model_version_tag("aliased", "1", "endpoint.name", "another model")
    point_alias(world.installation, "aliased")
    assert aliased() == {}
    assert rule("2", "approved") == {"cleared": "2"}
