"""Charts as inline SVG, in points. Shape carries the meaning, so they read in greyscale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from compliance.statistics import Interval
from compliance.wording import limit_text
from evidence.exhibits import Curve
from evidence.metrics import Estimate, Metric

INK, GREY, MID, RULE, SHADE = "#16202b", "#56616e", "#9aa5b1", "#c9ced4", "#e3e6ea"
TREND_LIMIT = 24

_QUARTERS = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 2)


def _tag(name: str, content: str | Sequence[Markup] = "", /, **attributes: object) -> Markup:
    pairs = Markup("").join(
        Markup(' {}="{}"').format(key.replace("_", "-"), value) for key, value in attributes.items()
    )
    inner = content if isinstance(content, str) else Markup("").join(content)
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, inner)


def _svg(width: float, height: float, parts: Sequence[Markup]) -> Markup:
    size = {"width": f"{width}pt", "height": f"{height}pt", "viewBox": f"0 0 {width} {height}"}
    return _tag("svg", parts, xmlns="http://www.w3.org/2000/svg", **size)


def _line(x1: float, y1: float, x2: float, y2: float, colour: str = INK, width: float = 0.6, **more: object) -> Markup:
    return _tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_width=width, **more)


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = GREY, **more: object) -> Markup:
    return _tag("text", text, x=x, y=y, text_anchor=anchor, fill=colour, font_size=6.5, font_family="Dossier", **more)


def _dot(x: float, y: float, radius: float = 2.6, fill: str = INK) -> Markup:
    return _tag("circle", cx=x, cy=y, r=radius, fill=fill, stroke=INK, stroke_width=0.8)


def _ticks(values: Sequence[float], bounds: tuple[float, float]) -> list[float]:
    """Round numbers that enclose the values with some room, within the metric's range."""
    span = max(max(values) - min(values), bounds[1] / 25)
    low, high = max(bounds[0], min(values) - span / 8), min(bounds[1], max(values) + span / 8)
    magnitude = 10 ** math.floor(math.log10(span / 4))
    step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= span / 4)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(n * step, 10) for n in range(first, max(last, first + 1) + 1)]


def _label(value: float) -> str:
    return f"{value + 0.0:g}".replace("-", "−")


def _ends(estimate: Estimate) -> list[float]:
    return [end for end in (estimate.low, estimate.value, estimate.high) if end is not None]


def against_limit(
    estimate: Estimate, limit: float, metric: Metric, *, relative: bool, beside: Sequence[Estimate] = ()
) -> Markup:
    """An interval against its limit, with the side that fails shaded. It shares its scale with those `beside` it."""
    width, middle = 168, 9
    bounds = (-metric.maximum if relative else 0, metric.maximum)
    ticks = _ticks(
        [*(end for each in (estimate, *beside) for end in _ends(each)), limit, *([0] if relative else [])], bounds
    )
    x = _Scale(ticks[0], ticks[-1], 10, width - 10)
    left, right = (x.start, x(limit)) if metric.better == "higher" else (x(limit), x.end)
    parts = [
        _tag("rect", x=left, y=2, width=round(right - left, 2), height=14, fill=SHADE),
        _line(x.start, 16, x.end, 16, RULE),
        _line(x(limit), 0.5, x(limit), 17.5, width=0.8, stroke_dasharray="2 1.2"),
        _text(x(limit), 24.5, ("−" if limit < 0 else "") + limit_text(abs(limit)), colour=INK, font_weight=600),
    ]
    for tick in ticks:
        parts.append(_line(x(tick), 16, x(tick), 18, RULE))
        if abs(x(tick) - x(limit)) > 17:
            parts.append(_text(x(tick), 24.5, _label(tick)))
    if estimate.low is not None and estimate.high is not None:
        parts.append(_line(x(estimate.low), middle, x(estimate.high), middle, width=1.5))
        parts += [_line(x(end), middle - 3, x(end), middle + 3, width=1) for end in (estimate.low, estimate.high)]
    if estimate.value is not None:
        parts.append(_dot(x(estimate.value), middle, 2.4))
    return _svg(width, 26, parts)


