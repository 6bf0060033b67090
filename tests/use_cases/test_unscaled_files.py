"""A model that gets its files in the wrong units raises no error, so vigil must find out."""

import numpy as np
import pytest

from evidence.errors import InputError, ModelError
from registry.runtimes.scans.model import ScanRunner
from tests.support.networks import linear, network, png
from tests.support.scans import npy
from tests.support.world import outcomes
from tests.use_cases.test_running_on_files import IMAGES, MEAN, PLAN, READ, clinic, save, version  # noqa: F401

OF_STORED_UNITS = linear((1, 8, 8), 20 * MEAN / 255, -8)
SCALES_ITSELF = network(
    "float[N,1,8,8] x",
    "float[N,1] y",
    "f = Flatten(x) top = ReduceMax(f) own = Div(f, top) m = MatMul(own, w) y = Add(m, b)",
    w=40 * MEAN,
    b=np.array(-25.0),
)


def test_a_forgotten_scale_is_asked_for_although_the_version_would_pass(clinic):  # noqa: F811
    clinic.approve(PLAN)
    with pytest.raises(InputError, match=r"(?s)values of up to 199.*`scale: 1`"):
        clinic.audit(version(clinic, "1", activation="sigmoid"))
    assert clinic.audit(version(clinic, "2", activation="sigmoid", preprocess={"scale": 1})).verdict == "pass"


@pytest.mark.parametrize("model", [OF_STORED_UNITS, SCALES_ITSELF])
def test_a_model_that_can_only_mean_the_stored_units_gets_them(clinic, model):  # noqa: F811
    clinic.approve(PLAN)
    decision = clinic.audit(version(clinic, "1", model, activation="sigmoid"))
    assert (decision.verdict, "values as stored" in decision.sameness.statement) == ("pass", True)


def test_a_baseline_is_not_made_to_look_bad_on_files_of_another_depth(clinic):  # noqa: F811
    save(clinic, map(npy, IMAGES[:, None] * 16))
    clinic.approve(PLAN)
    assert clinic.audit(version(clinic, "1", **READ | {"preprocess": {"scale": "1/4080"}})).verdict == "pass"
    save(clinic, map(png, IMAGES))
    clinic.approve(PLAN)
    second = clinic.audit(version(clinic, "2", **READ))
    assert outcomes(second) == ["pass", "inconclusive"]
    assert "values are of another size" in second.assessment.rulings[1].reason


@pytest.mark.parametrize("unanswered", [24, 48])
def test_a_trial_that_gets_no_answers_does_not_settle_the_scale(clinic, monkeypatch, unanswered):  # noqa: F811
    read, calls = ScanRunner._read, iter(range(10**6))

    def after_an_outage(*arguments):
        if next(calls) < unanswered:
            raise ModelError("outage: the endpoint could not be reached")
        return read(*arguments)

    monkeypatch.setattr(ScanRunner, "_read", after_an_outage)
    clinic.approve(PLAN)
    path = version(clinic, "1", activation="sigmoid")
    if unanswered == 24:
        with pytest.raises(InputError, match="gave few answers"):
            clinic.audit(path)
    else:
        assert clinic.audit(path).verdict == "invalid"
