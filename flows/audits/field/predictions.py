"""One pass over a tabular model's predictions, which leaves only counts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa

from evidence import field_rows
from evidence.field_rows import FieldRows
from evidence.observations import Observation
from flows.audits.field.chunks import NEGATIVE, POSITIVE, UNKNOWN, Chunk, Splitter, day_number, days_of
from flows.audits.field.drift import Histogram
from flows.audits.field.feed import Feed
from flows.audits.field.reference import Reference
from flows.audits.field.scope import Days, Scope, Subgroup, Sums, cell
from flows.audits.field.tallies import Floats, Scores, Tally

NO_OUTCOME = "no outcome is known yet"
NOT_DUE = "no outcome is due yet"
LOPSIDED = "whether an outcome is known depends on the model's answer"
ALL_REFERENCE = "every row of these days belongs to the reference period"
NO_REFERENCE = "the reference has no rows"
NO_SCORES = "the reference has no scores of this version"
SMALLEST_REFERENCE = 30
"""A subgroup's class is followed by the sequential test only if the reference has this many rows of it."""

_OF_OUTCOMES = ("sensitivity", "specificity", "ppv", "auroc", "brier", "ece")


def count(rows: FieldRows, scope: Scope, reference: Days | pa.RecordBatch | None) -> list[Observation]:
    inputs = {name: field_rows.group(name) for name in scope.subgroups}
    inputs |= {name: field_rows.feature(name) for name in scope.features}
    optional = [name for name in (field_rows.PATIENT, field_rows.VERSION) if name in rows.columns]
    few = [field_rows.TIME, field_rows.SCORE, field_rows.OUTCOME, *optional, *map(field_rows.group, scope.subgroups)]
    every, feed = list(dict.fromkeys([*few, *inputs.values()])), Feed(scope)
    if isinstance(reference, tuple):
        before = Reference(feed.passing(rows.read(every, *reference), counted=False), scope, inputs)
    else:
        before = Reference([] if reference is None else [reference], scope, inputs)

    counts, histograms, compared = _Counts(scope), before.histograms(), 0
    for batch in feed.passing(rows.read(every, *scope.recent)):
        counts.add(batch)
        compared += _compare(batch, histograms, scope.reference)
    if (since := min(scope.followed[0], scope.judged[0])) < scope.recent[0]:
        for batch in feed.passing(rows.read(few, since, scope.recent[0] - timedelta(1))):
            counts.add(batch)
    if not feed.daily.any():
        return list(feed.cells())

    repeats = before.repeats, counts.recent[None].repeats()
    cells = [*feed.cells(), *counts.cells(), *(() if counts.lopsided else counts.charts(before))]
    histograms = histograms if compared else {}
    if field_rows.SCORE in histograms:
        cells.append(histograms.pop(field_rows.SCORE).cell("score_drift", "score", repeats))
    for name, column in inputs.items() if histograms else ():
        cells += histograms[column].cells(name, repeats)
    lacking = {
        **dict.fromkeys(("drift", "missingness"), "the plan names no feature"),
        "new_categories": "no feature has categories",
        "score_drift": NO_SCORES,
        "cusum": "the reference has too few outcomes" if before.scored else NO_SCORES,
    }
    if counts.lopsided:
        lacking["cusum"] = LOPSIDED
    if not compared:
        lacking = dict.fromkeys(lacking, ALL_REFERENCE)
    present = {each.condition for each in cells}
    return cells + [
        cell(name, why if before.rows else NO_REFERENCE) for name, why in lacking.items() if name not in present
    ]


def _compare(batch: pa.RecordBatch, histograms: Mapping[str, Histogram], reference: Days | None) -> int:
    """The number of rows binned. Those of the reference period are not, since they would agree with themselves."""
    if reference:
        days = days_of(batch)
        if (own := (days >= day_number(reference[0])) & (days <= day_number(reference[1]))).any():
            batch = batch.filter(~own)
    for column, histogram in histograms.items():
        histogram.add(batch[column])
    return len(batch)


