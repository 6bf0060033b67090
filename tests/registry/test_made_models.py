"""vigil's risks are the model's own, or it refuses and names the cause. There is no third outcome."""

from collections import Counter

import numpy as np
import pytest

from evidence.errors import InputError
from tests.support.made_models import made

_UNDECLARED_MARK_BEHIND_A_FUNCTION = 20224
SEEDS = [
    *range(10),
    _UNDECLARED_MARK_BEHIND_A_FUNCTION,
    *(pytest.param(seed, marks=pytest.mark.acceptance) for seed in range(10, 400)),
]


def given_its_own_risks(opened, model):
    """What vigil first asked for, if anything."""
    cohort, spec = model.data()

    def check(**given):
        with opened(model.content, (cohort, spec), **given) as running:
            np.testing.assert_allclose(running.risks(cohort.columns), model.risks, atol=1e-5, err_msg=model.recipe)

    try:
        check()
    except InputError as refusal:
        # A bare XGBoost file cannot always show that its zeros, or its -999s, were values, however it was made.
        is_unsaid = any(each in refusal.cause for each in ("sparse matrix", "`missing="))
        if model.is_ordinary and not (model.recipe.startswith("xgboost") and is_unsaid):
            raise
        if "`expected`" in refusal.remedy:
            check(expected=np.where(np.arange(len(model.risks)) < 60, model.risks.round(4), np.nan))
            return "expected"
        assert "`data.text`" in refusal.remedy  # noqa: PT017
        return "text"
    return "nothing"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_made_as_people_make_them_gets_its_own_risks(opened, seed):
    given_its_own_risks(opened, made(seed))


@pytest.mark.acceptance
def test_most_held_out_models_get_them_unasked(opened):
    asked, of_xgboost = Counter(), Counter()
    for model in map(made, range(23_000, 23_400)):
        asked[wanted := given_its_own_risks(opened, model)] += 1
        of_xgboost[wanted] += model.is_ordinary and model.recipe.startswith("xgboost")
    print(f"asked for: {dict(asked)}; of ordinary XGBoost models: {dict(of_xgboost)}")
    assert asked["nothing"] > asked.total() / 2
