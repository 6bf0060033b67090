"""The strokes that charts are made of. Only presentation attributes, so that a strict content policy allows them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

INK, GREY, MID, RULE, SHADE = "#16202b", "#56616e", "#9aa5b1", "#c9ced4", "#e3e6ea"
FONT = "Dossier, Inter, sans-serif"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 2)


def tag(name: str, content: str | Sequence[Markup] = "", /, **attributes: object) -> Markup:
    """The names are vigil's own; values and content are escaped."""
    pairs = "".join(f' {key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    inner = escape(content) if isinstance(content, str) else "".join(map(escape, content))
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def svg(width: float, height: float, parts: Sequence[Markup], description: str = "") -> Markup:
    """Without a description it is hidden from screen readers, for the figures stand beside it."""
    size = {"width": f"{width}pt", "height": f"{height}pt", "viewBox": f"0 0 {width} {height}"}
    role = {"role": "img", "aria_label": description} if description else {"aria_hidden": "true"}
    return tag("svg", parts, xmlns="http://www.w3.org/2000/svg", **size, **role)


def line(x1: float, y1: float, x2: float, y2: float, colour: str = INK, width: float = 0.6, **more: object) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_width=width, **more)


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = GREY, **more: object) -> Markup:
    return tag("text", words, x=x, y=y, text_anchor=anchor, fill=colour, font_size=6.5, font_family=FONT, **more)


def dot(x: float, y: float, radius: float = 2.6, fill: str = INK) -> Markup:
    return tag("circle", cx=x, cy=y, r=radius, fill=fill, stroke=INK, stroke_width=0.8)


def round_ticks(
    values: Sequence[float], bounds: tuple[float, float], least: float = 1 / 25, steps: int = 4
) -> list[float]:
    """Round numbers that enclose the values with some room, within bounds. `least` is the narrowest span, as a share
    of the upper bound or else of the values.
    """
    size = abs(bounds[1]) if math.isfinite(bounds[1]) else max(map(abs, values))
    span = max(max(values) - min(values), size * least) or 1.0
    low, high = max(bounds[0], min(values) - span / 8), min(bounds[1], max(values) + span / 8)
    magnitude = 10 ** math.floor(math.log10(span / steps))
    step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude >= span / steps)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [float(f"{n * step:.12g}") for n in range(first, max(last, first + 1) + 1)]


def tick_label(value: float) -> str:
    return f"{value + 0.0:,.10g}".replace("-", "−")


def path(points: Sequence[tuple[float, float]], colour: str, width: float, **more: object) -> Markup:
    if len(points) < 2:
        return Markup()
    corners = " ".join(f"{a},{b}" for a, b in points)
    return tag(
        "polyline", points=corners, fill="none", stroke=colour, stroke_width=width, stroke_linejoin="round", **more
    )
