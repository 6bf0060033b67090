"""Who and what was tested. Each count is one that the published results have already, so none gives more away."""

from collections import Counter
from collections.abc import Iterable, Iterator

from compliance.gate import wording
from compliance.gate.results import Assessment, Group
from evidence.records.exhibits import Table
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric

_MOST_CLASSES = 4
_WITHHELD = "–"


def by_subgroup(measurement: Measurement, published: Assessment, *, patients: bool) -> Table | None:
    """`patients` says whether a column tells them apart. Otherwise a group's size is in cases or stays."""
    groups = [each for each in wording.listed(published.groups.get(measurement.audit, ())) if not each.pooled]
    if not groups:
        return None
    grouped = [each for each in measurement.metrics if each.by_group and not each.given]
    of_all = (each for each in grouped if each.unit in {"cases", "rows"} and each.truth is None)
    whole = next((each for each in of_all if each.kind != "mean.where_present"), None)
    classes = list({each.conditions: each for each in grouped if each.truth}.values())
    classes = classes if len(classes) <= _MOST_CLASSES else []

    def cells(group: Group) -> Iterator[str]:
        cases = _count(group, whole) if whole else None if patients else group.size
        yield f"{group.column}: {group.label}"
        yield from (f"{each:,}" if each else _WITHHELD for each in (cases, group.size)[: 1 + patients])
        for positives in (_count(group, each) for each in classes):
            yield f"{positives:,}" + (f" ({positives / cases:.0%})" if cases else "") if positives else _WITHHELD

    rows = tuple(tuple(cells(each)) for each in groups)
    headings = ("Subgroup", "Cases", *["Patients"] * patients, *(_class_of(each) for each in classes))
    filled = [n for n in range(len(headings)) if any(row[n] != _WITHHELD for row in rows)]
    if len(filled) == 1:  # the names alone
        return None
    notes = ["Counts are of the cases that the model answered."]
    if any(row[n] == _WITHHELD for row in rows for n in filled) or len(filled) < len(headings):
        notes.append("A count is left out if it is under 10, or would give such a count away.")
    if unnamed := [each.label for each in published.groups[measurement.audit] if not (each.pooled or each in groups)]:
        notes.append(f"Not listed: {wording.group_names(unnamed)}.")
    return Table(
        title="By subgroup",
        columns=tuple(headings[n] for n in filled),
        rows=tuple(tuple(row[n] for n in filled) for row in rows),
        note=" ".join(notes),
    )


def items_asked(measurements: Iterable[Measurement], published: Assessment) -> dict[str, str]:
    """By the title of each audit of a chat model, how many items of each kind its figures rest on."""
    asked = {}
    for measurement in measurements:
        most: Counter[str] = Counter()
        for metric in measurement.metrics:
            most |= Counter({metric.unit: published.metrics[metric.name].n or 0})
        if most:
            asked[measurement.title] = wording.listing([f"{count:,} {unit}" for unit, count in most.items()])
    return asked


def _count(group: Group, metric: Metric) -> int | None:
    return group.metrics.get(metric.name, Estimate()).n


def _class_of(metric: Metric) -> str:
    return ".".join(metric.name.split(".")[2:]) or "Positive"
