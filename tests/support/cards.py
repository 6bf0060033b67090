"""Model cards of a made-up vendor."""

import json

from compliance.reports.chai import Card, KeyMetric, Result, write_card


def single(value, unit=None):
    return {"kind": "single", "value": value} | ({"unit": unit} if unit else {})


def interval(estimate, lower, upper, unit="%"):
    return {"kind": "estimate_ci", "estimate": estimate, "lower": lower, "upper": upper, "level": 95, "unit": unit}


def vendor_card(useful=(), fair=(), **texts):
    """The XML. `useful` and `fair` are pairs of a label and its value, as JSON or as what stands in its place."""

    def section(pairs):
        results = (Result(label=k, written=v if isinstance(v, str) else json.dumps(v)) for k, v in pairs)
        return KeyMetric(texts={"TestingDataDescription": "220 cases from five sites."}, results=tuple(results))

    texts = {"ModelName": "Triage", "ModelDeveloper": "Exämple Ltd", "ReleaseVersion": "7.1"} | texts
    metrics = {"UsefulnessUsabilityEfficacy": section(useful), "FairnessEquity": section(fair)}
    return write_card(Card(texts=texts, metrics=metrics))
