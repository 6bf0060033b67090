"""A kind of hallucination that the judge may skip decides nothing."""

import pytest

from evidence.errors import InputError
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
