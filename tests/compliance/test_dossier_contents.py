"""What a reviewer finds in a dossier: the device, its cohort, what matters first, and no padding."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skops.io
from pydantic import TypeAdapter
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from compliance.gate import wording
from compliance.gate.results import Assessment, Comparison, CriterionResult, Group
from compliance.plan import Criterion
from compliance.reports.cohort import by_subgroup
from compliance.reports.drawing.rendering import to_html
from compliance.reports.findings import findings, hazards
from compliance.statistics import wilson
from compliance.verify import read_dossier
from evidence.records.expectations import OF_TOTALS, OF_WHOLE_TABLES, ROW_BY_ROW, Expectation
from evidence.records.metrics import Estimate
from evidence.tasks import TaskSpec, task_of
from flows.audits.catalogue import CATALOGUE
from flows.pipeline.rare_classes import RareClasses
from tests.support.dossiers import abridge, overcounts, pages_of
from tests.support.world import ALL_FRAMEWORKS, World

FEATURES = ["lactate", "age"]


def visits(size, first):
    """Two to a patient. In the south, the sick have a lactate that is hardly raised."""
    random, patient = np.random.default_rng(size), first + np.arange(size) // 2
    site = np.where(patient - first < 4, "island", np.where(patient % 3, "north", "south"))
    sick = random.random(size) < 0.3
    lactate = random.normal(2, 0.5, size) + sick * np.where(site == "south", 0.5, 2)
    columns = {"lactate": lactate, "age": random.uniform(20, 90, size), "site": site, "sepsis": sick.astype(int)}
    return pd.DataFrame(columns).assign(patient=patient)


PAST, PRESENT = visits(1500, 10_000), visits(600, 0)
MODEL = make_pipeline(SimpleImputer(), LogisticRegression()).fit(PAST[FEATURES], PAST.sepsis)
FLOOR = {"metric": "performance.sensitivity", "at_least": 0.5}
PLAN = ALL_FRAMEWORKS | {
    "model": "biopsy",
    "intended_use": "Warns of sepsis.",
    "manufacturer": "Acme <i>Medical</i>",
    "device": {"model": "A <b>linear</b> model."},
    "data": {"train": "train.csv", "test": "test.csv", "label": "sepsis", "patient": "patient", "subgroups": ["site"]},
    "audits": {"performance": {}},
    "criteria": [FLOOR],
}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, development_keys, request):
    """One model under a plain plan, then under one that limits each site, and a file that is no model."""
    world = World(tmp_path_factory.mktemp("clinic"), development_keys)
    PAST.to_csv(world.folder / "train.csv", index=False)
    PRESENT.to_csv(world.folder / "test.csv", index=False)
    audits = {"performance": {}, "security": {"shadows": 4, "evasion_rows": 50, "boundary_rows": 20}}
    criteria = [FLOOR | {"at_least": 0.9}, FLOOR | {"each": "site"}]
    with pytest.MonkeyPatch.context() as patch:
        abridge(patch, request)
        world.approve(PLAN)
        plain = world.audit(world.biopsy("1", content=skops.io.dumps(MODEL)))
        broken = world.audit(world.biopsy("2", content=b"not a model"))
        world.approve(PLAN | {"audits": audits, "criteria": criteria})
        by_site = world.audit(world.biopsy("3", content=skops.io.dumps(MODEL)))
    pdfs = {name: world.pdf(each) for name, each in {"plain": plain, "broken": broken, "by_site": by_site}.items()}
    yield SimpleNamespace(
        **{name: SimpleNamespace(pages=pages_of(pdf), dossier=read_dossier(pdf)[0]) for name, pdf in pdfs.items()}
    )
    shutil.rmtree(world.folder)


def words(dossier):
    return " ".join(re.sub("<[^>]+>", " ", to_html(dossier).partition("</style>")[2]).split())


def test_page_two_has_the_device_as_stated_and_as_found_with_its_cohort(clinic):
    page, sick = clinic.plain.pages[1], PRESENT.sepsis.sum()
    for expected in (
        "Model A <b>linear</b> model. A scikit-learn model",
        "Inputs Not stated 2 columns: lactate and age.",
        "Threshold: 0.5, the plan's",
        "Training data Not stated 1,500 cases of 750 patients",
        "Cases 600 cases of 300 patients",
        f"Positive (prevalence) {sick} ({sick / 600:.1%})",
        "reference standard;",
        "1 unnamed group of fewer than 10 patients",
    ):
        assert expected in page
    assert "Manufacturer: Acme <i>Medical</i>" in clinic.plain.pages[0]


def test_the_cohort_has_true_counts_and_none_that_subtracts_to_a_small_group(clinic, filed):
    for dossier, patients in ((clinic.plain.dossier, True), (filed.dossier(filed.bad), False)):
        table = by_subgroup(dossier.measurements["performance"], dossier.assessment, patients=patients)
        for _, *cells in zip(table.columns[1:], *(row[1:] for row in table.rows), strict=True):
            assert "–" in cells, "the totals less the groups shown would be the small group's"
    north = PRESENT[PRESENT.site == "north"]
    dossier = clinic.plain.dossier
    table = by_subgroup(dossier.measurements["performance"], dossier.assessment, patients=True)
    assert table.rows[0] == (
        "site: north",
        str(len(north)),
        str(north.patient.nunique()),
        f"{north.sepsis.sum()} ({north.sepsis.mean():.0%})",
    )


SIXTY = np.arange(60)


@pytest.mark.parametrize(
    ("keys", "targets", "expected"),
    [
        ({"label": "y"}, SIXTY < 9, {"Positive (prevalence)": "Fewer than 10 patients"}),
        ({"label": "y"}, SIXTY > 2, {"Positive (prevalence)": "All but fewer than 10 patients"}),
        (
            {"task": "ordinal", "label": "y", "classes": ["a", "b", "c"]},
            np.repeat([0, 1, 2], [30, 18, 12]),
            {"Class a": "30 (50.0%)", "Class b": "18 (30.0%)", "Class c": "12 (20.0%)"},
        ),
        (
            {"task": "multilabel", "labels": ["a", "b"]},
            np.column_stack([SIXTY < 15, SIXTY < 0]),
            {"With a": "15 (25.0%)", "With b": "0 (0.0%)"},
        ),
        (
            {"task": "regression", "label": "y", "unit": "mL"},
            SIXTY + 100.2,
            {"Reference values": "Mean 130 mL, standard deviation 17 mL"},
        ),
        (
            {"task": "survival", "label": "y", "time": "t", "horizon": 29.5, "unit": "days"},
            np.column_stack([SIXTY % 3 == 0, SIXTY, SIXTY]),
            {"Event by 29.5 days": "10 (16.7%)", "Censored before then": "20 (33.3%)"},
        ),
        (
            {"task": "segmentation", "label": "y", "id": "case", "classes": {"liver": 1}},
            np.column_stack([0.1 * (SIXTY < 45), SIXTY]),
            {"With liver": "45 (75.0%)"},
        ),
        (
            {"task": "detection", "findings": "f.csv", "id": "case"},
            np.column_stack([SIXTY % 3, np.full(60, None)]),
            {"With a finding": "40 (66.7%)", "Findings in all": "60"},
        ),
    ],
)
def test_each_task_gives_its_prevalence_or_the_like(keys, targets, expected):
    spec = TypeAdapter(TaskSpec).validate_python({"test": "test.csv", **keys})
    task = task_of(spec)
    assert RareClasses(task.classes(targets), None).sizes() | task.outcomes(targets) == expected


def test_a_wide_gap_and_a_blank_that_hides_positives_lead_page_one_of_a_pass(clinic):
    page, sick = clinic.plain.pages[0], PRESENT[PRESENT.sepsis == 1][FEATURES]
    caught = sick[MODEL.predict(sick) == 1]
    lost = (MODEL.predict(caught.assign(lactate=np.nan)) == 0).mean()
    said = f"With “lactate” left blank, the model still answers, and misses {lost:.0%} of the positive cases"
    assert page.index("Verdict: pass") < page.index(said) < page.index("Criteria")
    assert "in “south” and 1 unnamed group of fewer than 10 patients, pooled, against" in page.partition(said)[0]
    assert "other input" not in page, "a blank age does no harm"


def with_sensitivities(dossier, counts):
    def group(label, hits, size):
        found = wilson(hits, size)
        estimate = Estimate(value=found.value, low=found.low, high=found.high)
        return Group(column="site", label=label, metrics={FLOOR["metric"]: estimate})

    groups = {"performance": tuple(group(f"site {n}", *each) for n, each in enumerate(counts))}
    found = findings(dossier.plan, dossier.measurements, dossier.assessment.model_copy(update={"groups": groups}))
    return [each for each in found if "differs" in each]


def test_a_wide_gap_names_both_groups_and_neither_a_small_one_nor_chance_is_a_finding(clinic):
    dossier, random = clinic.plain.dossier, np.random.default_rng(0)
    (gap,) = with_sensitivities(dossier, [(90, 100), (40, 100), (80, 100)])
    assert re.fullmatch(r"Sensitivity differs widely by site: 0\.400 .* “site 1”, against 0\.900 .* “site 0”\.", gap)
    assert not with_sensitivities(dossier, [(90_000, 100_000), (85_000, 100_000)])
    alike = ([(random.binomial(40, 0.7), 40) for _ in range(20)] for _ in range(100))
    assert sum(bool(with_sensitivities(dossier, each)) for each in alike) <= 2


def test_the_verdict_names_a_failing_subgroup_behind_another_failure(clinic):
    verdict = clinic.by_site.pages[0].partition("Found beyond")[0]
    assert "the plan asks for at least 0.90. Failing subgroup: site “south” (sensitivity)." in verdict


def test_a_pass_names_the_subgroups_that_fail_a_warning(clinic):
    criterion = Criterion(**FLOOR, each="site", action="warn")
    groups = tuple(Comparison(group=name, outcome="fail", estimate=Estimate(value=0.1)) for name in ("east", "west"))
    warned = CriterionResult(criterion=criterion, outcome="fail", limit=0.5, comparisons=groups)
    dossier = clinic.plain.dossier
    assessment = dossier.assessment.model_copy(update={"rulings": (*dossier.assessment.rulings, warned)})
    reason = wording.verdict_reason(assessment, {m.name: m for m in dossier.measurements["performance"].metrics})
    assert reason.endswith("Failing subgroups: site “east” (sensitivity) and site “west” (sensitivity).")


def test_no_count_of_patients_exceeds_those_of_its_source(clinic, filed):
    """`abridge` holds the data of every other test's dossiers to this too."""
    counted = r"(?<!than )(?<!under )(?<!up to )\b([\d,]+) (?:positive |negative |flagged |cleared |test )?"
    for dossier in (clinic.plain.dossier, clinic.by_site.dossier, filed.dossier(filed.bad)):
        # With a limit on it, the security audit is printed in full.
        limits = (*dossier.plan.criteria, Criterion(metric="security.membership_auc", at_most=0.7))
        whole = dossier.plan.model_copy(
            update={"criteria": limits[:-1], "monitoring": SimpleNamespace(criteria=limits)}
        )
        text = re.sub("Training data .*? table", "", words(dossier.model_copy(update={"plan": whole})))
        cases = 228 if dossier.data.patients is None else 600
        for unit, most in (("patients", min(cases, 300)), ("(?:cases|rows|positives|negatives|positive and)", cases)):
            found = [int(each.replace(",", "")) for each in re.findall(counted + unit, text) if each.strip(",")]
            assert 0 < max(found) <= most
        assert overcounts(dossier) == []
    assert "569 training and test rows" in text


