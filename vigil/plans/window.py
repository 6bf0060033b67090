"""The monitoring window that a power analysis assumes, before there are any production data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from compliance.gate import wording
from compliance.plan import Plan
from compliance.plan.monitoring import Monitoring
from compliance.power.records import PlanningAssumptions
from compliance.power.windows import Window
from evidence.records.column_names import match_column
from evidence.records.observations import Observation
from flows.audits.field.counts import SMALLEST_REFERENCE
from flows.audits.field.drift import histogram
from flows.audits.field.reference import SAMPLE
from flows.audits.field.scope import cell
from flows.pipeline.inputs import repeated_columns
from flows.pipeline.monitoring import input_features
from vigil.plans.window_cases import expected_cases

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

_ROWS, _PREVALENCE, _GROUPS = 1000, 0.1, 4
"""Where neither the plan nor its author tells."""

Shares = Mapping[str, Sequence[float]]


def expected_window(plan: Plan, test: "Cohort | None", assumed: PlanningAssumptions) -> tuple[Window, str]:
    """With what it assumes, in words."""
    monitoring = plan.monitoring or Monitoring()
    (rows, of_rows), task, cases = _rows(monitoring, assumed), monitoring.task(plan.data), None
    prevalence, of_prevalence = _PREVALENCE, "a guess"
    if test and not task:
        prevalence, of_prevalence = float(test.truth.mean()), "as in the test data"
    if test and monitoring.repeated and (stay := match_column(repeated_columns(plan).get("unit", ""), test.tidy)):
        prevalence = test.tidy[stay][test.truth].nunique() / test.tidy[stay].nunique()  # the window counts stays
    if test and test.inputs and monitoring.input:
        test = input_features.with_features(test, input_features.measured(test.inputs), monitoring.features or ())
    if assumed.prevalence is not None:
        prevalence, of_prevalence = assumed.prevalence, "as given"
    known = {name: Counter(labels).values() for name, labels in test.subgroups.items()} if test else {}
    counts = {name: known.get(name, [1] * _GROUPS) for name in monitoring.subgroups or ()}
    groups = {name: [count / sum(each) for count in each] for name, each in counts.items()}

    @cache
    def reference(in_window: int) -> list[Observation]:
        if (period := monitoring.reference) is None:
            return of_test_data
        size = max(1, round(in_window * ((period.until - period.since).days + 1) / monitoring.window))
        return list(_of_period(monitoring, test, size, prevalence, groups))

    of_test_data = list(_of_test_data(monitoring, test, groups)) if test and not monitoring.reference else []
    unit = "stays" if monitoring.repeated else "rows"
    words = [f"{rows:,} {unit} in {wording.days(monitoring.window)} ({of_rows}), each of another patient"]
    if (monitoring.patient or monitoring.repeated) and monitoring.scores != "text":
        words[0] += " (one patient's rows count as one, so give `--rows` the number of patients)"
    if monitoring.has_outcomes:
        words.append(f"{100 * prevalence:.3g}% have the outcome ({of_prevalence}), and every outcome is known")
    if task:
        cases, of_cases = expected_cases(plan, task, test, rows, groups, assumed.prevalence)
        words.append(of_cases)
    if monitoring.reference:
        words.append("as many a day in the reference period, with no blanks")
    if unknown := sorted(counts.keys() - known.keys()):
        words.append(f"{_GROUPS} equal groups of {', '.join(unknown)}")
    window = Window(rows, monitoring.window, prevalence, reference, groups, cases)
    return window, f"A window is taken to hold {'; '.join(words)}."


def _rows(monitoring: Monitoring, assumed: PlanningAssumptions) -> tuple[int, str]:
    if assumed.rows is not None:
        return assumed.rows, "as given"
    floors = [each.at_least or 0 for each in monitoring.criteria if each.metric == "field.volume"]
    daily, origin = max(floors, default=0), "the least that `field.volume` allows"
    if "field.volume" in assumed.expected:
        daily, origin = assumed.expected["field.volume"], "from the given `field.volume`"
    if daily and not monitoring.repeated:  # a volume counts rows, of which a stay has any number
        return max(1, round(min(daily * monitoring.window, 1e9))), origin
    return max(_ROWS, monitoring.sample), "a guess"


def _of_test_data(monitoring: Monitoring, test: "Cohort", groups: Shares) -> Iterator[Observation]:
    patient = np.unique(test.patients or range(len(test.targets)), return_inverse=True)[1]
    categorical = {*test.categorical, *monitoring.categorical, *groups}
    inputs = {name: test.tidy[name] for name in monitoring.features or ()}
    for name, values in (inputs | {name: test.subgroups[name] for name in groups}).items():
        yield from _cells(pa.array(values, from_pandas=True), name in categorical, _repeats(patient))
    yield _scores(len(patient), _repeats(patient))
    if monitoring.scores == "outputs":  # there is no sequential test
        return
    for name, side in (("sensitivity", test.truth), ("specificity", ~test.truth)):
        yield from _charts(name, side.sum(), _repeats(patient[side]), groups)


def _of_period(
    monitoring: Monitoring, test: "Cohort | None", size: int, prevalence: float, groups: Shares
) -> Iterator[Observation]:
    """Its values are not known yet, so each input is a number without ties, or a few equally common categories."""
    binned = np.arange(min(size, SAMPLE))
    numbers, labels = list(_cells(pa.array(binned), False, 1)), list(_cells(pa.array(binned % _GROUPS), True, 1))
    categorical = {*monitoring.categorical, *groups, *(test.categorical if test else ())}
    for name in dict.fromkeys([*(monitoring.features or ()), *groups]):
        yield from labels if name in categorical else numbers
    yield _scores(len(binned), 1)
    yield from _charts("sensitivity", size * prevalence, 1, groups)
    yield from _charts("specificity", size * (1 - prevalence), 1, groups)


def _charts(name: str, cases: float, repeats: float, groups: Shares) -> Iterator[Observation]:
    """The sequential test's charts of one class: for everyone, and for each subgroup that is large enough."""
    shares = [((column, str(n)), share) for column, each in groups.items() for n, share in enumerate(each)]
    for subgroup, share in [(None, 1.0), *shares]:
        if (rows := round(cases * share)) >= SMALLEST_REFERENCE:
            yield cell("cusum", {"rows": [rows], "repeats": [repeats]}, item=name, subgroup=subgroup)


def _cells(values: pa.Array, categorical: bool, repeats: float) -> Iterator[Observation]:
    """`unseen` says how many rows a second reference would put in the bins beyond either end of the first."""
    drift, blanks, strange = histogram(values, categorical=categorical).cells("", (repeats, 1))
    unseen = np.zeros(len(drift.sums["reference"]))
    if strange.condition == "out_of_range":
        unseen[[0, -2]] = strange.sums["reference"][0] / 2
    else:  # Good and Turing's estimate errs by more than its count does (Esty, 1983)
        seen = values.drop_null().value_counts().field("counts").to_numpy()
        doubt = 1 + 2 * (seen == 2).sum() / max(1, (seen == 1).sum())
        strange = cell(strange.condition, strange.sums | {"doubt": [doubt]})
    yield from (cell("drift", drift.sums | {"unseen": unseen}), blanks, strange)


def _scores(size: int, repeats: float) -> Observation:
    return cell("score_drift", next(_cells(pa.array(np.arange(size)), False, repeats)).sums)


def _repeats(patients: np.ndarray) -> float:
    visits = np.bincount(patients)
    return float(visits @ visits / max(visits.sum(), 1))
