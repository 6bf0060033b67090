import re
from dataclasses import replace
from datetime import date

import pytest

from compliance.records.events import Approval
from compliance.reports.clauses import clause_table, map_clauses
from compliance.reports.drawing.rendering import to_html
from compliance.verify import read_dossier
from flows.audits.catalogue import ADVISORY, CATALOGUE
from flows.pipeline.monitoring.run import monitor
from tests.support import field
from tests.support.dossiers import dangling_links
from tests.support.world import ALL_FRAMEWORKS, BIOPSY_PLAN

BAREST = BIOPSY_PLAN | ALL_FRAMEWORKS | {"criteria": BIOPSY_PLAN["criteria"][:1]}
BAREST["data"] = {key: value for key, value in BAREST["data"].items() if key != "train"}
STATED = {
    "data": BIOPSY_PLAN["data"] | {"source": "Two clinics in Leith."},
    "criteria": [BIOPSY_PLAN["criteria"][0] | {"id": "C1", "rationale": "A miss delays surgery."}],
    "modifications": [{"id": "M1", "description": "Newer aspirates.", "criteria": ["C1"], "update": "By courier."}],
    "retraining": {"triggers": "A thousand new slides."},
    "impact": {"risks": "It may miss lobular cancers."},
}
HOLDS = {
    "criteria": "Each criterion in full",
    "comparison": "Each criterion in full",
    "rationales": "A miss delays surgery.",
    "history": "New labels.",
    "data practice": "Two clinics in Leith.",
    "data checks": "No patient is in both",
    "subgroups": "By site",
    "modifications": "Newer aspirates.",
    "traceability": "Traceability",
    "re-training": "A thousand new slides.",
    "each change's update": "By courier.",
    "impact assessment": "It may miss lobular cancers.",
    "seal and hashes": "Seal certificate",
    "performance": "performance.sensitivity",
    "security": "Accuracy under attack",
    "sps": "Resistance to a shift",
    "robustness": "robustness.",
    "monitoring": "field.",
    "monitoring plan": "Watched by",
}
"""By what the map calls it: words that only the thing itself prints."""


def rows(clauses):
    return {row.id: row for framework in clauses for row in framework.clauses}


def covered(dossier):
    return {name: row.cover for name, row in rows(dossier.clauses).items() if row.cover in {"direct", "partial"}}


def assert_pointers_hold(world, decision):
    """Each page number that the map prints is that of a page with the thing on it. Gives the things' names."""
    dossier, pages = read_dossier(world.pdf(decision))[0], world.pages(decision)
    assert not dangling_links(to_html(dossier))
    names = {place.name for row in rows(dossier.clauses).values() for place in row.places}
    for name in names:
        (page,) = set(re.findall(rf"{name} p\. (\d+)", " ".join(pages)))
        assert HOLDS[name] in pages[int(page) - 1], name
    return names


def test_the_barest_plan_covers_only_what_its_one_test_bears_on(world):
    world.approve(BAREST)
    decision = world.audit(world.biopsy("1"))
    dossier = read_dossier(world.pdf(decision))[0]
    of_the_test = "eu-aia-13-3 eu-aia-15-1 eu-aia-15-3 eu-aia-17 eu-aia-iv-2-g eu-aia-iv-3 fda-pccp-vii-b-3"
    partial = f"{of_the_test} fda-life-x-a cfr-820-10 iec-62304-5-7-5 cfr-11-10".split()
    assert covered(dossier) == {"eu-aia-9-8": "direct", **dict.fromkeys(partial, "partial")}
    assert assert_pointers_hold(world, decision) == {"criteria", "performance", "seal and hashes"}

    printed, _, rest = " ".join(world.pages(decision)).partition("No evidence in this dossier as issued:")
    for cited in ("VII.C", "VIII", "84, Annex III 1", "72(1)-(3)"):
        assert (cited in printed, cited in rest) == (False, True)
    assert len(rows(dossier.clauses)) == sum("manufacturer" in row.binds for row in clause_table().clauses)


