"""Survival: the risk of an event by a horizon, judged on follow-up that may end before it."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evidence.curves import kaplan_meier
from evidence.errors import InputError
from evidence.intervals import wilson
from evidence.records import synthetic
from evidence.records.column_names import fold
from evidence.records.data_spec import LARGEST_NUMBER, DataSpec, Label, Labels
from evidence.records.exhibits import Axis, Lines, Series
from evidence.records.labels import label_key
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.records.synthetic import Draw, RowModel, SyntheticModel
from evidence.tasks.base import (
    CaseClass,
    Columns,
    Flags,
    Floats,
    Indexes,
    Output,
    Outputs,
    Task,
    in_other_units,
    metric,
    share_of,
)
from evidence.tasks.mistakes import Mistake

_MOST_GROUPS, _MOST_TIMES = 4, 10
_GOLDEN = (math.sqrt(5) - 1) / 2


class SurvivalSpec(DataSpec):
    """A plan's `data` for the task `survival`."""

    task: Literal["survival"]
    positive: Label = "1"
    """The label of a row whose time is that of the event."""
    negative: Labels | None = None
    """The labels of censored rows. Beside a `positive` of 1, only 0 unless this says otherwise."""
    time: str
    """The column with the time from the prediction to the event, or else to the end of follow-up."""
    horizon: float = Field(gt=0, le=LARGEST_NUMBER)
    unit: str | None = Field(default=None, min_length=1, max_length=20)
    """That of the times and the horizon. Nothing is converted."""

    @property
    def reference_columns(self) -> tuple[str, ...]:
        return self.label, self.time

    @model_validator(mode="after")
    def _event_is_unambiguous(self) -> Self:
        if fold(self.label) == fold(self.time):
            raise ValueError("the `label` column is also the `time` column. Name one for the event and one for when.")
        if label_key(self.positive) in map(label_key, self.negative or ()):
            raise ValueError("the `positive` label is also under `negative`. Give it one meaning.")
        return self


