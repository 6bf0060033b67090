"""The power of real plans: every metric has it, and so has monitoring."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import binom

from compliance.estimators.catalogue import BY_NAME
from compliance.plan.criterion import Criterion
from compliance.power.records import PlanningAssumptions
from compliance.records.history import History
from compliance.statistics import wilson
from evidence.errors import InputError
from flows.audits.catalogue import ADVISORY, CATALOGUE
from flows.pipeline.monitoring.plan import field_metrics
from flows.plan_metrics import metrics_of
from tests.support import extracts, field
from tests.support.acquisition import NONE
from tests.support.readers import write_items
from vigil.plans.approve import check_plan
from vigil.plans.design import assume, review

URL = "http://127.0.0.1:9/v1"
REPEATED = {"unit": "stay", "time": "hour", "event_time": "onset", "window": 3}
TABULAR = {
    "data": {"train": "train.csv", "test": "test.csv", "label": "sepsis", "subgroups": ["site"]},
    "audits": {"performance": {"repeated": REPEATED}, "sps": {}, "security": {}},
    "criteria": [{"metric": "performance.auroc", "at_least": 0.6}],
    "monitoring": {"criteria": [{"metric": "field.drift", "at_most": 0.25}]},
}
REGRESSION = {
    "data": {"task": "regression", "test": "test.csv", "label": "lactate", "tolerance": 1},
    "criteria": [{"metric": "performance.mae", "at_most": 2}],
    "monitoring": {"criteria": [{"metric": "field.mae", "at_most": 2}]},
}
OTHER_TASKS = {
    "accuracy": {"task": "ordinal", "label": "grade", "classes": [0, 1, 2]},
    "c_index": {"task": "survival", "label": "died", "time": "days", "horizon": 60},
    "sensitivity": {"task": "detection", "findings": "findings.csv"},
    "dice.a": {"task": "segmentation", "label": "mask", "classes": {"a": 1}, "spacing": [1, 1], "tolerance": 1},
}
CHAT = {
    "endpoints": [{"url": URL}],
    "agents": {role: {"url": URL, "name": role} for role in ("judge", "attacker")},
    "audits": {name: {"limit": 60} for name in ("robustness", "privacy", "bias", "hallucination")}
    | {"stress": {"items": "items.jsonl", "reasoning": True}, "actions": {"limit": 40}},
    "criteria": [{"metric": "robustness.accuracy", "at_least": 0.5}],
    "monitoring": {"criteria": [{"metric": "field.leak_rate", "at_most": 0.1}]},
}


def checked(folder, plan):
    (folder / "plan.yaml").write_text(yaml.safe_dump({"model": "m", "intended_use": "Testing."} | plan))
    return check_plan(folder / "plan.yaml")


def real_plans(folder):
    for seed, name in enumerate(("train", "test")):
        stay, hour = np.divmod(np.arange(600), 3)
        rows = {"stay": stay + 1000 * seed, "hour": hour, "onset": np.where(stay % 5 < 2, 3, np.nan)}
        rows |= {"sepsis": 1 * (stay % 5 < 2), "site": np.where(stay % 2, "north", "south")}
        lactate = np.random.default_rng(seed).normal(size=600)
        pd.DataFrame(rows).assign(lactate=lactate).to_csv(folder / f"{name}.csv", index=False)
    write_items(folder)
    by_stay = extracts.plan(reference={"since": field.day(0), "until": field.day(29)})
    return [checked(folder, plan) for plan in (TABULAR, REGRESSION, CHAT, by_stay, *other_tasks(folder))]


def other_tasks(folder):
    case = np.arange(120)
    for size in range(4):
        np.save(folder / f"{size}.npy", np.pad(np.ones((size, size), np.uint8), (2, 8 - size)))
    columns = {"grade": case % 3, "died": 1 * (case % 4 > 0), "days": case + 1, "mask": [f"{n % 4}.npy" for n in case]}
    pd.DataFrame({"case": case, **columns}).to_csv(folder / "cases.csv", index=False)
    pd.DataFrame({"case": case[::2], "x": 5, "y": 5, "diameter": 2}).to_csv(folder / "findings.csv", index=False)
    audits = {"acquisition": NONE | {"arrays": "image", "blur": [1], "shuffled": True}}
    data = {"test": "cases.csv", "input": "mask", "label": "died", "one_row_per_patient": True}
    yield {"data": data, "audits": audits, "criteria": [{"metric": "acquisition.blur.auroc", "at_most": 0.5}]}
    for metric, data in OTHER_TASKS.items():
        table = {"test": "cases.csv", "id": "case", "one_row_per_patient": True}
        yield {"data": table | data, "criteria": [{"metric": f"performance.{metric}", "at_least": 0.5}]}


def with_every_metric(plan, **more):
    """A limit on each, and a margin too where versions can be compared."""
    released, used = [], []
    for metric in (*metrics_of(plan).values(), *(field_metrics(plan) if plan.monitoring else ())):
        top = metric.maximum or 1
        floor = -1 if metric.minimum is None else top / 4
        limit = {"at_least": floor} if metric.better == "higher" else {"at_most": (metric.target or 0) + top / 3}
        (used if metric.audit == "field" else released).append(Criterion(metric=metric.name, **limit, **more))
        if metric.audit != "field":
            released.append(Criterion(metric=metric.name, no_worse_than="previous", margin=top / 10, **more))
    monitoring = plan.monitoring and plan.monitoring.model_copy(update={"criteria": tuple(used)})
    return plan.model_copy(update={"criteria": tuple(released), "monitoring": monitoring})


def test_every_metric_of_every_audit_has_its_power(tmp_path, monkeypatch):
    for name, value in {"simulation.BUDGET": 1, "simulation._SMALL": 10**5, "row_samples._POPULATION": 1}.items():
        monkeypatch.setattr(f"compliance.power.{name}", value)
    monkeypatch.setattr("compliance.power.simulation.Simulation.size_needed", lambda *_: None)
    audits, estimators, unknown = set(), set(), {}
    for each in real_plans(tmp_path):
        plan = with_every_metric(each.plan)
        metrics = metrics_of(plan) | {metric.name: metric for metric in field_metrics(plan)}
        found = review(replace(each, plan=plan), History("m"), PlanningAssumptions()).power
        assert [power.metric for power in found] == [criterion.metric for criterion in plan.every_criterion]
        for power in found:
            metric = metrics[power.metric]
            if power.unchanged is None:
                unknown[power.metric] = power.assuming
                continue
            assert 0 <= power.worse <= power.unchanged + 0.1 <= 1.1, power
            assert power.assuming
            audits.add(metric.audit)
            estimators.add(metric.kind)
    assert {name: why for name, why in unknown.items() if why != "there are no such cases"} == {}
    assert audits == {*CATALOGUE, "field"} - ADVISORY
    assert estimators == {name.removesuffix(".v2") for name in BY_NAME} - {"agent.mark", "mean"}


def test_a_small_window_is_shown_to_be_inconclusive_on_drift_before_approval(tmp_path):
    features = [f"input {n}" for n in range(20)]
    criteria = {"metric": "field.drift", "at_most": 0.2}, {"metric": "field.volume", "at_least": 5}
    plan = checked(tmp_path, field.plan(*criteria, features=features))
    small = review(plan, History("m"), PlanningAssumptions())
    drift = small.power[0]
    assert "150 rows in 30 days (the least that `field.volume` allows)" in small.assumed.window
    assert (drift.items, drift.unchanged < 0.1) == (150, True)
    assert "1 of the monitoring criteria would often alert" in small.warnings[0]
    enough = review(plan, History("m"), assume([], rows=2 * drift.needed))
    assert (enough.power[0].unchanged > 0.95, enough.warnings) == (True, ())


def test_only_one_input_drifts_in_a_worse_window(tmp_path, monkeypatch):
    """On the estimate it then passes about half the time, and would one time in eight if all three drifted."""
    monkeypatch.setattr("compliance.power.simulation.BUDGET", 100_000)
    plan = field.plan({"metric": "field.drift", "at_most": 0.2, "judge_on": "estimate"}, features=["a", "b", "c"])
    (power,) = review(checked(tmp_path, plan), History("m"), assume([], rows=2000)).power
    assert power.worse == pytest.approx(0.5, abs=0.1)


def test_a_constant_input_is_not_the_one_taken_to_drift(tmp_path):
    rows = {"unit": 1, "lactate": np.arange(600) / 100, "sepsis": np.arange(600) % 2}
    pd.DataFrame(rows).to_csv(tmp_path / "test.csv", index=False)
    plan = checked(tmp_path, {"data": {"test": "test.csv", "label": "sepsis"}, "monitoring": TABULAR["monitoring"]})
    (power,) = review(plan, History("m"), PlanningAssumptions()).power
    assert power.worse < 0.05 < 0.95 < power.unchanged


@pytest.mark.parametrize(("figure", "rows", "needed"), [("specificity", 100, 34), ("sensitivity", 1000, 300)])
def test_groups_too_small_to_be_assessed_in_a_window_have_no_power(tmp_path, figure, rows, needed):
    """One row in ten has the outcome, and a group needs 30 in the denominator."""
    plan = checked(tmp_path, field.plan({"metric": f"field.{figure}", "at_least": 0.3, "each": "site"}))
    (power,) = review(plan, History("m"), assume([], rows=rows)).power
    assert (power.items, power.unchanged, power.needed) == (rows / 4, 0, needed)


@pytest.mark.parametrize("given", ["field.ppv=92", "field.drift=inf", "field.drift=-1", "field.ppv=nan"])
def test_an_expected_value_must_be_one_that_the_metric_can_have(tmp_path, given):
    plan = checked(tmp_path, field.plan())
    assert review(plan, History("m"), assume(["field.volume=250"])).power[0].items == 7500
    with pytest.raises(InputError, match=r"^--expect: (.* cannot be|this is not)"):
        review(plan, History("m"), assume([given]))


def test_the_power_of_many_groups_is_close_to_the_exact_sum(tmp_path):
    sites = [f"site {n % 20}" for n in range(800)]
    pd.DataFrame({"x": np.arange(800), "site": sites, "y": np.arange(800) // 400}).to_csv(
        tmp_path / "t.csv", index=False
    )
    monitoring = {"criteria": [{"metric": "field.alert_rate", "at_most": 0.2, "each": "site"}]}
    plan = checked(tmp_path, {"data": {"test": "t.csv", "label": "y", "subgroups": ["site"]}, "monitoring": monitoring})
    most = max(alerts for alerts in range(200) if wilson(alerts, 200).high <= 0.2)
    for rate in (0.085, 0.09, 0.095, 0.1):
        (power,) = review(plan, History("m"), assume([f"field.alert_rate={rate}"], rows=4000)).power
        assert power.unchanged == pytest.approx(binom.cdf(most, 200, rate) ** 20, abs=0.03)


def test_a_criterion_that_would_usually_pass_a_worse_model_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr("compliance.power.simulation.BUDGET", 100_000)
    plan = checked(tmp_path, field.plan({"metric": "field.cusum", "at_most": 1}))
    few, many = (review(plan, History("m"), assume([], rows=rows)) for rows in (1000, 100_000))
    assert "a worse model would usually pass the limit on field.cusum" in few.warnings[0]
    assert (many.power[0].worse < 0.01, many.warnings) == (True, ())