def trend(points: Sequence[tuple[str, Estimate, bool]], limit: float | None, metric: Metric) -> Markup:
    """One metric over the audits, as (version, estimate, whether the version passed)."""
    width, height, points = 238, 100, points[-TREND_LIMIT:]
    values = [end for _, estimate, _ in points for end in _ends(estimate)] + ([] if limit is None else [limit])
    ticks = _ticks(values or [0, metric.maximum], (0, metric.maximum))
    x, y = _Scale(-0.5, len(points) - 0.5, 26, width - 2), _Scale(ticks[0], ticks[-1], height - 22, 5)
    parts = []
    if limit is not None:
        top, bottom = (y(limit), y.start) if metric.better == "higher" else (y.end, y(limit))
        parts.append(_tag("rect", x=x.start, y=top, width=x.end - x.start, height=round(bottom - top, 2), fill=SHADE))
    for tick in ticks:
        parts += [_line(x.start, y(tick), x.end, y(tick), RULE, 0.3), _text(22, y(tick) + 2.3, _label(tick), "end")]
    if limit is not None:
        parts.append(_line(x.start, y(limit), x.end, y(limit), width=0.8, stroke_dasharray="2 1.2"))
    drawn = [(x(n), y(estimate.value)) for n, (_, estimate, _) in enumerate(points) if estimate.value is not None]
    parts.append(_path(drawn, GREY, 0.5))
    letters = max(len(version[:8]) for version, _, _ in points)
    every = math.ceil((letters * 4 + 4) * len(points) / (x.end - x.start))
    for n, (version, estimate, passed) in enumerate(points):
        if (len(points) - 1 - n) % every == 0:
            parts.append(_text(x(n), height - 12, version if len(version) <= 8 else version[:7] + "…"))
        if estimate.low is not None and estimate.high is not None:
            parts.append(_line(x(n), y(estimate.low), x(n), y(estimate.high), width=1.1))
        if estimate.value is not None:
            parts.append(_dot(x(n), y(estimate.value), fill=INK if passed else "white"))
    return _svg(width, height, [*parts, _text((x.start + x.end) / 2, height - 2, "Version")])


def curve(exhibit: Curve) -> Markup:
    width, height = 238, 150
    x, y = _Scale(0, 1, 34, width - 14), _Scale(0, 1, height - 24, 5)
    parts = [_line(x(0), y(0), x(1), y(1), GREY, 0.5, stroke_dasharray="2 1.5")]
    for tick in _QUARTERS:
        parts += [_line(x(0), y(tick), x(1), y(tick), RULE, 0.3), _line(x(tick), y(0), x(tick), y(1), RULE, 0.3)]
        parts += [_text(x(tick), y(0) + 10, _label(tick)), _text(x(0) - 5, y(tick) + 2.3, _label(tick), "end")]
    parts.append(_path([(x(a), y(b)) for a, b in exhibit.points], INK, 1.1))
    parts += [_dot(x(a), y(b), 2.2) for a, b in exhibit.marks]
    parts.append(_text(x(0.5), height - 3, exhibit.x_label))
    parts.append(_tag("g", [_text(0, 0, exhibit.y_label)], transform=f"translate(7 {y(0.5)}) rotate(-90)"))
    return _svg(width, height, parts)


def rate_bars(rates: Sequence[Interval | None]) -> Markup:
    """One or two rates from 0 to 1 with their intervals: the first filled, and its control hollow."""
    width, pitch = 176, 8.5
    x, height = _Scale(0, 1, 2, width - 8), pitch * len(rates) + 2
    parts = [_line(x(tick), 0, x(tick), height, RULE, 0.3) for tick in _QUARTERS]
    for n, rate in enumerate(rates):
        if rate:
            top = 2 + n * pitch
            box = {"x": x(0), "y": top, "width": round(x(rate.value) - x(0), 2), "height": 6}
            parts.append(_tag("rect", **box, fill="white" if n else MID, stroke=GREY, stroke_width=0.5))
            parts.append(_line(x(rate.low), top + 3, x(rate.high), top + 3, width=0.7))
            parts += [_line(x(end), top + 1.2, x(end), top + 4.8, width=0.7) for end in (rate.low, rate.high)]
    return _svg(width, height, parts)


def rate_axis() -> Markup:
    x = _Scale(0, 1, 2, 168)
    return _svg(176, 8, [_text(x(tick), 6.5, f"{tick:.0%}", "middle" if tick else "start") for tick in _QUARTERS])


def _path(points: Sequence[tuple[float, float]], colour: str, width: float) -> Markup:
    if len(points) < 2:
        return Markup()
    line = " ".join(f"{a},{b}" for a, b in points)
    return _tag("polyline", points=line, fill="none", stroke=colour, stroke_width=width, stroke_linejoin="round")
