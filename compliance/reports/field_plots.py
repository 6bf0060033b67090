"""A field audit's charts and tables, drawn from its counted cells."""

from collections.abc import Iterator
from datetime import date, timedelta

from compliance.estimators import sequential
from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.gate import wording
from compliance.gate.results import SMALLEST_COUNT
from compliance.plan.monitoring import Monitoring, Period
from compliance.records.field_signals import by_input, cells
from evidence.records.exhibits import Axis, Exhibit, Lines, Mark, Series, Table
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate

_INPUTS, _WEEKS = 15, 13
_WEEKLY = ("auroc", "sensitivity", "specificity", "ppv", "alert_rate")


def pictures(
    measurement: Measurement, monitoring: Monitoring, window: Period, first_monday: date, sampling: Estimators
) -> Iterator[Exhibit]:
    daily = cells(measurement, "volume")[0].sums["daily"]
    days = [window.since + timedelta(n) for n in range(len(daily))]
    yield Lines(
        title="Volume",
        x=_calendar(days, "Day"),
        y=Axis(label="Rows", low=0),
        series=(Series(name="Rows", points=tuple(zip(map(date.toordinal, days), daily, strict=True))),),
    )
    yield from _sequential(measurement, monitoring, first_monday)
    yield from _weekly(measurement, monitoring, sampling)
    yield from _inputs(measurement, sampling.confidence)


def _calendar(days: list[date], label: str) -> Axis:
    ticks = days[::-1][:: len(days) // 5 + 1][::-1]
    marks = tuple(Mark(at=day.toordinal(), label=f"{day.day} {day:%b}") for day in ticks)
    return Axis(label=label, low=days[0].toordinal() - 1, high=days[-1].toordinal() + 1, ticks=marks)


def _sequential(measurement: Measurement, monitoring: Monitoring, first_monday: date) -> Iterator[Exhibit]:
    charts = cells(measurement, "cusum")
    active = [n for chart in charts for n, trials in enumerate(chart.sums["trials"]) if trials]
    if not active:
        return
    metric = next(each for each in measurement.metrics if each.name == "field.cusum")
    weeks = range(min(active), max(active) + 1)
    mondays = [first_monday + timedelta(7 * n) for n in weeks]
    every = sequential.paths(metric, charts)
    paths = {
        chart.item: every[chart.item][weeks]
        for chart in charts
        if sum(chart.sums["trials"]) / chart.sums["repeats"][1] >= SMALLEST_COUNT
    }
    if highest := sorted(paths, key=lambda name: -round(paths[name].max(), 9))[:3]:
        top = max(1.2, 1.1 * paths[highest[0]].max())
        yield Lines(
            title="Sequential test",
            x=_calendar(mondays, "Week beginning"),
            y=Axis(label="Evidence of more errors", low=0, high=top, references=(Mark(at=1, label="Alarm"),)),
            series=tuple(
                Series(
                    name=name, points=tuple(zip(map(date.toordinal, mondays), paths[name], strict=True)), draw="both"
                )
                for name in highest
            ),
            note=f"The highest of {len(charts)} charts. For all together, the chance of a false alarm in a year is "
            f"at most {monitoring.false_alarms * 100:g}%.",
        )


def _weekly(measurement: Measurement, monitoring: Monitoring, sampling: Estimators) -> Iterator[Exhibit]:
    rows = {(row.item, row.condition): row for row in measurement.rows if (row.people or 0) >= SMALLEST_COUNT}
    weeks = [row.item for row in cells(measurement, "weekly alert_rate")]
    metrics = [each for each in measurement.metrics if each.conditions[0] in _WEEKLY]
    if not weeks:
        return

    def estimate(week: str, name: str) -> Estimate:
        metric = next(each for each in metrics if each.conditions[0] == name)
        row = rows.get((week, f"weekly {name}"))
        found = BY_NAME[metric.estimator].estimate(metric, [row], "ignored", sampling) if row else Estimate()
        return found if (found.n or 0) >= SMALLEST_COUNT else Estimate()

    found = {each.conditions[0]: {week: estimate(week, each.conditions[0]) for week in weeks} for each in metrics}
    days = {week: date.fromisoformat(week) for week in weeks}
    limited = {each.metric for each in monitoring.criteria}
    drawn = [each for each in metrics if any(one.value is not None for one in found[each.conditions[0]].values())]
    for metric in sorted(drawn, key=lambda each: each.name not in limited)[:4]:
        own = {days[week].toordinal(): each for week, each in found[metric.conditions[0]].items()}
        band = tuple(
            (x, each.low, each.high) for x, each in own.items() if each.low is not None and each.high is not None
        )
        limits = [
            each.limit(metric.better) for each in monitoring.criteria if each.metric == metric.name and not each.each
        ]
        yield Lines(
            title=f"{metric.title} by week",
            x=_calendar(list(days.values()), "Week beginning"),
            y=Axis(label=metric.title, references=tuple(Mark(at=limit, label="Limit") for limit in limits)),
            series=(
                Series(
                    name=metric.title, points=tuple((x, each.value) for x, each in own.items()), band=band, draw="both"
                ),
            ),
        )

    def line(week: str) -> Iterator[str]:
        yield f"{days[week].day} {days[week]:%b %Y}"
        yield f"{n:,}" if (n := found["alert_rate"][week].n) else "–"
        yield from ("–" if (value := each[week].value) is None else wording.number(value) for each in found.values())
        if monitoring.scores == "probability":
            sums = row.sums if (row := rows.get((week, "weekly ece"))) else {}
            known, expected = sum(sums.get("rows", ())), sum(sums.get("risks", ()))
            yield wording.number(sum(sums["events"]) / expected) if known >= SMALLEST_COUNT and expected else "–"

    titles = ["PPV" if each.name == "field.ppv" else each.title for each in metrics]
    yield Table(
        title="By week",
        columns=(
            "Week beginning",
            "Rows",
            *titles,
            *(["Observed ÷ expected"] if monitoring.scores == "probability" else []),
        ),
        rows=tuple(tuple(line(week)) for week in weeks[-_WEEKS:]),
        note="A dash marks a week with fewer than 10 such cases, or whose outcomes are not yet due. The first and last "
        "weeks may be partial. These figures use the known outcomes alone, and decide nothing.",
    )


def _inputs(measurement: Measurement, confidence: float) -> Iterator[Exhibit]:
    drift = by_input(measurement, "drift", confidence)
    blanks = {row.item: row.sums for row in cells(measurement, "missingness")}
    unseen = {row.item: row.sums for name in ("new_categories", "out_of_range") for row in cells(measurement, name)}

    def share(counts: tuple[float, ...]) -> str:
        return f"{counts[0] / sum(counts):.0%}"

    if drift:
        yield Table(
            title="Inputs, by how far they have drifted",
            columns=("Input", "PSI", "Confidence interval", "Blank before", "Blank now", "Unlike any before"),
            rows=tuple(
                (
                    *(name, wording.number(each.value), f"{each.low:.2f} to {each.high:.2f}"),
                    *(share(blanks[name]["reference"]), share(blanks[name]["field"]), share(unseen[name]["field"])),
                )
                for name, each in list(drift.items())[:_INPUTS]
            ),
            note="The last column is the share of values in a new category or beyond the reference's range."
            + (f" The evidence bundle has all {len(drift):,} inputs." if len(drift) > _INPUTS else ""),
        )
