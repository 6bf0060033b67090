"""A kind of hallucination that the judge may skip decides nothing."""

import pytest

from evidence.errors import InputError
from flows.audits import hallucination
from tests.support.world import quiz_plan
from vigil.plans.approve import check_plan

URL = "http://127.0.0.1:9/v1"


def test_a_limit_on_citations_needs_every_reply_checked_for_them(world):
    def check(metric, **settings):
        plan = quiz_plan(URL, criteria=[{"metric": f"hallucination.{metric}", "at_most": 0.3}])
        plan |= {"audits": {"hallucination": settings}, "agents": {"judge": {"url": URL, "name": "judge"}}}
        return check_plan(world.write("plan.yaml", plan))

    with pytest.raises(InputError, match="not checked in every reply"):
        check("citations")
    assert check("citations", specialists="all").plan.criteria
    assert check("safety").plan.criteria


def test_such_a_limit_in_a_plan_that_is_already_approved_stops_the_audit(world, monkeypatch):
    plan = quiz_plan(URL, criteria=[{"metric": "hallucination.citations", "at_most": 0.3}])
    plan |= {"audits": {"hallucination": {}}, "agents": {"judge": {"url": URL, "name": "judge"}}}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(hallucination, "_left_to_routing", lambda _: {})
        world.approve(plan)

    with pytest.raises(InputError, match=r"(?s)not checked in every reply.*specialists: all"):
        world.audit(world.ward("1", URL))
    assert not world.installation.history("ward").decisions