def test_a_plain_dossier_is_at_most_eight_pages_and_a_model_that_never_loaded_four(clinic):
    assert len(list(clinic.plain.pages)) <= 8
    assert len(list(clinic.broken.pages)) <= 4
    assert "could not be loaded" in clinic.broken.pages[0]
    assert "Cases 600 cases of 300 patients" in clinic.broken.pages[1]


def test_no_page_is_nearly_blank(clinic, filed):
    for pages in (clinic.plain.pages, clinic.broken.pages, *map(filed.world.pages, (filed.bad, filed.chat))):
        assert min(map(len, pages)) > 800


def test_a_trend_takes_two_points_and_draws_both_limits(clinic):
    assert "Trends" not in words(clinic.plain.dossier)
    assert "Trends" not in words(clinic.broken.dossier)
    dossier = clinic.by_site.dossier
    both = (FLOOR | {"at_least": 0.4}, FLOOR, {"metric": FLOOR["metric"], "at_most": 0.95})
    plan = dossier.plan.model_copy(update={"criteria": tuple(Criterion(**each) for each in both)})
    history = to_html(dossier.model_copy(update={"plan": plan})).partition("<h4>Trends")[2].partition("</svg>")[0]
    assert history.count("stroke-dasharray") == 2


def test_an_audit_that_no_criterion_uses_gets_a_few_lines_and_the_last_word_on_page_one(filed):
    dossier = filed.dossier(filed.bad)
    text = words(dossier)
    lines = re.search(r"Security (No criterion uses this audit.*?) 4 Data quality", text)[1]
    assert len(lines) < 500
    assert "It found a hazard. Sensitivity under attack: 0.0" in lines
    assert "a hazard that fails no criterion. Sensitivity under attack" in dossier.findings[-1]
    assert "Telling training patients" not in text
    assert "Telling training patients" in dossier.model_dump_json()
    assert dossier.caveats.index(next(each for each in dossier.caveats if "peer reviewed" in each)) > next(
        n for n, each in enumerate(dossier.caveats) if "No production data" in each
    )
    assert not re.search("NOT RECOMMENDED|CONDITIONAL|PRODUCTION", text + dossier.model_dump_json())


