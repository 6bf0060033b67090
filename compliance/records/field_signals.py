"""What page one names beside the criteria, and which of it is news to the people who are alerted."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta

from compliance.estimators import field, sequential
from compliance.gate import wording
from compliance.gate.results import TOO_FEW, Assessment
from compliance.plan.monitoring import Monitoring, Period, Signal
from compliance.records.events import Decision
from compliance.records.field_waiting import DOUBTFUL, subject
from compliance.records.withholding.rounding import Rounding, patients_behind
from evidence.records import digest
from evidence.records.field_reasons import COUNTED
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate
from evidence.records.observations import Observation

NOTABLE = {"drift": 0.10, "missingness": 0.05, "new_categories": 0.05}
"""An input is named once its whole interval lies above this, or above the plan's own limit."""
OF_VERSION = "version"
"""Begins the key of a signal that the model behind the feed has changed, or may have."""
OF_SEQUENTIAL = "sequential"
OF_EARLIER_DAYS = "earlier days"
"""The key of a signal that the outcomes judged are not the latest. It names the stop rules that those leave open."""
_SOUNDED = {
    "sensitivity": "sensitivity has fallen",
    "specificity": "specificity has fallen",
    "missed cases": "among the untreated, missed cases have risen",
    "false alerts": "among the untreated, false alerts have risen",
}
"""By how a chart's name begins. The last two take the place of the others where the plan names a treatment."""


def cells(measurement: Measurement, condition: str) -> list[Observation]:
    return [row for row in measurement.rows if row.condition == condition and row.outcome == COUNTED]


def by_input(
    measurement: Measurement, condition: str, confidence: float, key: str, above: float = -1
) -> dict[str, Estimate]:
    """Rounded with the audit's key, and the largest first. Only inputs whose exact interval lies `above` this."""
    rows, figure = cells(measurement, condition), field.stability if condition.endswith("drift") else field.rise
    rounding, found = Rounding.of(key, measurement.rows).at(f"field.{condition}", None), {}
    for row in rows:
        if (interval := figure(row, confidence, len(rows))).low > above:
            exact = Estimate(value=interval.value, low=interval.low, high=interval.high, n=int(sum(row.sums["field"])))
            found[row.item] = rounding.estimate(exact, rounding.step(patients_behind([row], exact)), (0, math.inf))
    return dict(sorted(found.items(), key=lambda each: -(each[1].value or 0)))


def signals(
    measurement: Measurement, monitoring: Monitoring, window: Period, confidence: float, key: str = ""
) -> list[Signal]:
    return [*_updates(measurement, window), *alarms(measurement), *_inputs(measurement, monitoring, confidence, key)]


def of_earlier_days(latest: Assessment, titles: Mapping[str, str]) -> Signal:
    """For an audit that reports a failure on earlier days, in place of what it found on the latest."""
    unmet = [each.criterion for each in latest.rulings if each.criterion.decides and each.outcome != "pass"]
    text = "Outcomes that came late or were corrected fail on earlier days, so those are reported."
    if unmet:
        named = sorted({wording.in_sentence(titles[each.metric]) for each in unmet})
        text += f" Not shown to be met on the latest: {wording.listing(named)}."
    return Signal(key=OF_EARLIER_DAYS, names=tuple(each.metric for each in unmet if each.stops), text=text)


def _updates(measurement: Measurement, window: Period) -> Iterator[Signal]:
    for day, key, words in sorted(_changes(cells(measurement, "version"), window)):
        text = f"The model behind the feed has changed: {words} {day.day} {day:%B %Y}."
        yield Signal(key=key, text=text, alerts=True)
    for row in cells(measurement, "score step"):
        day = _day(row.sums["day"][0])
        text = (
            f"The scores stepped {row.item} on about {day.day} {day:%B %Y}. The feed names no version, so the model "
            "may have been changed: ask its vendor. A sudden change in its inputs or patients would look the same."
        )
        yield Signal(key=f"{OF_VERSION} step {row.item}", text=text, alerts=True)


def _changes(versions: Sequence[Observation], window: Period) -> Iterator[tuple[date, str, str]]:
    """For each version that served in the window, the first and the last time that it came."""
    for place, row in enumerate(versions):
        first, last = row.sums["days"]
        came = [(_day(day), f"its earlier version “{row.item}” was back by") for day in row.sums.get("returns", ())]
        if first > versions[0].sums["days"][0]:
            words = f"its version “{versions[place - 1].item}” was followed by “{row.item}”, first seen on"
            came.insert(0, (_day(first), words))
        if came and _day(last) >= window.since:
            # No day in this key: once its first spell is out of reach, a version's return looks like its arrival.
            yield came[0][0], f"version {row.item}", came[0][1]
            for day, words in came[1:][-1:]:
                yield day, f"version {row.item} {day}", words


