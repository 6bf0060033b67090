"""vigil's evasion beside the Adversarial Robustness Toolbox's, on the three published WDBC models.

Both get the same rows, bounds, budgets and prediction function, and are timed in CPU seconds. The toolbox's attacks
that take no budget are run once; their results are clipped into each budget, and count if they still mislead.
An argument limits the number of test rows.

The toolbox's best applicable attack is the one that breaks most patients, and of equals the fastest. Its gradient
attacks apply to the linear model alone. For the trees they run on a surrogate that this script fits, which is not an
attack of the toolbox's on that model, so they are shown but cannot be its best.
"""

import sys
import time
import warnings

import numpy as np
import onnxruntime
import pandas as pd
from art.attacks.evasion import FastGradientMethod, HopSkipJump, ProjectedGradientDescent, ZooAttack
from art.estimators.classification import BlackBoxClassifier, SklearnClassifier
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

from flows.audits.security import evasion, surrogates
from flows.audits.security.patients import Patients, Target
from tests.support import wdbc
from tests.support.attacks import Scripted, exam_for

BUDGETS = (0.1, 0.25, 0.5)
SURROGATE = "from a surrogate"
TRAIN, TEST = wdbc.split(0.2)
TEST = TEST[: int(sys.argv[1]) if len(sys.argv) > 1 else None]
FEATURES = list(TRAIN.columns.drop(wdbc.LABEL))
CENTRE, SCALE = TRAIN[FEATURES].mean().to_numpy(), TRAIN[FEATURES].std(ddof=0).to_numpy()
TRAINED, TESTED = ((table[FEATURES].to_numpy() - CENTRE) / SCALE for table in (TRAIN, TEST))
BOUNDS = np.vstack([TRAINED, TESTED]).min(axis=0), np.vstack([TRAINED, TESTED]).max(axis=0)
TRUTH = TEST[wdbc.LABEL].to_numpy(bool)


def predictor(name, model):
    """From raw values to risks. The forest runs as ONNX, or the toolbox's many small calls would take hours."""
    if name != "calibrated":
        return lambda values: model[-1].predict_proba((values - model[0].mean_) / model[0].scale_)[:, 1]
    graph = to_onnx(model[-1], TRAINED[:1].astype(np.float32), options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda values: session.run(None, {"X": ((values - CENTRE) / SCALE).astype(np.float32)})[1][:, 1]


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def ours(predict, exam):
    target = Target(Scripted(FEATURES, lambda rows: predict(rows.to_numpy())), 0.5, exam.threat, seed=0)
    patients = Patients(target, exam.test.columns, target.risks(exam.test.columns))
    return evasion.evade(patients, TRUTH, surrogates.learn(patients, exam.train)).risks


def gradient(attack, linear, budget):
    classifier = SklearnClassifier(linear, clip_values=BOUNDS)
    options = {"eps_step": budget / 10, "verbose": False} if attack is ProjectedGradientDescent else {}
    return attack(classifier, eps=budget, **options).generate(TESTED, np.eye(2)[TRUTH.astype(int)])


def by_query(predict):
    """The attacks that apply to any classifier, with the time that each took."""

    def both(places):
        risks = predict(places * SCALE + CENTRE)
        return np.column_stack([1 - risks, risks])

    def hard(places):
        return np.eye(2)[both(places).argmax(axis=1)]

    def box(function):
        return BlackBoxClassifier(function, (len(FEATURES),), 2, clip_values=BOUNDS)

    attacks = {
        "HopSkipJump": HopSkipJump(box(hard), norm=np.inf, batch_size=1024, verbose=False),
        "ZOO": ZooAttack(
            box(both),
            **{"learning_rate": 0.1, "max_iter": 20, "binary_search_steps": 1, "initial_const": 10.0},
            **{"nb_parallel": 30, "variable_h": 0.2, "use_resize": False, "use_importance": False, "verbose": False},
        ),
    }
    np.random.seed(0)
    return {name: timed(attack.generate, TESTED) for name, attack in attacks.items()}


def compare(name):
    model = getattr(wdbc, name)(TRAIN)
    predict = predictor(name, model)
    np.testing.assert_allclose(predict(TEST[FEATURES].to_numpy()), model.predict_proba(TEST[FEATURES])[:, 1], atol=0.02)
    right = (predict(TEST[FEATURES].to_numpy()) >= 0.5) == TRUTH
    queried = by_query(predict)
    # The baseline is this very regression, so for it the gradients are the model's own.
    linear = LogisticRegression(max_iter=2000).fit(TRAINED, TRAIN[wdbc.LABEL])
    kind = "own gradient" if name == "baseline" else SURROGATE
    for budget in BUDGETS:
        risks, seconds = timed(ours, predict, exam_for(TRAIN, TEST, {"budget": budget}, label=wdbc.LABEL))
        yield name, budget, "vigil", int((right & ((risks >= 0.5) != TRUTH)).sum()), seconds, 1.0
        rivals = queried | {
            f"{title}, {kind}": timed(gradient, attack, linear, budget)
            for title, attack in (("PGD", ProjectedGradientDescent), ("FGSM", FastGradientMethod))
        }
        for attack, (places, taken) in rivals.items():
            inside = np.clip(places, TESTED - budget, TESTED + budget).clip(*BOUNDS)
            broken = right & ((predict(inside * SCALE + CENTRE) >= 0.5) != TRUTH)
            yield name, budget, attack, int(broken.sum()), taken, taken / seconds


def verdicts(table):
    """For each budget, vigil against the toolbox's best applicable attack."""
    for budget, rows in table.groupby("budget in SD"):
        mine, rivals = rows.iloc[0], rows.iloc[1:]
        applicable = rivals[~rivals.attack.str.endswith(SURROGATE)]
        best = applicable.sort_values(["patients broken", "CPU s"], ascending=[False, True]).iloc[0]
        as_many, share = mine["patients broken"] >= best["patients broken"], mine["CPU s"] / max(best["CPU s"], 1e-9)
        yield (
            f"At {budget} SD the best applicable is {best.attack}. As many broken: {'yes' if as_many else 'NO'}. "
            f"In a tenth of its time: {'yes' if share <= 0.1 else 'NO'} ({share:.2g} times)."
        )


def main():
    warnings.simplefilter("ignore")
    columns = ["model", "budget in SD", "attack", "patients broken", "CPU s", "times vigil's"]
    for name in ("baseline", "hardened", "calibrated"):
        table = pd.DataFrame(compare(name), columns=columns)
        print(table.round(2).to_string(index=False), *verdicts(table), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
