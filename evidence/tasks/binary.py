"""Binary classification: a score for each case, which is flagged from a threshold on."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evidence.intervals import wilson
from evidence.records.data_spec import Labels, Positive, ThresholdSpec
from evidence.records.exhibits import Axis, Curve, Exhibit, Lines, Mark, Series, Table
from evidence.records.labels import label_key
from evidence.records.metrics import Given, Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.tasks.base import (
    TEST,
    CaseClass,
    Columns,
    Flags,
    Floats,
    Indexes,
    Output,
    Outputs,
    Task,
    condition_of,
    equal_bins,
    metric,
)
from evidence.tasks.mistakes import Mistake, wrong_calls

FLAGS_NOBODY, FLAGS_EVERYBODY = "a constant model that flags nobody", "a constant model that flags everybody"


Scale = Literal["probability", "any", "flag"]
"""What a model gives: a risk, a score on any scale, or a bare yes or no."""

_OF_DECISIONS = ("sensitivity", "specificity", "ppv", "npv")
_MEASURABLE = {"flag": _OF_DECISIONS, "any": (*_OF_DECISIONS, "auroc", "average_precision")}
_CLUSTERS = "Where the plan names a patient column, confidence intervals allow for one patient's rows being alike."
_LIMITS = "The figures hold for patients like those in the test data, and take the labels as true."


class BinarySpec(ThresholdSpec):
    """A plan's `data` for the task `binary`."""

    positive: Positive = ("1",)
    negative: Labels | None = None
    """The other labels. Needed only where a stray one could not be told from a real one."""
    scores: Scale = Field(default="probability", exclude_if=lambda scale: scale == "probability")
    lower_is_riskier: bool = Field(default=False, exclude_if=lambda lower: not lower)

    @model_validator(mode="after")
    def _classes_are_apart(self) -> Self:
        if {*map(label_key, self.positive)} & {*map(label_key, self.negative or ())}:
            raise ValueError("a `positive` label is also under `negative`. Give it one meaning.")
        return self

    @model_validator(mode="after")
    def _threshold_fits_the_scale(self) -> Self:
        low, high = self.allowed_thresholds
        if self.scores == "probability" and not 0 <= low <= high <= 1:
            raise ValueError("a probability's `threshold` lies from 0 to 1. For another scale, add `scores: any`.")
        if self.scores == "any" and "threshold" not in self.model_fields_set:
            raise ValueError("scores on any scale have no usual threshold. Give `threshold`, where the model alerts.")
        if self.scores == "flag" and (low, high) != (0.5, 0.5):
            raise ValueError("`scores: flag` takes no `threshold`. Remove it.")
        if self.lower_is_riskier and self.scores != "any":
            raise ValueError("`lower_is_riskier` is for scores that are not probabilities. Add `scores: any`.")
        return self


