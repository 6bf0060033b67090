"""The detection task, from tables of findings and marks. All marks are model-written."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from cryptography import x509

from compliance.power.analysis import power_analysis
from compliance.power.records import PlanningAssumptions
from compliance.records.withholding import as_published
from compliance.verify import verify
from evidence.errors import InputError
from tests.support.marks import METRICS, boxes, marks_for
from tests.support.portal import logged_in
from tests.support.processes import ROOT
from tests.support.world import ONE_FRAMEWORK, outcomes, skip_drawing
from vigil.plans.approve import check_plan
from vigil.portal.app import create_app

_EXAMPLE = re.search(r"```yaml\n(data:\n  task: detection.*?)```", (ROOT / "docs/tasks.md").read_text(), re.S)
PLAN = ONE_FRAMEWORK | {"model": "lungs", "intended_use": "Marks nodules."} | yaml.safe_load(_EXAMPLE[1])
LAX = [{"metric": "performance.sensitivity", "at_least": 0.1}, {"metric": "performance.false_positives", "at_most": 5}]
FINDINGS = "scan,x,y,diameter\n0,10,10,6\n0,14,10,6\n1,50,50,10\n2,,,\n"
PLAIN = "".join(f"{n},5,5,4\n" for n in range(32, 40))
"""Eight more findings, as a plan needs ten patients with one. `QUIET` hits them all, and marks nothing else."""
HITS = "".join(f"{n},5,5,0.95\n" for n in range(32, 40))
QUIET = "".join(f"{n},,,0\n" for n in range(3, 32)) + HITS


def plan(world, findings=FINDINGS + PLAIN, cases=None, criteria=LAX, **data):
    world.write("cases.csv", cases or "scan\n" + "".join(f"{n}\n" for n in range(40)))
    world.write("findings.csv", findings)
    data = {"task": "detection", "test": "cases.csv", "id": "scan", "findings": "findings.csv"} | data
    return PLAN | {"data": data, "criteria": criteria}


def audited(world, version, marks, **facts):
    path = world.register("lungs", version, predictions="marks.csv", **facts)
    path.with_name("marks.csv").write_text(marks if isinstance(marks, str) else marks.to_csv(index=False))
    return world.audit(path)


def values(decision):
    return [each.value for each in decision.assessment.metrics.values()]


def test_the_manuals_plan_on_luna16_as_it_is(world, real_data):
    for name in ("seriesuids.csv", "annotations.csv"):
        shutil.copy(real_data / "luna16" / name, world.folder)
    nodules, scans = (
        pd.read_csv(world.folder / "annotations.csv"),
        (world.folder / "seriesuids.csv").read_text().split(),
    )
    world.approve(PLAN)
    marks = marks_for(nodules, scans, np.random.default_rng(0))
    with pytest.MonkeyPatch.context() as patch:
        skip_drawing(patch)
        first, shown = audited(world, "1", marks), marks[marks.probability >= 0.5]
    assert values(first)[:2] == pytest.approx([(shown.coordX < 1000).sum() / 1186, (shown.coordX > 1000).sum() / 888])
    assert (first.verdict, [each.n for each in first.assessment.metrics.values()]) == ("pass", [1186, 888, 1186])

    blind = audited(world, "2", marks_for(nodules, scans, np.random.default_rng(0), blind_below=5))
    assert outcomes(blind)[:4] == ["fail", "fail", "fail", "pass"]
    trust = x509.load_pem_x509_certificates((world.installation.settings.keys / "ca.pem").read_bytes())
    assert verify(world.pdf(blind), trust, world.evidence(blind)).problems == ()
    text = " ".join(world.pages(blind))
    assert [each in text for each in ("FROC curve", "up to 20 false marks", "1/8, 1/4")] == [True] * 3
    client = logged_in(create_app(world.installation), "viewer")
    assert "FROC curve" in client.get(f"/audits/{blind.audit}").text
    assert [client.get(each).status_code for each in ("/models/lungs/plans/1", "/models/lungs")] == [200, 200]
    measurement = world.bundle(first).measurements["performance"]
    assert max(abs(number) for row in measurement.rows for number in (0, *row.prediction)) <= 1, "no coordinates"
    tens = np.array(measurement.exhibits[0].series[0].points)[:, 1] * 1186 / 10
    assert tens == pytest.approx(tens.round(), abs=0.07)


@pytest.mark.usefixtures("undrawn")
def test_boxes_are_scored_as_picai_eval_scores_them(world):
    findings, marks = boxes(0)
    world.approve(plan(world, findings.to_csv(index=False), hit={"iou": 0.1}))
    quiet = pd.DataFrame({"scan": sorted({*range(40)} - {*marks.scan}), "score": 0})
    # From picai_eval 1.4.13. tests/acceptance/test_oracles.py asks it.
    assert values(audited(world, "1", pd.concat([marks, quiet]))) == pytest.approx([23 / 49, 1.45, 0.3848396])


@pytest.mark.usefixtures("undrawn")
def test_duplicates_a_mark_between_two_findings_and_a_versions_own_threshold(world):
    world.approve(plan(world, threshold_range=[0.2, 0.6]))
    marks = "scan,x,y,score\n0,12,10,0.9\n0,9,10,0.3\n1,50,51,0.5\n1,51,50,0.8\n1,90,90,0.5\n2,1,1,0.3\n" + QUIET
    assert values(audited(world, "1", marks))[:2] == pytest.approx([10 / 11, 1 / 40])
    assert values(audited(world, "2", marks, threshold=0.3))[:2] == pytest.approx([1, 2 / 40])


@pytest.mark.usefixtures("undrawn")
def test_silence_is_not_taken_for_having_no_marks(world):
    world.approve(plan(world) | {"max_error_rate": 0.05})
    marks = "scan,x,y,score\n0,9,10,0.9\n0,15,10,0.9\n1,50,51,0.9\n"
    assert outcomes(audited(world, "1", f"{marks}2,,,0\n{QUIET}")) == ["pass", "pass"]
    assert outcomes(audited(world, "2", f"{marks}2,,,\n{QUIET}")) == ["pass", "inconclusive"]
    silent = audited(world, "3", marks)
    assert (silent.verdict, "needs a row with a score of 0" in silent.assessment.invalid["performance"]) == (
        "invalid",
        1,
    )
    flood = "".join(f"{case},{100 + n},0,0.9\n" for case in range(20) for n in range(30))
    assert outcomes(audited(world, "4", marks + HITS + flood))[1] == "fail"


@pytest.mark.usefixtures("undrawn")
def test_a_baseline_is_scored_again_when_the_findings_change(world):
    criteria = [*LAX, {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.9}]
    marks = "scan,x,y,score\n0,9,10,0.9\n0,15,10,0.9\n1,50,51,0.9\n2,,,0\n" + QUIET
    world.approve(plan(world, criteria=criteria))
    assert audited(world, "1", marks).verdict == "pass"
    world.approve(plan(world, FINDINGS.replace("50,50", "80,80") + PLAIN, criteria=criteria))
    second = audited(world, "2", marks.replace("0.9", "0.8"))
    assert (values(second)[0], second.assessment.rulings[2].comparisons[0].estimate.value) == (
        pytest.approx(10 / 11),
        0,
    )


@pytest.mark.usefixtures("undrawn")
def test_a_site_where_findings_are_missed_fails_and_one_with_few_is_not_shown(world):
    sites = ["A"] * 80 + ["B"] * 80 + ["C"] * 80
    cases = pd.DataFrame({"scan": range(240), "person": np.arange(240) // 2, "site": sites})
    findings = "scan,x,y,diameter\n" + "".join(f"{n},5,5,4\n" for n in range(163))
    criteria = [{"metric": "performance.sensitivity", "at_least": 0.7, "each": "site"}, LAX[1] | {"each": "site"}]
    world.approve(plan(world, findings, cases.to_csv(index=False), criteria, patient="person", subgroups=["site"]))
    marks = "scan,x,y,score\n" + "".join(f"{n},{50 if site == 'B' else 5.5},5,0.9\n" for n, site in enumerate(sites))
    decision = audited(world, "1", marks)
    by_site = [{each.group: each.outcome for each in ruling.comparisons} for ruling in decision.assessment.rulings]
    assert by_site == [{"A": "pass", "B": "fail"}, dict.fromkeys("ABC", "pass")]
    few = next(group for group in as_published(world.bundle(decision)).groups["performance"] if group.label == "C")
    assert [few.metrics[f"performance.{name}"].value for name in ("sensitivity", "cpm")] == [None, None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"findings": FINDINGS + "77,1,1,5\n"}, "line 6, column `scan`: this id is not in the test data"),
        ({"findings": FINDINGS + "1,50,50,10\n"}, "line 6, .* on an earlier row too"),
        ({"findings": FINDINGS + "3,1,1,-1\n"}, "line 6, column `diameter`: this finding has no size"),
        ({"findings": FINDINGS + "3,1,,5\n"}, "line 6, column `y`: this part of the place is missing"),
        ({"findings": FINDINGS + "".join(f"3,{n},0,1\n" for n in range(501))}, "over the limit of 500 findings"),
        ({"findings": "scan,x,y\n0,1,1\n"}, "no finding without its size"),
        ({"findings": "scan,x,y,width,height\n0,1,1,5,5\n"}, "a corner or the centre"),
        ({"findings": "scan,x,y,slice,diameter\n0,1,1,5,5\n"}, "a third axis"),
        ({"findings": "scan,x1,y1,x2,y2\n0,9,1,5,5\n"}, "column `x2`: this finding has no size"),
        ({"findings": "scan,x,y,diameter\n0,,,\n"}, "there is no finding"),
        ({"cases": "a0,\na1,\na0,\n"}, "line 3, .* on an earlier row too"),
        ({"cases": "study\n0\n1\n"}, "no column `scan`"),
        ({"cases": "Exported in 2026\n0\n1\n2\n"}, "column `scan`"),
        ({"hit": {"iou": 0.3}}, "there are no boxes"),
        ({"hit": {"iou": 0}}, "0.05"),
        ({"hit": "touch"}, "not a rule for hits"),
        ({"label": "nodule"}, "in place of a label"),
    ],
)
def test_findings_that_could_be_misread_are_refused(world, changes, message):
    with pytest.raises(InputError, match=message):
        check_plan(world.write("plan.yaml", plan(world, **changes)))


@pytest.mark.usefixtures("undrawn")
def test_marks_that_could_be_misread_are_refused(world):
    world.approve(plan(world))
    for version, (marks, message) in enumerate(
        [
            ("scan,x,y,score\n0,1,1,\n", "this mark has no score"),
            ("scan,x,y,score\n0,,,0.7\n", "this score has no place"),
            ("scan,x,y,score\n0,1,1,0.7\n0,,,\n", "its case has other rows"),
            ("scan,x,y,score\n0,1,1,3.2\n", "outside 0 to 1"),
            ("scan,x,y,score\n77,1,1,0.7\n", "not in the test data"),
            ("scan,x,y,z,score\n0,1,1,1,0.7\n", "the marks have 3 axes, and the findings have 2"),
            ("scan,x1,y1,x2,y2,score\n0,9,9,4,4,0.7\n", "ends before it begins"),
            (
                "scan,x,y,score\n0,10,10,1\n0,14,10,1\n1,50,50,1\n" + HITS.replace("0.95", "1"),
                "the findings themselves",
            ),
            ("scan,x,y,score\n" + "0,1,1,0.7\n" * 5001, "over the limit of 5,000 marks"),
        ]
    ):
        with pytest.raises(InputError, match=message):
            audited(world, str(version), marks)


def test_a_plan_that_limits_only_one_kind_of_error_is_warned_of(world):
    def warnings(criteria):
        return re.findall(
            r"marks (\w+)", str(check_plan(world.write("p.yaml", plan(world, criteria=criteria))).warnings)
        )

    assert [warnings(each) for each in (LAX[:1], LAX[1:], LAX)] == [["every"], ["nothing"], []]


@pytest.mark.parametrize("limit", [{"at_least": 0.3}, {"at_most": 3}])
def test_plan_check_gives_the_power(world, limit):
    name, true = ("performance.cpm", 0.85) if "at_least" in limit else ("performance.false_positives", 0.5)
    findings = "scan,x,y,diameter\n" + "".join(f"{n // 2},{n},0,1\n" for n in range(200))
    given = plan(world, findings, "scan\n" + "\n".join(map(str, range(200))), [{"metric": name} | limit])
    found, metrics = check_plan(world.write("plan.yaml", given)), {each.name: each for each in METRICS.values()}
    (power,) = power_analysis(found.plan, metrics, found.exams, PlanningAssumptions(expected={name: true}))
    assert (power.unchanged > 0.95, power.worse < 0.05, power.needed < 200, power.unit) == (True, True, True, "cases")
