"""Regression: a measurement for each case, judged by its error against the reference value."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evidence.records.data_spec import LARGEST_NUMBER, DataSpec
from evidence.records.exhibits import Axis, Lines, Mark, Series
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.tasks.base import (
    Columns,
    Floats,
    Indexes,
    Output,
    Outputs,
    Task,
    equal_bins,
    in_other_units,
    metric,
    rounded_up,
)
from evidence.tasks.mistakes import Mistake

_AGREEMENT = 1.959964


class RegressionSpec(DataSpec):
    """A plan's `data` for the task `regression`."""

    task: Literal["regression"]
    unit: str | None = Field(default=None, min_length=1, max_length=20)
    """That of the label, the predictions and every limit. Nothing is converted."""
    tolerance: float | None = Field(default=None, ge=0)
    """The largest error that `within_tolerance` accepts."""
    largest_error: float | None = Field(default=None, gt=0, le=10 * LARGEST_NUMBER)
    """How large a rare error the confidence intervals allow for. By default, the range of the reference values."""

    @model_validator(mode="after")
    def _some_error_is_too_large(self) -> Self:
        if self.largest_error and self.largest_error <= (self.tolerance or 0):
            raise ValueError("`largest_error` is within `tolerance`. Give the worst error that a model could make.")
        return self