class Survival(Task[SurvivalSpec]):
    """A case's target is its event, its time and the rank of that. Only the event and the rank reach the vault."""

    Settings = SurvivalSpec
    METHOD = (
        "Each row of the plan's test data has a predicted risk of the event by the horizon, and a time to the event or "
        "to censoring. An event at the horizon counts as by it, and a row censored at a time was free of the event "
        "through that time. Tied risks count half, and two events at one time are not compared. All figures but "
        "Harrell's index weight rows by the inverse probability of not being censored, which is estimated by Kaplan "
        "and Meier's method, in each subgroup apart. That assumes that censoring says nothing of the risk. A competing "
        "event that is recorded as censoring makes the observed risk too high. Confidence intervals count a patient's "
        "rows together. The figures hold for patients like those in the test data, and take the outcomes as true."
    )

    def targets(self, columns: Columns) -> Floats:
        spec = self.spec
        # Some tables write 1 for censored and 2 for the event.
        event = columns.flags(spec.label, [spec.positive], spec.negative or (["0"] if spec.positive == "1" else None))
        return self.ranked(event, columns.numbers(spec.time, signed=False))

    def ranked(self, event: Flags, time: Floats) -> Floats:
        """As coarse as the metrics allow: all who are censored between two events, or it and the horizon, tie."""
        events_so_far = np.searchsorted(np.unique(time[event]), time, "right")
        rank = 2 * (events_so_far + self._outlasted(event, time)) - event
        return np.column_stack([event, time, rank])

    def outputs(self) -> list[Output]:
        return [Output("score", ("risk", "probability", "predicted_risk"), probability=True)]

    def slots(self, case: Slot, target: list[float]) -> list[Slot]:
        event, time, rank = target
        truth = False if self._outlasted(bool(event), time) else bool(event) or None
        return [case.model_copy(update={"truth": truth, "target": (rank, event)})]

    def observe(self, case: Slot, target: list[float], prediction: Mapping[str, float]) -> list[Observation]:
        return [slot.seen(value=prediction["score"]) for slot in self.slots(case, target)]

    def precedence(self, targets: Floats) -> Floats:
        """Longer follow-up replaces shorter, and the event replaces any."""
        return np.where(targets[:, 0] == 1, np.inf, targets[:, 1])

    def metrics(self) -> list[Metric]:
        of_events, horizon = partial(metric, unit="events"), self._horizon
        return [
            of_events(
                "c_index",
                "Concordance (Harrell's C)",
                "Among pairs whose order of events is known, over all follow-up, how often the earlier has the higher "
                "risk. Guessing gives 0.5.",
                better="higher",
                estimator="survival.harrell",
            ),
            of_events(
                "c_index_ipcw",
                "Concordance (Uno's C)",
                f"Concordance for the events by {horizon}, weighted so that it does not vary with censoring.",
                better="higher",
                estimator="survival.uno",
            ),
            of_events(
                "auroc",
                "AUROC at the horizon",
                f"How often a case with the event by {horizon} gets a higher risk than one without.",
                better="higher",
                estimator="survival.auroc",
            ),
            of_events(
                "brier",
                "Brier score at the horizon",
                f"The mean squared error of the risks of an event by {horizon}.",
                better="lower",
                estimator="survival.brier",
            ),
            of_events(
                "observed_over_expected",
                "Observed over expected",
                f"The Kaplan-Meier risk by {horizon}, over the mean risk given. Above 1 the risks are too low.",
                better="lower",
                estimator="survival.observed_over_expected",
                maximum=None,
                target=1,
            ),
        ]

    def plots(self, targets: Floats, outputs: Outputs, cluster: Indexes) -> Iterator[Lines]:
        """Both have the same groups, as two ways of grouping would give their small overlaps away."""
        risks, event, time = outputs["score"], targets[:, 0] == 1, targets[:, 1]
        outlasted = self._outlasted(event, time)
        if not (groups := _risk_groups(risks, [event & ~outlasted, outlasted], cluster)):
            return
        curves = [self._curve(event[among], time[among], cluster[among]) for among in groups]
        given = [float(risks[among].mean()) for among in groups]
        yield Lines(
            title="Kaplan-Meier by risk group",
            x=Axis(label=f"Time in {self.spec.unit}" if self.spec.unit else "Time", low=0, high=self.spec.horizon),
            y=Axis(label="Share without the event", high=1),
            series=tuple(
                Series(name=f"Mean risk {risk:.2g}", points=curve, draw="both")
                for risk, curve in zip(given, curves, strict=True)
            ),
            note=f"Read at fixed times only, with the events of {SMALLEST_COUNT} or more patients between two dots.",
        )
        bars = tuple(
            (round(risk, 3), *_rough_interval(1 - curve[-1][1], outlasted[among], cluster[among]))
            for risk, curve, among in zip(given, curves, groups, strict=True)
        )
        points = tuple((risk, round(1 - curve[-1][1], 3)) for (risk, _, _), curve in zip(bars, curves, strict=True))
        top = min(1.0, math.ceil(max(map(max, bars)) * 10 + 1e-9) / 10)
        yield Lines(
            title=f"Calibration at {self._horizon}",
            x=Axis(label="Risk given", low=0, high=top),
            y=Axis(label="Kaplan-Meier risk", low=0, high=top),
            series=(
                Series(name="This version", points=points, band=bars, draw="both"),
                Series(name="Ideal", points=((0, 0), (top, top)), draw="guide"),
            ),
            note="For the same risk groups, with 95% intervals.",
        )

    def mistakes(self, targets: Floats, outputs: Outputs) -> Iterator[Mistake]:
        (event, time, _), risks = targets.T, outputs["score"]
        outlasted, middle = self._outlasted(event, time), np.median(risks)

        def words(case: int) -> str:
            ending = "The event came at" if event[case] else "Followed without the event until"
            return f"A risk of {risks[case]:.3g}. {ending} {time[case]:g} {self.spec.unit or ''}".strip() + "."

        yield Mistake("Events among the lower risks", (event > 0) & ~outlasted & (risks < middle), -risks, words)
        yield Mistake("Higher risks with no event by the horizon", outlasted & (risks > middle), risks, words)

    def trivial_baselines(self, targets: Floats) -> dict[str, dict[str, float]]:
        event, time, rank = targets.T
        free = kaplan_meier(rank.astype(np.intp), (event == 1) & (time <= self.spec.horizon))[-1]
        values = dict.fromkeys(("c_index", "c_index_ipcw", "auroc"), 0.5)
        values |= {"brier": float(free * (1 - free)), "observed_over_expected": 1.0}
        return {"a model that gives everybody the same risk": {f"performance.{k}": v for k, v in values.items()}}

    def synthetic_models(self) -> list[RowModel]:
        own = "the test set's own outcomes"
        return [
            SyntheticModel(f"calibrated risks, on {own}", (0.7, 0.02, 0.98), _calibrated, "cases"),
            SyntheticModel(f"normal scores, on {own}", (0.7, -1, 1), _ranking, "cases"),
            SyntheticModel("risks that all err one way", (0, 4, -4), _miscalibrated, "cases"),
        ]

    def completed(self, targets: Callable[[], Floats]) -> SurvivalSpec:
        """Refuses a horizon that the follow-up says too little about."""
        event, time, _ = targets().T
        outlasted, place = self._outlasted(event == 1, time), "the plan's `data.horizon`"
        if outlasted.sum() < SMALLEST_COUNT:
            cause = f"fewer than {SMALLEST_COUNT} cases were followed up to {self._horizon} without the event"
            raise InputError(place, cause, f"Choose an earlier horizon, in the unit of `{self.spec.time}`.")
        if event[~outlasted].sum() < SMALLEST_COUNT:
            cause = f"fewer than {SMALLEST_COUNT} cases had the event by {self._horizon}"
            raise InputError(place, cause, f"Choose a later horizon, in the unit of `{self.spec.time}`.")
        return self.spec

    def changed_key(self, then: SurvivalSpec, labels: object) -> str | None:
        return "horizon" if then.horizon != self.spec.horizon or in_other_units(then.unit, self.spec.unit) else None

    def classes(self, targets: Floats) -> list[CaseClass]:
        event = targets[:, 0] > 0
        return [CaseClass(f"Event by {self._horizon}", event & ~self._outlasted(event, targets[:, 1]))]

    def outcomes(self, targets: Floats) -> dict[str, str]:
        """No figure counts them, so it is enough not to print a small number."""
        event = targets[:, 0] > 0
        return {"Censored before then": share_of(~event & ~self._outlasted(event, targets[:, 1]))}

    def facts(self) -> dict[str, str]:
        spec = self.spec
        found = {"Event": f"{spec.label} = {spec.positive}, timed by {spec.time}", "Horizon": self._horizon}
        return found | {"Counted as censored": ", ".join(spec.negative)} if spec.negative else found

    @property
    def _horizon(self) -> str:
        return f"{self.spec.horizon:g} {self.spec.unit}" if self.spec.unit else f"time {self.spec.horizon:g}"

    def _outlasted(self, event: Any, time: Any) -> Any:
        """Whether a case is known to have been free of the event through the horizon."""
        return (time > self.spec.horizon) | ((time == self.spec.horizon) & (event == 0))

    def _curve(self, event: Flags, time: Floats, cluster: Indexes) -> tuple[tuple[float, float], ...]:
        """At those tenths of the horizon that have enough events since the last, and still to come."""
        times, rank = np.unique(time, return_inverse=True)
        free, horizon = np.append(1.0, kaplan_meier(rank, event)), self.spec.horizon
        kept = [-1.0]
        for at in np.linspace(0, horizon, _MOST_TIMES + 1)[1:-1].tolist():
            spans = (kept[-1], at), (at, horizon)
            if all(_enough(cluster[event & (time > start) & (time <= end)]) for start, end in spans):
                kept.append(at)
        read = ((max(at, 0.0), free[np.searchsorted(times, at, "right")]) for at in (*kept, horizon))
        return tuple((float(f"{at:.6g}"), round(float(share), 3)) for at, share in read)


