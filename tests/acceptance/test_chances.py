"""The chances that `plan check` prints, against the real gate. One standard error is at most 1.1 points."""

import pytest

from tests.support.chances import Setting

pytestmark = pytest.mark.acceptance

SHARE, AREA = {"metric": "quiz.accuracy"}, {"metric": "performance.auroc"}
MARGIN = {"no_worse_than": "previous", "margin": 0.05}

SETTINGS = {
    "margin, 400 items": (SHARE | MARGIN, {"items": 400}),
    "AUROC, 85 of 228": (AREA | {"at_least": 0.9}, {"items": 228, "positives": 85, "value": 0.95}),
    "AUROC, 30 of 400": (AREA | {"at_least": 0.7}, {"items": 400, "positives": 30, "value": 0.82}),
    "AUROC, 240 of 500": (AREA | {"at_least": 0.8}, {"items": 500, "positives": 240, "value": 0.84}),
    "AUROC margin, 40 of 120": (AREA | MARGIN, {"items": 120, "positives": 40, "value": 0.8}),
    "AUROC margin, 240 of 500": (AREA | MARGIN | {"margin": 0.015}, {"items": 500, "positives": 240, "value": 0.9}),
    "share, 100 clusters": (SHARE | {"at_least": 0.72}, {"items": 300, "per_cluster": 3}),
    "margin, 100 clusters": (SHARE | MARGIN | {"margin": 0.08}, {"items": 300, "per_cluster": 3}),
    "AUROC, 100 clusters": (AREA | {"at_least": 0.7}, {"items": 200, "positives": 80, "per_cluster": 2}),
    "AUROC margin, 100 clusters": (AREA | MARGIN | {"margin": 0.04}, {"items": 200, "positives": 80, "per_cluster": 2}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_chances_are_within_three_points_of_the_gate(name):
    setting = Setting(SETTINGS[name][0], **SETTINGS[name][1])
    chance, found = setting.chance(), (setting.simulate(2000), setting.simulate(500, worse=True))
    print(f"\n{name}: said {chance.unchanged:.3f}, {chance.worse:.3f}; the gate gave {found[0]:.3f}, {found[1]:.3f}")
    assert (chance.unchanged, chance.worse) == pytest.approx(found, abs=0.03)
