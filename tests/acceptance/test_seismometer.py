"""seismometer's own example, taken as it is, beside seismometer. SEISMOMETER_PYTHON may name its environment.

Beside rounding its scores, seismometer gives a PPV of 1 without alerts. It takes an open window, or an event with no
score in its window, for a negative. Those 62 events make its sensitivity by stay a little higher than vigil's.
"""

import json
from datetime import UTC, date, datetime

import pytest

from benchmarks._shared import ROOT, printed_by, rival_python
from flows.production_data.ingest import from_file, ingest
from flows.production_data.options import Options
from tests.support.extracts import exact
from tests.support.field import look

pytestmark = pytest.mark.acceptance

MONITORING = {
    "columns": {"time": "ScoringTime", "score": "LGBM_score"},
    "events": {"type": "Type", "time": "EventTime", "outcome": "TargetLabel"},
    "repeated": {"unit": "encounter_id", "window": 24},
    "patient": "patient_nbr",
    "subgroups": ["gender", "age"],
    "threshold": 0.199995,  # seismometer rounds scores to five places, and has whole percentages for thresholds
    "retention": (datetime.now(UTC).date() - date(2024, 1, 1)).days,
    "criteria": [{"metric": "field.stay_sensitivity", "at_least": 0.1}],
}


def test_the_figures_equal_seismometer_s(world, real_data):
    scores, events = (real_data / f"seismometer/{name}.parquet" for name in ("predictions", "events"))
    python = rival_python("SEISMOMETER_PYTHON", ["seismometer==0.5.0"], world.folder)
    script = ROOT / "benchmarks/_seismometer.py"
    theirs = printed_by(python, script, scores, events, json.dumps(MONITORING), folder=world.folder)["figures"]

    world.approve({"model": "sepsis", "intended_use": "Warns of readmission.", "monitoring": MONITORING})
    for path, options in ((scores, Options()), (events, Options(events=True, through=date(2024, 5, 1)))):
        ingest(world.installation, "sepsis", "1", from_file(path), by="the test", options=options)
    bundle = exact(world, look(world, "sepsis", date(2024, 5, 1)))
    ours = {"all": bundle.assessment.metrics}
    ours |= {f"{each.column} {each.label}": each.metrics for each in bundle.assessment.groups["field"]}
    compared = [name for name in ours if f"row: {name}" in theirs]
    assert len(compared) >= 7
    for group in compared:
        for name, value in theirs[f"row: {group}"].items():
            found = ours[group]["field.sensitivity"].n if name == "positives" else ours[group][f"field.{name}"].value
            if theirs[f"row: {group}"]["alert_rate"] or name not in {"ppv", "number_needed_to_evaluate"}:
                assert found == pytest.approx(value, abs=1e-4 if name == "auroc" else 1e-9), (group, name)

    # By stay, an event with no score in its window is a miss here, and a negative there.
    (unscored,) = (
        row.sums["events"] for row in bundle.measurements["field"].rows if row.condition == "unscored events"
    )
    by_stay, caught = ours["all"]["field.stay_sensitivity"], theirs["stay: all"]
    print(unscored, by_stay, caught)
    assert (unscored[0], sum(unscored), by_stay.n) == (caught["positives"], 11_314, 11_314)
    assert by_stay.value * by_stay.n == pytest.approx(caught["sensitivity"] * caught["positives"])
