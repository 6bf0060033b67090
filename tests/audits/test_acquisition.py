"""The `acquisition` audit, from a plan's file to the gate's verdict, on models with planted weaknesses."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from compliance.power.records import PlanningAssumptions
from compliance.records.history import History
from compliance.reports.findings import figures
from evidence.data.scans.model import Prediction
from evidence.errors import InputError
from evidence.records.metrics import Estimate, Metric
from evidence.tasks.places import Marks, Places
from flows.audits.acquisition.metrics import metrics_for
from flows.audits.acquisition.settings import Settings
from tests.support.acquisition import REFUSAL, gated, measured, planned
from tests.support.scans import case_file, slices
from vigil.plans.approve import check_plan
from vigil.plans.design import review

CASES = 120
ILL = np.arange(CASES) % 2
RANDOM = np.random.default_rng(0)
FILMS = RANDOM.normal(0, 0.02, (CASES, 20, 20)) + 1
FILMS[:, 7:13, 7:13] += (ILL + RANDOM.normal(0, 0.1, CASES))[:, None, None]
FILMS[:, 0, 0] += ILL  # a marker in the corner
FILMS -= FILMS.mean(axis=(1, 2), keepdims=True) + RANDOM.normal(0, 0.01, (CASES, 1, 1))
BINARY = {"label": "ill", "subgroups": ["ward"]}
COLUMNS = {"ill": ILL, "ward": np.where(np.arange(CASES) < 60, "east", "west")}


def by_the_middle(values):
    return {"score": float(expit(10 * (values[8:12, 8:12].mean() - values[3:6, 3:17].mean() - 0.5)))}


def by_the_marker(values):
    return {"score": float(expit(10 * (values[0, 0] - values[0, 1:].mean() - 0.5)))}


def at_most(metric, limit, **more):
    return {"metric": f"acquisition.{metric}", "at_most": limit, **more}


def outcomes(assessment):
    return [each.outcome for each in assessment.rulings]


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return planned(
        tmp_path_factory.mktemp("films"),
        FILMS,
        COLUMNS,
        BINARY,
        {"noise": [0.01, 0.02], "blur": [0.3, 1.5], "hidden": 0.8},
        at_most("noise.sensitivity", 0.15),
        at_most("worst.sensitivity", 0.15),
        at_most("worst.sensitivity", 0.2, each="ward"),
        {"metric": "acquisition.worst.sensitivity", "no_worse_than": "previous", "margin": 0.2},
        at_most("hidden.auroc", 0.7),
    )


def test_a_model_that_reads_a_marker_is_caught_and_one_that_reads_the_anatomy_is_not(films):
    assert outcomes(gated(films, by_the_middle, previous=by_the_middle)) == ["pass"] * 5
    assert outcomes(gated(films, by_the_marker, previous=by_the_middle)) == ["pass", *["fail"] * 4]


def test_a_loss_is_the_clean_figure_less_the_perturbed_one(films):
    def scores(arm):
        return [row.value for row in rows if row.condition == f"test; {arm}"]

    def blunt(values):
        return {"score": float(expit(values[0, 0] + 40 * values[5, 5] - 40 * values[15, 15]))}

    rows, found = measured(films, blunt).rows, gated(films, blunt)
    assert scores("clean") == pytest.approx([blunt(each.astype(np.float32))["score"] for each in FILMS])
    losses = {
        arm: roc_auc_score(ILL, scores("clean")) - roc_auc_score(ILL, scores(arm)) for arm in ("blur 0.3", "blur 1.5")
    }
    assert {arm: each.value for arm, each in found.context["acquisition.blur.auroc"].items()} == pytest.approx(losses)
    assert found.metrics["acquisition.blur.auroc"].value == pytest.approx(max(losses.values()))


def test_every_version_gets_the_same_noise_and_every_case_its_own(films):
    def seen():
        given = []
        measured(films, lambda values: given.append(values) or {"score": 0.5})
        return np.array(given)

    given = seen()
    assert np.array_equal(given, seen())
    noise = (given[CASES::5] - FILMS).reshape(CASES, -1)
    assert abs(np.corrcoef(noise)[0, 1:]).max() < 0.25


@pytest.mark.parametrize("failure", [Prediction(problem="the model raised an error"), REFUSAL])
def test_a_perturbed_case_without_an_answer_counts_at_its_worst(films, failure):
    def fragile(cases):
        calls, blurred = count(), range(CASES + 3, CASES + 5 * cases, 5)  # the clean cases come first
        return lambda values: failure if next(calls) in blurred else by_the_middle(values)

    found = gated(films, fragile(14))
    assert outcomes(found)[:2] == ["pass", "inconclusive"]
    assert found.rulings[1].comparisons[0].worst.value > found.rulings[1].comparisons[0].estimate.value
    assert gated(films, fragile(CASES)).verdict == "invalid"


def test_plan_check_gives_the_power_of_each_criterion(films, monkeypatch):
    monkeypatch.setattr("compliance.power.simulation.BUDGET", 20_000)
    monkeypatch.setattr("compliance.power.simulation.Simulation.size_needed", lambda *_: None)
    one, worst, by_ward, _, hidden = review(films, History("reader"), PlanningAssumptions()).power
    assert 0.03 >= one.worse >= worst.worse
    assert 1 > one.unchanged > worst.unchanged == pytest.approx(one.unchanged**2)
    assert "2 independent groups" in by_ward.assuming
    assert "0.500 (that of guessing)" in hidden.assuming
    assert hidden.unchanged > 0.9 > 0.1 > hidden.worse


BEAT = np.exp(-(((np.arange(200) % 50 - 25) / 3) ** 2))
ECGS = [np.outer([1 + ill + n / 1000, 1.5], BEAT) for n, ill in enumerate(ILL)]


def test_refusing_swapped_leads_costs_nothing_and_refusing_everything_earns_nothing(tmp_path):
    def trusting(values):
        return {"score": float(expit(10 * (values[0].max() - 1.5)))}

    def careful(values):
        return REFUSAL if values[0].min() < -0.5 else trusting(values)

    settings = {"arrays": "signal", "rate": 100, "leads": ["I", "II"], "swap": ["RA-LA"]}
    criteria = at_most("swap.sensitivity", 0.1), {"metric": "acquisition.swap.refused", "at_least": 0.9}
    checked = planned(tmp_path, ECGS, COLUMNS, BINARY, settings, *criteria)
    assert outcomes(gated(checked, trusting)) == ["fail", "fail"]
    assert outcomes(gated(checked, careful)) == ["pass", "pass"]
    assert "never be read as a normal result" in measured(checked, careful).caveats[0]
    assert outcomes(gated(checked, lambda _: REFUSAL)) == ["invalid", "invalid"]
    crashing = gated(
        checked, lambda values: Prediction(problem="it crashed") if values[0].min() < -0.5 else trusting(values)
    )
    assert outcomes(crashing) == ["invalid", "invalid"]


def test_refusing_a_shuffled_image_shows_nothing_of_shortcuts(tmp_path):
    checked = planned(tmp_path, FILMS, COLUMNS, BINARY, {"shuffled": True}, at_most("shuffled.auroc", 0.7))
    known = {each.astype(np.float32).tobytes() for each in FILMS}

    def choosy(values):
        return by_the_middle(values) if values.tobytes() in known else REFUSAL

    assert outcomes(gated(checked, choosy)) == ["invalid"]
    assert "the plan can turn that check off" in next(iter(measured(checked, choosy).missing))


SIZES = 3 + np.arange(CASES) % 3
ROWS, ACROSS = np.indices((32, 32))
SPOTS = [np.hypot(ROWS - 9 - n % 4, ACROSS - 21) < size for n, size in enumerate(SIZES)]


def size_of(values):
    return float(np.sqrt((values > 0.5).sum() / np.pi))


def marks_of(values):
    centre = np.argwhere(values > 0.5).mean(axis=0)[None, ::-1] if (values > 0.5).any() else np.zeros((1, 2))
    return {"marks": Marks(Places(centre, centre), np.array([0.9]))}


TASKS = {
    "balanced_accuracy": (
        {"task": "multiclass", "label": "size", "classes": [3, 4, 5]},
        lambda values: {"prediction": float(np.clip(round(size_of(values)), 3, 5) - 3)},
    ),
    "kappa": (
        {"task": "ordinal", "label": "size", "classes": [3, 4, 5]},
        lambda values: {"prediction": float(np.clip(round(size_of(values)), 3, 5) - 3)},
    ),
    "ppv.small": (
        {"task": "multilabel", "labels": ["small", "large"]},
        lambda values: {"score_small": float(size_of(values) < 3.5), "score_large": float(size_of(values) > 4.5)},
    ),
    "mae": ({"task": "regression", "label": "size", "tolerance": 1}, lambda values: {"prediction": size_of(values)}),
    "c_index": (
        {"task": "survival", "label": "died", "time": "days", "horizon": 25},
        lambda values: {"score": round(size_of(values)) / 10},
    ),
    "dice.spot": (
        {"task": "segmentation", "label": "file2", "classes": {"spot": 1}, "spacing": [1, 1]},
        lambda values: (values > 0.5).astype(np.uint8),
    ),
    "sensitivity": ({"task": "detection", "findings": "findings.csv"}, marks_of),
}


@pytest.mark.parametrize("metric", TASKS)
def test_every_task_loses_nothing_to_a_turn_and_much_to_a_heavy_blur(tmp_path, metric):
    data, answer = TASKS[metric]
    case = np.arange(CASES)
    pd.DataFrame({"case": case, "x": 21, "y": 9 + case % 4, "diameter": 6}).to_csv(
        tmp_path / "findings.csv", index=False
    )
    columns = {"size": SIZES, "small": 1 * (SIZES == 3), "large": 1 * (SIZES == 5), "died": 1 * (case % 7 > 0)}
    columns |= {"days": 60 - 10 * SIZES + case / 100, "file2": [f"{n}.npy" for n in case]}
    criteria = [at_most(f"{kind}.{metric}", 0.2) for kind in ("rotation", "blur", "worst")]
    checked = planned(tmp_path, SPOTS, columns, data, {"rotation": [35], "blur": [8], "shuffled": True}, *criteria)
    found = gated(checked, answer)
    assert outcomes(found) == ["pass", "fail", "fail"]
    assert all(each.value is not None for name, each in found.metrics.items() if ".shuffled." in name)


def test_approval_writes_out_defaults_in_the_files_own_units(tmp_path):
    for n in range(20):
        case_file(tmp_path, slices(RANDOM.integers(0, 2000, (1, 8, 8))), str(n))
    pd.DataFrame({"file": [f"{n}/0.dcm" for n in range(20)], "ill": ILL[:20]}).to_csv(tmp_path / "c.csv", index=False)
    plan = {"model": "m", "intended_use": "Reads.", "data": {"test": "c.csv", "input": "file", "label": "ill"}}
    plan |= {"audits": {"acquisition": {"rotation": []}}, "criteria": [at_most("worst.auroc", 0.5)]}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    written = check_plan(tmp_path / "plan.yaml").plan.audits["acquisition"]
    assert (written["noise"], written["noise_in"]) == ([10, 20, 40], "stored units")
    assert (written["blur"], written["lengths_in"], written["rotation"]) == ([0.3, 0.6, 0.9], "mm", [])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"arrays": None}, "does not say what it holds"),
        ({"hum": [0.1]}, "`hum` does not apply to images"),
        ({"noise": [5]}, "more than an image's whole range"),
        ({"noise": [0.1, 0.10]}, "listed twice"),
        ({"blur": [1], "lengths_in": "mm"}, "do not say how large their pixels are"),
        ({"resolution": [2, 0.5]}, r"`0.5` \(in pixels\) leaves the files as they are"),
        *[({kind: [at]}, "leaves the files") for kind, at in [("blur", 0.1), ("contrast", 1), ("rotation", 0)]],
        ({"arrays": "signal", "rate": 100, "leads": ["I", "II"], "gain": [1]}, "leaves the files"),
        ({}, "does not run the `acquisition` audit"),
        ({"arrays": "signal"}, "names no `leads`"),
        ({"arrays": "signal", "rate": 100, "leads": ["I", "II", "III"]}, "line 2.*no one axis"),
        ({"arrays": "signal", "rate": 100, "leads": ["I", "V1"], "swap": ["LA-LL"]}, "cannot show `LA-LL`"),
    ],
)
def test_settings_that_do_not_fit_the_files_are_refused(tmp_path, settings, words):
    scans = ECGS if settings.get("arrays") == "signal" else FILMS
    with pytest.raises(InputError, match=words):
        planned(tmp_path, scans[:20], {"ill": ILL[:20]}, {"label": "ill"}, settings, at_most("worst.auroc", 0.5))


def test_a_worst_loss_is_told_with_the_perturbation_behind_it():
    accuracy = Metric(
        name="own.accuracy", title="Accuracy", meaning="", better="higher", estimator="mean", conditions=("test",)
    )
    metrics = metrics_for(Settings(noise=[0.01], blur=[1.5], rotation=[5]), [accuracy], ())
    losses = {"worst": 0.3, "noise": 0.1, "blur": 0.3}
    found = {each.name: Estimate(value=losses.get(each.name.split(".")[1], 0)) for each in metrics}
    told = figures(metrics[:1], SimpleNamespace(metrics=metrics), SimpleNamespace(metrics=found))
    assert told.startswith("Accuracy lost at worst: 0.300")
    assert told.endswith(", with blur.")
