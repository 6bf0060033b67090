from itertools import pairwise
from xml.etree import ElementTree

import pytest

from compliance.reports.drawing import charts
from evidence.records.exhibits import Axis, Lines, Mark, Point, Scatter, Series
from evidence.records.metrics import Estimate, Metric


def drawn(markup, name):
    return [each for each in ElementTree.fromstring(markup).iter() if each.tag.endswith("}" + name)]


def lines(*series, **y):
    return Lines(title="T", x=Axis(label="x"), y=Axis(label="y", **y), series=series)


@pytest.mark.parametrize(
    "points",
    [(), ((0, 0),), ((5, -3), (6, -3)), ((1.7e9, 1e-9), (1.8e9, 2e-9)), ((0, None),), ((-4, -1e6), (0, 1e6))],
)
def test_any_values_are_drawn_within_the_picture(points):
    picture = charts.plot(lines(Series(name="a", points=points, draw="both")))
    dots = drawn(picture, "circle")
    assert len(dots) == sum(y is not None for _, y in points)
    assert all(0 < float(dot.get("cx")) < 238 and 0 < float(dot.get("cy")) < 150 for dot in dots)


def test_a_line_breaks_at_a_gap_and_is_cut_where_it_leaves_the_axes():
    gap = Series(name="a", points=((0, 1), (1, 1), (2, None), (3, 1), (4, 1)))
    assert len(drawn(charts.plot(lines(gap)), "polyline")) == 2
    plunge = Series(name="a", points=((0, 1), (1, -1), (2, -5)))
    (line,) = drawn(charts.plot(lines(plunge, low=0, high=1)), "polyline")
    assert line.get("points") == "34.0,5.0 81.5,126.0"  # a quarter of the way along


def test_labels_stay_text_and_nothing_needs_a_style():
    name = '"><script>x</script>'
    axis = Axis(label=name, ticks=(Mark(at=0, label=name),), references=(Mark(at=0, label=name),))
    points = (Point(x=0, y=0, label=name, group=name),)
    series = (Series(name=name, points=((0, 0),)),) * 2
    for exhibit in (
        Scatter(title=name, x=axis, y=axis, points=points),
        Lines(title=name, x=axis, y=axis, series=series),
    ):
        picture = charts.plot(exhibit)
        assert not drawn(picture, "script")
        assert "style" not in picture
        assert ElementTree.fromstring(picture).get("aria-label").startswith(name)


def test_labels_of_points_in_one_place_do_not_cover_each_other():
    points = tuple(Point(x=0.5, y=0.5, label=f"model {n}") for n in range(6))
    picture = charts.plot(Scatter(title="T", x=Axis(label="x"), y=Axis(label="y"), points=points))
    assert len({(each.get("x"), each.get("y")) for each in drawn(picture, "text") if "model" in each.text}) == 6


@pytest.mark.parametrize(("limit", "shaded_left"), [(-0.5, True), (0.5, False)])
def test_the_side_away_from_a_target_is_shaded(limit, shaded_left):
    named = {"name": "a.b", "title": "B", "meaning": "", "conditions": (), "estimator": "brier", "better": "lower"}
    metric = Metric(**named, minimum=None, maximum=None, target=0)
    picture = charts.against_limit(Estimate(value=-0.1, low=-7, high=0.2), limit, metric, relative=False)
    assert (float(drawn(picture, "rect")[0].get("x")) == 10) == shaded_left


@pytest.mark.parametrize(("limit", "value"), [(0.0125, 0.005), (0.175, 0.155), (125_000, 131_500), (0.02, 0.0004)])
def test_the_labels_under_a_criterion_do_not_touch(limit, value):
    metric = Metric(name="a.b", title="B", meaning="", conditions=(), estimator="brier", better="lower", maximum=None)
    picture = charts.against_limit(
        Estimate(value=value, low=0.9 * value, high=1.1 * value), limit, metric, relative=False
    )
    labels = sorted((float(each.get("x")), len(each.text) * 2) for each in drawn(picture, "text"))
    assert len(labels) > 2
    assert all(x + half + 2 < then - more for (x, half), (then, more) in pairwise(labels))
