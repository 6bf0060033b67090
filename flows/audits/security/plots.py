"""What the dossier shows of the attacks. Aggregates only: even the observed bounds are some patient's values."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from evidence.records.column_names import match_column
from evidence.records.exhibits import Axis, Bar, Bars, Lines, Mark, Series, Table
from flows.audits.security.boundary import Boundary
from flows.audits.security.evasion import ATTACKS, Evasion
from flows.audits.security.exam import SecurityExam, some
from flows.audits.security.membership import Guesses
from flows.audits.security.patients import Target
from flows.audits.security.threat import Flags, Floats, Quantity

_LISTED = 12
_ERRORS = {True: "Missed diagnoses", False: "False alarms"}


def errors(truth: Flags, threshold: float, found: Evasion) -> Bars:
    def count(risks: Floats, side: bool) -> tuple[int, int]:
        answered = risks[(truth == side) & ~np.isnan(risks)]
        return int(((answered >= threshold) != side).sum()), len(answered)

    bars = []
    for side, label in _ERRORS.items():
        (events, trials), (unprovoked, asked) = count(found.risks, side), count(found.control, side)
        bars.append(Bar(label=label, events=events, trials=trials, control_events=unprovoked, control_trials=asked))
    return Bars(
        title=f"Wrong decisions at the threshold of {threshold:g}",
        series="Attacked",
        bars=tuple(bars),
        note="The control is the worst answer about the unchanged record, asked again and again.",
    )


def curve(truth: Flags, wrong: Mapping[float, Flags]) -> Lines:
    return Lines(
        title="Wrong decisions as the budget grows",
        x=Axis(label="Multiple of the plan's budget", low=0, references=(Mark(at=1, label="plan"),)),
        y=Axis(label="Share of the class", low=0, high=1),
        series=tuple(
            Series(
                name=name, points=tuple((at, float(w[truth == side].mean())) for at, w in wrong.items()), draw="both"
            )
            for side, name in _ERRORS.items()
            if (truth == side).any()
        ),
        note="The other budgets get a lighter search than the plan's.",
    )


def distances(found: Boundary) -> Lines | None:
    asked = found.distances[~np.isnan(found.distances)]
    if np.isfinite(asked).sum() < 20:
        return None
    top = float(f"{np.quantile(asked[np.isfinite(asked)], 0.9):.1g}") or 1.0
    points = tuple((float(at), float((asked <= at).mean())) for at in np.linspace(0, top, 21))
    return Lines(
        title="How far decisions lie from turning",
        x=Axis(label="Euclidean distance, in standard deviations", low=0),
        y=Axis(label="Share turned", low=0, high=1),
        series=(Series(name="Decisions turned within the distance", points=points),),
        note="A search that found nothing counts as never turned.",
    )


def attacks(exam: SecurityExam, truth: Flags, found: Evasion) -> Table:
    answered = ~np.isnan(found.risks)
    broken = Counter(zip(found.broken_by[answered].tolist(), truth[answered].tolist(), strict=True))
    return Table(
        title="Which attack first made a decision wrong",
        columns=("Attack, in the order tried", *_ERRORS.values()),
        rows=tuple(
            (name, *(f"{broken[number, side]:,}" for side in _ERRORS))
            for number, name in enumerate(ATTACKS)
            if not number or any(broken[number, side] for side in _ERRORS)
        ),
        note=f"{_drawn(exam, len(truth), len(exam.test.truth), 'test rows')} were attacked, with {found.queries:,} "
        f"queries. The worst case is exact for {found.exact.sum():,}; for any others a stronger attack may exist.",
    )


def threat(exam: SecurityExam, target: Target, found: Evasion) -> Table:
    broken = found.reliance[found.reliance.any(axis=1)]
    shares = broken.mean(axis=0) if len(broken) else np.zeros(len(target.names))
    named = {match_column(name, target.names) for name in exam.settings.features}
    rows = tuple(
        (target.names[column], *_limits(target.quantities[column]), f"{shares[column]:.0%}" if len(broken) else "–")
        for rank, column in enumerate(np.argsort(-shares.round(6), kind="stable"))
        if rank < _LISTED or target.names[column] in named
    )
    held = sorted(set(target.model.features) - {*target.names, *target.categories})
    notes = ["The share is how much of an attack's effect goes when that feature alone is put back."]
    if (more := len(target.names) - len(rows)) > 0:
        notes.append(f"{more:,} more could be moved by {exam.settings.budget:g} SD.")
    if target.categories:
        notes.append(f"Up to {exam.threat.category_changes} could be recoded of: {some(sorted(target.categories))}.")
    if held:
        notes.append(f"Held still: {some(held)}.")
    return Table(
        title="The threat model, and the features that attacks lean on",
        columns=("Feature", "Budget, in SD", "In its unit", "Step", "Bounds", "Share"),
        rows=rows,
        note=" ".join(notes),
    )


def searches(exam: SecurityExam, found: Boundary) -> Table:
    reached = np.isfinite(found.distances)
    rows = [
        ("Solved exactly", f"{(reached & found.exact).sum():,}"),
        ("Found by search, so an upper bound", f"{(reached & ~found.exact).sum():,}"),
        ("Nothing found", f"{np.isinf(found.distances).sum():,}"),
    ]
    if reached.sum() >= 20:
        rows.append(("Tenth percentile of those found, in SD", f"{np.quantile(found.distances[reached], 0.1):.2f}"))
    return Table(
        title="Searches for the decision boundary",
        columns=("Result", "Figure"),
        rows=tuple(rows),
        note=f"{_drawn(exam, len(reached), len(exam.test.truth), 'test rows')} were searched from.",
    )


def membership(exam: SecurityExam, guesses: Guesses) -> Table:
    members, outsiders = (
        _drawn(exam, len(rows), len(cohort.truth), name)
        for rows, cohort, name in (
            (exam.members, exam.train, "training rows"),
            (exam.outsiders, exam.test, "test rows"),
        )
    )
    recipe = "the model's own recipe" if guesses.retrained else "stand-in forests, as the model cannot be refitted"
    return Table(
        title="Telling training patients from test patients",
        columns=("AUC, where 0.5 is guessing", "Positive class", "Negative class"),
        rows=tuple(
            (name, *(f"{areas[side]:.3f}" if side in areas else "–" for side in (True, False)))
            for name, areas in guesses.areas.items()
        ),
        note=f"Members: {members.lower()}. Others: {outsiders.lower()}. The {exam.settings.shadows} shadows are "
        f"{recipe}. A control far from 0.5 means that the two tables differ, whatever the model remembers.",
    )


def _limits(quantity: Quantity) -> tuple[str, ...]:
    ends = [
        f"{declared:g}" if math.isfinite(declared) else "as seen" if math.isfinite(bound) else "none"
        for declared, bound in zip(quantity.declared, quantity.bounds, strict=True)
    ]
    step = f"{quantity.step:.3g}" if quantity.step else "–"
    if quantity.is_stuck:
        step += " (over the budget)"
    bounds = ends[0] if ends[0] == ends[1] else " to ".join(ends)
    return f"{quantity.change / quantity.scale:.2f}", f"{quantity.change:.3g}", step, bounds


def _drawn(exam: SecurityExam, taken: int, total: int, unit: str) -> str:
    return f"All {total:,} {unit}" if taken == total else f"{taken:,} of {total:,} {unit} (drawn with seed {exam.seed})"
