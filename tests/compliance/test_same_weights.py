"""A model's past stays with its weights, however a later version feeds or reads them."""

from types import SimpleNamespace

import pytest

from compliance.records.history import History
from compliance.records.signatures import lacks_root_cause
from evidence.records.versions import Version

FILE = {"artifact": {"sha256": "a", "format": "onnx"}, "output": ["1"]}
SERVED = {"endpoint": {"url": "http://127.0.0.1:9"}, "output": ["1"]}


def needs_root_cause(*audits):
    """Of the last of these audits, each of which is a version's number, its facts and its verdict."""
    history = History("m")
    for position, (number, facts, verdict) in enumerate(audits):
        version = Version(model="m", version=number, **facts)
        known = {"version": version, "fingerprint": version.fingerprint, "verdict": verdict, "sameness": None}
        known["gave_same_outputs"] = lambda _: False
        history.decisions.append(SimpleNamespace(audit=position, look=None, review=None, **known))
        history.entries[position] = SimpleNamespace(position=position)
    return lacks_root_cause(history, history.decisions[-1], accounts=False)


@pytest.mark.parametrize("model", [FILE, SERVED])
@pytest.mark.parametrize("change", [{"preprocess": {"mean": 0}}, {"activation": "none"}, {"output": ["risks", "1"]}])
def test_another_reading_sheds_no_failure_and_a_bad_one_costs_no_earlier_pass(model, change):
    assert needs_root_cause(("1", model, "fail"), ("2", model | change, "pass"))
    assert not needs_root_cause(("1", model, "pass"), ("2", model | change, "fail"), ("1", model, "pass"))


def test_other_weights_start_afresh():
    assert not needs_root_cause(("1", FILE, "fail"), ("2", {"artifact": {"sha256": "b", "format": "onnx"}}, "pass"))
