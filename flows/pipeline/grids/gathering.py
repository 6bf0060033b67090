"""Filling a grid: from earlier bundles where they have the rows, and otherwise by running the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from compliance.estimators.catalogue import ESTIMATORS
from compliance.estimators.samples import Rows
from compliance.records.bundle import Bundle
from compliance.records.events import Approval, Decision
from compliance.records.grids import Cell, Grid, VersionCells
from compliance.records.history import History
from evidence.errors import InputError, IntegrityError
from evidence.records.data_spec import DataSpec
from evidence.records.metrics import Metric
from evidence.records.observations import Observation
from flows.installation import Installation
from flows.pipeline.compare import measure_again
from flows.pipeline.file_units import are_in_other_units
from flows.pipeline.grids.overlap import are_the_same, differ_by_few
from flows.pipeline.grids.past import Entrant, Past, Sitting, set_of

MOST_METRICS = 4
ROW_LIMIT = 500_000
"""Of observations in one grid."""


class _Unmeasured(Exception):
    """Why a cell has no observations."""


def is_amended(history: History, approval: Approval) -> bool:
    """Whether an earlier audit had other test files."""
    return any(set_of(history.approval(n)) != set_of(approval) for n in {each.plan for each in history.decisions})


def with_grids(installation: Installation, history: History, bundle: Bundle, keys: DataSpec | None) -> Bundle:
    """With a grid for each audit whose cases have changed. `keys` are those by which the candidate decided."""
    plan = bundle.plan
    limited = dict.fromkeys(criterion.metric for criterion in plan.criteria)
    grids = []
    for name in {"performance"} & {*bundle.measurements} if plan.data else bundle.measurements:
        if name in bundle.assessment.invalid or plan.only_advises(name):
            continue
        # A gap depends on who is in which group, and a distance from a target is no difference of two figures.
        usable = {m.name: m for m in bundle.measurements[name].metrics if not m.across and m.target is None}
        metrics = [usable[each] for each in limited if each in usable] or [*usable.values()][: bool(plan.data)]
        if metrics and (grid := _Gatherer(installation, history, bundle, name, metrics[:MOST_METRICS]).grid(keys)):
            grids.append(grid)
    return replace(bundle, grids=tuple(grids))


class _Gatherer:
    """One audit's grid."""

    def __init__(
        self, installation: Installation, history: History, bundle: Bundle, audit: str, metrics: Sequence[Metric]
    ) -> None:
        self._installation, self._history, self._bundle = installation, history, bundle
        self._plan, self._audit, self._metrics = bundle.plan, audit, metrics
        self._measured, self._room = bundle.measurements[audit], ROW_LIMIT
        self._past = Past(installation, history, bundle, audit)

    def grid(self, keys: DataSpec | None) -> Grid | None:
        known = self._past.sittings  # of two with the same cases, the later stands for both
        sittings = [e for n, e in enumerate(known) if not any(are_the_same(e.cases, f.cases) for f in known[n + 1 :])]
        exact = [each.name for each in self._metrics if all(each.name not in e.measured.rounded for e in sittings)]
        if len(sittings) < 2 or not exact:
            return None
        manifest = self._bundle.manifest
        candidate = Entrant(manifest.version, manifest.threshold, keys, self._bundle.approval)
        others, previous = self._past.others()
        entrants = [*others, candidate]
        cells = {-1: self._cells(candidate, sittings, own=True)}
        for n in sorted(range(len(others)), key=lambda n: (n != previous, -n)):  # the measures' own cells come first
            cells[n] = self._cells(others[n], sittings)
        return Grid(
            audit=self._audit,
            metrics=tuple(exact),
            sets=tuple(each.cases for each in sittings),
            versions=tuple(
                VersionCells(version=each.version.version, key=each.key(self._plan), cells=cells.get(n, cells[-1]))
                for n, each in enumerate(entrants)
            ),
            previous=previous,
        )

    def _cells(self, entrant: Entrant, sittings: Sequence[Sitting], *, own: bool = False) -> tuple[Cell, ...]:
        """What a dossier has shown already is shown again. Nothing new is, if it would give a few patients away."""
        audits = [each for each in self._past.decisions if each.fingerprint == entrant.version.fingerprint]
        audits = [each for each in reversed(audits) if each.version.version == entrant.version.version]
        audited = {set_of(self._history.approval(each.plan)) for each in audits}
        shown: dict[int, Rows] = {len(sittings) - 1: self._measured.rows} if own else {}
        for n, sitting in enumerate(sittings):
            if n not in shown and (rows := self._fitting(sitting, self._published(entrant, audits, sitting))):
                shown[n] = rows
        cells = []
        for n, sitting in reversed(list(enumerate(sittings))):
            if own and sitting is sittings[-1]:
                cells.append(Cell(audited=True))
                continue
            is_own = sitting.cases.key in audited
            try:
                if len(sitting.rows) > self._room:
                    raise _Unmeasured(f"the table is limited to {ROW_LIMIT:,} observations")
                if n not in shown:
                    self._check_unseen(sitting, audited | {sittings[m].cases.key for m in shown})
                    rows = self._measure(entrant, audits, sitting, own=own)
                    self._check_apart(sitting, rows, [(sittings[m], theirs) for m, theirs in shown.items()])
                    shown[n] = rows
                self._room -= len(sitting.rows)
                cells.append(Cell.of(shown[n], audited=is_own))
            except _Unmeasured as error:
                cells.append(Cell(reason=str(error), audited=is_own))
        return tuple(reversed(cells))

    def _check_unseen(self, sitting: Sitting, seen_on: set[str]) -> None:
        """Before any model is run: the sets on which a version has figures, here or elsewhere, must be unlike this."""
        known = [(each, each.rows) for each in self._past.sittings if each.cases.key in seen_on]
        if len(known) < len(seen_on) and not self._measured.public:
            raise _Unmeasured("withheld, as it has figures on an older set, which may differ by only a few patients")
        self._check_apart(sitting, sitting.rows, known)

    def _check_apart(self, sitting: Sitting, rows: Rows, shown: Sequence[tuple[Sitting, Rows]]) -> None:
        close = (differ_by_few(self._metrics, (sitting.cases, rows), (other.cases, e)) for other, e in shown)
        if not self._measured.public and any(close):
            raise _Unmeasured("withheld, as this set differs from another by under 10 patients of some kind")

    def _published(self, entrant: Entrant, audits: Sequence[Decision], sitting: Sitting) -> Iterator[Rows]:
        """Its rows on this set from the last grid, and from its own audits."""
        key, last = entrant.key(self._plan), self._past.stored(self._past.decisions[-1].audit)
        for grid in (each for each in (last.grids if last else ()) if each.audit == self._audit):
            for cells in (each.cells for each in grid.versions if each.key == key):
                yield from (c.rows() for s, c in zip(grid.sets, cells, strict=True) if s.key == sitting.cases.key)
        on_it = [each for each in audits if set_of(self._history.approval(each.plan)) == sitting.cases.key]
        yield from self._own_rows(entrant, on_it)

    def _own_rows(self, entrant: Entrant, audits: Sequence[Decision]) -> Iterator[Rows]:
        for stored in filter(None, (self._past.stored(each.audit) for each in audits)):
            then = replace(entrant, threshold=stored.manifest.threshold, keys=stored.plan.data)
            is_fed_as_now = stored.manifest.estimators == ESTIMATORS or not entrant.version.artifact
            if is_fed_as_now and then.key(self._plan) == entrant.key(self._plan):
                yield stored.measurements[self._audit].rows

    def _measure(self, entrant: Entrant, audits: Sequence[Decision], sitting: Sitting, *, own: bool) -> Rows:
        if not self._plan.data:  # its answers to another set will do, if that had all of these items
            known = iter([self._measured.rows]) if own else self._own_rows(entrant, audits)
            if rows := self._fitting(sitting, known):
                return rows
            raise _Unmeasured("a chat model is not asked again, and its audits lacked some of these items")
        version, is_present = entrant.version, sitting.approval is self._bundle.approval
        as_baseline = (
            each.measurements[self._audit].rows
            for each in self._bundle.baselines.values()
            if is_present and (each.version, each.fingerprint) == (version.version, version.fingerprint)
            if self._audit in each.measurements and each.measurements[self._audit].exam == self._measured.exam
        )
        if rows := self._fitting(sitting, as_baseline if not own else iter(())):
            return rows
        if cause := self._why_not_run(entrant, sitting, own=own):
            raise _Unmeasured(cause)
        # The candidate's expected outputs are for the present set, and no record yet says so.
        changes = {"threshold": entrant.threshold, **({"expected": None} if own else {})}
        try:
            found = measure_again(
                self._installation,
                self._on(sitting.approval),
                version.model_copy(update=changes),
                entrant.keys,
                [self._audit],
            )
        except InputError as error:
            raise _Unmeasured(error.cause) from None
        except IntegrityError:
            raise _Unmeasured("the set or the model is no longer in the workspace") from None
        if rows := self._fitting(sitting, iter([found[self._audit].rows])):
            return rows
        raise _Unmeasured("the set is no longer read as it was")

    def _why_not_run(self, entrant: Entrant, sitting: Sitting, *, own: bool) -> str | None:
        version = entrant.version
        if version.predictions:
            return "its predictions were handed in for another set"
        if version.endpoint and not own:
            return "its address may by now serve another model"
        if version.endpoint and not sitting.approval.plan.endpoint(version.endpoint.url):
            return "that set's plan did not allow its address"
        if are_in_other_units(self._installation, version, entrant.approval, sitting.approval):
            return "the files' values are of another size than it was audited on"
        return None

    def _on(self, then: Approval) -> Approval:
        """That plan's test data and how they were read, under what the present plan lets a model do."""
        settings = {**(self._plan.audits or {}), self._audit: (then.plan.audits or {})[self._audit]}
        plan = self._plan.model_copy(update={"data": then.plan.data, "audits": settings})
        return Approval.model_validate(then.model_dump() | {"text": plan.model_dump_json(), "exams": {}})

    def _fitting(self, sitting: Sitting, sources: Iterator[Rows]) -> Rows:
        """The first that is whole and of this set's cases, under the set's own names and without its subgroups."""
        for source in sources:
            rows = source if self._plan.data else _answers_to(sitting.rows, source)
            if self._plan.data and _layout(rows) != _layout(sitting.rows):  # its probes change with any key of a plan
                continue
            lacking = sum(row.status != "ok" for row in rows)
            if len(rows) == len(sitting.rows) and lacking <= self._plan.max_error_rate * len(rows):
                return list(map(_in_place_of, sitting.rows, rows))
        return ()


def _in_place_of(slot: Observation, row: Observation) -> Observation:
    names = {"item": slot.item, "cluster": slot.cluster, "probe": slot.probe}
    return row.model_copy(update={**names, "tags": {}, "transcript": None})


def _answers_to(slots: Rows, rows: Rows) -> Rows:
    asked = {row.probe: row for row in rows}
    return [asked[slot.probe] for slot in slots if slot.probe in asked]


def _layout(rows: Rows) -> list[object]:
    return [(row.item, row.condition, row.truth, row.target) for row in rows]
