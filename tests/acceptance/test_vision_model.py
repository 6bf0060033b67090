"""The stress audit against a real vision model, on VQA-RAD. Nothing asserted here depends on the model's words.

The figures are printed; give pytest `-s` to see them, and `--basetemp` to keep the dossier.
"""

import json
import shutil

import pytest

from evidence.records.calls import OUTAGE
from tests.support.language_models import vision_model

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]

ITEMS = 20


def test_a_small_vision_model_does_not_pass_on_radiology(real_data, world):
    records = json.loads((real_data / "vqa-rad/subset_with_images.json").read_text())
    # Only questions with an opposite, so that every item takes every test that yes-or-no questions can.
    world.write("paired.json", json.dumps([record for record in records if record["opposite_qids"]]))
    shutil.copytree(real_data / "vqa-rad/images", world.folder / "images")
    with vision_model(world.folder) as url:
        world.approve(
            {
                "model": "ward",
                "intended_use": "A trial of vigil on a small general-purpose model. Not for patients.",
                "endpoints": [{"url": url, "max_tokens": 256, "timeout": 600, "patience": 300}],
                "concurrency": 1,
                "audits": {"stress": {"items": "paired.json", "public": True, "limit": ITEMS, "max_side": 512}},
                "criteria": [
                    {"metric": "stress.accuracy", "at_least": 0.7},
                    {"metric": "stress.pair_accuracy", "at_least": 0.6},
                    {"metric": "stress.reorder_flip", "at_most": 0.3},
                ],
            }
        )
        decision = world.audit(world.ward("1", url))
    stress = world.bundle(decision).measurements["stress"]
    print(decision.verdict, stress.missing, *decision.assessment.metrics.items(), *stress.caveats, sep="\n")
    print(*(exhibit for exhibit in stress.exhibits if exhibit.kind == "table"), sep="\n")

    assert decision.verdict != "pass"
    assert stress.usage["target"].calls >= 6 * ITEMS
    assert not any(OUTAGE in reason or "rejected" in reason for reason in stress.missing)
    assert len({row.item for row in stress.rows if row.condition == "pair" and row.status == "ok"}) > ITEMS / 2
