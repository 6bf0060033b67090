"""What a field audit is taken to read, when a plan's chances are worked out before there is any real use."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from compliance.plan.monitoring import Monitoring
from compliance.power.forecasts.beliefs import Window
from compliance.power.records import Assumptions
from evidence.records.observations import Observation
from flows.audits.field.counts import SMALLEST_REFERENCE
from flows.audits.field.drift import histogram
from flows.audits.field.reference import SAMPLE
from flows.audits.field.scope import cell

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

_ROWS, _PREVALENCE, _GROUPS = 1000, 0.1, 4
"""Where neither the plan nor its author tells."""

Shares = Mapping[str, Sequence[float]]


def expected_window(monitoring: Monitoring, test: "Cohort | None", assumed: Assumptions) -> tuple[Window, str]:
    """With what it assumes, in words."""
    rows, of_rows = _rows(monitoring, assumed)
    prevalence, of_prevalence = (float(test.truth.mean()), "as in the test data") if test else (_PREVALENCE, "a guess")
    if assumed.prevalence is not None:
        prevalence, of_prevalence = assumed.prevalence, "as given"
    known = {name: Counter(labels).values() for name, labels in test.subgroups.items()} if test else {}
    counts = {name: known.get(name, [1] * _GROUPS) for name in monitoring.subgroups or ()}
    groups = {name: [count / sum(each) for count in each] for name, each in counts.items()}

    @cache
    def of_period(size: int) -> list[Observation]:
        return list(_of_period(monitoring, test, size, prevalence, groups))

    @cache
    def of_test_data() -> list[Observation]:
        return list(_of_test_data(monitoring, test)) if test else []

    def reference(in_window: int) -> list[Observation]:
        if (period := monitoring.reference) is None:
            return of_test_data()
        return of_period(max(1, round(in_window * ((period.until - period.since).days + 1) / monitoring.window)))

    words = [f"{rows:,} rows in {monitoring.window} days ({of_rows}), each of another patient"]
    if monitoring.patient and monitoring.scores != "text":
        words[0] += " (one patient's rows count as one, so give `--rows` the number of patients)"
    if monitoring.label:
        words.append(f"{100 * prevalence:.3g}% have the outcome ({of_prevalence}), and every outcome is known")
    if monitoring.reference:
        words.append("as many a day in the reference period, with no blanks")
    if unknown := sorted(counts.keys() - known.keys()):
        words.append(f"{_GROUPS} equal groups of {', '.join(unknown)}")
    return Window(
        rows, monitoring.window, prevalence, reference, groups
    ), f"A window is taken to hold {'; '.join(words)}."


def _rows(monitoring: Monitoring, assumed: Assumptions) -> tuple[int, str]:
    if assumed.rows is not None:
        return assumed.rows, "as given"
    floors = [each.at_least or 0 for each in monitoring.criteria if each.metric == "field.volume"]
    daily, origin = max(floors, default=0), "the least that `field.volume` allows"
    if "field.volume" in assumed.expected:
        daily, origin = assumed.expected["field.volume"], "from the given `field.volume`"
    if daily:
        return max(1, round(min(daily * monitoring.window, 1e9))), origin
    return max(_ROWS, monitoring.sample), "a guess"


def _of_test_data(monitoring: Monitoring, test: "Cohort") -> Iterator[Observation]:
    size = len(test.truth)
    patient = np.unique(test.patients or range(size), return_inverse=True)[1]
    for name in monitoring.features or ():
        values = pa.array(test.columns[name], from_pandas=True)
        yield from _cells(name, values, name in {*test.categorical, *monitoring.categorical}, _repeats(patient))
    groups = {name: np.array(test.subgroups[name]) for name in monitoring.subgroups or ()}
    for name, labels in groups.items():
        yield from _cells(name, pa.array(labels), True, _repeats(patient))
    yield _scores(size, _repeats(patient))
    members = {
        (name, label): labels == label for name, labels in groups.items() for label in np.unique(labels).tolist()
    }
    for subgroup, among in [(None, np.ones(size, dtype=bool)), *members.items()]:
        for name, side in (("sensitivity", test.truth), ("specificity", ~test.truth)):
            if len(seen := patient[among & side]) >= SMALLEST_REFERENCE:
                yield cell("cusum", {"rows": [len(seen)], "repeats": [_repeats(seen)]}, item=name, subgroup=subgroup)


def _of_period(
    monitoring: Monitoring, test: "Cohort | None", size: int, prevalence: float, groups: Shares
) -> Iterator[Observation]:
    """Its values are not known yet, so each input is a number without ties, or a few equally common categories."""
    binned = np.arange(min(size, SAMPLE))
    numbers, labels = (list(_cells("", pa.array(each), each is not binned, 1)) for each in (binned, binned % _GROUPS))
    categorical = {*monitoring.categorical, *groups, *(test.categorical if test else ())}
    for name in dict.fromkeys([*(monitoring.features or ()), *groups]):
        yield from labels if name in categorical else numbers
    yield _scores(len(binned), 1)
    members = [((name, str(n)), share) for name, shares in groups.items() for n, share in enumerate(shares)]
    for subgroup, share in [(None, 1.0), *members]:
        for name, part in (("sensitivity", prevalence), ("specificity", 1 - prevalence)):
            if (rows := round(size * share * part)) >= SMALLEST_REFERENCE:
                yield cell("cusum", {"rows": [rows], "repeats": [1]}, item=name, subgroup=subgroup)


def _cells(name: str, values: pa.Array, categorical: bool, repeats: float) -> Iterator[Observation]:
    """`unseen` says how many rows a second reference would put in the bins beyond either end of the first."""
    drift, blanks, strange = histogram(values, categorical=categorical).cells(name, (repeats, 1))
    unseen = np.zeros(len(drift.sums["reference"]))
    if strange.condition == "out_of_range":
        unseen[[0, -2]] = strange.sums["reference"][0] / 2
    else:  # Good and Turing's estimate errs by more than its count does (Esty, 1983)
        seen = values.drop_null().value_counts().field("counts").to_numpy()
        doubt = 1 + 2 * (seen == 2).sum() / max(1, (seen == 1).sum())
        strange = cell(strange.condition, strange.sums | {"doubt": [doubt]}, item=name)
    yield from (cell("drift", drift.sums | {"unseen": unseen}, item=name), blanks, strange)


def _scores(size: int, repeats: float) -> Observation:
    return cell("score_drift", next(_cells("score", pa.array(np.arange(size)), False, repeats)).sums)


def _repeats(patients: np.ndarray) -> float:
    visits = np.bincount(patients)
    return float(visits @ visits / visits.sum())
