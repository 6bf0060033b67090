"""Whether test data were amended by so few patients that subgroups' figures must be rounded.

The dossiers from before the amendment are sealed. Exact figures beside theirs would show the group of each patient who
was added, removed or corrected. Overall figures stay exact, since they name no group.
"""

from collections import Counter
from collections.abc import Mapping

from evidence.records.measurements import Measurement
from evidence.records.rare_labels import SMALLEST_COUNT

Measurements = Mapping[str, Measurement]


def differ_by_few(before: Measurements, after: Measurements) -> bool:
    """Whether a group's count of a class has moved by under ten, and not as between two unrelated sets of cases."""
    then, now = _counts(before), _counts(after)
    for column in then.keys() & now.keys():
        cells = [(then[column][each], now[column][each]) for each in {*then[column], *now[column]}]
        moves = [new - old for old, new in cells]
        related = min(moves) >= 0 or max(moves) <= 0 or sum(map(abs, moves)) < 2 * SMALLEST_COUNT
        if related and any(0 < abs(new - old) < SMALLEST_COUNT for old, new in cells):
            return True
    return False


def _counts(measurements: Measurements) -> dict[str, Counter[tuple[str, bool | None]]]:
    """By column, the patients of each label and class."""
    found: dict[str, Counter[tuple[str, bool | None]]] = {}
    for measurement in (each for each in measurements.values() if not each.public):
        for column in measurement.groups:
            patients = {(row.tags[column], row.truth, row.cluster) for row in measurement.rows if column in row.tags}
            found[column] = found.get(column, Counter()) | Counter(each[:2] for each in patients)
    return found