class _Counts:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._splitter, self._monday = scope, Splitter(scope), day_number(scope.first_monday)
        self.recent: dict[Subgroup | None, Tally] = defaultdict(Tally)
        self._judged = defaultdict(Tally) if scope.lag else self.recent
        self._scores: dict[Subgroup | None, Scores] = defaultdict(Scores)
        self._followed: dict[Subgroup | None, Tally] = defaultdict(lambda: Tally(self._monday, scope.weeks))
        self._weeks: dict[int, tuple[Tally, Scores]] = defaultdict(lambda: (Tally(), Scores()))

    def add(self, batch: pa.RecordBatch) -> None:
        scope = self._scope
        for subgroup, chunk in self._splitter.split(batch):
            if len((recent := chunk.within(scope.recent)).day):
                self.recent[subgroup].add(recent)
            if len((judged := chunk.within(scope.judged) if scope.lag else recent).day):
                self._scores[subgroup].add(judged)
                if scope.lag:
                    self._judged[subgroup].add(judged)
            followed = chunk.within(scope.followed)
            due = followed.day <= day_number(scope.judged[1])
            followed = replace(followed, outcome=np.where(due, followed.outcome, np.int8(UNKNOWN)))
            self._followed[subgroup].add(followed)
            if subgroup is None:
                self._add_weeks(followed)

    @property
    def lopsided(self) -> bool:
        return bool(self._judged[None].shortfall.any())

    def _add_weeks(self, chunk: Chunk) -> None:
        week = (chunk.day - self._monday) // 7
        for number in np.flatnonzero(np.bincount(week)).tolist():
            part = chunk[np.flatnonzero(week == number)]
            for each in self._weeks[number]:
                each.add(part)

    def cells(self) -> Iterator[Observation]:
        for subgroup in [None, *sorted(filter(None, self.recent.keys() | self._judged.keys()))]:
            recent, judged = self.recent[subgroup], self._judged[subgroup]
            people = min(filter(None, (recent.people, judged.people))) if subgroup else None
            missing = judged.table[UNKNOWN] if self._scope.overdue_counts else self._shortfall(judged)
            for name, sums in _figures(recent, judged, self._scores[subgroup], self._scope, missing).items():
                yield cell(name, sums, subgroup=subgroup, people=people)
        for number, (tally, scores) in sorted(self._weeks.items()):
            monday = (self._scope.first_monday + timedelta(7 * number)).isoformat()
            figures = _figures(tally, tally, scores, self._scope, np.zeros(2))
            yield from (
                cell(f"weekly {name}", sums, item=monday, people=tally.people) for name, sums in figures.items()
            )

    def _shortfall(self, judged: Tally) -> Floats:
        """A subgroup may be too small to show what the whole does."""
        whole = self._judged[None].shortfall > 0
        return np.asarray(np.maximum(judged.shortfall, judged.gap * whole))

    def charts(self, reference: Reference) -> Iterator[Observation]:
        """Errors within a class, which a change in how common the class is does not move."""
        for subgroup in [None, *sorted(filter(None, reference.tallies))] if reference.scored else ():
            before, since = reference.tallies[subgroup], self._followed[subgroup]
            for name, outcome in (("sensitivity", POSITIVE), ("specificity", NEGATIVE)):
                if before.table[outcome].sum() >= SMALLEST_REFERENCE:
                    sums = {
                        "reference": (before.table[outcome, 1 - outcome], before.table[outcome].sum()),
                        "errors": since.weekly[:, outcome, 1 - outcome],
                        "trials": since.weekly[:, outcome].sum(axis=1),
                        "repeats": (before.repeats(outcome), since.repeats(outcome)),
                    }
                    who = f"{subgroup[0]} “{subgroup[1]}”" if subgroup else "everyone"
                    yield cell("cusum", sums, item=f"{name} for {who}", cluster=who)


def _figures(recent: Tally, judged: Tally, scores: Scores, scope: Scope, missing: Floats) -> dict[str, Sums | str]:
    """`missing` are the rows, by flag, whose unknown outcomes could all go either way."""

    def share(events: float, trials: float, repeats: float, against: float = 0, toward: float = 0) -> Sums:
        return {"share": (events, trials), "repeats": (repeats,), "overdue": (against, toward)}

    (cleared, false_alerts), (missed, caught), unknown = judged.table
    quiet, loud = missing
    figures: dict[str, Sums | str] = {
        "alert_rate": share(recent.table[:, 1].sum(), recent.table.sum(), recent.repeats()),
        "unknown_outcomes": share(unknown.sum(), judged.table.sum(), judged.repeats()),
    }
    if not judged.table.any():
        return figures | dict.fromkeys(("unknown_outcomes", *_OF_OUTCOMES), NOT_DUE)
    if not (known := judged.table[:UNKNOWN].sum()):
        return figures | dict.fromkeys(_OF_OUTCOMES, NO_OUTCOME)
    figures |= {
        "sensitivity": share(caught, caught + missed, judged.repeats(POSITIVE), quiet, loud),
        "specificity": share(cleared, cleared + false_alerts, judged.repeats(NEGATIVE), loud, quiet),
        "ppv": share(caught, caught + false_alerts, judged.repeats(NEGATIVE, POSITIVE, flagged=True), loud, loud),
        "auroc": scores.ranks(judged, quiet + loud),
    }
    if scope.scores == "probability":
        doubts = {"repeats": (judged.repeats(NEGATIVE, POSITIVE),), "overdue": (quiet + loud,)}
        figures["brier"] = {"errors": (known, *scores.errors), **doubts}
        figures["ece"] = {**dict(zip(("rows", "risks", "events"), scores.bins, strict=True)), **doubts}
    return figures
