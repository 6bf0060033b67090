"""`performance` and `security` from a plan as the manual gives it, on real models of each kind."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from evidence.errors import InputError
from flows.pipeline.intake import fetch
from flows.pipeline.measure import Evaluation
from tests.support.endpoint import Raw, serving
from tests.support.world import Interrupted, StopAfter, outcomes
from vigil.plans.approve import check_plan

FEATURES = ["glucose", "pulse"]


def ward(size, seed):
    draw = np.random.RandomState(seed)
    table = pd.DataFrame({"glucose": draw.normal(8, 2, size), "pulse": draw.normal(80, 10, size)})
    risk = expit(2 * (table.glucose - 8) + 0.05 * (table.pulse - 80))
    return table.assign(sex=draw.choice(["F", "M"], size), sick=(draw.rand(size) < risk).astype(int))


PAST, PRESENT = ward(300, 0), ward(300, 1)
MODEL = make_pipeline(SimpleImputer(), LogisticRegression()).fit(PAST[FEATURES], PAST.sick)
RISKS = MODEL.predict_proba(PRESENT[FEATURES])[:, 1]


def approve(world, criteria, **more):
    PAST.to_csv(world.folder / "train.csv", index=False)
    PRESENT.to_csv(world.folder / "test.csv", index=False)
    data = {"train": "train.csv", "test": "test.csv", "label": "sick", "positive": 1, "subgroups": ["sex"]}
    plan = {"model": "biopsy", "intended_use": "Flags patients.", "data": data, "criteria": criteria}
    return world.approve(plan | more)


def scoring(risks):
    def script(request):
        rows = pd.DataFrame(**request.body["dataframe_split"])
        return Raw(body={"predictions": risks(rows).tolist()}) if len(rows) else Raw(400)

    return script


def decided(world, path):
    """Without a dossier, which takes seconds to draw."""
    with pytest.raises(Interrupted):
        world.audit(path, StopAfter("Decide"))
    return world.installation.history("biopsy").decisions[-1]


def test_a_sound_file_passes_on_every_metric_and_its_inverse_behind_an_endpoint_fails(world):
    limits = {
        "robust_accuracy": {"at_least": 0.6},
        "attacked_auroc": {"at_least": 0.6},
        "membership_auc": {"at_most": 0.75},
        "membership_tpr": {"at_most": 0.6},
        "boundary_distance": {"at_least": 0.3},
    }
    relative = {"no_worse_than": "previous", "margin": 0.3}
    criteria = [
        {"metric": f"security.{name}", "each": "sex"} | rule
        for name, limit in limits.items()
        for rule in (limit, relative)
    ]
    with serving(scoring(lambda rows: MODEL.predict_proba(rows)[:, 0])) as server:
        audits = {"performance": {}, "security": {}}
        approve(world, criteria, audits=audits, endpoints=[{"url": server.url}], budget={"calls": 9000})
        sound = world.audit(world.biopsy("1", content=skops.io.dumps(MODEL)))
        inverse = decided(world, world.register("biopsy", "2", endpoint={"url": server.url}))
    assert (sound.verdict, outcomes(sound)) == ("pass", ["pass", "not_applicable"] * 5)
    assert (inverse.verdict, outcomes(inverse)[:4]) == ("fail", ["fail"] * 4)
    assert "fail" not in outcomes(inverse)[4:], "it leaks no more, and its boundary is the same"
    sent = [request.body["dataframe_split"] for request in server.requests]
    assert sum(len(table["data"]) for table in sent) <= 9000
    assert not any(None in row for table in sent for row in table["data"]), "blanks are not tried on an endpoint"

    tables = {each.title: each for each in world.bundle(sound).measurements["performance"].exhibits}
    for title, label, glucose in (
        ("When a value is missing", "glucose", np.nan),
        ("When a value is in the wrong unit", "glucose ÷ 18", PRESENT.glucose / 18),
    ):
        after = MODEL.predict_proba(PRESENT[FEATURES].assign(glucose=glucose))[:, 1]
        row = next(row for row in tables[title].rows if row[0] == label)
        assert int(row[1]) == ((RISKS >= 0.5) & (after < 0.5)).sum() > 0
    text = " ".join(world.pages(sound))
    for words in ("Missed diagnoses", "the model's own recipe", "lean on", "With “glucose” left blank"):
        assert words in text


def test_a_model_that_refuses_blanks_and_a_file_of_predictions_stay_valid_and_are_reported(world):
    def measured(path):
        world.enqueue(path)
        with (
            fetch(world.installation, str(path)) as handed_in,
            Evaluation(world.installation, approval, handed_in.version) as sitting,
        ):
            return sitting.measure("performance")

    approval = approve(world, [{"metric": "performance.auroc", "at_least": 0.8}], audits={"performance": {}})
    strict = LogisticRegression().fit(PAST[FEATURES], PAST.sick)
    refusing = measured(world.biopsy("1", content=skops.io.dumps(strict)))
    world.write("home/registry/biopsy/2/risks.csv", pd.DataFrame({"score": RISKS}).to_csv(index=False))
    recorded = measured(world.register("biopsy", "2", predictions="risks.csv"))
    assert {row.status for row in (*refusing.rows, *recorded.rows)} == {"ok"}
    blanks, slips = refusing.exhibits[-2:]
    assert "The model refuses such rows, in all 2 trials" in blanks.rows[0][0]
    assert len(slips.rows) == 4, "it is still asked after refusing"
    assert [row.value for row in recorded.rows] == pytest.approx(RISKS)
    assert "wrong units were not tried" in recorded.caveats[-1]


def test_an_attack_that_can_change_nothing_decides_nothing(world):
    for name, table in (("train", PAST), ("test", PRESENT)):
        banded = pd.DataFrame({"glucose": np.where(table.glucose > 8, "high", "low"), "sick": table.sick})
        banded.to_csv(world.folder / f"{name}.csv", index=False)

    def check(criterion, **settings):
        data = {"train": "train.csv", "test": "test.csv", "label": "sick", "one_row_per_patient": True}
        plan = {"model": "biopsy", "intended_use": "Flags patients.", "data": data, "audits": {"security": settings}}
        criteria = [{"metric": "security.membership_auc", "at_most": 0.75}, criterion]
        return check_plan(world.write("plan.yaml", plan | {"criteria": criteria}))

    for metric in ("robust_accuracy", "robust_sensitivity", "attacked_auroc"):
        limit = {"metric": f"security.{metric}", "at_least": 0.6}
        with pytest.raises(InputError, match="would pass unattacked"):
            check(limit)
    assert check(limit, category_changes=1).plan.criteria
    assert check(limit | {"action": "warn"}).plan.criteria
