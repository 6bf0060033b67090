"""A class that under ten test patients are in: the gate judges it on exact counts, and no dossier gives them away."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from compliance.power.records import PlanningAssumptions
from compliance.verify import read_dossier
from evidence.errors import InputError
from tests.support import wdbc
from tests.support.auditors import KEYS, agent, submit
from tests.support.documents import words_of
from tests.support.endpoint import serving
from tests.support.portal import logged_in, with_token, words
from tests.support.subgroups import SENSITIVE, handed_in, patients, plan_for
from tests.support.world import BIOPSY_PLAN, ONE_FRAMEWORK, TEST, outcomes
from vigil.documents import KINDS
from vigil.integrity.verifying import verify_here
from vigil.plans.approve import check_plan
from vigil.plans.design import review
from vigil.portal.app import create_app
from vigil.release import release


def published(world, decision):
    assert verify_here(world.installation, world.pdf(decision), world.evidence(decision)).problems == ()
    return read_dossier(world.pdf(decision))[0]


def leaves(node, path=""):
    if isinstance(node, dict | list):
        for key, each in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(each, f"{path}/{key}")
    else:
        yield path, node


def telling(dossier, *counts):
    """Where the dossier has one of these counts, or a fraction with one of them in its denominator."""
    data = json.loads(dossier.model_dump_json(exclude={"plan", "clauses", "software"}))
    word = re.compile(rf"(?<![\w.:/-])({'|'.join(map(str, counts))})(?![\w.:%-])")

    def tells(value):
        if isinstance(value, float):
            return round(value, 6) != value and any(abs(value * n - round(value * n)) < 1e-9 for n in counts)
        return bool(word.search(str(value)))

    return [path for path, value in leaves(data) if tells(value)]


def test_no_audit_of_a_table_shows_how_many_of_a_few_are_positive(world):
    ill = TEST[wdbc.LABEL] == 1
    table = pd.concat([TEST[ill][:7], TEST[~ill][:131]]).assign(ward=["north", "south"] * 69)
    table.to_csv(world.folder / "test.csv", index=False)
    criteria = [
        SENSITIVE,
        {"metric": "performance.specificity", "at_least": 0.8},
        {"metric": "performance.specificity", "no_worse_than": "previous", "margin": 0.1},
        {"metric": "performance.specificity", "at_least": 0.7, "each": "ward"},
        {"metric": "sps.score", "at_least": 10, "action": "warn"},
    ]
    data = BIOPSY_PLAN["data"] | {"subgroups": ["ward"], "features": list(TEST.columns.drop(wdbc.LABEL))}
    audits = {"performance": {}, "sps": {}, "security": {}}
    plan = BIOPSY_PLAN | {"data": data, "audits": audits, "criteria": criteria}
    assert any("dossiers will withhold" in each for each in check_plan(world.write("plan.yaml", plan)).warnings)
    world.approve(plan)
    decision = world.audit(world.biopsy("1"))
    dossier, exact = published(world, decision), world.bundle(decision).assessment

    assert telling(dossier, 7, 131, 7 * 131) == []
    assert telling(dossier.model_copy(update={"assessment": exact}), 7, 131)
    assert outcomes(decision) == [each.outcome for each in exact.rulings]
    assert exact.metrics["performance.sensitivity"].n == 7
    assert dossier.assessment.metrics["performance.sensitivity"].value is None
    shown, true = (each.metrics["performance.specificity"] for each in (dossier.assessment, exact))
    assert shown.low <= true.low < true.high <= shown.high
    assert abs(shown.value - true.value) < 0.05
    assert {found.n for each in dossier.assessment.groups["performance"] for found in each.metrics.values()} == {None}
    assert "Positive (prevalence) Fewer than 10 patients" in " ".join(world.pages(decision))


def test_a_model_that_misses_the_few_still_fails_and_is_rounded_as_its_forerunner_was(world):
    table = patients({"north": (4, 150), "south": (3, 143)})
    specific = {"metric": "performance.specificity", "at_least": 0.6}
    world.approve(plan_for(world, table, SENSITIVE | {"at_least": 0.45}, specific))
    first = world.audit(handed_in(world, table))
    second = world.audit(handed_in(world, table.assign(risk=table.risk.where(table.died == 0, 0.01)), "2"))

    assert outcomes(second) == ["fail", "pass"]
    assert telling(published(world, second), 7, 293, 7 * 293) == []
    assert first.assessment.metrics[specific["metric"]] == second.assessment.metrics[specific["metric"]]


def test_nor_do_the_documents_or_a_viewers_pages_give_the_count(world):
    table, site = patients({"north": (4, 90), "south": (3, 83)}), world.installation
    world.approve(plan_for(world, table, {"metric": "performance.specificity", "at_least": 0.6}))
    audit = f"/audits/{world.audit(handed_in(world, table)).audit}"
    release(site, "mortality", "1", by="the test")
    app = create_app(site)
    viewer, failures = logged_in(app, "viewer"), with_token(app, "viewer", "reader").get(f"/api/v1{audit}/cases").json()

    pages = [words(viewer.get(each)) for each in (audit, f"{audit}/cases", "/models/mortality/versions/1")]
    documents = [words_of(kind.draft(site, site.history("mortality"), "1").content) for kind in KINDS.values()]
    assert not re.findall(r"\b(?:of 7|7 positives|173)\b", " ".join([*pages, *documents]))
    assert "give their number away are withheld" in pages[1]
    assert (failures["totals"], failures["withheld"]) == ([], True)


def test_many_visits_do_not_make_a_few_patients_many(world):
    table = patients({"north": (40, 150)})
    table.loc[table.died == 1, "mrn"] = [f"Q{n % 8}" for n in range(40)]
    world.approve(plan_for(world, table, SENSITIVE | {"at_least": 0.2}))
    assert world.audit(handed_in(world, table)).assessment.metrics[SENSITIVE["metric"]].value is None


def graded(world, keys, cases, scores, *criteria):
    cases.rename_axis("case").to_csv(world.folder / "cases.csv")
    data = {"test": "cases.csv", "id": "case"} | keys
    world.approve(ONE_FRAMEWORK | {"model": "skin", "intended_use": "Sorts.", "data": data, "criteria": list(criteria)})
    path = world.register("skin", "1", predictions="scores.csv")
    scores.add_prefix("score_").rename_axis("case").to_csv(path.with_name("scores.csv"))
    return published(world, world.audit(path))


def test_of_classes_that_add_up_the_next_smallest_is_hidden_too_and_the_others_stay_exact(world):
    sizes = {"naevus": 211, "melanoma": 101, "carcinoma": 47, "fibroma": 7}
    true = pd.Series(np.repeat(list(sizes), list(sizes.values())))
    evidence = np.exp(2.5 * pd.get_dummies(true)[list(sizes)] + np.random.default_rng(0).normal(size=(len(true), 4)))
    scores = evidence.div(evidence.sum(axis=1), axis=0)
    keys = {"task": "multiclass", "label": "kind", "classes": list(sizes)}
    criterion = {"metric": "performance.sensitivity.melanoma", "at_least": 0.6}
    dossier = graded(world, keys, true.to_frame("kind"), scores, criterion)

    assert telling(dossier, 7, 47, len(true) - 7, len(true) - 47) == []
    found = dossier.assessment.metrics[criterion["metric"]]
    assert (found.value, found.n) == ((scores.idxmax(axis=1) == true)[true == "melanoma"].mean(), 101)
    assert dossier.data.outcomes == {
        "Class naevus": "211 (57.7%)",
        "Class melanoma": "101 (27.6%)",
        "Class carcinoma": "Withheld, as it would give a rare class's count away",
        "Class fibroma": "Fewer than 10 patients",
    }


def test_a_rare_finding_leaves_the_other_findings_exact(world):
    rows = np.arange(300)
    cases = pd.DataFrame({"effusion": rows % 5 == 0, "hernia": rows < 7}).astype(int)
    scores = (0.3 + 0.4 * cases + np.random.default_rng(0).normal(0, 0.15, cases.shape)).clip(0, 1)
    keys = {"task": "multilabel", "labels": list(cases), "threshold": 0.5}
    dossier = graded(world, keys, cases, scores, {"metric": "performance.sensitivity.effusion", "at_least": 0.6})

    assert telling(dossier, 7, 293, 7 * 293) == []
    assert dossier.assessment.metrics["performance.sensitivity.effusion"].n == 60


def test_a_detectors_plan_needs_ten_patients_with_findings(world):
    pd.DataFrame({"case": range(40)}).to_csv(world.folder / "cases.csv", index=False)
    findings = pd.DataFrame({"case": [n % 9 for n in range(18)], "x": range(0, 360, 20), "y": 5, "diameter": 4})
    findings.to_csv(world.folder / "findings.csv", index=False)
    data = {"task": "detection", "test": "cases.csv", "id": "case", "findings": "findings.csv", "threshold": 0.5}
    criteria = [{"metric": "performance.sensitivity", "at_least": 0.3}]
    plan = ONE_FRAMEWORK | {"model": "nodules", "intended_use": "Marks.", "data": data, "criteria": criteria}
    with pytest.raises(InputError, match="fewer than 10 patients have findings"):
        world.approve(plan)


def few_biopsies(world, positives, **audits):
    ill = TEST[wdbc.LABEL] == 1
    pd.concat([TEST[ill][:positives], TEST[~ill][: 100 - positives]]).to_csv(world.folder / "test.csv", index=False)
    criteria = [{"metric": "performance.specificity", "at_least": 0.8}]
    return BIOPSY_PLAN | {"audits": {"performance": {}, **audits}, "criteria": criteria}


SAMPLED = {"evasion_rows": 20, "boundary_rows": 10, "membership_rows": 20, "shadows": 4}


def test_the_size_of_a_sample_of_each_class_does_not_follow_the_rare_one(world):
    plans = (world.write("plan.yaml", few_biopsies(world, positives, security=SAMPLED)) for positives in (3, 9))
    assert {len(check_plan(each).exams["security"].slots) for each in plans} == {40 + 40 + 10 + 40 + 40}


def test_a_withheld_hazard_stays_on_page_one_and_the_second_auditor_shows_no_figure(world):
    with serving(agent(submit(sps=1, components=dict.fromkeys(KEYS, 0)))) as server:
        second = {"agent": {"url": server.url, "name": "scripted"}, "send_data": True}
        world.approve(few_biopsies(world, 7, security=SAMPLED | {"budget": 5}, sps={}, agent_audit=second))
        dossier = read_dossier(world.pdf(world.audit(world.biopsy("1"))))[0]

    title = next(e.title for e in dossier.measurements["security"].metrics if e.name == "security.robust_sensitivity")
    assert any(f"{title}: withheld" in each for each in dossier.findings)
    rows = dossier.measurements["agent_audit"].exhibits[0].rows
    assert {cell for row in rows for cell in row[1:4]} == {"Withheld"}
    assert rows[-1][-1] == "DIFFERS"


def test_a_proposal_has_no_size_power_or_prevalence(world):
    table = patients({"north": (7, 131)})
    plan = plan_for(world, table, SENSITIVE, {"metric": "performance.specificity", "at_least": 0.7})
    plan["monitoring"] = {"criteria": [{"metric": "field.specificity", "at_least": 0.6}]}
    checked = check_plan(world.write("plan.yaml", plan))
    design = review(checked, world.installation.history("mortality"), PlanningAssumptions())

    assert [each.items for each in design.power[:2]] == [7, 131], "its author has the data"
    assert "5.07%" in design.assumed.window
    assert any("the lowest power" in each for each in design.warnings)
    kept = design.outlook.model_dump_json() + " ".join(design.warnings)
    assert not re.search(r"\b(7|131)\b|%", kept.replace("0.7", ""))


def test_a_plan_by_stay_needs_ten_patients_without_the_event(world):
    stay, hour = np.divmod(np.arange(2 * 47), 2)
    table = patients({"north": (47, 47)}).assign(mrn=stay, csn=stay, died=(hour * (stay < 40)))
    table["filed"] = np.where(hour, "2026-01-01 09:00", "2026-01-01 01:00")
    table["onset"] = np.where(stay < 40, "2026-01-01 10:00", "")
    repeated = {"unit": "csn", "time": "filed", "event_time": "onset", "window": 4}
    with pytest.raises(InputError, match="fewer than 10 patients have no event"):
        world.approve(plan_for(world, table, SENSITIVE) | {"audits": {"performance": {"repeated": repeated}}})