def _day(number: float) -> date:
    return date(1970, 1, 1) + timedelta(number)


def alarms(measurement: Measurement) -> Iterator[Signal]:
    charts = cells(measurement, "cusum")
    metric = next((each for each in measurement.metrics if each.name == "field.cusum"), None)
    evidence = {name: path[-1] for name, path in sequential.paths(metric, charts).items()} if metric else {}
    sounding = sorted((name for name in evidence if evidence[name] >= 1), key=lambda name: -evidence[name])
    for figure, words in _SOUNDED.items():
        # What befalls everyone soon shows in each subgroup, and is one problem.
        if groups := [name.partition(" for ")[2] for name in sounding if name.startswith(figure)]:
            if field.EVERYONE in groups:
                groups = groups[: groups.index(field.EVERYONE) + 1]
            text = f"The sequential test has sounded: {words}, for {wording.listing(groups)}."
            yield Signal(key=f"{OF_SEQUENTIAL} {figure}", names=tuple(groups), text=text, alerts=True)


def _inputs(measurement: Measurement, monitoring: Monitoring, confidence: float, key: str) -> Iterator[Signal]:
    words = {
        "drift": ("Inputs whose values have drifted, on an index where over 0.25 is a large change", "{:.2f}"),
        "missingness": ("Inputs that are more often blank", "{:.0%} more of the rows"),
        "new_categories": ("Inputs with new categories", "{:.0%} of the rows"),
    }
    for condition, (lead, form) in words.items():
        limits = [each.at_most for each in monitoring.criteria if each.metric == f"field.{condition}"]
        limit = min([NOTABLE[condition], *(each for each in limits if each is not None)])
        if found := by_input(measurement, condition, confidence, key, limit):
            figures = [f"{name} ({form.format(each.value)})" if each.value else name for name, each in found.items()]
            yield Signal(
                key=f"field.{condition}", names=tuple(found), text=f"{lead}: {wording.listing(figures, most=5)}."
            )


def problems(assessment: Assessment, seen: Sequence[Signal]) -> set[str]:
    """What there is to tell. A failure takes in the doubt before it, so that easing off is no news."""
    found = {"invalid"} if assessment.invalid else set()
    named = {signal.key: signal.names for signal in seen}
    for ruling in assessment.rulings:
        if ruling.criterion.decides and ruling.outcome == "fail":
            failing = [each.group for each in ruling.comparisons if each.outcome == "fail"]
            found |= {
                f"{digest(ruling.criterion)} {who}" for who in [*failing, *named.get(ruling.criterion.metric, ())]
            }
            found.add(f"{DOUBTFUL} {subject(ruling.criterion)}")
    return found | {f"{each.key} {name}" for each in seen if each.alerts for name in each.names or ("",)}


def is_news(assessment: Assessment, seen: Sequence[Signal], window: Period, earlier: Sequence[Decision]) -> bool:
    """Whether any problem is unknown to the audit before, and to all others that ended within this window."""
    return bool(problems(assessment, seen) - known_problems(window, earlier))


def known_problems(window: Period, earlier: Sequence[Decision], then: Assessment | None = None) -> set[str]:
    """Those that are no news in this window. Any that `then` shows to be over are left out."""
    before = [(each.assessment, each.look) for each in earlier if each.look and each.look.window.until <= window.until]
    recent = [(found, look) for found, look in before if look.window.until >= window.since] or before[-1:]
    told: set[str] = set()
    for found, look in recent:
        told = {each for each in told if not _is_over(each, found)} | problems(found, look.signals)
    return {each for each in told if not (then and _is_over(each, then))}


def _is_over(problem: str, found: Assessment) -> bool:
    """Data came again, or a failure gave way to a whole interval within the limit. Noise does neither."""
    if problem == "invalid":
        return not found.invalid
    return any(
        problem.startswith(f"{digest(ruling.criterion)} ")
        for ruling in found.rulings
        if ruling.outcome == "pass" and ruling.criterion.judge_on == "interval"
        if (shown := found.metrics[ruling.criterion.metric]).low is not None or shown.reason == TOO_FEW
    )