def _enough(cluster: Indexes) -> bool:
    return len(np.unique(cluster)) >= SMALLEST_COUNT


def _risk_groups(risks: Floats, outcomes: list[Flags], cluster: Indexes) -> list[Flags]:
    """Quarters by risk, each joined to the next until it and the rest have enough patients with each outcome."""
    quarter = np.searchsorted(np.quantile(risks, np.linspace(0, 1, _MOST_GROUPS + 1)[1:-1]), risks)
    groups, rest = [], np.ones(len(risks), bool)

    def can_be_shown(among: Flags) -> bool:
        return all(_enough(cluster[among & outcome]) for outcome in outcomes)

    for last in range(_MOST_GROUPS):
        if can_be_shown(group := rest & (quarter <= last)) and can_be_shown(quarter > last):
            groups.append(group)
            rest = quarter > last
    return [*groups, rest] if can_be_shown(rest) else []


def _rough_interval(risk: float, outlasted: Flags, cluster: Indexes) -> tuple[float, float]:
    """Wilson's, on Peto's effective sample size: the patients still followed, over the share without the event."""
    trials = min(len(np.unique(cluster[outlasted])) / max(1 - risk, 1e-3), len(np.unique(cluster)))
    interval = wilson(risk * trials, trials)
    return round(interval.low, 3), round(interval.high, 3)


