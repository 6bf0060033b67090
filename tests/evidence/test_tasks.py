import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.weightstats import DescrStatsW

from evidence.data.cohorts import read_cohort
from evidence.data.predictions import match_predictions
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.observations import Slot
from evidence.records.versions import Predictions
from evidence.tasks import task_of
from evidence.tasks.binary import BinarySpec
from evidence.tasks.regression import RegressionSpec


def spec(**keys):
    return RegressionSpec(**{"task": "regression", "test": "t", "label": "y"} | keys)


def test_a_binary_plan_hashes_as_before_there_were_tasks():
    """Probes are made from these keys, and stored baselines are paired on probes."""
    given = {"test": "t", "label": "y", "positive": "yes", "threshold": 0.3}
    assert BinarySpec(**given, task="binary").model_dump(exclude_defaults=True) == given


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("y\n1.5\n-1200\n", {}),
        ("id;y\n1;1,5\n2;−1.200,0\n", {}),
        ("x;y\n0,25;1,500\n0,5;-1200\n", {}),
        ("id;y\n1;1,500\n2;-1.200\n", {"decimal": ","}),
    ],
)
def test_reference_values_are_read_however_they_were_saved(text, keys):
    assert read_cohort(Source("t", text.encode()), spec(**keys)).targets.tolist() == [1.5, -1200]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("1", "NA"), "reference value is missing"),
        (("1", "-999"), "reference value is missing"),
        (("1", "<5"), "not a plain number"),
        (("1", "inf"), "not a plain number"),
        (("7", "7.0"), "every row has the same value"),
        (("1,500", "2,500"), "decimals or thousands"),
    ],
)
def test_a_reference_value_that_would_be_a_guess_is_refused(cells, message):
    text = "id;y\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells))
    with pytest.raises(InputError, match=message):
        read_cohort(Source("t", text.encode()), spec(missing_values=["NA", -999]))


@pytest.mark.parametrize(
    "text",
    ["n,prediction\nb,2.125\na,1.500\n", "n;sd;y_pred\na;0,1;1,500\nb;0,1;2,125\n", "n;mine\na;1,500\nb;2,125\nc;\n"],
)
def test_predictions_are_matched_by_the_plans_id_in_their_own_decimal_mark(text):
    test = Source("t", b"n;y\na;1,0\nb;2,0\nc;3,0\n")
    found = match_predictions(Source("p", text.encode()), Predictions(sha256=""), test, spec(id="n", decimal=","))
    np.testing.assert_array_equal(found.outputs["prediction"], [1.5, 2.125, np.nan])


@pytest.mark.parametrize(
    ("target", "prediction", "outcome"), [(1.0, 1.1, "within"), (250.3, 250.2, "within"), (1.0, 1.1000001, "outside")]
)
def test_an_error_of_exactly_the_tolerance_is_within_it(target, prediction, outcome):
    slot = Slot(item="1", cluster="1", condition="test", probe="1")
    assert task_of(spec(tolerance=0.1)).observe(slot, target, {"prediction": prediction})[0].outcome == outcome


def test_the_plots_show_bins_of_ten_patients_or_more():
    random = np.random.default_rng(0)
    true = random.normal(100, 20, 250)
    outputs = {"prediction": true + random.normal(2, 5, 250)}
    agreement, calibration = task_of(spec()).plots(true, outputs, np.arange(250))
    errors = pd.Series(outputs["prediction"] - true)
    by_bin = errors.groupby(pd.qcut((outputs["prediction"] + true) / 2, 10), observed=True)
    limits = [by_bin.mean() + sign * 1.96 * by_bin.std() for sign in (-1, 1)]
    np.testing.assert_allclose(np.array(agreement.series[0].band)[:, 1:].T, limits, atol=1e-3)
    lowest = true[np.argsort(outputs["prediction"])[:25]]
    assert calibration.series[0].band[0][1:] == pytest.approx(DescrStatsW(lowest).zconfint_mean(), abs=1e-3)
    assert list(task_of(spec()).plots(true, outputs, np.arange(250) % 9)) == []
