"""A small group's counts cannot be worked out from a sealed dossier or the ledger."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from compliance.records.withholding import as_published
from flows.pipeline.monitoring.run import monitor
from tests.support import field
from tests.support.reconstruction import counts_behind, possible_counts
from tests.support.subgroups import SENSITIVE, handed_in, patients, plan_for, take
from tests.support.world import ONE_FRAMEWORK
from vigil.integrity.verifying import verify_here

WARDS = {"north": (60, 90), "south": (40, 70), "hospice": (3, 4)}


def attached(world, decision):
    assert verify_here(world.installation, world.pdf(decision), world.evidence(decision)).problems == ()
    (data,) = PdfReader(io.BytesIO(world.pdf(decision))).attachments["dossier.json"]
    return json.loads(data)


def small_group(assessment, audit):
    wards = {
        each["label"] for each in assessment["groups"][audit] if each["column"] == "ward" and not each.get("pooled")
    }
    (label,) = wards - {"north", "south"}
    return label


def test_three_who_died_and_four_who_lived_stay_hidden(world):
    table, gap = patients(WARDS), "performance.sensitivity_gap.ward"
    criteria = [SENSITIVE | {"each": "ward"}, SENSITIVE | {"each": "sex"}, {"metric": gap, "at_most": 0.5}]
    world.approve(plan_for(world, table, *criteria, subgroups=["ward", "sex"]))
    decision = world.audit(handed_in(world, table))
    dossier = attached(world, decision)
    shown = dossier["assessment"]

    for assessment in (shown, decision.assessment.model_dump() | {"groups": shown["groups"]}):
        possible = possible_counts(assessment, "ward", small_group(shown, "performance"))
        assert possible == {"died": set(range(10)), "lived": set(range(10))}
    # North's sensitivity and the gap would give the south's, and that the rest.
    caught = (table.risk >= 0.5)[table.died == 1].groupby(table.ward == "north").mean()
    gaps = [
        shown["metrics"][gap],
        shown["rulings"][2]["comparisons"][0]["estimate"],
        dossier["history"][0]["metrics"][gap],
    ]
    assert {round(each["value"], 9) for each in gaps} == {round(abs(caught[True] - caught[False]), 9)}
    text = " ".join(world.pages(decision))
    assert decision.verdict == "pass"
    assert "Withheld" not in text
    assert "not assessed in groups with under 30 positives: 1 unnamed group of fewer than 10 patients" in text


def test_they_stay_hidden_in_real_use(world):
    rows = patients(WARDS).rename(columns={"case_id": "id", "risk": "score", "died": "sepsis"})
    criteria = [{"metric": f"field.{name}", "at_least": 0.4, "each": "ward"} for name in ("sensitivity", "auroc")]
    criteria.append({"metric": "field.alert_rate", "at_most": 0.9, "each": "ward"})
    world.approve(
        field.plan(*criteria, features=["lactate"], subgroups=["ward", "sex"], patient="mrn", outcomes_within=0)
    )
    before = rows[rows.ward != "hospice"].assign(id=rows.id + 1000, time=str(field.day(0)))
    take(world, "sepsis", pd.concat([before, rows.assign(time=str(field.day(59)))]))
    decision = monitor(world.installation, "sepsis", "1", field.day(59))
    shown = attached(world, decision)["assessment"]

    for assessment in (shown, decision.assessment.model_dump() | {"groups": shown["groups"]}):
        possible = possible_counts(assessment, "ward", small_group(shown, "field"), "field")
        assert possible == {"died": set(range(10)), "lived": set(range(10))}
    assert not any(counts_behind(each["estimate"]) for ruling in shown["rulings"] for each in ruling["comparisons"])
    assert decision.verdict == "pass"


@pytest.mark.parametrize("stray", ["tiny", "b1"], ids=["of a small ward", "of a large ward"])
def test_a_site_less_its_wards_leaves_no_small_count_when_a_few_patients_have_moved(undrawn, world, stray):
    table = patients({"a1": (90, 120), "b1": (80, 100), "b2": (40, 60)} | ({"tiny": (3, 4)} if stray == "tiny" else {}))
    table["site"] = np.where(table.ward == "a1", "A", "B")
    table.loc[table.index[table.ward == stray][:6], "site"] = "A"
    world.approve(plan_for(world, table, subgroups=["ward", "site"]))
    groups = as_published(world.bundle(world.audit(handed_in(world, table)))).groups["performance"]
    (ward,) = (each for each in groups if each.label == "a1")
    assert [ward.metrics[f"performance.{name}"].n for name in ("sensitivity", "specificity")] == [None, None]


def test_a_patient_who_is_taken_out_of_the_test_data_does_not_show_in_their_groups_figures(undrawn, world):
    def audited(table, version):
        criteria = [SENSITIVE | {"each": "ward"}, {"metric": "performance.sensitivity_gap.ward", "at_most": 0.5}]
        world.approve(plan_for(world, table, *criteria))
        bundle = world.bundle(world.audit(handed_in(world, table, version)))
        assert (version == "2") == any(
            "rounded at random" in each for each in bundle.measurements["performance"].caveats
        )
        return bundle.assessment, as_published(bundle)

    def south(assessment):
        (group,) = (each for each in assessment.groups["performance"] if each.label == "south")
        (ruled,) = (each for each in assessment.rulings[0].comparisons if each.group == "south")
        return [counts_behind(each.model_dump()) for each in (group.metrics["performance.sensitivity"], ruled.estimate)]

    table = patients({"north": (60, 90), "south": (40, 70)})
    _, first = audited(table, "1")
    exact, second = audited(table.drop(table.query("ward == 'south' and died == 1 and risk < 0.5").index[0]), "2")
    (caught, died), _ = south(first)
    assert (south(exact), south(second)) == ([(caught, died - 1)] * 2, [None] * 2)
    assert round(second.metrics["performance.sensitivity_gap.ward"].value / 0.1, 9) % 1 == 0
    assert second.metrics["performance.sensitivity"] == exact.metrics["performance.sensitivity"]
    assert all(each.estimate.low >= 0.5 for each in second.rulings[0].comparisons if each.outcome == "pass")
    exact, unrelated = audited(patients({"north": (85, 70), "south": (31, 95)}, seed=1), "3")
    assert south(unrelated) == south(exact)


@pytest.mark.parametrize(
    ("after", "rounded"),
    [
        ({"north": (60, 90), "south": (40, 70), "east": (34, 50)}, True),
        ({"north": (60, 90), "south": (140, 70), "east": (4, 50)}, True),
        ({"north": (75, 110), "south": (55, 85), "east": (34, 65)}, False),
    ],
    ids=["the small group grows", "its partner grows", "all grow"],
)
def test_an_amendment_does_not_open_the_pool_that_hid_a_small_group(undrawn, world, after, rounded):
    def deaths(wards, version):
        table = patients(wards)
        world.approve(plan_for(world, table, SENSITIVE))
        groups = as_published(world.bundle(world.audit(handed_in(world, table, version)))).groups["performance"]
        return {each.label: each.metrics[SENSITIVE["metric"]].n for each in groups if not each.pooled}

    assert deaths({"north": (60, 90), "south": (40, 70), "east": (4, 50)}, "1") == {
        "north": 60,
        "south": None,
        "east": None,
    }
    assert deaths(after, "2") == {ward: None if rounded else died for ward, (died, _) in after.items()}


def test_nor_does_a_corrected_finding_show_in_its_groups_figures(undrawn, world):
    def audited(cases, version):
        cases.rename_axis("case").to_csv(world.folder / "cases.csv")
        data = {"task": "multilabel", "labels": list(findings), "threshold": 0.5, "subgroups": ["ward"]}
        plan = {"model": "chest", "intended_use": "Reads.", "data": data | {"test": "cases.csv", "id": "case"}}
        world.approve(ONE_FRAMEWORK | plan | {"criteria": [{"metric": metric, "at_least": 0.5}]})
        path = world.register("chest", version, predictions="scores.csv")
        scores.add_prefix("score_").rename_axis("case").to_csv(path.with_name("scores.csv"))
        return [each.metrics[metric].n for each in as_published(world.bundle(world.audit(path))).groups["performance"]]

    rows, metric = np.arange(240), "performance.sensitivity.effusion"
    findings = pd.DataFrame({"effusion": rows % 3 == 0, "nodule": rows % 3 == 2, "opacity": rows % 3 == 1}).astype(int)
    scores = (0.3 + 0.4 * findings + np.random.default_rng(0).normal(0, 0.15, findings.shape)).clip(0, 1)
    cases = findings.assign(ward=np.where(rows < 120, "north", "south"))
    assert audited(cases, "1") == [40, 40]
    cases.loc[2, "effusion"] = 1
    assert audited(cases, "2") == [None, None]


def test_rounding_does_not_take_a_wide_gap_off_page_one(world):
    table = patients({"north": (60, 90), "south": (60, 90)})
    for ward, caught in (("north", 54), ("south", 37)):
        died = table.index[(table.ward == ward) & (table.died == 1)]
        table.loc[died, "risk"] = np.where(np.arange(60) < caught, 0.9, 0.45)

    def gaps(cases, version):
        world.approve(plan_for(world, cases, SENSITIVE))
        return attached(world, world.audit(handed_in(world, cases, version)))["findings"]

    (exact,), (rounded,) = gaps(table, "1"), gaps(table.drop(table.index[table.died == 0][0]), "2")
    assert exact.startswith("Sensitivity differs widely by ward: 0.617")
    assert re.match(r"Sensitivity differs widely by ward: 0\.[67][05]0 .* in “south”, against", rounded)
