"""A monitoring audit's charts and tables, drawn from its counted cells, with every figure randomly rounded.

A past day or week is drawn again in many dossiers. It is rounded by a key of its own, which lasts for as long as its
rows do, or the rounding would average out.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from functools import cache

from compliance.estimators import sequential
from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.field import EVERYONE
from compliance.estimators.field_cases import is_of_cases
from compliance.gate import wording
from compliance.plan.monitoring import Monitoring, Period
from compliance.records.field_signals import by_input, cells
from compliance.records.withholding.limits import ALARM
from compliance.records.withholding.rounding import UNDER_TEN, Rounding
from evidence.data.scans.features import MEANINGS
from evidence.records.exhibits import Axis, Exhibit, Lines, Mark, Series, Table
from evidence.records.field_reasons import STAY_SENSITIVITY, UNSCORED
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate
from evidence.records.observations import Observation

_INPUTS, _WEEKS = 15, 13
_WEEKLY = (STAY_SENSITIVITY, "auroc", "sensitivity", "specificity", "ppv", "alert_rate")
_OF_ALL_ROWS = ("alert_rate", "unknown_outcomes")
"""The first of these that a feed has gives each week's number of rows."""

_OfWeek = Callable[[str], Rounding]


def pictures(
    measurement: Measurement,
    monitoring: Monitoring,
    window: Period,
    first_monday: date,
    sampling: Estimators,
    *,
    key: str,
    secret: str,
) -> Iterator[Exhibit]:
    """`key` is that of this audit's rounding, and `secret` is the same in every audit."""
    lasting = Rounding.of(secret, measurement.rows)
    daily = cells(measurement, "volume")[0].sums["daily"]
    days = [window.since + timedelta(n) for n in range(len(daily))]
    rows = [lasting.keyed(day.toordinal()).rows(count) for day, count in zip(days, daily, strict=True)]
    yield Lines(
        title="Volume",
        x=_calendar(days, "Day"),
        y=Axis(label="Rows", low=0),
        series=(Series(name="Rows", points=tuple(zip(map(date.toordinal, days), rows, strict=True))),),
        note=f"Rounded at random. A day with only a few patients’ rows is drawn at {UNDER_TEN}.",
    )

    @cache
    def of_week(monday: str) -> Rounding:
        # Any change rounds all of the week's figures anew, so that those which move do not show what it was.
        own = (row.sums for row in measurement.rows if row.item == monday)
        return lasting.keyed(monday, [sums.get("share", sums.get("value")) for sums in own])

    yield from _unscored(measurement, monitoring, key)
    yield from _sequential(measurement, monitoring, first_monday, of_week)
    yield from _weekly(measurement, monitoring, sampling, of_week)
    yield from _outputs(measurement, sampling.confidence, key)
    yield from _inputs(measurement, sampling.confidence, key)
    if monitoring.input and (
        watched := [row.item for row in cells(measurement, "missingness") if row.item in MEANINGS]
    ):
        yield Table(
            title="Inputs that vigil works out from each file",
            columns=("Input", "Meaning"),
            rows=tuple((name, MEANINGS[name]) for name in watched),
        )


