import math
import random

import numpy as np
import pytest
from scipy.stats import permutation_test

from compliance.records.probing import FALSE_ALARMS, between_replies, between_scores, chance_if_unchanged
from flows.periodic.probe import AT_FIRST, DAILY, QUESTIONS


def replies(luck, times, favourites=0):
    """Each question has its own usual words, and its own temperature."""
    return [
        [
            tuple(
                f"w{favourites + place}" if luck.random() > heat / 8 else f"x{luck.randrange(6)}" for place in range(6)
            )
            for _ in range(times)
        ]
        for heat in range(len(QUESTIONS))
    ]


@pytest.mark.parametrize(("changed", "alarms"), [(0, False), (1, False), (2, True), (8, True)])
def test_a_model_that_never_varies_has_the_chance_that_counting_gives(changed, alarms):
    after = [[("new" if n < changed else "old",)] * DAILY for n in range(8)]
    chance = chance_if_unchanged([[("old",)] * AT_FIRST] * 8, after, between_replies)
    assert chance == pytest.approx(math.comb(AT_FIRST + DAILY, DAILY) ** -changed)
    assert (chance <= FALSE_ALARMS) == alarms


def test_one_question_agrees_with_scipys_exact_test():
    old, new = [0.0, 0, 0, 1, 0, 0, 0, 1], [1.0, 1, 1]

    def energy(x, y):
        across, within_x, within_y = (np.abs(a[:, None] - b).sum() for a, b in ((x, y), (x, x), (y, y)))
        return 2 * across / 24 - within_x / 56 - within_y / 6

    theirs = permutation_test((np.array(old), np.array(new)), energy, alternative="greater", n_resamples=np.inf)
    assert chance_if_unchanged([old], [new], between_scores) == pytest.approx(theirs.pvalue)


def test_sampling_alone_gives_small_chances_no_more_often_than_they_say():
    luck = random.Random(1)
    chances = [chance_if_unchanged(replies(luck, AT_FIRST), replies(luck, DAILY), between_replies) for _ in range(150)]
    assert min(chances) > FALSE_ALARMS
    assert np.mean(np.array(chances) <= 0.1) < 0.16
    assert np.median(chances) < 0.7, "a test that never alarmed would pass the rest"
    assert 1 - (1 - FALSE_ALARMS) ** 365 < 0.037


def test_a_sampled_model_that_changes_half_its_words_is_caught():
    luck = random.Random(2)
    chances = [
        chance_if_unchanged(replies(luck, AT_FIRST), replies(luck, DAILY, 3), between_replies) for _ in range(10)
    ]
    assert max(chances) <= FALSE_ALARMS


def test_a_scores_last_digits_are_no_change():
    assert chance_if_unchanged([[0.3] * 8] * 16, [[0.3 + 1e-8] * 3] * 16, between_scores) == 1