def test_what_a_plan_states_is_cited_at_its_page(world):
    world.approve(BAREST | STATED)
    decision = world.audit(world.biopsy("1"))
    stated = {"rationales", "data practice", "modifications", "traceability", "re-training", "impact assessment"}
    assert assert_pointers_hold(world, decision) >= {*stated, "each change's update"}
    assert covered(read_dossier(world.pdf(decision))[0])["fda-pccp-vii-c"] == "direct"


def test_audits_baselines_and_subgroups_are_cited_at_their_pages(filed):
    assert assert_pointers_hold(filed.world, filed.bad) >= {"security", "subgroups", "comparison", "history"}
    assert "robustness" in {place.name for place in rows(filed.dossier(filed.chat).clauses)["eu-aia-15-5"].places}
    assert not dangling_links(to_html(filed.dossier(filed.chat)))
    first, second = (covered(filed.dossier(each)) for each in (filed.good, filed.bad))
    assert (first["fda-pccp-vii-b-3"], second["fda-pccp-vii-b-3"]) == ("partial", "direct")
    assert second.keys() - first.keys() == {"eu-aia-iv-6", "iec-62304-8-2-3"}


def test_a_model_that_never_loaded_has_evidence_only_of_its_seal(world):
    world.approve(BAREST)
    decision = world.audit(world.biopsy("1", content=b"PK\x03\x04 cut short"))
    assert decision.verdict == "invalid"
    assert covered(read_dossier(world.pdf(decision))[0]) == {"cfr-11-10": "partial"}


def test_a_hospitals_monitoring_has_a_deployers_duties_only(world):
    world.approve(field.plan())
    feed = field.stream(3000).rename(columns=lambda name: name.rpartition(":")[2].replace("outcome", "sepsis"))
    field.take(world, "sepsis", feed.reset_index(names="id"))
    decision = monitor(world.installation, "sepsis", "1", field.day(59))
    dossier = read_dossier(world.pdf(decision))[0]
    assert covered(dossier).keys() == {"eu-aia-26", "jc-chai-4", "jc-chai-6"}, "a site is no protected group"
    assert assert_pointers_hold(world, decision) == {"monitoring", "monitoring plan", "subgroups"}
    cited = " ".join(row.citation for row in rows(dossier.clauses).values())
    assert set(re.findall(r"AI Act \S+ [\d(]+\)?", cited)) == {f"AI Act Art. 26({n})" for n in (2, 4, 5)}
    assert not re.search("MDR|PCCP|ISO|IEC|820|803.50", cited)


@pytest.mark.parametrize(("column", "cited"), [("Age band", True), ("patient_sex", True), ("stage", False)])
def test_only_results_by_protected_groups_bear_on_discrimination(filed, column, cited):
    bundle = filed.world.bundle(filed.good)
    text = bundle.plan.model_copy(update={"role": "deployer"}).model_dump_json()
    approval = Approval(**dict(bundle.approval.model_dump(), text=text))
    groups = [group.model_copy(update={"column": column}) for group in bundle.assessment.groups["performance"]]
    shown = bundle.assessment.model_copy(update={"groups": {"performance": groups}})
    clauses = map_clauses(replace(bundle, approval=approval), shown, 1, date(2027, 1, 1))
    assert bool(rows(clauses)["cfr-92-210"].places) == cited


@pytest.mark.parametrize(("day", "unsettled"), [(1, {"eu-aia-43-4", "eu-aia-72", "eu-aia-73"}), (2, set())])
def test_the_ai_act_is_dated_until_it_applies(filed, day, unsettled):
    bundle = filed.world.bundle(filed.good)
    clauses = map_clauses(bundle, bundle.assessment, 1, date(2028, 8, day))
    assert {name for name, row in rows(clauses).items() if "unsettled" in " ".join(row.notes)} == unsettled
    assert any("2 August 2028" in each.note for each in clauses) == bool(unsettled)


def test_the_table_names_every_audit_and_nothing_unknown():
    table = clause_table()
    named = {kind for clause in table.clauses for kind in clause.evidence}
    assert named == {*CATALOGUE, *table.evidence, "audits"} - ADVISORY
    assert {clause.framework for clause in table.clauses} == table.frameworks.keys()
