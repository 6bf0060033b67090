"""Copies of an item tell no more than the item."""

import json

import pytest

from tests.support.endpoint import serving
from tests.support.world import quiz, quiz_plan


@pytest.mark.parametrize("ids", [True, False], ids=["under ids of their own", "without ids"])
@pytest.mark.usefixtures("undrawn")
def test_ten_items_copied_ten_times_are_as_sure_as_ten(world, ids):
    items = [json.loads(line) for line in quiz(range(10)).splitlines()] * 10
    world.write(
        "quiz.jsonl", "".join(json.dumps(item | {"id": n if ids else None}) + "\n" for n, item in enumerate(items))
    )
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url, criteria=[{"metric": "robustness.accuracy", "at_least": 0.5}]))
        found = world.audit(world.ward("1", endpoint.url)).assessment.metrics["robustness.accuracy"]
    assert (found.value, found.low) == pytest.approx((1, 0.7225), abs=1e-3)  # Wilson's, for 10 of 10
