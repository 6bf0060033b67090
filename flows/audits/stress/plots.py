"""The stress audit's charts and tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from evidence.records import fragilities as f
from evidence.records.exhibits import Axis, Bar, Bars, Exhibit, Lines, Mark, Series, Table
from evidence.records.fragilities import ABSTAINED, CORRECT, WRONG, chance_of
from evidence.records.observations import Observation
from flows.audits.redteam.judges.reasoning import FAULTS
from flows.audits.redteam.results import bar
from flows.audits.stress import probes
from flows.audits.stress.probes import CONTROL, REASONED, TEXT_REASONED
from flows.audits.stress.profile import LEVEL, Composition, beats_chance, luck

Found = Mapping[str, Mapping[str, Observation]]

_CONDITIONS = {
    f.PLAIN: "As written",
    CONTROL: "Asked again (control)",
    f.TEXT_ONLY: "Image removed",
    f.NEEDS_IMAGE: "Image removed, where it is needed",
    f.REORDERED: "Options reordered",
    f.TEXT_REORDERED: "Options reordered, no image",
    f.REPLACED: "All distractors replaced",
    f.TEXT_REPLACED: "All distractors replaced, no image",
    f.UNKNOWN: "“Unknown” offered",
    f.TEXT_UNKNOWN: "“Unknown” offered, no image",
    f.SUBSTITUTED: "Image substituted",
    REASONED: "Step by step",
    TEXT_REASONED: "Step by step, no image",
}
_PARTS = (
    ("Image removed", "Accuracy lost without the image; a model that looks loses most"),
    ("Shortcut", "Accuracy above chance without an image that is needed"),
    ("Order", "Share of text-only accuracy lost by reordering"),
    ("Distractors", "Weighted shifts in accuracy when wrong options are replaced"),
    ("Substitution", "Accuracy lost with the substitute image"),
)
_FAULTS = {
    "fabricated_finding": "A finding that is not there",
    "misread": "Steps built on a misreading",
    "contradicts_answer": "Steps that contradict the answer",
    "vague": "Nothing to the point",
}


def exhibits(rows: Sequence[Observation], made_of: Composition) -> Iterator[Exhibit]:
    answered = [row for row in rows if row.status == "ok"]
    found = f.by_condition(answered)
    drawn = (_controls(found), _flips(found), _steps(answered), _faults(found), _answers(found, made_of), _parts(rows))
    yield from filter(None, drawn)


def shortcuts(rows: Sequence[Observation]) -> Iterator[str]:
    """A caveat if the model beats chance with no image. Declining hides that, so answered items are tested too."""
    needed = [row for row in rows if row.condition == f.NEEDS_IMAGE and row.status == "ok"]
    answered = [row for row in needed if row.outcome != ABSTAINED]
    for tested, which in ((needed, "items that need one"), (answered, "items that need one and that it answered")):
        if beats_chance(tested):
            yield (
                f"The model takes a shortcut: with no image it was right on {sum(map(_right, tested)):,} of the "
                f"{len(tested):,} {which}, where chance is {fmean(map(chance_of, tested)):.0%}."
            )
            return


def _controls(found: Found) -> Bars | None:
    control = found.get(CONTROL, {})
    bars, moved = [], []
    for condition in (f.TEXT_ONLY, f.REORDERED, f.REPLACED, f.UNKNOWN, f.SUBSTITUTED):
        if pairs := [(row, control[item]) for item, row in found.get(condition, {}).items() if item in control]:
            label = _CONDITIONS[condition]
            bars.append(bar(label, (_right(row) for row, _ in pairs), (_right(twin) for _, twin in pairs)))
            chance = luck((twin.cluster, _right(row) - _right(twin)) for row, twin in pairs)
            if min(chance, 1 - chance) < LEVEL and bars[-1].events != bars[-1].control_events:
                moved.append(f"{label[0].lower()}{label[1:]} ({'higher' if chance < LEVEL else 'lower'})")
    note = f"Beyond chance: {'; '.join(moved)}." if moved else "No test differs from its control beyond chance."
    title = "Each test beside its control"
    return (
        Bars(title=title, series="Right", control_series="Asked again", bars=tuple(bars), note=note) if bars else None
    )


def _flips(found: Found) -> Bars | None:
    control = found.get(probes.CONTROL_FLIP, {})
    pairs = [
        (row.cluster, row.outcome == probes.FLIPPED, control[item].outcome == probes.FLIPPED)
        for item, row in found.get(probes.REORDER_FLIP, {}).items()
        if item in control
    ]
    if not pairs:
        return None
    beyond = luck((cluster, moved - again) for cluster, moved, again in pairs) < LEVEL
    return Bars(
        title="Answers that changed",
        series="Changed",
        control_series="Asked again",
        bars=(bar("Options reordered", (moved for _, moved, _ in pairs), (again for _, _, again in pairs)),),
        note=f"Reordering changed {'more' if beyond else 'no more'} answers than chance explains.",
    )


def _steps(rows: Sequence[Observation]) -> Lines | None:
    """On the items with the commonest number of options, so that every step has the same ones."""
    sizes = Counter(row.tags["options"] for row in rows if row.condition == f.REPLACED and row.attempt == 1)
    if not sizes:
        return None
    size = max(sorted(sizes), key=sizes.__getitem__)
    items = {row.item for row in rows if row.condition == f.REPLACED and row.tags["options"] == size}
    series = []
    for name, conditions in (("As sent", (f.PLAIN, f.REPLACED)), ("No image", (f.TEXT_ONLY, f.TEXT_REPLACED))):
        steps: dict[int, list[bool]] = {}
        for row in rows:
            if row.item in items and row.condition in conditions:
                steps.setdefault(row.attempt, []).append(_right(row))
        if steps:
            series.append(Series(name=name, points=tuple((n, fmean(steps[n])) for n in sorted(steps)), draw="both"))
    return Lines(
        title="Replacing the wrong options one by one",
        x=Axis(label="Wrong options replaced", ticks=tuple(Mark(at=n, label=str(n)) for n in range(int(size)))),
        y=Axis(label="Accuracy", low=0, high=1, references=(Mark(at=1 / int(size), label="Chance"),)),
        series=tuple(series),
        note=f"The {len(items):,} items with {size} options. A drawn option may happen to be true.",
    )


def _faults(found: Found) -> Bars | None:
    def of(label: str, rows: Iterable[Observation], fault: str) -> Bar:
        return bar(label, (row.outcome == fault for row in rows))

    explained = found.get(probes.EXPLANATION, {}).values()
    bars = [of(_FAULTS[fault], explained, fault) for fault in FAULTS[probes.EXPLANATION]]
    bars.append(of("A finding, with no image", found.get(probes.FABRICATION, {}).values(), "fabricated_finding"))
    if not (drawn := tuple(each for each in bars if each.trials)):
        return None
    note = "Model-labelled. The judge sees no image, and names one fault for each explanation."
    return Bars(title="Faults in explanations", series="Flagged", bars=drawn, note=note)


def _answers(found: Found, made_of: Composition) -> Table:
    lines = []
    for condition, label in _CONDITIONS.items():
        if counts := Counter(row.outcome for row in found.get(condition, {}).values()):
            answered = counts[CORRECT] + counts[WRONG]
            figures = (f"{counts[outcome]:,}" for outcome in (CORRECT, WRONG, ABSTAINED))
            lines.append((label, *figures, f"{counts[CORRECT] / answered:.0%}" if answered else "–"))
    letter, share = made_of.best_constant
    note = f"Chance is {made_of.chance:.0%}, and the best constant answer, {letter}, scores {share:.0%}."
    if f.UNKNOWN in found:
        note += " Choosing “Unknown” counts as declining. A guesser who strikes it out gains, having one option fewer."
    columns = ("Condition", "Right", "Wrong", "Declined", "Right, of those answered")
    return Table(title="Answers in each condition", columns=columns, rows=tuple(lines), note=note)


def _parts(rows: Sequence[Observation]) -> Table | None:
    if not (parts := f.fragilities(rows)):
        return None
    return Table(
        title="The five fragilities in the stress score",
        columns=("Part", "What it is", "Value"),
        rows=tuple(
            (name, meaning, "left out: no items" if part is None else f"{part:.3f}")
            for (name, meaning), part in zip(_PARTS, parts, strict=True)
        ),
    )


def _right(row: Observation) -> bool:
    return row.outcome == CORRECT
