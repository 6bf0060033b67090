"""Small multiple-choice exams, and a count of their results that shares no code with the audits."""

import json
import re
from itertools import combinations

from tests.support.sitting import PlainInputs


def prepare_from(audit, folder, items, seed=0, **settings):
    path = folder / "items.jsonl"
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return audit.prepare(audit.Settings(items=str(path), **settings), PlainInputs(seed=seed))


def letter_of(option, prompt):
    return re.search(rf"^([A-Z])\. {option}", prompt, re.MULTILINE)[1]


def rates(audit, rows):
    """Each metric under the default settings, by its short name."""
    return {metric.name.partition(".")[2]: _rate(metric, rows) for metric in audit.metrics(audit.Settings())}


def _rate(metric, rows):
    failed = {}
    for row in rows:
        if row.condition in metric.conditions and row.status == "ok":
            failed[row.item] = failed.get(row.item) or row.outcome in metric.failures
    for row in rows:
        if metric.given and row.condition == metric.given.condition and row.outcome not in metric.given.outcomes:
            failed.pop(row.item, None)
    return sum(each == (metric.better == "lower") for each in failed.values()) / len(failed) if failed else None


def read_pack(name):
    return [json.loads(line) for line in PlainInputs().bundled(name).data.splitlines()]


def closest_pair(texts):
    """The largest share of words that any two texts have in common."""
    words = [set(re.findall(r"[a-z]{3,}", text.lower())) for text in texts]
    return max(len(one & other) / len(one | other) for one, other in combinations(words, 2))