def _calendar(days: list[date], label: str) -> Axis:
    ticks = days[::-1][:: len(days) // 5 + 1][::-1]
    marks = tuple(Mark(at=day.toordinal(), label=f"{day.day} {day:%b}") for day in ticks)
    return Axis(label=label, low=days[0].toordinal() - 1, high=days[-1].toordinal() + 1, ticks=marks)


def _unscored(measurement: Measurement, monitoring: Monitoring, key: str) -> Iterator[Exhibit]:
    unit, missed = ("stay", "Missed") if monitoring.repeated else ("case", "Against a pass")
    kinds = (
        ("A score in the window before it", "Caught or missed"),
        ("Scores only before the window", missed if monitoring.repeated else "A negative"),
        ("Scores only from the onset on", missed),
        ("No score, or a date far before them", "Against a pass"),
    )
    for row in cells(measurement, UNSCORED):
        counts = [Rounding(key).patients(count) for count in row.sums["events"]]
        yield Table(
            title="Events, by the scores that they had",
            columns=(f"The event's {unit} had", "Events", "Counts as"),
            rows=tuple(
                (kind, wording.about(count) if count else "0 to 19", counted)
                for (kind, counted), count in zip(kinds, counts, strict=True)
            ),
            note="Those that a score of the judged days could have warned of. Rounded at random.",
        )


def _sequential(
    measurement: Measurement, monitoring: Monitoring, first_monday: date, of_week: _OfWeek
) -> Iterator[Exhibit]:
    charts = cells(measurement, "cusum")
    known = (row.item for row in cells(measurement, "weekly specificity"))
    active = [(date.fromisoformat(monday) - first_monday).days // 7 for monday in known]
    if not (charts and active):
        return
    metric = next(each for each in measurement.metrics if each.name == "field.cusum")
    weeks = range(min(active), max(active) + 1)
    mondays = [first_monday + timedelta(7 * n) for n in weeks]
    every = sequential.paths(metric, charts)

    def rounded(chart: Observation) -> Iterator[float]:
        for week, monday in zip(weeks, mondays, strict=True):
            rounding, exact = of_week(monday.isoformat()).at(chart.item), float(every[chart.item][week])
            step = rounding.sequential_step(sum(chart.sums["trials"][: week + 1]) / chart.sums["repeats"][1])
            yield ALARM.beside(rounding.to(exact, step), exact, step)

    # A subgroup's chart moves with each of its few errors, and would be singled out by its first.
    paths = {
        each.item: list(rounded(each)) for each in charts if each.cluster == EVERYONE or every[each.item].max() >= 1
    }
    if highest := sorted(paths, key=lambda name: -max(paths[name]))[:4]:
        top = max(1.2, 1.1 * max(paths[highest[0]]))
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
            note=f"A subgroup is drawn once it has sounded. For all {len(charts)} charts together, the chance of a "
            f"false alarm in a year is at most {monitoring.false_alarms * 100:g}%.",
        )


def _weekly(
    measurement: Measurement, monitoring: Monitoring, sampling: Estimators, of_week: _OfWeek
) -> Iterator[Exhibit]:
    rows = {(row.item, row.condition): row for row in measurement.rows}
    if not (of_all := next((name for name in _OF_ALL_ROWS if cells(measurement, f"weekly {name}")), None)):
        return
    weeks = [row.item for row in cells(measurement, f"weekly {of_all}")]
    metrics = [each for each in measurement.metrics if (weeks[0], f"weekly {each.conditions[0]}") in rows]
    metrics = [each for each in metrics if each.conditions[0] in {*_WEEKLY, of_all} or is_of_cases(each)]

    def estimate(week: str, name: str) -> Estimate:
        metric = next(each for each in metrics if each.conditions[0] == name)
        row, rounding = rows[week, f"weekly {name}"], of_week(week).at(name)
        exact = BY_NAME[metric.estimator].estimate(metric, [row], "ignored", sampling)
        return (
            Estimate()
            if exact.value is None
            else rounding.estimate(exact, rounding.step_of(metric, [row], exact), metric.bounds)
        )

    def observed_over_expected(week: str) -> str:
        sums, rounding = row.sums if (row := rows.get((week, "weekly ece"))) else {}, of_week(week).at("ece")
        expected = sum(sums.get("risks", ()))
        step = rounding.step(expected / sums["repeats"][0]) if expected else None
        return wording.number(rounding.to(sum(sums["events"]) / expected, step)) if step else "–"

    found = {each.conditions[0]: {week: estimate(week, each.conditions[0]) for week in weeks} for each in metrics}
    days = {week: date.fromisoformat(week) for week in weeks}
    limited = {each.metric for each in monitoring.criteria}
    drawn = [each for each in metrics if sum(one.value is not None for one in found[each.conditions[0]].values()) > 1]
    drawn = [each for each in drawn if each.name != "field.unknown_outcomes"]
    for metric in sorted(drawn, key=lambda each: each.name not in limited)[:4]:
        own = {days[week].toordinal(): each for week, each in found[metric.conditions[0]].items()}
        band = tuple(
            (x, each.low, each.high) for x, each in own.items() if each.low is not None and each.high is not None
        )
        limits = [
            each.limit(metric.better) for each in monitoring.criteria if each.metric == metric.name and not each.each
        ]
        yield Lines(
            title=f"{metric.title} {'and' if metric.title.endswith((' by row', ' by stay')) else 'by'} week",
            x=_calendar(list(days.values()), "Week beginning"),
            y=Axis(
                label=metric.title,
                high=1 if metric.maximum == 1 and any(high >= 0.8 for *_, high in band) else None,
                references=tuple(Mark(at=limit, label="Limit") for limit in limits),
            ),
            series=(
                Series(
                    name=metric.title, points=tuple((x, each.value) for x, each in own.items()), band=band, draw="both"
                ),
            ),
        )

    def line(week: str) -> Iterator[str]:
        yield f"{days[week].day} {days[week]:%b %Y}"
        yield f"{n:,}" if (n := found[of_all][week].n) else "–"
        yield from ("–" if (value := each[week].value) is None else wording.number(value) for each in found.values())
        if monitoring.scores == "probability":
            yield observed_over_expected(week)

    titles = [each.title.replace("Positive predictive value", "PPV") for each in metrics]
    yield Table(
        title="By week",
        columns=(
            "Week beginning",
            "Rows",
            *titles,
            *(["Observed ÷ expected"] if monitoring.scores == "probability" else []),
        ),
        rows=tuple(tuple(line(week)) for week in weeks[-_WEEKS:]),
        note="A dash marks a week with too few such patients, or whose outcomes are not yet due. The first and last "
        "weeks may be partial. These figures use the known outcomes alone, and decide nothing.",
    )


def _outputs(measurement: Measurement, confidence: float, key: str) -> Iterator[Exhibit]:
    drift = {name: each for name, each in by_input(measurement, "score_drift", confidence, key).items() if each.n}
    if len(drift) > 1:
        yield Table(
            title="Outputs, by how far they have drifted",
            columns=("Output", "PSI", "Confidence interval"),
            rows=tuple(
                (name, wording.number(each.value or 0), f"{each.low:.2f} to {each.high:.2f}")
                for name, each in list(drift.items())[:_INPUTS]
            ),
        )


def _inputs(measurement: Measurement, confidence: float, key: str) -> Iterator[Exhibit]:
    drift = {name: each for name, each in by_input(measurement, "drift", confidence, key).items() if each.n}
    blanks = {row.item: row.sums for row in cells(measurement, "missingness")}
    unseen = {row.item: row.sums for name in ("new_categories", "out_of_range") for row in cells(measurement, name)}

    def share(sums: Mapping[str, tuple[float, ...]], side: str, *place: str) -> str:
        counts, rounding = sums[side], Rounding(key).at(side, *place)
        if side == "reference":  # the same rows every day
            return f"{counts[0] / sum(counts):.0%}"
        step = rounding.step(sum(counts) / sums["repeats"][1])
        return f"{rounding.to(counts[0] / sum(counts), step):.0%}" if step else "–"

    if drift:
        yield Table(
            title="Inputs, by how far they have drifted",
            columns=("Input", "PSI", "Confidence interval", "Blank before", "Blank now", "Unlike any before"),
            rows=tuple(
                (
                    *(name, wording.number(each.value or 0), f"{each.low:.2f} to {each.high:.2f}"),
                    *(share(blanks[name], side, name) for side in ("reference", "field")),
                    share(unseen[name], "field", name, "unseen"),
                )
                for name, each in list(drift.items())[:_INPUTS]
            ),
            note="The last column is the share of values in a new category or beyond the reference's range."
            + (f" The evidence bundle has all {len(drift):,} inputs." if len(drift) > _INPUTS else ""),
        )
