"""A change of data and a change of model are planted, and the three measures are held to a direct computation."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from compliance.reports.across_sets import _potential, across_sets
from compliance.statistics import paired_difference
from compliance.verify import _unsupported, read_dossier
from evidence.records import sha256
from evidence.records.metrics import Estimate
from tests.support.endpoint import Raw, serving
from tests.support.portal import logged_in, words
from tests.support.world import BIOPSY_PLAN, World, patient, quiz, quiz_plan
from vigil.documents import results
from vigil.portal.app import create_app

PLAN = BIOPSY_PLAN | {
    "data": {"test": "test.csv", "label": "ill", "positive": 1, "threshold": 0.5},
    "criteria": [
        {"metric": "performance.sensitivity", "at_least": 0.2},
        {"metric": "performance.auroc", "at_least": 0.5},
    ],
}


def patients(count, seed, *, by_a, by_b):
    """Illness shifts each of two markers by so much."""
    random = np.random.default_rng(seed)
    ill = random.integers(2, size=count)
    markers = random.normal(size=(count, 2)) + np.outer(ill - 0.5, [by_a, by_b])
    return pd.DataFrame(markers.round(5), columns=["a", "b"]).assign(ill=ill)


def trained(**shifts):
    table = patients(2000, 0, **shifts)
    return LogisticRegression().fit(table[["a", "b"]], table.ill)


ONLY_A, BOTH = trained(by_a=3, by_b=0), trained(by_a=2, by_b=2)
FIRST = patients(240, 1, by_a=3, by_b=1)
HARDER = patients(240, 2, by_a=0.5, by_b=3)
SECOND = pd.concat([HARDER, FIRST[80:]])
THIRD = patients(240, 3, by_a=0.3, by_b=0.3)


def caught(model, table):
    return model.predict(table[table.ill == 1][["a", "b"]]) == 1


def sensitivity(model, table):
    return recall_score(table.ill, model.predict(table[["a", "b"]]))


def auroc(model, table):
    return roc_auc_score(table.ill, model.decision_function(table[["a", "b"]]))


def audited(world, table, version, model):
    table.to_csv(world.folder / "test.csv", index=False)
    world.approve(PLAN)
    return world.audit(world.biopsy(version, content=skops.io.dumps(model)))


def values(table):
    return [[figure.value for figure in row.figures] for row in table.versions]


def reasons(table):
    return [[figure.reason for figure in row.figures] for row in table.versions]


@pytest.fixture(scope="module")
def life(tmp_path_factory, development_keys, abridged):
    """The data change under a new model, and then again under a third version that is the second once more."""
    world = World(tmp_path_factory.mktemp("sets"), development_keys)
    steps = (FIRST, "1", ONLY_A), (SECOND, "2", BOTH), (THIRD, "3", BOTH)
    decisions = [audited(world, *step) for step in steps]
    return SimpleNamespace(
        world=world, decisions=decisions, dossiers=[read_dossier(world.pdf(d))[0] for d in decisions]
    )


@pytest.mark.parametrize(("which", "score"), [(0, sensitivity), (1, auroc)])
def test_the_measures_are_those_of_a_direct_computation(life, which, score):
    second, third = (dossier.across_sets[which] for dossier in life.dossiers[1:])
    direct = np.array([[score(model, cases) for cases in (FIRST, SECOND, THIRD)] for model in (ONLY_A, BOTH, BOTH)])
    assert values(second) == pytest.approx(direct[:2, :2])
    assert values(third) == pytest.approx(direct)

    measures = second.learning.value, second.potential.value, second.retention.value
    assert measures == pytest.approx((direct[1, 1] - direct[0, 1], direct[0, 0] - direct[0, 1], direct[1, 0]))
    assert min(second.learning.low, second.potential.low) > 0, "both planted changes are found"

    older = math.exp(-0.5)
    assert third.retention.value == pytest.approx((older * direct[2, 0] + direct[2, 1]) / (older + 1))
    assert (third.previous, third.previous_plan, third.learning.value) == ("2", 2, pytest.approx(0))
    assert third.potential.low > 0, "the data changed, and the model did not"


def test_intervals_are_paired_where_the_cases_are_the_same(life):
    second, third = (dossier.across_sets[0] for dossier in life.dossiers[1:])
    paired = paired_difference(caught(BOTH, SECOND), caught(ONLY_A, SECOND))
    assert (second.learning.low, second.learning.high) == pytest.approx((paired.low, paired.high))

    def unpaired(*sides):
        return confint_proportions_2indep(*(n for side in sides for n in (side.sum(), len(side))), method="newcomb")

    assert (third.potential.low, third.potential.high) == pytest.approx(
        unpaired(caught(BOTH, SECOND), caught(BOTH, THIRD))
    )
    low, high = unpaired(caught(ONLY_A, FIRST), caught(ONLY_A, SECOND))
    assert "in both sets" in second.potential.method
    assert second.potential.high - second.potential.low < high - low


@pytest.mark.parametrize(("sizes", "rates"), [((300, 0, 30), (0.9, 0.9, 0.9)), ((80, 40, 120), (0.95, 0.9, 0.6))])
def test_the_interval_of_potential_covers_on_overlapping_sets(sizes, rates):
    def share(hits, count):
        low, high = proportion_confint(hits, count or 1, method="wilson")
        return Estimate(value=hits / count, low=low, high=high, n=count) if count else Estimate(n=0)

    def wholes(hits):
        return [(hits[0] + hits[own], sizes[0] + sizes[own]) for own in (1, 2)]

    then, now = (hits / count for hits, count in wholes(np.multiply(sizes, rates)))
    draws = np.random.default_rng(0).binomial(sizes, rates, (500, 3)).tolist()
    found = [_potential(*(share(*e) for e in wholes(hits)), list(map(share, hits, sizes))) for hits in draws]
    assert 0.93 <= np.mean([each.low <= then - now <= each.high for each in found]) <= 0.985


def test_it_is_printed_only_once_there_are_two_sets(life):
    assert life.dossiers[0].across_sets == life.world.bundle(life.decisions[0]).grids == ()
    text = " ".join(life.world.pages(life.decisions[1]))
    assert f"Learning +{life.dossiers[1].across_sets[0].learning.value:.3f} (" in text
    officer = logged_in(create_app(life.world.installation), "officer")
    one, two = (words(officer.get(f"/audits/{each.audit}")) for each in life.decisions[:2])
    assert ("Retention" in one, "Retention" in two) == (False, True)
    assert f"{life.dossiers[1].across_sets[0].potential.value:+.3f}" in two


def test_verify_recomputes_every_figure(life):
    dossier, bundle = life.dossiers[1], life.world.bundle(life.decisions[1])
    assert list(_unsupported(dossier, bundle)) == []
    table = dossier.across_sets[0]
    flattered = table.model_copy(update={"retention": table.retention.model_copy(update={"value": 0.99})})
    for forged in ((flattered, *dossier.across_sets[1:]), ()):
        (problem,) = _unsupported(dossier.model_copy(update={"across_sets": forged}), bundle)
        assert "across test sets" in problem


def test_a_few_patients_are_not_given_away_and_a_lost_set_is_not_measured(world, undrawn):
    audited(world, FIRST, "1", ONLY_A)
    digest = sha256((world.folder / "test.csv").read_bytes())
    # Many are added, but only three of them are ill.
    few = pd.concat([FIRST, HARDER[HARDER.ill == 0], HARDER[HARDER.ill == 1][:3]])
    table = across_sets(world.bundle(audited(world, few, "2", BOTH)))[0]
    assert values(table) == [[sensitivity(ONLY_A, FIRST), None], [None, sensitivity(BOTH, few)]]
    assert "withheld" in reasons(table)[0][1]
    assert {table.learning.value, table.potential.value, table.retention.value} == {None}

    (copy,) = (world.folder / "home").rglob(digest)
    copy.unlink()
    decision = audited(world, THIRD, "3", ONLY_A)
    table = across_sets(world.bundle(decision))[0]
    assert "no longer in the workspace" in reasons(table)[2][0]
    assert values(table)[2][1:] == [sensitivity(ONLY_A, few), sensitivity(ONLY_A, THIRD)]
    assert values(table)[0][1] is None, "nor is it given away later, when the first set can no longer be read"
    assert (decision.verdict, table.retention.value) == ("pass", None)


def test_the_same_patients_in_another_file_are_one_set(world, undrawn):
    audited(world, FIRST, "1", ONLY_A)
    assert world.bundle(audited(world, FIRST[::-1], "2", BOTH)).grids == ()
    table = across_sets(world.bundle(audited(world, FIRST[1:], "3", BOTH)))[0]
    assert [row[-1] is None for row in values(table)] == [True, True, False], "what either file showed is guarded"


def test_only_the_candidates_endpoint_is_called_and_only_with_patients_that_it_was_allowed(world, undrawn):
    def scores(request):
        rows = pd.DataFrame(**request.body["dataframe_split"])
        return Raw(body={"predictions": BOTH.predict_proba(rows).tolist()}) if len(rows) else Raw(400)

    audited(world, FIRST, "1", ONLY_A)
    with serving(scores) as server:
        for version, cases in (("2", HARDER), ("3", THIRD)):
            cases.to_csv(world.folder / "test.csv", index=False)
            world.approve(PLAN | {"endpoints": [{"url": server.url}]})
            decision = world.audit(world.register("biopsy", version, endpoint={"url": server.url, "name": version}))
    table = across_sets(world.bundle(decision))[0]
    harder, third = sensitivity(BOTH, HARDER), sensitivity(BOTH, THIRD)
    assert values(table)[1:] == [[None, harder, None], [None, harder, third]]
    assert ("another model" in reasons(table)[1][2], "did not allow" in reasons(table)[2][0]) == (True, True)


def test_a_chat_model_is_asked_nothing_more(world, undrawn):
    def reply(request):
        return "B" if patient(request) % 10 or patient(request) < 100 else "D"

    with serving(reply) as endpoint:
        world.approve(quiz_plan(endpoint.url))
        world.audit(world.ward("1", endpoint.url))
        world.write("quiz.jsonl", quiz(range(150)))
        world.approve(quiz_plan(endpoint.url))
        (table,) = across_sets(world.bundle(world.audit(world.ward("2", endpoint.url, change="A new prompt."))))
    assert values(table) == [[1, None], [1, 145 / 150]]
    assert "not asked again" in reasons(table)[0][1]
    assert (table.retention.value, table.learning.value) == (1, None)


def test_a_change_record_sets_versions_side_by_side_on_the_same_cases(world):
    """Version 1 did far better on its own set, which would make version 2 look like no gain."""
    relative = {"metric": "performance.auroc", "no_worse_than": "previous", "margin": 0.2}
    for table, version, model in (FIRST, "1", ONLY_A), (HARDER, "2", BOTH):
        table.to_csv(world.folder / "test.csv", index=False)
        world.approve(PLAN | {"criteria": [*PLAN["criteria"], relative]})
        decision = world.audit(world.biopsy(version, content=skops.io.dumps(model)))
    history = world.installation.history(decision.version.model)
    said = str(list(results.of(history, decision, results.dossier_of(world.installation, history, decision))))
    assert f"{auroc(ONLY_A, HARDER):.3f}" in said
    assert f"{auroc(ONLY_A, FIRST):.3f}" not in said
