"""An item set on the map of visual dependency and reasoning complexity."""

from compliance.reports.drawing.charts import plot
from evidence.records.exhibits import Axis, Mark, Point, Scatter
from vigil.profiling.profile import Profile

RATED = "Clinicians' ratings, on another scale"
PUBLISHED = {
    "JAMA": (0.89, 0.50),
    "NEJM": (0.55, 0.59),
    "MMMU-C-M": (0.20, 0.57),
    "PMC-VQA": (0.10, 0.71),
    "Path-VQA": (0.09, 0.61),
    "MIMIC-CXR": (0.09, 0.70),
    "VQA-RAD": (0.06, 0.69),
    "OmniMedVQA": (0.05, 0.49),
    "SLAKE": (0.02, 0.59),
}
"""Reasoning complexity and visual dependency, from a public replication of arXiv:2509.18234."""


def map_of(profile: Profile) -> Scatter:
    """A set that is placed on one axis only is a line across the other; one known only within a range, two."""
    x, y = profile.reasoning, profile.visual
    points = [Point(x=a, y=b, label=name, group=RATED) for name, (a, b) in PUBLISHED.items()]
    if x and y:
        group = x.source.capitalize() if x.source == y.source else f"Reasoning {x.source}, visual {y.source}"
        points.insert(0, Point(x=x.value, y=y.value, label=profile.name, group=group))
    up: tuple[Mark, ...]
    across, up = (
        (Mark(at=this.value, label=f"{profile.name} ({this.source})"),) if this and not other else ()
        for this, other in ((x, y), (y, x))
    )
    if not y:
        ends = zip(profile.made_of.visual_range, ("at least", "at most"), strict=True)
        up = tuple(Mark(at=at, label=f"{profile.name} ({end} {at:.2f})") for at, end in ends if 0 < at < 1)
    return Scatter(
        title=f"What {profile.name} asks of a model",
        x=Axis(label="Reasoning complexity", low=0, high=1, references=across),
        y=Axis(label="Visual dependency", low=0, high=1, references=up),
        points=tuple(points),
        wide=True,
    )


def as_svg(exhibit: Scatter) -> bytes:
    return str(plot(exhibit)).encode()
