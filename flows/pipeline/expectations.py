"""Running Great Expectations: vigil's own rules on one table, and a plan's expectations on any number of batches.

Only verdicts and coarse counts leave this module. The library's own results quote cells, which may be patient data.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from compliance.gate.quality import Rule, Table, is_within
from compliance.gate.results import Check
from evidence.records.expectations import OF_TOTALS, ROW_BY_ROW, Expectation
from evidence.records.rare_labels import roughly

_OF_ABSENCE = {"expect_column_values_to_not_be_null", "expect_table_row_count_to_be_between"}
_one_at_a_time = Lock()  # the library keeps the batch under test in shared state


def run_rules(table: Table | pd.DataFrame, rules: Sequence[Rule]) -> list[bool | None]:
    """Whether a table meets each of vigil's own rules, or `None` where that could not be found out."""
    results = _validate(pd.DataFrame(table), [(rule.type, rule.kwargs) for rule in rules])
    return [None if result is None else bool(result.success) for result in results]


def check_rows(expectations: Sequence[Expectation], batches: Iterable[pd.DataFrame]) -> list[Check]:
    """The checks of these expectations, over rows that come in any number of batches. Only one is held at a time."""
    totals = [_Total(each) for each in expectations]
    for batch in batches if totals else ():
        runnable = [(total, kwargs) for total in totals if (kwargs := total.prepare(batch))]
        results = _validate(batch, [(total.expectation.type, kwargs) for total, kwargs in runnable])
        for (total, _), result in zip(runnable, results, strict=True):
            total.add(batch, result)
    return [total.check() for total in totals]


def misfit(expectation: Expectation, numeric: Sequence[bool]) -> str | None:
    """Why an expectation cannot be run, given whether each of its columns holds numbers."""
    of_text = expectation.regex is not None or "_lengths_" in expectation.type
    bounded = (expectation.min_value, expectation.max_value) != (None, None) and "_count_" not in expectation.type
    if of_text and any(numeric):
        return "it is for text, and the column holds numbers"
    if not of_text and bounded and not all(numeric):
        return "it is for numbers, and the column holds text"
    if len(set(numeric)) > 1:
        return "one column holds numbers and the other text"
    if any(numeric) and not np.isfinite(_numbers(expectation.value_set or ())).all():
        return "the column holds numbers, and `value_set` holds something else"
    return None


@dataclass
class _Total:
    """What the batches so far have shown of one expectation."""

    expectation: Expectation
    sizes: list[int] = field(default_factory=list)
    """For each batch, the rows that the expectation applied to."""
    results: list[tuple[bool, Any]] = field(default_factory=list)
    """For each batch, the library's verdict with its count of unexpected rows or its figure."""
    problem: str | None = None

    def prepare(self, batch: pd.DataFrame) -> dict[str, Any] | None:
        """The library's arguments for this batch, unless it has no row to check or cannot be checked."""
        expectation, kwargs = self.expectation, self.expectation.arguments
        if not self._size(batch):
            return None
        numeric = [pd.api.types.is_numeric_dtype(batch[name]) for name in expectation.columns]
        self.problem = self.problem or misfit(expectation, numeric)
        if expectation.value_set:
            kwargs["value_set"] = _numbers(expectation.value_set) if any(numeric) else list(expectation.value_set)
        if expectation.column_A:
            kwargs["ignore_row_if"] = "either_value_is_missing"
        return None if self.problem else kwargs

    def add(self, batch: pd.DataFrame, result: Any) -> None:
        if result is None:
            self.problem = "the library could not run it"
        else:
            self.sizes.append(self._size(batch))
            self.results.append(
                (result.success, result.result.get("unexpected_count", result.result.get("observed_value")))
            )

    def check(self) -> Check:
        name = self.expectation.words
        if self.problem:
            return Check(name=name, status="error", detail=f"“{name}” could not be checked: {self.problem}")
        if not self.sizes:  # the library would call this a success
            return Check(name=name, status="failed", detail=f"“{name}” found no value to check", completeness=True)
        met, how = self._verdict()
        if met:
            return Check(name=name, status="passed", detail="the data meet it")
        completeness = self.expectation.type in _OF_ABSENCE
        return Check(name=name, status="failed", detail=f"the data fail “{name}”{how}", completeness=completeness)

    def _size(self, batch: pd.DataFrame) -> int:
        if self.expectation.type.endswith("_null"):
            return len(batch)
        return int(batch[self.expectation.columns].notna().all(axis=1).sum())

    def _verdict(self) -> tuple[bool, str]:
        """Whether it is met, and by how much it is not. A figure, such as a maximum, may be one patient's value."""
        expectation, figures = self.expectation, [figure for _, figure in self.results]
        if expectation.type in ROW_BY_ROW:
            unexpected, rows = sum(figures), sum(self.sizes)
            return (rows - unexpected) / rows >= expectation.mostly, f" in {roughly(unexpected)} rows"
        if expectation.type in OF_TOTALS and len(figures) > 1:
            figure = expectation.type.split("_")[2]
            totals = {"row": sum(figures), "min": min(figures), "max": max(figures)}
            return is_within(totals.get(figure, np.average(figures, weights=self.sizes)), expectation.arguments), ""
        ((met, _),) = self.results
        return bool(met), ""


def _numbers(texts: Iterable[str]) -> list[float]:
    spelt = pd.Series([{"true": "1", "false": "0"}.get(text.lower(), text) for text in texts], dtype=object)
    return list(map(float, pd.to_numeric(spelt, errors="coerce")))


@cache
def whole_frame() -> Any:
    """The library's definition of a batch, in a context that stores and reports nothing. It takes seconds to load."""
    import great_expectations as gx
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
    )
    source = gx.get_context(mode="ephemeral", project_config=config).data_sources.add_pandas("vigil")
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")


def _validate(frame: pd.DataFrame, expectations: Sequence[tuple[str, Mapping[str, Any]]]) -> list[Any]:
    """The library's result for each type with its arguments, or `None` where it met an error."""
    from great_expectations import ExpectationSuite
    from great_expectations.expectations.registry import get_expectation_impl

    with _one_at_a_time, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they may quote cells
        batch = whole_frame().get_batch({"dataframe": frame})
        suite = [get_expectation_impl(kind)(**kwargs, meta={"n": n}) for n, (kind, kwargs) in enumerate(expectations)]
        results = batch.validate(ExpectationSuite(name="quality", expectations=suite), result_format="BASIC").results
    by_number = {each.expectation_config.meta["n"]: each for each in results if not _raised(each.exception_info or {})}
    return [by_number.get(number) for number in range(len(suite))]


def _raised(info: dict[str, Any]) -> bool:
    # A failure inside a metric is reported under that metric's id, not in the usual flat form.
    return bool(info.get("raised_exception", bool(info)))