def _times(draw: Draw) -> tuple[Floats, float]:
    """The normal score of each case's time to the event, and that of the horizon."""
    from scipy.special import ndtri  # slow to import, and only the power analysis needs it

    rank, event = draw.target[:, 0].astype(np.intp), draw.target[:, 1] == 1
    free = np.append(1.0, kaplan_meier(rank, event))
    # The censored cases' events are spread evenly over what time is left, and alike for both versions.
    left = np.where(event, (free[rank] + free[rank + 1]) / 2, free[rank] * ((np.arange(len(rank)) + 1) * _GOLDEN % 1))
    at_horizon = free[rank[draw.truth].max(initial=-1) + 1]
    time, horizon = (-ndtri(np.clip(each, 1e-6, 1 - 1e-6)) for each in (left, at_horizon))
    return time, float(horizon)


def _risks(time: Floats, horizon: float, noise: Floats, correlation: float) -> Floats:
    """The true risks, given a normal marker with this correlation to the time."""
    from scipy.special import ndtr

    rest = math.sqrt(1 - correlation**2)
    return np.asarray(ndtr((horizon - correlation * (correlation * time + rest * noise)) / rest))


def _calibrated(draw: Draw, correlation: float) -> synthetic.Columns:
    return {"value": _risks(*_times(draw), draw.normal, correlation)}


def _ranking(draw: Draw, correlation: float) -> synthetic.Columns:
    return {"value": 1 / (1 + np.exp(correlation * _times(draw)[0] + math.sqrt(1 - correlation**2) * draw.normal))}


def _miscalibrated(draw: Draw, shift: float) -> synthetic.Columns:
    """The outcomes are drawn again, since most of the chance in a ratio to the observed risk is theirs."""
    (time, horizon), (rank, event) = _times(draw), draw.target.T
    lost = (event == 0) & (rank <= rank[draw.truth].max(initial=-1) + 1)
    # Two versions' uniform noise differs by a turn of the circle, which this undoes.
    drawn = np.lexsort((time, event))[((draw.uniform - draw.uniform[0]) % 1 * len(time)).astype(np.intp) % len(time)]
    risks = _risks(time[drawn], horizon, draw.normal, 0.7) ** math.exp(shift)
    return {"value": risks, "target": draw.target[drawn], "truth": np.where(lost, np.array(None), draw.truth)[drawn]}
