"""Tables in which it is known whether each row is another patient's."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support import wdbc


def _sick(random, log_odds):
    return (random.random(len(log_odds)) < expit(np.asarray(log_odds, float))).astype(int)


def _people(random, n):
    age, sex = random.normal(62, 16, n).round().clip(18, 90), random.choice(["F", "M"], n)
    labs = {"pulse": random.normal(85, 18, n).round(), "lactate": random.lognormal(0.5, 0.5, n).round(1)}
    table = pd.DataFrame({"age": age, "sex": sex, "platelets": random.normal(250, 80, n).round(), **labs})
    return table.assign(y=_sick(random, random.uniform(-5, -1) + table.lactate + (age - 62) / 20))


def coarse(random, n):
    """A few columns of a few values, and an outcome that may follow from them without noise."""
    levels = random.integers(2, 8, random.integers(1, 7))
    table = pd.DataFrame({f"c{j}": random.choice(k, n, p=random.dirichlet([2] * k)) for j, k in enumerate(levels)})
    risk = table @ random.normal(size=len(levels))
    return table.assign(y=_sick(random, random.choice([1, 1000]) * (risk - risk.mean())))


def one_hot(random, n):
    table = coarse(random, n)
    return pd.get_dummies(table.drop(columns="y").astype(str), dtype=int).assign(y=table.y)


def derived(random, n):
    """Columns that are computed from others."""
    table, height, weight = _people(random, n), random.normal(170, 9, n).round(), random.normal(78, 15, n).round()
    more = {"birth_year": 2026 - table.age, "age_squared": table.age**2, "band": table.age // 10, "height": height}
    more |= {
        "weight": weight,
        "bmi": weight / height**2,
        "egfr": (140 - table.age) * np.where(table.sex == "F", 0.85, 1),
    }
    return table.assign(**more, stay=random.poisson(3 + 25 * table.y))


def codes(random, n):
    """Clinicians within wards within sites, diagnoses that bear on the outcome, and facts about a patient's area."""
    table, clinician, area = _people(random, n), random.integers(0, n // 6, n), random.integers(0, n // 10, n)
    diagnosis = random.zipf(1.2, n) % 900
    more = {"clinician_id": 70_000 + clinician, "ward_id": clinician % 40, "site": [f"S{c % 8}" for c in clinician]}
    more |= {"dx": [f"I{d:03}" for d in diagnosis], "chapter": diagnosis // 50, "zip": 10_000 + 7 * area}
    more |= {"income": random.integers(20_000, 90_000, n)[area], "deprivation": random.random(n).round(3)[area]}
    return table.assign(
        **more, y=_sick(random, random.normal(-1, 1, 900)[diagnosis] + random.normal(0, 0.3, n)[clinician])
    )


def unnamed_codes(random, n):
    """The same under names that say nothing."""
    table = codes(random, n)
    return table.rename(columns={name: f"c{j}" for j, name in enumerate(table) if j > 5})


def tree_scores(random, n):
    from sklearn.tree import DecisionTreeClassifier

    train, table = (each.assign(sex=each.sex == "F") for _, each in _people(random, 3000 + n).groupby(lambda i: i < n))
    tree = DecisionTreeClassifier(max_leaf_nodes=random.integers(8, 120), min_samples_leaf=10, random_state=0)
    tree.fit(train.drop(columns="y"), train.y)
    return table.assign(output=tree.predict_proba(table.drop(columns="y"))[:, 1])


def untested(random, n):
    """A third of the patients had no tests, and have blanks or the medians."""
    table, lacking = _people(random, n), random.random(n) < 1 / 3
    labs = ["pulse", "lactate", "platelets"]
    table.loc[lacking, labs] = table[labs].median().to_numpy() if random.random() < 0.5 else np.nan
    return table


def biopsies(random, n):
    table = pd.concat(wdbc.split(0.4)).rename(columns={wdbc.LABEL: "y"})
    return table.sample(min(n, len(table)), random_state=random).iloc[:, np.r_[: random.integers(1, 30), -1]]


SOUND = (coarse, one_hot, derived, codes, unnamed_codes, tree_scores, untested, biopsies)


def copied(random, n):
    """Each row ten times, under a new id each time."""
    return pd.concat([_people(random, n // 10)] * 10).assign(id=range(n // 10 * 10))


def some_copied(random, n):
    table = _people(random, n)
    return pd.concat([table, table[: n // 10]])


def copied_and_numbered(random, n):
    table = biopsies(random, n // 6)
    return pd.concat([table.assign(visit=number) for number in range(6)])


def visits(random, n):
    """Patients come back with new test results, and the column of their ids has a name that says nothing."""
    people = _people(random, n // 3).assign(ref=random.permutation(n // 3) + 1)
    return _people(random, n).assign(
        **people[["ref", "age", "sex"]].sample(n, replace=True, random_state=random).to_dict("list")
    )


def hourly(random, n):
    """Six rows to a stay, which share their outcome and nothing else."""
    stays = _people(random, n // 6).y.repeat(6)
    return _people(random, len(stays)).assign(y=stays.to_numpy(), ref=[f"A{each * 7919:x}" for each in stays.index])


REPEATED = (copied, some_copied, copied_and_numbered, visits, hourly)
