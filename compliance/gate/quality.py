"""The expectations that an audit's observations must meet before anything is decided on them.

They are plain data. An audit has Great Expectations run them, and `verify` does without it by way of `recompute`.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compliance.estimators.catalogue import BY_NAME
from compliance.estimators.samples import select
from compliance.gate.results import Check
from evidence.records.calls import BUDGET_SPENT
from evidence.records.field_reasons import UNSEEN_GROUP
from evidence.records.measurements import Measurement
from evidence.records.repeated import TOO_LATE
from evidence.tasks.base import TEST, condition_of

_UNIT = (0.0, 1.0)

Table = Mapping[str, Sequence[Any]]
"""Columns by name, with `None` for a blank."""


@dataclass(frozen=True)
class Rule:
    """One expectation, with what the dossier says of it. Only counts go in `found`, never a cell."""

    name: str
    type: str
    kwargs: Mapping[str, Any]
    found: str
    completeness: bool = False

    def check(self, audit: str | None, met: bool | None) -> Check:
        """Its record, given whether it was met, or `None` if it could not be run."""
        if met is None:
            return Check(audit=audit, name=self.name, status="error", detail="the check could not be run")
        status: Any = "passed" if met else "failed"
        return Check(audit=audit, name=self.name, status=status, detail=self.found, completeness=self.completeness)


Engine = Callable[[Table, Sequence[Rule]], Sequence[bool | None]]
"""Says of each rule whether the table meets it."""


def recompute(table: Table, rules: Sequence[Rule]) -> list[bool | None]:
    """The engine for `verify`, which knows just the types of this module."""
    return [_meets(table, rule.type, rule.kwargs) for rule in rules]


def check_observations(measurement: Measurement, max_error_rate: float, engine: Engine = recompute) -> list[Check]:
    """The checks of one audit's rows."""
    checks = [
        rule.check(measurement.audit, met)
        for table, rules in (*_of_feed(measurement), _of_rows(measurement, max_error_rate))
        for rule, met in zip(rules, engine(table, rules), strict=True)
    ]
    if measurement.usage or measurement.faults:
        found = "; ".join(fault.rstrip(".") for fault in measurement.faults)
        checks.append(
            Check(
                audit=measurement.audit,
                name="The same model answered throughout, within the budget",
                status="failed" if measurement.faults else "passed",
                detail=found or "no change of model seen, and no cap reached",
                completeness=all(BUDGET_SPENT in fault for fault in measurement.faults),
            )
        )
    return checks


def all_but(allowed: int, rows: int) -> float:
    """The `mostly` that lets this many rows differ. It lies between two counts, so that rounding cannot decide."""
    return max(0.0, rows - allowed - 0.5) / max(rows, 1)


def is_within(value: float, bounds: Mapping[str, Any]) -> bool:
    """Whether a value meets an expectation's `min_value` and `max_value`."""
    low, high = bounds.get("min_value", -math.inf), bounds.get("max_value", math.inf)
    on_a_strict_end = (bounds.get("strict_min") and value == low) or (bounds.get("strict_max") and value == high)
    return bool(low <= value <= high and not on_a_strict_end)


