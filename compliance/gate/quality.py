"""Are the results fit to decide on? Great Expectations suites over the inputs and the observations.

Only counts leave this module. The library's own results quote cells, which may be patient data.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as expect
from great_expectations.data_context.types import base

from compliance.estimators.catalogue import BY_NAME
from compliance.gate.results import Check
from evidence.data.cohorts import Cohort
from evidence.data.tables.roles import comparable
from evidence.records.calls import BUDGET_SPENT
from evidence.records.field_reasons import UNSEEN_GROUP
from evidence.records.measurements import Measurement
from evidence.records.observations import Observation

COPIED_SHARE = 0.10
"""Distinct patients do now and then have equal rows; this many beyond chance means that the test set was trained on."""

_UNIT = (0.0, 1.0)
_NO_SHARED_PATIENT = "No patient is in both the training and the test data"
_NO_COPIED_ROWS = "The test rows are not copies of training rows"
_one_at_a_time = Lock()  # the library keeps the batch under test in shared state


@dataclass(frozen=True)
class _Expectation:
    name: str
    rule: Any
    found: str
    completeness: bool = False


def check_observations(measurement: Measurement, max_error_rate: float) -> list[Check]:
    rows, planned = measurement.rows, measurement.planned
    ranges = _ranges(measurement)
    frame = pd.DataFrame(
        {
            "probe": pd.Series([row.probe for row in rows], dtype=object),
            "missing": pd.Series([row.status == "missing" for row in rows], dtype=int),
            "outside": pd.Series([_outside(row, ranges) for row in rows], dtype=int),
            "truth": pd.Series([row.truth if row.status == "ok" else None for row in rows], dtype=float),
        }
    )
    allowed = math.floor(max_error_rate * planned + 1e-9)
    missing = f"{frame.missing.sum():,} of {planned:,} observations are missing, and the plan allows {allowed:,}"
    if reasons := measurement.missing:
        missing += f" ({'mostly ' if len(reasons) > 1 else ''}{next(iter(reasons))})"
    suite = [
        _Expectation(
            "Every planned observation is accounted for",
            expect.ExpectTableRowCountToEqual(value=max(planned, 1)),  # an empty table passes all the others
            f"{len(rows):,} found of {planned:,} planned",
        ),
        _Expectation(
            "No observation appears twice",
            expect.ExpectColumnValuesToBeUnique(column="probe"),
            f"{frame.probe.duplicated().sum():,} repeated",
        ),
        _Expectation(
            "Few enough observations are missing",
            expect.ExpectColumnSumToBeBetween(column="missing", max_value=allowed),
            missing,
            completeness=True,
        ),
    ]
    if measurement.usage or measurement.faults:
        frame["faults"] = len(measurement.faults)
        suite.append(
            _Expectation(
                "The same model answered throughout, within the budget",
                expect.ExpectColumnMaxToBeBetween(column="faults", max_value=0),
                "; ".join(fault.rstrip(".") for fault in measurement.faults) or "no change seen, and no cap reached",
                completeness=all(BUDGET_SPENT in fault for fault in measurement.faults),
            )
        )
    if any(row.value is not None for row in rows):
        suite.append(
            _Expectation(
                "Scores lie between 0 and 1" if set(ranges.values()) <= {_UNIT} else "Values lie in their ranges",
                expect.ExpectColumnValuesToBeBetween(column="outside", min_value=0, max_value=0),
                f"{frame.outside.sum():,} out of range",
            )
        )
    if any(metric.kind == "auroc" for metric in measurement.metrics):
        suite.append(
            _Expectation(
                "Both classes are present",
                expect.ExpectColumnUniqueValueCountToBeBetween(column="truth", min_value=2),
                f"{(frame.truth == 1).sum():,} positive and {(frame.truth == 0).sum():,} negative cases scored",
                completeness=True,
            )
        )
    return _check_feed(measurement) + _validate(measurement.audit, frame, suite)


def _check_feed(measurement: Measurement) -> list[Check]:
    """In real use nothing is planned, so it is silence that shows what is missing."""
    feed = next((row.sums for row in measurement.rows if "silence" in row.sums), None)
    if feed is None:
        return []
    frame, allowed = pd.DataFrame({"rows": feed["daily"]}), int(feed["silence"][0])
    quiet = frame["quiet"] = int((frame.rows[::-1].cumsum() == 0).sum())
    suite = [
        _Expectation(
            "Data arrived",
            expect.ExpectColumnSumToBeBetween(column="rows", min_value=1),
            f"{f'{frame.rows.sum():,.0f} rows' if frame.rows.any() else 'no data'} arrived for these {len(frame)} days",
            completeness=True,
        ),
        _Expectation(
            "The feed has not stopped",
            expect.ExpectColumnMaxToBeBetween(column="quiet", max_value=allowed),
            f"no data arrived for the last {quiet} of the {len(frame)} days, and the plan allows {allowed}"
            if quiet
            else "data arrived on the last day",
            completeness=True,
        ),
    ]
    if unseen := [str(row.outcome) for row in measurement.rows if row.condition == UNSEEN_GROUP]:
        frame["unseen"] = len(unseen)
        rule = expect.ExpectColumnMinToBeBetween(column="unseen", max_value=0)
        suite.append(_Expectation("Every subgroup can be seen", rule, "; ".join(unseen), completeness=True))
    return _validate(measurement.audit, frame, suite)


def _ranges(measurement: Measurement) -> dict[str, tuple[float, float]]:
    """For each condition, the range that all the estimators which read it allow."""
    ranges: dict[str, tuple[float, float]] = {}
    for metric in measurement.metrics:
        for condition in metric.conditions:
            if allowed := BY_NAME[metric.estimator].values(metric, condition):
                low, high = ranges.get(condition, allowed)
                ranges[condition] = max(low, allowed[0]), min(high, allowed[1])
    return ranges


def _outside(row: Observation, ranges: Mapping[str, tuple[float, float]]) -> bool:
    low, high = ranges.get(row.condition, _UNIT)
    return row.value is not None and not low <= row.value <= high


def check_inputs(test: Cohort, train: Cohort | None) -> list[Check]:
    if train is None:
        return [_unchecked(name, "no training data were given") for name in (_NO_SHARED_PATIENT, _NO_COPIED_ROWS)]
    return [_check_patients(test, train), _check_copies(test, train)]


def _check_patients(test: Cohort, train: Cohort) -> Check:
    if test.patients is None or train.patients is None:
        return _unchecked(_NO_SHARED_PATIENT, "there is no patient column in both tables")
    tested, trained = comparable(test.patients, train.patients)
    frame = pd.DataFrame({"shared": pd.Series(tested).drop_duplicates().isin(set(trained)).astype(int)})
    found = f"{frame.shared.sum():,} of {len(frame):,} test patients are also in the training data"
    rule = expect.ExpectColumnSumToBeBetween(column="shared", max_value=0)
    return _validate(None, frame, [_Expectation(_NO_SHARED_PATIENT, rule, found)])[0]


def _check_copies(test: Cohort, train: Cohort) -> Check:
    names = [name for name in test.columns if name in train.columns]
    if not names:
        return _unchecked(_NO_COPIED_ROWS, "the two tables share no column")
    numbers = {name: float for name in names if name not in test.categorical | train.categorical}
    tested, trained = (pd.util.hash_pandas_object(c.columns[names].astype(numbers), index=False) for c in (test, train))
    # Each table's own twins bound how often rows match by chance. Oversampling spoils the training table's bound.
    by_chance = min(
        trained.duplicated(keep=False).mean(), 2 * (tested.duplicated().sum() + 3) * len(trained) / len(tested) ** 2
    )
    allowed = COPIED_SHARE + 2 * float(by_chance)
    if allowed > 1 - COPIED_SHARE:
        return _unchecked(_NO_COPIED_ROWS, "rows are too alike to tell a copy from a coincidence")
    frame = pd.DataFrame({"copied": tested.isin(trained).astype(int)})
    found = f"{frame.copied.sum():,} of {len(frame):,} test rows also stand in the training data"
    rule = expect.ExpectColumnMeanToBeBetween(column="copied", max_value=allowed)
    return _validate(None, frame, [_Expectation(_NO_COPIED_ROWS, rule, found)])[0]


def _unchecked(name: str, why: str) -> Check:
    return Check(audit=None, name=name, status="not checked", detail=why)


@cache
def _whole_frame() -> Any:
    config = base.DataContextConfig(
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
    )
    source = gx.get_context(mode="ephemeral", project_config=config).data_sources.add_pandas("vigil")
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")


def _validate(audit: str | None, frame: pd.DataFrame, suite: Sequence[_Expectation]) -> list[Check]:
    with _one_at_a_time:
        batch = _whole_frame().get_batch({"dataframe": frame})
        results = batch.validate(gx.ExpectationSuite(name="quality", expectations=[each.rule for each in suite]))
    by_type = {result.expectation_config.type: result for result in results.results}  # they come in any order
    checks = []
    for each in suite:
        result = by_type.get(each.rule.expectation_type)
        if result is None or _raised(result.exception_info or {}):
            checks.append(Check(audit=audit, name=each.name, status="error", detail="the check could not be run"))
        else:
            check = partial(Check, audit=audit, name=each.name, detail=each.found, completeness=each.completeness)
            checks.append(check(status="passed" if result.success else "failed"))
    return checks


def _raised(info: dict[str, Any]) -> bool:
    # A failure inside a metric is reported under that metric's id, not in the usual flat form.
    return bool(info.get("raised_exception", bool(info)))
