"""The metrics of the `performance` audit."""

from collections.abc import Iterator
from functools import partial

from evidence.records.metrics import Given, Metric
from flows.audits.performance import stays
from flows.audits.performance.settings import Repeated, Settings

TEST = "test"


def metrics(settings: Settings) -> list[Metric]:
    return [
        *_of_rows(),
        *_of_calibration(settings.net_benefit_at),
        *(_of_stays(settings.repeated) if settings.repeated else ()),
        *(gap for column in settings.gaps or () for gap in _gaps(column, settings.gap_min_cases)),
    ]


def _metric(name: str, title: str, meaning: str, **how: object) -> Metric:
    named = {"name": f"performance.{name}", "title": title, "meaning": meaning}
    return Metric.model_validate({**named, "conditions": (TEST,), "unit": "cases", **how})


def _of_rows() -> list[Metric]:
    share = partial(_metric, better="higher", estimator="proportion.v2")
    return [
        _metric(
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
        _metric("brier", "Brier score", "The mean squared error of the risks.", better="lower", estimator="brier.v2"),
        _metric(
            "ece",
            "Calibration error",
            "The mean gap between the risk given and the rate observed.",
            better="lower",
            estimator="ece.v2",
        ),
    ]


def _of_calibration(threshold: float | None) -> Iterator[Metric]:
    unbounded = partial(_metric, better="lower", minimum=None, maximum=None)
    meaning = "Below 1 the risks are too extreme, and above 1 too timid."
    yield unbounded("calibration_slope", "Calibration slope", meaning, estimator="calibration.slope.v2", target=1)
    meaning = "In log odds. Below 0 the risks are too high on the whole, and above 0 too low."
    yield unbounded(
        "calibration_intercept", "Calibration intercept", meaning, estimator="calibration.intercept.v2", target=0
    )
    if threshold:
        odds = threshold / (1 - threshold)
        yield _metric(
            "net_benefit",
            "Net benefit",
            f"For each case, the positives flagged less {odds:.3g} times the negatives flagged, which is the trade "
            f"that a risk of {threshold:g} stands for. Flagging nobody gives 0.",
            better="higher",
            estimator="net_benefit.v2",
            minimum=-odds,
            parameters={"threshold": threshold},
        )


def _of_stays(repeated: Repeated) -> Iterator[Metric]:
    of_events = partial(_metric, better="higher", conditions=(stays.EVENT,))
    yield of_events(
        "stay_sensitivity",
        "Sensitivity by stay",
        f"The share of events with an alert in the {repeated.window:g} hours before.",
        estimator="proportion.v2",
        failures=("missed",),
        unit="events",
    )
    yield of_events(
        "lead_time",
        "Lead time in hours",
        "The mean time from the first alert in the window to the event, for the events that were caught.",
        estimator="lead_time.v2",
        maximum=repeated.window,
        unit="caught events",
    )
    yield _metric(
        "false_alerts",
        "False alerts for each 100 patient-days",
        f"Alerts that no event followed within {repeated.window:g} hours.",
        better="lower",
        estimator="alert_rate.v2",
        conditions=(stays.ALERTS, stays.MOST_ALERTS, stays.DAYS),
        maximum=None,
        unit="stays",
    )


def _gaps(column: str, smallest: int) -> Iterator[Metric]:
    kinds: tuple[tuple[str, str, str, dict[str, object]], ...] = (
        ("auroc", "AUROC", "of each class", {"estimator": "gap.auroc.v2"}),
        ("sensitivity", "sensitivity", "positive patients", {"truth": True, "failures": ("cleared",)}),
        ("specificity", "specificity", "negative patients", {"truth": False, "failures": ("flagged",)}),
    )
    for name, title, cases, how in kinds:
        yield _metric(
            f"{name}_gap.{column}",
            f"Gap in {title} by {column}",
            f"Best less worst, of groups with {smallest} {cases}.",
            **{"estimator": "gap.proportion.v2", **how},
            better="lower",
            across=column,
            by_group=False,
            parameters={"smallest": smallest},
            unit="groups",
        )