class Regression(Task[RegressionSpec]):
    """An observation holds the error alone, since a patient's own measurement must not reach the vault."""

    Settings = RegressionSpec
    METHOD = (
        "Each row of the plan's test data has one prediction, whose error is the prediction less the reference value. "
        "The limits of agreement are Bland and Altman's: the mean error, less and plus 1.96 standard deviations of "
        "single rows. They hold 95% of the errors only if those are about normal. Versions are compared on the same "
        "rows, and by the size of their bias whatever its sign. Confidence intervals come from resampling patients, "
        "and allow for a small share whose error is the plan's largest error, or the largest seen if that is more. "
        "A missing prediction could be any distance out, so no limit on the size of the errors passes while one is "
        "missing. The figures hold for patients like those in the test data, and take the reference values as true."
    )

    def targets(self, columns: Columns) -> Floats:
        return columns.numbers(self.spec.label)

    def outputs(self) -> list[Output]:
        return [Output("prediction", ("predicted", "pred", "y_pred"))]

    def observe(self, case: Slot, target: float, prediction: Mapping[str, float]) -> list[Observation]:
        error = prediction["prediction"] - target
        if self.spec.tolerance is None:
            return [case.seen(value=error)]
        # In binary, 1.1 - 1.0 is a little over 0.1.
        within = abs(error) <= self.spec.tolerance + 4 * math.ulp(abs(target) + abs(error))
        return [case.seen("within" if within else "outside", value=error)]

    def outputs_of(self, rows: Sequence[Observation], target: float) -> dict[str, float | None]:
        return {"prediction": (rows[0].value or 0.0) + target}

    def metrics(self) -> list[Metric]:
        largest = {"largest": self.spec.largest_error or 0.0}
        size = partial(metric, better="lower", maximum=None, parameters=largest)
        signed = partial(size, minimum=None)
        found = [
            size(
                "mae",
                self._in_unit("Mean absolute error"),
                "The mean distance between the prediction and the reference value.",
                estimator="error.mean_absolute",
            ),
            size(
                "rmse",
                self._in_unit("Root mean square error"),
                "The square root of the mean squared error, in which large errors weigh most.",
                estimator="error.root_mean_square",
            ),
            signed(
                "bias",
                self._in_unit("Bias"),
                "The mean of the prediction less the reference value. Opposite errors cancel in it.",
                estimator="error.mean",
                target=0,
            ),
            signed(
                "agreement_low",
                self._in_unit("Lower limit of agreement"),
                "The bias less 1.96 standard deviations of the errors.",
                estimator="error.lower_limit",
                better="higher",
            ),
            signed(
                "agreement_high",
                self._in_unit("Upper limit of agreement"),
                "The bias plus 1.96 standard deviations of the errors.",
                estimator="error.upper_limit",
            ),
        ]
        if self.spec.tolerance is None:
            return found
        meaning = f"The share of cases whose error is at most {self._amount(self.spec.tolerance)}, either way."
        how = {"better": "higher", "estimator": "proportion.v2", "failures": ("outside",)}
        return [*found, metric("within_tolerance", "Share within tolerance", meaning, **how)]

    def plots(self, targets: Floats, outputs: Outputs, cluster: Indexes) -> Iterator[Lines]:
        predictions = outputs["prediction"]
        errors, middles = predictions - targets, (predictions + targets) / 2
        note = f"Each dot is the mean of {SMALLEST_COUNT} or more patients"
        if agreement := _binned(middles, errors, cluster, of_the_mean=False):
            names = ("Bias", "Lower limit", "Upper limit")
            levels = (Mark(at=at, label=name) for at, name in zip(_spread(errors), names, strict=True))
            yield Lines(
                title="Bland-Altman plot",
                x=_padded(self._in_unit("Mean of prediction and reference"), agreement, right=0.4),  # for the labels
                y=Axis(label=self._in_unit("Error"), references=tuple(levels)),
                series=(agreement,),
                note=f"{note}, and its bar their limits of agreement.",
            )
        if calibration := _binned(predictions, targets, cluster, of_the_mean=True):
            x = _padded(self._in_unit("Prediction"), calibration)
            ideal = Series(name="Ideal", points=tuple((end or 0.0, end) for end in (x.low, x.high)), draw="guide")
            y = Axis(label=self._in_unit("Reference value"))
            yield Lines(
                title="Calibration", x=x, y=y, series=(calibration, ideal), note=f"{note}, with a 95% interval."
            )

    def mistakes(self, targets: Floats, outputs: Outputs) -> Iterator[Mistake]:
        predicted, allowed = outputs["prediction"], self.spec.tolerance or 0
        errors = (predicted - targets).round(12)

        def words(case: int) -> str:
            return f"Predicted {self._amount(predicted[case])}, against {self._amount(targets[case])}."

        yield Mistake("Too low", -errors > allowed, -errors, words)
        yield Mistake("Too high", errors > allowed, errors, words)

    def trivial_baselines(self, targets: Floats) -> dict[str, dict[str, float]]:
        """Each metric at the mean or the median, whichever suits it."""
        distances, (bias, low, high) = np.abs(targets - np.median(targets)), _spread(targets.mean() - targets)
        values = {"mae": distances.mean(), "rmse": targets.std(), "bias": bias}
        values |= {"agreement_low": low, "agreement_high": high}
        values["within_tolerance"] = (distances <= (self.spec.tolerance or 0)).mean()
        return {"a constant model": {f"performance.{name}": float(value) for name, value in values.items()}}

    def completed(self, targets: Callable[[], Floats]) -> RegressionSpec:
        if self.spec.largest_error:
            return self.spec
        span = max(float(np.ptp(targets())), 2 * (self.spec.tolerance or 0))
        return self.spec.model_copy(update={"largest_error": rounded_up(span)})

    def objection(self, targets: Floats, outputs: Outputs) -> str | None:
        given = ~np.isnan(outputs["prediction"])
        copied = given.any() and np.allclose(outputs["prediction"][given], targets[given], rtol=1e-6, atol=0)
        return "these are the reference values themselves, not predictions of them" if copied else None

    def changed_key(self, then: RegressionSpec, labels: object) -> str | None:
        return "unit" if in_other_units(then.unit, self.spec.unit) else None

    def outcomes(self, targets: Floats) -> dict[str, str]:
        """Coarsely, or two test sets that differ by one patient would give her value away."""
        if len(targets) < SMALLEST_COUNT or not (spread := float(targets.std(ddof=1))):
            return {}
        digits = 1 - math.floor(math.log10(spread))
        mean, deviation = (self._amount(round(each, digits)) for each in (float(targets.mean()), spread))
        return {"Reference values": f"Mean {mean}, standard deviation {deviation}"}

    def facts(self) -> dict[str, str]:
        found = {"Quantity measured": self._in_unit(self.spec.label)}
        return found if self.spec.tolerance is None else found | {"Tolerance": self._amount(self.spec.tolerance)}

    def caveats(self) -> tuple[str, ...]:
        largest = self._amount(self.spec.largest_error or 0)
        return (f"The intervals allow for rare errors of up to {largest} that the test set missed, but none larger.",)

    def _in_unit(self, words: str) -> str:
        return f"{words} in {self.spec.unit}" if self.spec.unit else words

    def _amount(self, value: float) -> str:
        return f"{value:g} {self.spec.unit or ''}".strip()


def _spread(values: Floats) -> tuple[float, float, float]:
    """The mean, and the limits 1.96 standard deviations below and above it."""
    mean, reach = float(values.mean()), _AGREEMENT * float(values.std(ddof=1))
    return mean, mean - reach, mean + reach


def _binned(x: Floats, y: Floats, cluster: Indexes, *, of_the_mean: bool) -> Series | None:
    """The mean of `y` in bins of `x`, with bars for its spread, or for its mean with each patient counted once."""
    bins = []
    for among in equal_bins(x, cluster):
        mean, _, high = _spread(y[among])
        reach = (high - mean) / math.sqrt(len(set(cluster[among].tolist())) if of_the_mean else 1)
        bins.append([float(f"{each:.6g}") for each in (x[among].mean(), mean, mean - reach, mean + reach)])
    points, band = tuple((at, mean) for at, mean, _, _ in bins), tuple((at, low, high) for at, _, low, high in bins)
    return Series(name="This version", points=points, band=band, draw="dots") if bins else None


def _padded(label: str, series: Series, right: float = 0.1) -> Axis:
    first, last = series.points[0][0], series.points[-1][0]
    span = last - first or 1
    return Axis(label=label, low=first - span / 10, high=last + span * right)
