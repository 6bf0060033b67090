"""The survival task, from files of predictions."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from cryptography import x509

from compliance.power.analysis import power_analysis
from compliance.power.records import PlanningAssumptions
from compliance.verify import verify
from evidence.errors import InputError
from tests.support.processes import ROOT
from tests.support.survival import METRICS, cohort, risk_of
from tests.support.world import ONE_FRAMEWORK, outcomes, skip_drawing
from vigil.plans.approve import check_plan

DIED, DAYS, _HAZARD, _ = cohort(np.random.default_rng(0), 900)
GOOD = risk_of(_HAZARD)
CASES = pd.DataFrame({"case": range(900), "site": ["A", "B"] * 450, "died": DIED.astype(int), "days": DAYS.round(3)})
_EXAMPLE = re.search(r"```yaml\n(data:\n  task: survival.*?)```", (ROOT / "docs/tasks.md").read_text(), re.S)
PLAN = ONE_FRAMEWORK | {"model": "heart", "intended_use": "Gives the risk of death."} | yaml.safe_load(_EXAMPLE[1])


def plan(criteria=PLAN["criteria"], **data):
    return PLAN | {"data": PLAN["data"] | data, "criteria": criteria}


def checked(world, cases=CASES, **changes):
    cases.to_csv(world.folder / "follow_up.csv", index=False)
    return check_plan(world.write("plan.yaml", plan(**changes)))


@pytest.fixture
def clinic(world):
    CASES.to_csv(world.folder / "follow_up.csv", index=False)
    return world


def audited(world, version, risks):
    path = world.register("heart", version, predictions="risks.csv")
    pd.DataFrame({"score": risks}).rename_axis("case")[::-1].to_csv(path.with_name("risks.csv"))
    return world.audit(path)


def test_the_manuals_plan_from_approval_to_a_dossier_that_verifies(clinic):
    clinic.approve(PLAN)
    with pytest.MonkeyPatch.context() as patch:
        skip_drawing(patch)
        assert audited(clinic, "1", GOOD).verdict == "pass"
    backward = audited(clinic, "2", 1 - GOOD)
    assert outcomes(backward) == ["fail"] * 4 + ["pass", "fail"]
    assert "run the wrong way" in (pages := clinic.pages(backward))[0]
    for words in ("Kaplan-Meier by risk", "Calibration at 365 days", "vary with censoring", "expected (1 is ideal)"):
        assert words in " ".join(pages)
    trust = x509.load_pem_x509_certificates((clinic.installation.settings.keys / "ca.pem").read_bytes())
    assert verify(clinic.pdf(backward), trust, clinic.evidence(backward)).problems == ()


@pytest.mark.usefixtures("undrawn")
def test_the_vault_is_the_same_for_any_times_in_the_same_order(clinic):
    def kept(version):
        rows = clinic.bundle(audited(clinic, version, GOOD)).measurements["performance"].rows
        return [(row.truth, row.target, row.value, row.prediction) for row in rows]

    clinic.approve(plan(PLAN["criteria"][:1]))
    first = kept("1")
    CASES.assign(days=CASES.days**2).to_csv(clinic.folder / "follow_up.csv", index=False)
    clinic.approve(plan(PLAN["criteria"][:1], horizon=365**2))
    assert kept("2") == first


@pytest.mark.usefixtures("undrawn")
def test_miscalibration_fails_and_missing_risks_neither_pass_nor_hide_a_failure(clinic):
    clinic.approve(plan([{"metric": "performance.c_index", "at_least": 0.68}, *PLAN["criteria"][3:5]]))
    assert outcomes(audited(clinic, "1", GOOD / 2)) == ["pass", "pass", "fail"]
    earliest = np.argsort(np.where(DIED, DAYS, np.inf))[:15]
    assert outcomes(audited(clinic, "2", np.where(np.isin(range(900), earliest), np.nan, GOOD)))[0] == "inconclusive"
    assert audited(clinic, "3", GOOD[:800]).verdict == "invalid"
    assert outcomes(audited(clinic, "4", 1 - GOOD[:600]))[0] == "fail"


@pytest.mark.parametrize(
    ("cases", "changes", "message"),
    [
        (CASES.assign(days=CASES.days.mask(CASES.case == 7, -3)), {}, "line 9, column `days`: this cannot be negative"),
        (CASES.assign(days=CASES.days.mask(CASES.case == 7)), {}, "line 9, column `days`: .* is missing"),
        (CASES.assign(days="2024-01-05"), {}, "not a plain number"),
        (CASES.assign(died=CASES.died + 1), {}, "neither the plan's `positive`"),
        (CASES.assign(died=0), {}, "no row has the positive label"),
        (CASES, {"horizon": 1825}, "fewer than 10 cases were followed up to 1825 days"),
        (CASES, {"horizon": 1}, "fewer than 10 cases had the event by 1 days"),
        (CASES, {"time": "died"}, "is also the `time` column"),
    ],
)
def test_follow_up_that_cannot_be_judged_on_is_refused(world, cases, changes, message):
    with pytest.raises(InputError, match=message):
        checked(world, cases, **changes)


def test_plan_check_warns_of_groups_with_few_events_and_of_a_plan_that_a_constant_would_pass(world):
    cases = CASES.assign(site=CASES.site.mask(~DIED & (CASES.case < 300), "C"))
    warnings = " ".join(checked(world, cases).warnings)
    assert ["will not be assessed: C" in warnings, "the same risk" in warnings] == [True, False]
    assert "the same risk" in " ".join(checked(world, criteria=PLAN["criteria"][3:5]).warnings)


@pytest.mark.parametrize(("name", "true", "limit"), [("c_index_ipcw", 0.8, 0.65), ("observed_over_expected", 1, 0.6)])
def test_plan_check_gives_the_power(world, name, true, limit):
    found = checked(world, criteria=[{"metric": METRICS[name].name, "at_least": limit}])
    metrics, assumed = {each.name: each for each in METRICS.values()}, {METRICS[name].name: true}
    (power,) = power_analysis(found.plan, metrics, found.exams, PlanningAssumptions(expected=assumed))
    assert (power.unchanged > 0.95, power.worse < 0.05, power.needed < 900, power.unit) == (True, True, True, "cases")
