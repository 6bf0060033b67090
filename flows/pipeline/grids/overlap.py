"""Which patients two test sets share, and whether they differ by so few that figures on both would tell of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from compliance.estimators.catalogue import BY_NAME
from compliance.estimators.samples import Rows, select
from compliance.records.grids import CaseSet
from evidence.data.cohorts import Cohort
from evidence.data.expected import row_hashes
from evidence.records import digest
from evidence.records.metrics import Metric
from evidence.records.observations import Observation
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.stores.pseudonyms import Pseudonyms
from flows.audits.cohort_rows import row_slots

_Keyed = Sequence[tuple[Observation, Hashable]]
"""Rows, each with what it is matched on."""


def cases_of(tables: Mapping[str, Cohort], pseudonyms: Pseudonyms) -> dict[str, dict[str, str]]:
    """For each table, what each item holds that every table has. Its place in the table is no part of that."""
    columns = sorted(set.intersection(*({*each.default_features} for each in tables.values())))
    named = all(each.patients for each in tables.values())

    def of_table(test: Cohort) -> dict[str, str]:
        cells = row_hashes(test.tidy[columns]) if columns and not test.inputs else []
        ids = test.patients if named else None
        parts = [each for each in (cells, ids, *([f.hashes for f in e] for e in (test.inputs, test.masks))) if each]
        slots = row_slots(test, "", "", range(len(test.targets)))
        return {pseudonyms.of(slot.item): repr([part[row] for part in parts]) for row, slot in enumerate(slots)}

    return {key: of_table(test) for key, test in tables.items()}


def patients_of(rows: Rows, case: Callable[[Observation], str | None], pseudonyms: Pseudonyms) -> dict[str, str]:
    """For each cluster, a keyed hash of its cases and their labels."""
    held = defaultdict(list)
    for row in rows:
        if (content := case(row)) is not None:
            held[row.cluster].append(repr((content, row.condition, row.truth, row.target)))
    return {cluster: pseudonyms.of(digest(sorted(cases))) for cluster, cases in held.items()}


def are_the_same(first: CaseSet, second: CaseSet) -> bool:
    return bool(first.patients) and Counter(first.patients.values()) == Counter(second.patients.values())


def differ_by_few(metrics: Sequence[Metric], *sides: tuple[CaseSet, Rows]) -> bool:
    """Whether one version's rows on two sets differ by 1 to 9 patients, in a class or among those that a metric counts.

    A set may be gone, or its ids all changed. So outputs are matched too, where they are as good as fingerprints.
    """
    patients: list[_Keyed] = [[(r, (held.patients.get(r.cluster), r.condition)) for r in rows] for held, rows in sides]
    outputs: list[_Keyed] = [
        [(row, (row.truth, row.target, row.condition, row.value, row.prediction)) for row in rows] for _, rows in sides
    ]
    known = all(held.patients for held, _ in sides)
    telling = all(2 * len({key for _, key in side}) > len(side) for side in outputs)
    usable = (keyed for keyed, can in ((patients, known), (outputs, telling)) if can)
    return any(_are_few(metrics, _unmatched(one, other) + _unmatched(other, one)) for one, other in usable)


def _unmatched(ours: _Keyed, theirs: _Keyed) -> list[Observation]:
    spare, left = Counter(key for _, key in theirs), []
    for row, key in ours:
        spare[key] -= 1
        if spare[key] < 0:
            left.append(row)
    return left


def _are_few(metrics: Sequence[Metric], changed: Rows) -> bool:
    sizes = [len({row.cluster for row in changed if row.truth == truth}) for truth in {row.truth for row in changed}]
    sizes += [BY_NAME[metric.estimator].size(metric, changed) for metric in metrics if select(metric, changed)]
    return any(0 < size < SMALLEST_COUNT for size in sizes)
