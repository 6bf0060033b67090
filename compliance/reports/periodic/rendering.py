"""Drawing a periodic report as PDF/A-3b, in the dossier's style."""

from collections import Counter
from datetime import date

from compliance.records import clocks
from compliance.reports.drawing.pdf import Attached, draw, templates
from compliance.reports.periodic.report import ATTACHMENT, Report, Trend
from evidence.records.exhibits import Axis, Lines, Mark, Series

ROWS = 200
"""The most that a table shows. The attachment has all."""


def render_report(report: Report) -> bytes:
    data = Attached(ATTACHMENT, "The report as data", report.model_dump_json(indent=1).encode())
    return draw(to_html(report), report.issued_at, data)


def to_html(report: Report) -> str:
    template = templates().get_template("periodic/report.html")
    return template.render(r=report, most=ROWS, clocks=clocks, tally=_tally, trends=list(map(_chart, report.trends)))


def _tally(verdicts: list[str]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in Counter(verdicts).most_common())


def _chart(trend: Trend) -> Lines:
    points = [(day.toordinal(), estimate) for day, estimate in trend.points]
    first, last = points[0][0], points[-1][0]
    margin = max(1, (last - first) * 0.08)
    ticks = {round(first + (last - first) * n / 3) for n in range(4)}
    return Lines(
        title=f"{trend.title}, version {trend.version}",
        x=Axis(
            label="Last day of the window",
            low=first - margin,
            high=last + margin,
            ticks=tuple(Mark(at=day, label=f"{date.fromordinal(day):%d %b %y}".lstrip("0")) for day in sorted(ticks)),
        ),
        y=Axis(label=trend.metric, references=tuple(Mark(at=limit, label="limit") for limit in trend.limits)),
        series=(
            Series(
                name=trend.title,
                points=tuple((day, each.value) for day, each in points),
                band=tuple((day, e.low, e.high) for day, e in points if e.low is not None and e.high is not None),
                draw="dots" if len(points) == 1 else "both" if len(points) <= 30 else "line",
            ),
        ),
    )
