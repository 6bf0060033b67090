"""Faults that strike while the self-check's audits run, so that each takes those audits anew."""

import pytest

from tests.support.sabotage import DURING_THE_AUDITS, assert_noticed
from vigil.selfcheck.harness import Harness

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize("fault", DURING_THE_AUDITS, ids=lambda fault: fault[0])
def test_a_fault_is_noticed(monkeypatch, fault):
    with Harness() as bench:
        assert_noticed(bench, monkeypatch, *fault)