class Binary(Task[BinarySpec]):
    """An observation holds the true class, the decision and the score, negated where a lower one is riskier."""

    Settings = BinarySpec
    CAPABILITIES = frozenset({"binary", "probabilities", "perturbable"})
    OWN_KEYS = ("lower_is_riskier",)
    METHOD = (
        "The model scores every row of the plan's test data once. A patient is flagged when the risk is at or above "
        f"the threshold. {_CLUSTERS} "
        "The calibration error uses ten bins of equal width; it is biased upward in small samples, which its "
        "interval allows for. The calibration slope and intercept come from logistic regressions of the outcome on the "
        "log odds of the risk, the intercept with the slope held at 1; versions are compared by their distance from "
        f"the ideal. {_LIMITS}"
    )

    def __init__(self, spec: BinarySpec) -> None:
        super().__init__(spec)
        self.sign = -1 if spec.lower_is_riskier else 1
        """Times this, a higher score is the riskier."""
        self.cutoff = self.sign * spec.threshold
        """The threshold for scores so turned. It also parts bare flags."""
        if spec.scores != "probability":
            self.CAPABILITIES -= {"probabilities", "perturbable"}
            self.METHOD = f"Every row of the plan's test data is predicted once. {self._scale} {_CLUSTERS} {_LIMITS}"

    @property
    def threshold(self) -> float | None:
        return None if self.spec.scores == "flag" else self.spec.threshold

    @property
    def threshold_range(self) -> tuple[float, float] | None:
        return None if self.spec.scores == "flag" else self.spec.allowed_thresholds

    def targets(self, columns: Columns) -> Flags:
        return columns.flags(self.spec.label, self.spec.positive, self.spec.negative)

    def outputs(self) -> list[Output]:
        if self.spec.scores == "flag":
            return [Output("score", ("flag", "alert", "prediction"), flag=True)]
        aliases = ("risk", "probability", "prob", "proba", "y_prob", "y_score", "predicted_probability")
        return [Output("score", aliases, probability=self.spec.scores == "probability")]

    def observe(self, case: Slot, target: bool, prediction: Mapping[str, float]) -> list[Observation]:
        risk = self.sign * prediction["score"] + 0.0
        return [case.seen("flagged" if risk >= self.cutoff else "cleared", value=risk)]

    def metrics(self) -> list[Metric]:
        if self.spec.scores == "probability":
            return _metrics()
        kept = (each for each in _metrics() if each.name.partition(".")[2] in _MEASURABLE[self.spec.scores])
        return [each.model_copy(update={"any_scale": True}) for each in kept]

    def plots(self, targets: Flags, outputs: Outputs, cluster: Indexes) -> Iterator[Exhibit]:
        if targets.all() or not targets.any():
            return
        risks = self.sign * outputs["score"]
        yield _confusion(targets, risks >= self.cutoff, self.threshold)
        if self.spec.scores != "flag":
            yield roc_curve(targets, risks, self.cutoff)
        if self.spec.scores == "probability":
            yield _reliability(targets, risks, cluster)
            yield _decision_curve(targets, risks, self.cutoff)

    def mistakes(self, targets: Flags, outputs: Outputs) -> Iterator[Mistake]:
        for each in wrong_calls(targets, outputs["score"], self.spec.threshold, self.sign):
            yield replace(each, words=lambda _: "The model gave no score.") if self.spec.scores == "flag" else each

    def trivial_baselines(self, targets: Flags) -> dict[str, dict[str, float]]:
        models = constant_values(targets)
        return {model: {f"performance.{name}": each[name] for name in each} for model, each in models.items()}

    def changed_key(self, then: BinarySpec, labels: Callable[[], Collection[str]]) -> str | None:
        if then.scores != self.spec.scores and (then.scores, self.spec.scores) != ("probability", "any"):
            return "scores"
        theirs, ours = ({*map(label_key, each.positive)} for each in (then, self.spec))
        # If none of them occurs any more, the labels have only been renamed.
        return "positive" if theirs != ours and not theirs.isdisjoint(labels()) else None

    def classes(self, targets: Flags) -> list[CaseClass]:
        return [CaseClass("Positive (prevalence)", targets)]

    def facts(self) -> dict[str, str]:
        facts = {"Positive class": f"{self.spec.label} = {' or '.join(self.spec.positive)}"}
        return facts if self.spec.scores == "probability" else facts | {"Scores": self._scale}

    @property
    def _scale(self) -> str:
        if self.spec.scores == "flag":
            return "The model gives a bare yes or no, so neither its ranking nor its calibration is measured."
        side = "below" if self.spec.lower_is_riskier else "above"
        return (
            f"A case is flagged when its score is at or {side} the threshold. Scores are not taken as probabilities, "
            "so calibration is not measured."
        )


def constant_values(truth: Flags) -> dict[str, dict[str, float]]:
    """Each constant model at its best, with the prevalence for a risk. What is left out is null or beyond any limit."""
    prevalence = float(truth.mean())
    both = {"auroc": 0.5, "brier": prevalence * (1 - prevalence), "ece": 0.0, "calibration_intercept": 0.0}
    both["average_precision"] = prevalence
    return {
        FLAGS_NOBODY: both | {"sensitivity": 0.0, "specificity": 1.0, "npv": 1 - prevalence},
        FLAGS_EVERYBODY: both | {"sensitivity": 1.0, "specificity": 0.0, "ppv": prevalence},
    }


def metrics_of(label: str, only: Collection[str] | None = None) -> list[Metric]:
    """The binary metrics of one class or finding, on the rows that `part` makes for it."""
    condition = condition_of(label)
    return [
        each.model_copy(
            update={
                "name": f"{each.name}.{label}",
                "title": f"{each.title}: {label}",
                "conditions": (condition,),
                "given": each.given and each.given.model_copy(update={"condition": condition}),
            }
        )
        for each in _metrics()
        if only is None or each.name.partition(".")[2] in only
    ]


def _metrics() -> list[Metric]:
    unbounded = partial(metric, better="lower", minimum=None, maximum=None)
    share = partial(metric, better="higher", estimator="proportion.v2")
    return [
        metric(
            "auroc",
            "Discrimination (AUROC)",
            "How often a positive case gets a higher risk than a negative one. Guessing gives 0.5.",
            better="higher",
            estimator="auroc.v2",
        ),
        share(
            "sensitivity",
            "Sensitivity",
            "The share of positive cases that the model flags.",
            truth=True,
            failures=("cleared",),
            unit="positives",
        ),
        share(
            "specificity",
            "Specificity",
            "The share of negative cases that the model clears.",
            truth=False,
            failures=("flagged",),
            unit="negatives",
        ),
        share(
            "ppv",
            "Positive predictive value",
            "The share of flagged cases that are positive.",
            given=Given(condition=TEST, outcomes=("flagged",)),
            unit="flagged cases",
        ),
        metric("brier", "Brier score", "The mean squared error of the risks.", better="lower", estimator="brier.v2"),
        metric(
            "ece",
            "Calibration error",
            "The mean gap between the risk given and the rate observed.",
            better="lower",
            estimator="ece.v2",
        ),
        unbounded(
            "calibration_slope",
            "Calibration slope",
            "Below 1 the risks are too extreme, and above 1 too timid.",
            estimator="calibration.slope.v2",
            target=1,
        ),
        unbounded(
            "calibration_intercept",
            "Calibration intercept",
            "In log odds. Below 0 the risks are too high on the whole, and above 0 too low.",
            estimator="calibration.intercept.v2",
            target=0,
        ),
        share(
            "npv",
            "Negative predictive value",
            "The share of cleared cases that are negative.",
            given=Given(condition=TEST, outcomes=("cleared",), truth=False),
            unit="cleared cases",
        ),
        metric(
            "average_precision",
            "Average precision",
            "The area under the precision-recall curve, without interpolation. Guessing gives the prevalence.",
            better="higher",
            estimator="average_precision",
        ),
    ]


