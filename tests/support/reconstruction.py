"""Working a subgroup's counts back out of what a dossier says, as a curious reader could."""

from itertools import product

import numpy as np
from scipy.stats import norm

CLASSES = {"died": "sensitivity", "lived": "specificity"}


def counts_behind(estimate, most=2000):
    """The (right, of) whose share and Wilson interval these are, if any. The interval's width gives `of` away."""
    if estimate["value"] is None:
        return None
    of, z = np.arange(1, most), norm.ppf(0.975)
    share = np.round(estimate["value"] * of) / of
    low = (share + z * z / (2 * of) - z * np.sqrt(share * (1 - share) / of + z * z / (4 * of**2))) / (1 + z * z / of)
    high = 2 * (share + z * z / (2 * of)) / (1 + z * z / of) - low
    found = of[np.abs(share - estimate["value"]) + np.abs(high - low - estimate["high"] + estimate["low"]) < 1e-9]
    return (round(estimate["value"] * found.item()), found.item()) if len(found) else None


def possible_counts(assessment, column, label, audit="performance"):
    """By class, every number of patients that the group could have, given an assessment as JSON.

    Shares are inverted to counts wherever they stand, a gap gives one share from another, and what the known groups
    leave of the total is dealt to the others in every way that agrees with which of them were assessed.
    """
    groups = {each["label"]: each for each in assessment["groups"][audit] if each["column"] == column}
    groups = {name: each for name, each in groups.items() if not each.get("pooled")}
    possible = {}
    for outcome, name in CLASSES.items():
        metric = f"{audit}.{name}"
        known = {label: counts_behind(each["metrics"][metric]) for label, each in groups.items()}
        assessed, unassessed = set(), set()
        for ruling in assessment["rulings"]:
            if (ruling["criterion"]["metric"], ruling["criterion"]["each"]) == (metric, column):
                unassessed.update(ruling["not_assessed"])
                for each in ruling["comparisons"]:
                    assessed.update([each["group"]] if each["outcome"] != "fail" else [])
                    if not each.get("pooled"):
                        known[each["group"]] = known[each["group"]] or counts_behind(each["estimate"])
        if known[label]:
            possible[outcome] = {known[label][1]}
            continue
        left = assessment["metrics"][metric]["n"] - sum(each[1] for each in known.values() if each)
        others = [name for name, each in known.items() if not each and name != label]
        least = sum(30 for name in others if name in assessed)
        most = sum(9 if name.startswith("unnamed") else 29 if name in unassessed else left for name in others)
        possible[outcome] = {count for count in range(10) if least <= left - count <= most}
    return possible


def neighbours(table, column, label, died):
    """Tables that differ in one label: a patient with this outcome has left the group, or has joined it."""
    alike = table[table.died == died]
    kinds = alike.groupby([column, alike.risk >= 0.5]).head(1)
    inside, outside = kinds.index[kinds[column] == label], kinds.index[kinds[column] != label]
    others = table[column].value_counts(ascending=True).index.drop(label)
    for row, to in [*product(inside, others[:2]), *product(outside, [label])]:
        moved = table.copy()
        moved.loc[row, column] = to
        yield moved
