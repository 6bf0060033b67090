"""Average precision and the negative predictive value."""

from itertools import product

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.score import Cases
from compliance.gate.verdict import outcome_of
from compliance.plan import Criterion
from evidence.records.observations import Slot
from evidence.tasks.binary import Binary, BinarySpec

TASK = Binary(BinarySpec(test="", label="y"))
METRICS = {each.name.partition(".")[2]: each for each in TASK.metrics()}
REFERENCES = {
    "average_precision": average_precision_score,
    "npv": lambda truth, risks: precision_score(~truth, risks < 0.5),
}


def rows_of(truth, risks):
    return [
        TASK.observe(Slot(item=str(n), cluster=str(n), condition="test", probe=str(n), truth=t), t, {"score": risk})[0]
        for n, (t, risk) in enumerate(zip(truth.tolist(), risks.tolist(), strict=True))
    ]


def sample(random, size, separation=1.5, prevalence=0.3):
    truth = random.random(size) < prevalence
    return truth, 1 / (1 + np.exp(1 - random.standard_normal(size) - separation * truth))


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_scikit_learn_also_with_ties_and_missing_risks(name, seed):
    truth, risks = sample(np.random.default_rng(seed), 40)
    risks = risks.round(1).clip(0.1, 0.9)
    rows = rows_of(truth, risks)
    assert Estimators().estimate(METRICS[name], rows).value == pytest.approx(REFERENCES[name](truth, risks))

    lost = [truth.argmax(), truth.argmin()]
    rows = [row.missing("no answer") if n in lost else row for n, row in enumerate(rows)]
    possible = []
    for two in product((0, 0.3, 0.6, 1), repeat=2):
        risks[lost] = two
        possible.append(REFERENCES[name](truth, risks))
    found = [Estimators().estimate(METRICS[name], rows, assumed).value for assumed in ("bad", "good")]
    assert found == pytest.approx([min(possible), max(possible)])


def test_the_variance_of_average_precision_is_the_jackknifes():
    truth, risks = sample(np.random.default_rng(0), 300)
    rows = rows_of(truth, risks)
    figure, _ = BY_NAME["average_precision"].figure(None, rows, Cases.of(rows)[0], "ignored", 0.95)
    without = [average_precision_score(np.delete(truth, n), np.delete(risks, n)) for n in range(300)]
    assert figure.variance == pytest.approx(299 * np.var(without), rel=0.1)


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("separation", "loss", "share"),
    [(1.5, "noise", 0.6), (1.5, "false alarms", 0.01), (4, "false alarms", 0.01), (4, "misses", 0.15)],
)
def test_a_version_that_is_worse_by_the_margin_seldom_passes(separation, loss, share):
    def versions(size):
        truth, usual = sample(random, size, separation)
        if loss == "noise":
            return truth, usual ** np.exp(share * random.standard_normal(size)), usual
        struck = (random.random(size) < share) & (truth == (loss == "misses"))
        return truth, np.where(struck, float(loss != "misses"), usual), usual

    random, runs = np.random.default_rng(0), 600
    truth, worse, usual = versions(1_000_000)
    margins = {name: of(truth, usual) - of(truth, worse) for name, of in REFERENCES.items()}
    passed = dict.fromkeys(margins, 0)
    for _ in range(runs):
        truth, *both = versions(400)
        ours, theirs = (rows_of(truth, each) for each in both)
        for name, margin in margins.items():
            criterion = Criterion(metric=METRICS[name].name, no_worse_than="previous", margin=max(margin, 0))
            change = Estimators().compare(METRICS[name], ours, theirs)
            passed[name] += outcome_of(criterion, METRICS[name], change, change) == "pass"
    print(separation, loss, {name: (round(margins[name], 3), 100 * count / runs) for name, count in passed.items()})
    assert max(passed.values()) <= 0.035 * runs