def _confusion(truth: Flags, flagged: Flags, threshold: float | None) -> Table:
    return Table(
        title="Decisions" if threshold is None else f"Decisions at the threshold of {threshold:g}",
        columns=("True class", "Flagged", "Cleared"),
        rows=tuple(
            (name, f"{(cases & flagged).sum():,}", f"{(cases & ~flagged).sum():,}")
            for name, cases in (("Positive", truth), ("Negative", ~truth))
        ),
    )


def roc_curve(truth: Flags, risks: Floats, threshold: float | None = None, title: str = "ROC curve") -> Curve:
    def point(cut: float) -> tuple[float, float]:
        return round(float((risks[~truth] >= cut).mean()), 4), round(float((risks[truth] >= cut).mean()), 4)

    # Quantiles of each class, so that a rare one still gets a smooth line.
    steps = np.linspace(0, 1, 101)
    marked = () if threshold is None else (threshold,)
    cuts = {*marked, *np.quantile(risks[truth], steps), *np.quantile(risks[~truth], steps)}
    return Curve(
        title=title,
        x_label="1 − specificity",
        y_label="Sensitivity",
        points=tuple(sorted({(0.0, 0.0), *map(point, cuts)})),
        marks=tuple(map(point, marked)),
        note="The dot is the threshold; the diagonal is guessing." if marked else "The diagonal is guessing.",
    )


def _reliability(truth: Flags, risks: Floats, cluster: Indexes) -> Lines:
    """Bins of equal size, as those of equal width put nearly all patients of a rare outcome in the first."""
    members = equal_bins(risks, cluster)
    rates = [(round(float(risks[among].mean()), 4), *_rate(truth[among], cluster[among])) for among in members]
    top = min(1.0, math.ceil(max((max(each) for each in rates), default=1) * 10 + 1e-9) / 10)
    return Lines(
        title="Calibration",
        x=Axis(label="Risk given", low=0, high=top),
        y=Axis(label="Rate observed", low=0, high=top),
        series=(
            Series(
                name="This version",
                points=tuple((risk, rate) for risk, rate, _, _ in rates),
                band=tuple((risk, low, high) for risk, _, low, high in rates),
                draw="both",
            ),
            Series(name="Ideal", points=((0, 0), (top, top)), draw="guide"),
        ),
        note=f"With 95% intervals. Bins of under {SMALLEST_COUNT} patients are left out.",
    )


def _decision_curve(truth: Flags, risks: Floats, threshold: float) -> Lines:
    prevalence = float(truth.mean())
    top = min(0.95, math.ceil(max(float(np.quantile(risks, 0.99)), 1.5 * threshold, 1.5 * prevalence) * 10) / 10)
    cuts = np.linspace(0, top, 51).round(4).tolist()

    def benefit(name: str, given: Floats) -> Series:
        worth = (np.where(truth, 1, -cut / (1 - cut))[given >= cut].sum() / len(truth) for cut in cuts)
        return Series(
            name=name, points=tuple((cut, round(float(each), 5)) for cut, each in zip(cuts, worth, strict=True))
        )

    guides = (benefit("Flag everybody", np.ones(len(risks))), Series(name="Flag nobody", points=((0, 0), (top, 0))))
    return Lines(
        title="Decision curve",
        x=Axis(
            label="Risk at which acting is worthwhile",
            low=0,
            high=top,
            references=(Mark(at=threshold, label="Threshold"),),
        ),
        y=Axis(label="Net benefit", low=round(-prevalence / 5, 5)),
        series=(benefit("This version", risks), *(each.model_copy(update={"draw": "guide"}) for each in guides)),
        note="The model helps where its line is above both others.",
    )


def _rate(events: Flags, cluster: Indexes) -> tuple[float, float, float]:
    """With Wilson's interval, on as many independent rows as would vary as much."""
    rate, n = float(events.mean()), len(events)
    variance = float((np.bincount(cluster, events - rate) ** 2).sum()) / n**2
    trials = len(set(cluster.tolist())) if rate in (0, 1) else 1 / max(1 / n, variance / (rate * (1 - rate)))
    interval = wilson(rate * trials, trials)
    return round(rate, 4), round(interval.low, 4), round(interval.high, 4)
