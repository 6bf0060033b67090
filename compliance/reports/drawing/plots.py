"""Behind `charts.plot`: the exhibits whose axes are fitted to their data. Series differ by more than colour."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, pairwise

from markupsafe import Markup

from compliance.fonts import printable
from compliance.reports.drawing.svg import GREY, INK, RULE, Scale, line, path, round_ticks, svg, tag, text, tick_label
from evidence.records.exhibits import Axis, Lines, Mark, Scatter, Series

_HEIGHT = 150
_LETTER = 3.6  # the mean width of one, in points

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class _Pen:
    colour: str
    dashes: str = "none"
    corners: int = 0
    """Of its marker; none make a circle."""
    filled: bool = True
    width: float = 1.1

    def stroke(self, points: Sequence[tuple[float, float]]) -> Markup:
        return path(points, self.colour, self.width, stroke_dasharray=self.dashes)

    def marker(self, x: float, y: float) -> Markup:
        paint = {"fill": self.colour if self.filled else "white", "stroke": self.colour, "stroke_width": 0.7}
        if not self.corners:
            return tag("circle", cx=x, cy=y, r=1.8, **paint)
        angles = (2 * math.pi * n / self.corners for n in range(self.corners))
        corners = " ".join(f"{x + 2.4 * math.sin(a):.2f},{y - 2.4 * math.cos(a):.2f}" for a in angles)
        return tag("polygon", points=corners, **paint)


_PENS = (
    _Pen(INK),
    _Pen("#1f63a8", "4 1.6", 4, filled=False),
    _Pen("#a8500f", "1.2 1.4", 3),
    _Pen("#17603a", "5 1.4 1.2 1.4", filled=False),
    _Pen("#7a3d8f", "8 2", 4),
    _Pen(GREY, "2.4 2.4", 3, filled=False),
)
_GUIDES = (_Pen(GREY, "2 1.5", width=0.6), _Pen(GREY, width=0.6), _Pen(GREY, "0.6 1.2", width=0.6))


class _Frame:
    """Two axes, fitted to the values."""

    def __init__(self, exhibit: Lines | Scatter, xs: Sequence[float], ys: Sequence[float]) -> None:
        self.exhibit, self.width = exhibit, 484 if exhibit.wide else 238
        *across, self.x_ticks = _fit(exhibit.x, xs, snug=isinstance(exhibit, Lines))
        *up, self.y_ticks = _fit(exhibit.y, ys)
        margin = 18 + _LETTER * max((len(_short(tick.label, 14)) for tick in self.y_ticks), default=0)
        self.x = Scale(across[0], across[1], max(34, margin), self.width - 14)
        self.y = Scale(up[0], up[1], _HEIGHT - 24, 5)

    def holds(self, x: float, y: float) -> bool:
        return self.x.low <= x <= self.x.high and self.y.low <= y <= self.y.high

    def at(self, x: float, y: float) -> tuple[float, float]:
        """The nearest place within the axes."""
        return self.x(min(max(x, self.x.low), self.x.high)), self.y(min(max(y, self.y.low), self.y.high))

    def clip(self, points: Sequence[tuple[float, float]]) -> Iterator[list[tuple[float, float]]]:
        """The stretches of a line that lie within the axes."""
        stretch: list[tuple[float, float]] = []
        for start, end in pairwise(points):
            enters, leaves = 0.0, 1.0
            for a, b, scale in zip(start, end, (self.x, self.y), strict=True):
                if a != b:
                    first, last = sorted((edge - a) / (b - a) for edge in (scale.low, scale.high))
                    enters, leaves = max(enters, first), min(leaves, last)
                elif not scale.low <= a <= scale.high:
                    leaves = -1
            if enters <= leaves:
                cuts = (leaves,) if stretch else (enters, leaves)
                stretch += [self.at(*(a + cut * (b - a) for a, b in zip(start, end, strict=True))) for cut in cuts]
            if leaves < 1 and stretch:
                yield stretch
                stretch = []
        yield stretch

    def draw(self, marks: Sequence[Markup], keys: Sequence[tuple[str, Markup]], summary: str) -> Markup:
        legend, left, top = [], self.x.start, _HEIGHT + 7
        for name, sample in keys:
            words = _short(name, 48)
            if left > self.x.start and left + 17 + _LETTER * len(words) > self.width:
                left, top = self.x.start, top + 9
            legend.append(tag("g", [sample, text(17, 2.3, words, "start")], transform=f"translate({left:.1f} {top})"))
            left += 24 + _LETTER * len(words)
        title, x, y = self.exhibit.title, self.exhibit.x.label, self.exhibit.y.label
        description = printable(f"{title}: {y} against {x}. {summary}")
        return svg(self.width, top + 7 if keys else _HEIGHT, [*self._axes(), *marks, *legend], description)

    def _axes(self) -> Iterator[Markup]:
        x, y, free = self.x, self.y, -math.inf
        for tick in self.y_ticks:
            yield line(x.start, y(tick.at), x.end, y(tick.at), RULE, 0.3)
            yield text(x.start - 5, y(tick.at) + 2.3, _short(tick.label, 14), "end")
        for tick in self.x_ticks:
            yield line(x(tick.at), y.start, x(tick.at), y.end, RULE, 0.3)
            half = _LETTER * len(words := _short(tick.label, 20)) / 2
            if (middle := min(x(tick.at), self.width - half)) - half >= free:
                yield text(middle, y.start + 10, words)
                free = middle + half + 4
        for mark in self.exhibit.y.references:
            if y.low <= mark.at <= y.high:
                yield line(x.start, y(mark.at), x.end, y(mark.at), stroke_dasharray="2 1.2")
                yield text(x.end - 2, max(y(mark.at) - 2.5, 6), _short(mark.label, 40), "end", INK)
        for mark in self.exhibit.x.references:
            if x.low <= mark.at <= x.high:
                yield line(x(mark.at), y.start, x(mark.at), y.end, stroke_dasharray="2 1.2")
                side, anchor = (2.5, "start") if x(mark.at) < (x.start + x.end) / 2 else (-2.5, "end")
                yield text(x(mark.at) + side, y.end + 7, _short(mark.label, 28), anchor, INK)
        yield text((x.start + x.end) / 2, _HEIGHT - 3, _short(self.exhibit.x.label, 56))
        upright = f"translate(7 {(y.start + y.end) / 2}) rotate(-90)"
        yield tag("g", [text(0, 0, _short(self.exhibit.y.label, 38))], transform=upright)


def lines(exhibit: Lines) -> Markup:
    drawn: list[tuple[float | None, ...]] = [point for each in exhibit.series for point in (*each.points, *each.band)]
    xs = [x for x, *_ in drawn if x is not None]
    frame = _Frame(exhibit, xs, [y for _, *ys in drawn for y in ys if y is not None])
    pens, guides = cycle(_PENS), cycle(_GUIDES)
    styled = [(each, next(guides if each.draw == "guide" else pens)) for each in exhibit.series]
    marks = [mark for each, pen in styled for mark in _band(each, pen, frame)]
    marks += [mark for each, pen in reversed(styled) for mark in _series(each, pen, frame)]
    keys = [(each.name, _sample(pen, each.draw)) for each, pen in styled if each.name and len(styled) > 1]
    return frame.draw(marks, keys, " ".join(map(_course, exhibit.series)))


def scatter(exhibit: Scatter) -> Markup:
    frame = _Frame(exhibit, [point.x for point in exhibit.points], [point.y for point in exhibit.points])
    pens = dict(zip(dict.fromkeys(point.group for point in exhibit.points), cycle(_PENS), strict=False))
    placed = [(point, *frame.at(point.x, point.y)) for point in exhibit.points if frame.holds(point.x, point.y)]
    marks = [pens[point.group].marker(x, y) for point, x, y in placed]
    taken: list[Box] = [(x - 2, y - 2, x + 2, y + 2) for _, x, y in placed]
    for point, x, y in placed:
        if point.label:
            marks += _label(_short(point.label, 28), x, y, taken, frame)
    keys = [(group, _sample(pen, "dots")) for group, pen in pens.items() if group]
    named = [f"{point.label} at {point.x:.3g}, {point.y:.3g}" for point in exhibit.points if point.label]
    return frame.draw(marks, keys, "; ".join(named[:40]))


def _fit(axis: Axis, values: Sequence[float], *, snug: bool = False) -> tuple[float, float, list[Mark]]:
    given = [end for end in (axis.low, axis.high) if end is not None]
    floor, ceiling = -math.inf if axis.low is None else axis.low, math.inf if axis.high is None else axis.high
    every = [*values, *given, *(mark.at for mark in (*axis.references, *axis.ticks))]
    every = [min(max(value, floor), ceiling) for value in every] or [0, 1]
    level = min(every) == max(every)
    within = (min(every), max(every)) if snug and not level else (max(floor, 0) if min(every) >= 0 else floor, ceiling)
    numbers = round_ticks(every, within, least=0.5 if level else 0, steps=5)
    low, high = max(floor, numbers[0]), min(ceiling, numbers[-1])
    if axis.ticks:
        room = (max(every) - min(every)) / 25 or 1
        low, high = max(floor, min(every) - room), min(ceiling, max(every) + room)
    ticks = sorted(axis.ticks, key=lambda mark: mark.at) or [Mark(at=at, label=tick_label(at)) for at in numbers]
    return low, high if high > low else low + 1, [tick for tick in ticks if low <= tick.at <= high]


def _band(series: Series, pen: _Pen, frame: _Frame) -> Iterator[Markup]:
    band = [each for each in series.band if frame.x.low <= each[0] <= frame.x.high]
    if series.draw in {"dots", "both"} or len(band) == 1:
        yield from (line(*frame.at(x, low), *frame.at(x, high), pen.colour, 0.7) for x, low, high in band)
    elif band:
        outline = [frame.at(x, low) for x, low, _ in band] + [frame.at(x, high) for x, _, high in reversed(band)]
        yield tag("polygon", points=" ".join(f"{x},{y}" for x, y in outline), fill=pen.colour, fill_opacity=0.14)


def _series(series: Series, pen: _Pen, frame: _Frame) -> Iterator[Markup]:
    for _, run in groupby(series.points, key=lambda point: point[1] is None):
        points = [(x, y) for x, y in run if y is not None]
        if series.draw != "dots":
            yield from map(pen.stroke, frame.clip(points))
        if series.draw in {"dots", "both"} or len(points) == 1:
            yield from (pen.marker(*frame.at(*point)) for point in points if frame.holds(*point))


def _sample(pen: _Pen, draw: str) -> Markup:
    stroke = Markup() if draw == "dots" else pen.stroke([(0, 0), (14, 0)])
    return stroke + pen.marker(7, 0) if draw in {"dots", "both"} else stroke


def _course(series: Series) -> str:
    seen = [f"{y:.3g} at {x:.3g}" for x, y in series.points if y is not None]
    return f"{series.name}: from {seen[0]} to {seen[-1]}." if seen else f"{series.name}: no values."


def _label(words: str, x: float, y: float, taken: list[Box], frame: _Frame) -> list[Markup]:
    """Beside its point, or further off on a thread, wherever it covers least."""
    width = _LETTER * len(words)

    def cost(box: Box) -> int:
        outside = box[0] < frame.x.start or box[2] > frame.width or box[1] < 0 or box[3] > frame.y.start
        return 100 * outside + sum(a < box[2] and box[0] < c and b < box[3] and box[1] < d for a, b, c, d in taken)

    rises = (0, -7.5, 7.5, -15, 15, -22.5, 22.5, -30, 30)
    places = [(left, y + dy - 3.5, left + width, y + dy + 3.5) for dy in rises for left in (x + 4, x - 4 - width)]
    taken.append(box := min(places, key=cost))
    middle, (edge, anchor) = box[1] + 3.5, (box[0], "start") if box[0] > x else (box[2], "end")
    thread = [line(x, y, edge, middle, GREY, 0.3)] if abs(middle - y) > 1 else []
    return [*thread, text(round(edge, 2), round(middle + 2.3, 2), words, anchor, INK)]


def _short(words: str, length: int) -> str:
    return printable(words if len(words) <= length else words[: length - 1] + "…")
