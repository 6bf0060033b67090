"""Whether test data were so amended that subgroups' figures must be rounded.

The dossiers from before the amendment are sealed. Exact figures beside theirs would show the group of each patient who
was added, removed or corrected, or the rest of a pool that hid a small group. Overall figures stay exact, since they
name no group and no day.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from evidence.records.measurements import Measurement
from evidence.records.observations import Observation
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.tasks.base import condition_of

Measurements = Mapping[str, Measurement]
Cells = Sequence[tuple[int, int]]
"""Counts of patients, before and after."""


def tell_of_few(before: Measurements, after: Measurements) -> bool:
    """Whether one audit's subgroup figures, less the other's, could give a count under ten."""
    then, now = _counts(before), _counts(after)
    for table in then.keys() & now.keys():
        cells = [(then[table][each], now[table][each]) for each in {*then[table], *now[table]}]
        if cells and (_moved_by_few(cells) or _may_open_a_pool(cells)):
            return True
    return False


def _moved_by_few(cells: Cells) -> bool:
    """And not as between two unrelated sets of cases."""
    moves = [new - old for old, new in cells]
    related = min(moves) >= 0 or max(moves) <= 0 or sum(map(abs, moves)) < 2 * SMALLEST_COUNT
    return related and any(0 < abs(move) < SMALLEST_COUNT for move in moves)


def _may_open_a_pool(cells: Cells) -> bool:
    """An unchanged group may be pooled with a small one in one dossier, and shown alone in the other."""
    has_small = any(0 < count < SMALLEST_COUNT for cell in cells for count in cell)
    kept = [old for old, new in cells if old == new]
    return has_small and len(kept) < len(cells) and max(kept, default=0) >= SMALLEST_COUNT


def _counts(measurements: Measurements) -> dict[tuple[str, str], Counter[tuple[str, bool | None]]]:
    """By column and class, each label's patients who are in the class, and those who are not."""
    found: dict[tuple[str, str], Counter[tuple[str, bool | None]]] = {}
    for measurement in (each for each in measurements.values() if not each.public):
        for column in measurement.groups:
            for name, rows in _by_class(measurement.rows).items():
                patients = {(row.tags[column], row.truth, row.cluster) for row in rows if column in row.tags}
                found[column, name] = found.get((column, name), Counter()) | Counter(each[:2] for each in patients)
    return found


def _by_class(rows: Sequence[Observation]) -> dict[str, list[Observation]]:
    """Where a case has a row for each class, they go apart. All other rows go together."""
    found: dict[str, list[Observation]] = {}
    for row in rows:
        found.setdefault(row.condition if row.condition.startswith(condition_of("")) else "", []).append(row)
    return found
