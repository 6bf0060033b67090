"""The daily probe's chances, on a simulated model that only samples. Run with -s to see them."""

import random

import numpy as np
import pytest
from scipy.stats import binom

from compliance.records.probing import FALSE_ALARMS, between_replies, chance_if_unchanged
from flows.periodic.probe import AT_FIRST, DAILY
from tests.compliance.test_probing import replies

pytestmark = pytest.mark.acceptance

PROBES = 2000


def test_false_alarms_stay_within_what_is_stated():
    luck = random.Random(7)
    drawn = ((replies(luck, AT_FIRST), replies(luck, DAILY)) for _ in range(PROBES))
    chances = np.array([chance_if_unchanged(before, after, between_replies) for before, after in drawn])
    for level in (0.1, 0.01, 0.001, FALSE_ALARMS):
        alarms = int((chances <= level).sum())
        print(f"at {level:g}: {alarms} of {PROBES}")
        assert alarms <= binom.ppf(0.999, PROBES, level)
