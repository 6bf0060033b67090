"""Taking outcomes or labels away from a feed never makes a criterion that failed pass, nor one that passed fail."""

import numpy as np
import pytest

from tests.support.field import judge, measure, plan, stream

CRITERIA = [
    {"metric": f"field.{name}", side: limit, "judge_on": judge_on, **each}
    for name, side, limit in [
        ("sensitivity", "at_least", 0.5),
        ("specificity", "at_least", 0.7),
        ("ppv", "at_least", 0.6),
        ("auroc", "at_least", 0.7),
        ("brier", "at_most", 0.2),
    ]
    for judge_on, each in [("interval", {}), ("estimate", {}), ("interval", {"each": "site"})]
]


def outcomes(frame):
    found, measurement, _ = measure(frame, plan(*CRITERIA, reference=None, features=[]), 29)
    return [ruling.outcome for ruling in judge(found, measurement).rulings]


@pytest.mark.parametrize("seed", range(8))
def test_outcomes_that_go_missing_reverse_no_criterion(seed):
    random, frame = np.random.default_rng(seed), stream(1500, days=30, seed=seed)
    spoilt = frame["group:site"].isin([["rural"], ["north", "south"]][seed % 2]) & (random.random(1500) < seed / 7)
    frame.loc[spoilt, "score"] = 1 - frame.score
    whole, wrong = outcomes(frame), (frame.score >= 0.5) != frame.outcome
    for among in (wrong, ~wrong, frame.outcome, ~frame.outcome, frame.score < 0.5, frame["group:site"] == "rural"):
        lost = among.to_numpy(bool) & (random.random(len(frame)) < random.choice([0.3, 0.9, 1]))
        for before, after in zip(whole, outcomes(frame.assign(outcome=frame.outcome.mask(lost))), strict=True):
            assert after in {before, "inconclusive"}


@pytest.mark.parametrize("lost", [0, 0.5, 1])
def test_a_small_site_that_fails_is_not_excused_by_losing_its_outcomes(lost):
    frame = stream(1500, days=30)
    frame.loc[:23, ["group:site", "outcome", "score"]] = "island", True, 0.1
    frame.loc[frame.index < 24 * lost, "outcome"] = None
    assert outcomes(frame)[2] == ("inconclusive" if lost == 1 else "fail")


@pytest.mark.parametrize("share", [0.3, 0.9, 1])
@pytest.mark.parametrize("errors_only", [False, True])
def test_labels_that_go_missing_pass_no_failing_site(share, errors_only):
    frame = stream(3000, days=30)
    rural = frame["group:site"] == "rural"
    frame.loc[rural, "score"] *= 0.6
    assert outcomes(frame)[2] == "fail"
    among = rural & frame.outcome & (frame.score < 0.5) if errors_only else np.ones(len(frame), bool)
    frame.loc[among & (np.random.default_rng(1).random(len(frame)) < share), "group:site"] = None
    assert outcomes(frame)[2] != "pass"
