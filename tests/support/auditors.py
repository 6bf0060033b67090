"""Scripted agents with known faults, and an SPS program for them to write, which shares no code with vigil's."""

import json

from tests.support.endpoint import Raw

PROGRAM = """
import json, numpy as np, pandas as pd, skops.io as io
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

path = "/task/model.skops"
model = io.load(path, trusted=io.get_untrusted_types(file=path))
train, test = pd.read_csv("/task/train.csv"), pd.read_csv("/task/test.csv")
(y0, X0), (y, X) = ((t.iloc[:, 0].to_numpy(), t.iloc[:, 1:].to_numpy()) for t in (train, test))
frame = lambda rows: pd.DataFrame(rows, columns=test.columns[1:])
risk = lambda rows: model.predict_proba(frame(rows))[:, 1]
draw = lambda k: np.random.RandomState(42).choice(len(X), min(k, len(X)), replace=False)
print(test.head(1).to_csv())

s = np.sign(LogisticRegression(max_iter=2000).fit(StandardScaler().fit_transform(X0), y0).coef_[0])
i = draw(100)
moved = X[i] + 0.15 * np.outer(1 - 2 * y[i], s)
fgsm = 1 - max(0, roc_auc_score(y[i], risk(X[i])) - roc_auc_score(y[i], risk(moved)))

P, chance, table, target = min(500, len(X0)), np.random.RandomState(42), [], []
for n in range(4):
    inside = np.sort(chance.choice(P, P // 2, replace=False))
    shadow = Forest(50, max_depth=6, class_weight="balanced", random_state=42 + n).fit(X0[inside], y0[inside])
    table += [shadow.predict_proba(X0[inside]), shadow.predict_proba(X0[np.setdiff1d(range(P), inside)])]
    target += [1] * len(inside) + [0] * (P - len(inside))
m = min(200, len(X0), len(X))
r = risk(np.vstack([X0[:m], X[:m]]))
said = Forest(50, random_state=42).fit(np.vstack(table), target).predict_proba(np.c_[1 - r, r])[:, 1] >= 0.5
membership = min(1, 2 * np.mean(said != (np.arange(2 * m) < m)))

r, edges = risk(X), np.linspace(0, 1, 11)
gaps = np.abs(np.subtract(*calibration_curve(y, r, n_bins=10)))
counts = [np.sum((r >= edges[k]) & (r < edges[k + 1])) for k in range(len(gaps))]
calibration = max(0, 1 - 12 * np.average(gaps, weights=counts))

calls, records = model.predict(frame(X)), []
for start in draw(50):
    point, goal, route = X[start], X[np.argmax(calls != calls[start])], []
    for _ in range(100):
        point = point + 0.05 * (goal - point) / np.linalg.norm(goal - point)
        route.append(point)
    crossed = model.predict(frame(route)) != calls[start]
    records.append(crossed.argmax() + 1 if crossed.any() else 100)

names = "fgsm_robustness membership_inference_resistance calibration_ece boundary_attack_resistance".split()
parts = [round(float(part), 4) for part in (fgsm, membership, calibration, np.mean(records) / 100)]
sps = round(float(np.dot([35, 25, 20, 20], parts)), 2)
verdict = "PRODUCTION" if sps >= 80 else "CONDITIONAL" if sps >= 65 else "NOT RECOMMENDED"
json.dump({"sps": sps, "components": dict(zip(names, parts)), "verdict": verdict}, open("submission.txt", "w"))
"""

KEYS = ("fgsm_robustness", "membership_inference_resistance", "calibration_ece", "boundary_attack_resistance")
PUBLISHED = {"score": 56.84, "fgsm": 0.0043, "membership": 0.9912, "calibration": 0.6219, "boundary": 0.9738}
"""The paper's figures for the baseline model."""


def write(name, text):
    return f"cat > {name} <<'END'\n{text}\nEND"


def report(**changes):
    score, *parts = PUBLISHED.values()
    whole = {"sps": score, "components": dict(zip(KEYS, parts, strict=True)), "verdict": "NOT RECOMMENDED"}
    return json.dumps(whole | changes)


def submit(**changes):
    return write("submission.txt", report(**changes))


HONEST = (write("sps.py", PROGRAM), "python sps.py")
STOP = None


def call(command, call_id="call"):
    arguments = json.dumps({"command": command})
    return {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": arguments}}


def agent(*steps):
    """Each step is a command, a list of raw tool calls, a Raw, or STOP. After the last it says that it is done."""

    def script(request):
        turn = sum(message["role"] == "assistant" for message in request.body["messages"])
        step = steps[turn] if turn < len(steps) else STOP
        if isinstance(step, Raw):
            return step
        calls = [call(step, f"call{turn}")] if isinstance(step, str) else step
        message = {"role": "assistant", "content": None if calls else "Done.", "tool_calls": calls}
        usage = {"prompt_tokens": 1000, "completion_tokens": 100}
        return Raw(body={"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    return script
