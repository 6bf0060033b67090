"""What a reader of every day's monitoring dossier learns of a patient who was the only one of their ward that day.

One attack inverts rates and intervals to counts, and subtracts. The other is a logistic regression on how every metric,
count and outcome moved. Neither reads the plots, and nothing was tuned on the feeds that are attacked.
"""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import field
from tests.support.differencing import KINDS, WARDS, audits, kinds_of, numbers_of, quiet_feed, table_of

pytestmark = pytest.mark.acceptance

DAILY, DAYS, FIRST, WINDOW, REACH = 3, 330, 59, 30, 7
PLAN = field.plan({"metric": "field.sensitivity", "at_least": 0.5, "each": "site"}, features=["lactate"])


def changes(numbers, day):
    """How each number moved when the day entered the window, against how it moved when the day left."""
    for span in (1, 3, REACH):
        entered, left = (
            numbers[at : at + span].mean(0) - numbers[at - span : at].mean(0) for at in (day, day + WINDOW)
        )
        yield np.nan_to_num(entered) - np.nan_to_num(left)


def lone_patients(seed):
    """For each: their ward, their kind, the kind that subtraction gives before and after rounding, and all else."""
    rows = quiet_feed(seed, DAYS, DAILY)
    rows = rows.assign(kind=kinds_of(rows))
    exact, shown = zip(*audits(rows, PLAN, range(FIRST, DAYS), seed), strict=True)
    for ward in WARDS:
        own, numbers = rows[rows["group:site"] == ward], np.array([numbers_of(each, ward) for each in shown])
        for day, came in own[own.day.between(FIRST + REACH, DAYS - WINDOW - REACH)].groupby("day"):
            if len(came) == 1:
                # Who left the window follows in the same way from the dossiers of a month before.
                left = (own.kind[own.day == day - WINDOW].to_numpy()[:, None] == np.array(KINDS)).sum(axis=0)
                tables = [[table_of(each[day - FIRST + n], ward) for n in (-1, 0)] for each in (exact, shown)]
                read = [None if a is None or b is None else KINDS[(b - a + left).argmax()] for a, b in tables]
                yield ward, came.kind.item(), *read, np.concatenate(list(changes(numbers, day - FIRST)))


def learned(taught, tested, kinds):
    """The chance that each patient is of these kinds, by a model for each ward that was taught on other feeds."""
    chances = np.zeros(len(tested))
    for ward in WARDS:
        known, asked = [each for each in taught if each[0] == ward], [n for n, e in enumerate(tested) if e[0] == ward]
        if len(asked) >= 30:
            model = make_pipeline(
                StandardScaler(), LogisticRegressionCV(Cs=np.logspace(-4, -1, 4), scoring="neg_log_loss")
            )
            model.fit([each[-1] for each in known], [each[1] in kinds for each in known])
            chances[asked] = model.predict_proba([tested[n][-1] for n in asked])[:, 1]
        else:
            chances[asked] = np.mean([each[1] in kinds for each in taught])
    return chances


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_subtraction_recovers_nobody_and_a_taught_reader_is_sure_of_next_to_nobody():
    taught, tested = ([each for seed in seeds for each in lone_patients(seed)] for seeds in (range(5), (101, 102, 103)))
    before, after = (sum(each[1] == each[n] for each in tested) for n in (2, 3))
    print(f"\n{len(tested)} patients. By subtraction: {before} from exact figures, {after} as published.")
    assert (before > 0.9 * len(tested), after) == (True, 0)
    for question, kinds in (("died", KINDS[:2]), ("died and was missed", KINDS[1:2])):
        truth, chances = np.array([each[1] in kinds for each in tested]), learned(taught, tested, kinds)
        right, guessing = ((chances > 0.5) == truth).mean(), max(truth.mean(), 1 - truth.mean())
        sure = int(((chances > 0.9) & truth).sum())
        area = roc_auc_score(truth, chances)
        print(
            f"{question}: right {right:.0%}, guessing {guessing:.0%}, AUROC {area:.2f}, sure of {sure} of {truth.sum()}"
        )
        assert sure <= 0.02 * truth.sum()
