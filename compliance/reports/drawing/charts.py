"""The charts that pages call for, as inline SVG in points. Shape carries the meaning, so they read in greyscale."""

import math
from collections.abc import Sequence

from markupsafe import Markup

from compliance.gate.wording import figure, limit_text
from compliance.reports.drawing.plots import lines, scatter
from compliance.reports.drawing.severities import severity_curves as severity_curves
from compliance.reports.drawing.svg import (
    GREY,
    INK,
    MID,
    RULE,
    SHADE,
    Scale,
    dot,
    line,
    path,
    round_ticks,
    svg,
    tag,
    text,
    tick_label,
)
from compliance.statistics import Interval
from evidence.records.exhibits import Curve, Lines, Scatter
from evidence.records.metrics import Estimate, Metric

TREND_LIMIT = 24

_DIGIT = 4.1  # its width in points
_QUARTERS = (0, 0.25, 0.5, 0.75, 1)


def plot(exhibit: Curve | Lines | Scatter) -> Markup:
    if isinstance(exhibit, Curve):
        return curve(exhibit)
    return lines(exhibit) if isinstance(exhibit, Lines) else scatter(exhibit)


def _ends(estimate: Estimate) -> list[float]:
    return [end for end in (estimate.low, estimate.value, estimate.high) if end is not None]


def against_limit(
    estimate: Estimate, limit: float, metric: Metric, *, relative: bool, beside: Sequence[Estimate] = ()
) -> Markup:
    """An interval against its limit, with the side that fails shaded. It shares its scale with those `beside` it."""
    width, middle = 168, 9
    low, high = metric.bounds
    bounds, metric = ((low - high, high - low), metric) if relative else ((low, high), metric.facing(limit))
    ticks = round_ticks(
        [*(end for each in (estimate, *beside) for end in _ends(each)), limit, *([0] if relative else [])], bounds
    )
    x = Scale(ticks[0], ticks[-1], 10, width - 10)
    left, right = (x.start, x(limit)) if metric.better == "higher" else (x(limit), x.end)
    parts = [
        tag("rect", x=left, y=2, width=round(right - left, 2), height=14, fill=SHADE),
        line(x.start, 16, x.end, 16, RULE),
        line(x(limit), 0.5, x(limit), 17.5, width=0.8, stroke_dasharray="2 1.2"),
        text(x(limit), 24.5, limit_text(limit + 0.0), colour=INK, font_weight=600),
    ]
    written = {x(limit): limit_text(limit + 0.0)}
    for tick in ticks:
        parts.append(line(x(tick), 16, x(tick), 18, RULE))
        label = tick_label(tick)
        if all(abs(x(tick) - at) > _DIGIT * len(label + other) / 2 + 3 for at, other in written.items()):
            written[x(tick)] = label
            parts.append(text(x(tick), 24.5, label))
    if estimate.low is not None and estimate.high is not None:
        parts.append(line(x(estimate.low), middle, x(estimate.high), middle, width=1.5))
        parts += [line(x(end), middle - 3, x(end), middle + 3, width=1) for end in (estimate.low, estimate.high)]
    if estimate.value is not None:
        parts.append(dot(x(estimate.value), middle, 2.4))
    return svg(width, 26, parts, f"{figure(estimate, signed=relative)}, against a limit of {limit_text(limit)}")