def _of_rows(measurement: Measurement, max_error_rate: float) -> tuple[Table, list[Rule]]:
    rows, planned = measurement.rows, measurement.planned
    table: dict[str, Sequence[Any]] = {"probe": [row.probe for row in rows], "status": [row.status for row in rows]}
    allowed, reasons = math.floor(max_error_rate * planned + 1e-9), measurement.missing
    missing = f"{sum(reasons.values()):,} of {planned:,} observations are missing, and the plan allows {allowed:,}"
    if reasons:
        missing += f" ({'mostly ' if len(reasons) > 1 else ''}{next(iter(reasons))})"
    rules = [
        Rule(
            "Every planned observation is accounted for",
            "expect_table_row_count_to_equal",
            {"value": max(planned, 1)},  # an empty table meets all the others
            f"{len(rows):,} observations found of {planned:,} planned",
        ),
        Rule(
            "No observation appears twice",
            "expect_column_values_to_be_unique",
            {"column": "probe"},
            f"{len(rows) - len(set(table['probe'])):,} repeated",
        ),
        Rule(
            "Few enough observations are missing",
            "expect_column_values_to_be_in_set",
            {"column": "status", "value_set": ["ok"], "mostly": all_but(allowed, len(rows))},
            missing,
            completeness=True,
        ),
    ]
    ranges = _ranges(measurement)
    ranges[TOO_LATE] = ranges.get(TEST, _UNIT)
    for low, high in sorted({ranges.get(row.condition, _UNIT) for row in rows if row.value is not None}):
        values = [row.value if ranges.get(row.condition, _UNIT) == (low, high) else None for row in rows]
        table[column := f"value from {low} to {high}"] = values
        if bounds := {key: end for key, end in (("min_value", low), ("max_value", high)) if math.isfinite(end)}:
            name = "Scores lie between 0 and 1" if (low, high) == _UNIT else f"Values lie from {low:g} to {high:g}"
            outside = sum(value is not None and not is_within(value, bounds) for value in values)
            kwargs = {"column": column, **bounds}
            rules.append(Rule(name, "expect_column_values_to_be_between", kwargs, f"{outside:,} out of range"))
    # Where a case has a row for each class, these counts would not be of cases. Each class's figures have their own.
    areas = (each for each in measurement.metrics if each.kind == "auroc")
    if area := next((each for each in areas if not each.conditions[0].startswith(condition_of(""))), None):
        table["truth"] = [row.truth if row.status == "ok" else None for row in rows]
        classes = Counter(row.truth for row in select(area, rows) if row.status == "ok")
        scored = f"{classes[True]:,} positive and {classes[False]:,} negative cases scored"
        if measurement.rounded:
            scored = f"cases of {'both classes' if len(classes) > 1 else 'one class at most'} scored"
        rules.append(
            Rule(
                "Both classes are present",
                "expect_column_unique_value_count_to_be_between",
                {"column": "truth", "min_value": 2},
                scored,
                completeness=True,
            )
        )
    return table, rules


def _of_feed(measurement: Measurement) -> Iterator[tuple[Table, list[Rule]]]:
    """No production data are planned, so it is silence that shows what is missing."""
    feed = next((row.sums for row in measurement.rows if "silence" in row.sums), None)
    if feed is None:
        return
    daily, allowed = feed["daily"][::-1], int(feed["silence"][0])
    quiet = next((age for age, rows in enumerate(daily) if rows), len(daily))
    arrived = Rule(
        "Data arrived",
        "expect_column_sum_to_be_between",
        {"column": "rows", "min_value": 1},
        f"{'data' if any(daily) else 'no data'} arrived for these {len(daily)} days",
        completeness=True,
    )
    running = Rule(
        "The feed has not stopped",
        "expect_column_sum_to_be_between",
        {"column": "recent rows", "min_value": int(allowed < len(daily))},
        f"no data arrived for the last {quiet} of the {len(daily)} days, and the plan allows {allowed}"
        if quiet
        else "data arrived on the last day",
        completeness=True,
    )
    yield (
        {"rows": daily, "recent rows": [rows * (age <= allowed) for age, rows in enumerate(daily)]},
        [arrived, running],
    )
    if unseen := [str(row.outcome) for row in measurement.rows if row.condition == UNSEEN_GROUP]:
        kwargs = {"column": "condition", "value_set": [UNSEEN_GROUP]}
        seen = Rule(
            "Every subgroup can be seen", "expect_column_values_to_not_be_in_set", kwargs, "; ".join(unseen), True
        )
        yield {"condition": [row.condition for row in measurement.rows]}, [seen]


def _ranges(measurement: Measurement) -> dict[str, tuple[float, float]]:
    """For each condition, the range that all the estimators which read it allow."""
    ranges: dict[str, tuple[float, float]] = {}
    for metric in measurement.metrics:
        for condition in metric.conditions:
            if allowed := BY_NAME[metric.estimator].values(metric, condition):
                low, high = ranges.get(condition, allowed)
                ranges[condition] = max(low, allowed[0]), min(high, allowed[1])
    return ranges


def _meets(table: Table, kind: str, kwargs: Mapping[str, Any]) -> bool | None:
    values = [value for value in table.get(kwargs.get("column", ""), ()) if value is not None]
    match kind:
        case "expect_table_row_count_to_equal":
            return bool(len(next(iter(table.values()))) == kwargs["value"])
        case "expect_column_values_to_be_unique":
            return len(set(values)) == len(values)
        case "expect_column_values_to_be_in_set":
            return bool(sum(value in kwargs["value_set"] for value in values) >= kwargs["mostly"] * len(values))
        case "expect_column_values_to_not_be_in_set":
            return set(values).isdisjoint(kwargs["value_set"])
        case "expect_column_values_to_be_between":
            return all(is_within(value, kwargs) for value in values)
        case "expect_column_unique_value_count_to_be_between":
            return is_within(len(set(values)), kwargs)
        case "expect_column_sum_to_be_between":
            return is_within(sum(values), kwargs)
    return None