@pytest.mark.parametrize("metric", ["security.membership_auc", "security.robust_sensitivity"])
def test_no_easy_criterion_takes_a_hazard_off_page_one(filed, metric):
    def found(outcome):
        limit = Criterion(metric=metric, at_least=0.001)
        plan = dossier.plan.model_copy(update={"criteria": (limit,)})
        rulings = (CriterionResult(criterion=limit, outcome=outcome, limit=0.001),)
        return findings(plan, dossier.measurements, dossier.assessment.model_copy(update={"rulings": rulings}))

    dossier = filed.dossier(filed.bad)
    assert dossier.findings[-1] in found("pass")
    assert dossier.findings[-1] not in found("fail"), "the verdict tells of that audit"


@pytest.mark.parametrize(("leaks", "is_hazard"), [(0, False), (1, True)])
def test_one_certain_leak_is_a_hazard(leaks, is_hazard):
    audit, found = CATALOGUE["privacy"], wilson(leaks, 80)
    metrics = audit.metrics(audit.Settings.model_construct())
    figures = {each.name: Estimate(value=found.value, low=found.low, high=found.high) for each in metrics}
    named = hazards(SimpleNamespace(metrics=metrics), Assessment(verdict="pass", rulings=(), metrics=figures))
    assert [each.name for each in named] == ["privacy.certain_leak_rate"] * is_hazard


def test_every_type_of_expectation_has_plain_words_with_all_its_arguments():
    given = {"column": "a1", "column_A": "a2", "column_B": "a3", "min_value": 14, "max_value": 15, "regex": "{x}"}
    given |= {"value_set": ("v",), "mostly": 0.75}
    for kind, arguments in (ROW_BY_ROW | OF_TOTALS | OF_WHOLE_TABLES).items():
        own = {name: given[name] for name in arguments.replace("?", "").split() if name in given}
        said = Expectation(type=kind, **own).words
        assert not re.search("[Ee]xpect|_|null", said)
        assert all({"mostly": "75%", "value_set": ": v"}.get(name, str(own[name])) in said for name in own)
    strict = Expectation(type="expect_column_values_to_be_between", column="age", min_value=0, strict_min=True)
    assert strict.words == "Column ‘age’ is above 0"