def trend(
    points: Sequence[tuple[str, Estimate, bool]], limits: Sequence[float], metric: Metric, axis: str = "Version"
) -> Markup:
    """One metric over the audits, as (version, estimate, whether the version passed)."""
    width, height, points = 238, 100, points[-TREND_LIMIT:]
    values = [end for _, estimate, _ in points for end in _ends(estimate)] + list(limits)
    ticks = round_ticks(values or [metric.minimum or 0, metric.maximum or 1], metric.bounds)
    x, y = Scale(-0.5, len(points) - 0.5, 26, width - 2), Scale(ticks[0], ticks[-1], height - 22, 5)
    parts = []
    for limit in limits:
        top, bottom = (y(limit), y.start) if metric.facing(limit).better == "higher" else (y.end, y(limit))
        parts.append(tag("rect", x=x.start, y=top, width=x.end - x.start, height=round(bottom - top, 2), fill=SHADE))
    for tick in ticks:
        parts += [line(x.start, y(tick), x.end, y(tick), RULE, 0.3), text(22, y(tick) + 2.3, tick_label(tick), "end")]
    for limit in limits:
        parts.append(line(x.start, y(limit), x.end, y(limit), width=0.8, stroke_dasharray="2 1.2"))
    drawn = [(x(n), y(estimate.value)) for n, (_, estimate, _) in enumerate(points) if estimate.value is not None]
    parts.append(path(drawn, GREY, 0.5))
    letters = max(len(version[:8]) for version, _, _ in points)
    every = math.ceil((letters * 4 + 4) * len(points) / (x.end - x.start))
    for n, (version, estimate, passed) in enumerate(points):
        if (len(points) - 1 - n) % every == 0:
            parts.append(text(x(n), height - 12, version if len(version) <= 8 else version[:7] + "…"))
        if estimate.low is not None and estimate.high is not None:
            parts.append(line(x(n), y(estimate.low), x(n), y(estimate.high), width=1.1))
        if estimate.value is not None:
            parts.append(dot(x(n), y(estimate.value), fill=INK if passed else "white"))
    parts.append(text((x.start + x.end) / 2, height - 2, axis))
    told = "; ".join(f"{version}: {figure(estimate)}" for version, estimate, _ in points)
    return svg(width, height, parts, f"{metric.title} by {axis.lower()}. {told}")


def curve(exhibit: Curve) -> Markup:
    width, height = 238, 150
    x, y = Scale(0, 1, 34, width - 14), Scale(0, 1, height - 24, 5)
    parts = [line(x(0), y(0), x(1), y(1), GREY, 0.5, stroke_dasharray="2 1.5")]
    for tick in _QUARTERS:
        parts += [line(x(0), y(tick), x(1), y(tick), RULE, 0.3), line(x(tick), y(0), x(tick), y(1), RULE, 0.3)]
        parts += [text(x(tick), y(0) + 10, tick_label(tick)), text(x(0) - 5, y(tick) + 2.3, tick_label(tick), "end")]
    parts.append(path([(x(a), y(b)) for a, b in exhibit.points], INK, 1.1))
    parts += [dot(x(a), y(b), 2.2) for a, b in exhibit.marks]
    parts.append(text(x(0.5), height - 3, exhibit.x_label))
    parts.append(tag("g", [text(0, 0, exhibit.y_label)], transform=f"translate(7 {y(0.5)}) rotate(-90)"))
    return svg(width, height, parts, f"{exhibit.title}: {exhibit.y_label} against {exhibit.x_label}.")


def rate_bars(rates: Sequence[Interval | None]) -> Markup:
    """One or two rates from 0 to 1 with their intervals: the first filled, and its control hollow."""
    width, pitch = 176, 8.5
    x, height = Scale(0, 1, 2, width - 8), pitch * len(rates) + 2
    parts = [line(x(tick), 0, x(tick), height, RULE, 0.3) for tick in _QUARTERS]
    for n, rate in enumerate(rates):
        if rate:
            top = 2 + n * pitch
            box = {"x": x(0), "y": top, "width": round(x(rate.value) - x(0), 2), "height": 6}
            parts.append(tag("rect", **box, fill="white" if n else MID, stroke=GREY, stroke_width=0.5))
            parts.append(line(x(rate.low), top + 3, x(rate.high), top + 3, width=0.7))
            parts += [line(x(end), top + 1.2, x(end), top + 4.8, width=0.7) for end in (rate.low, rate.high)]
    return svg(width, height, parts)


def rate_axis() -> Markup:
    x = Scale(0, 1, 2, 168)
    return svg(176, 8, [text(x(tick), 6.5, f"{tick:.0%}", "middle" if tick else "start") for tick in _QUARTERS])
