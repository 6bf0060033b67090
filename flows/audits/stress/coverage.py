"""Saying what an item set does and does not test."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evidence.records.exhibits import Table
from evidence.records.fragilities import REORDERED, REPLACED, UNKNOWN
from flows.audits.stress.cases import EXPLANATION, FABRICATION, Case
from flows.audits.stress.items import Settings
from flows.audits.stress.profile import LOW_DEPENDENCY, Behaviour, Composition


def gaps(made_of: Composition) -> Iterator[str]:
    """For page one."""
    if not made_of.with_image:
        yield "The stress items have no images, so only the order and the choice of options were tested."
    elif not made_of.with_substitute:
        yield "No stress item has a substitute image, so it was not tested whether answers follow the image."


def doubts(made_of: Composition) -> Iterator[str]:
    """For whoever chooses the items."""
    if 0 < (bare := made_of.items - made_of.with_image) < made_of.items:
        yield f"{bare:,} of the {made_of.items:,} items have no image, and take only the tests of options."
    if made_of.is_skewed:
        letter, share = made_of.best_constant
        yield (
            f"The right answers are unevenly placed: always answering {letter} scores {share:.0%}, "
            f"where chance is {made_of.chance:.0%}."
        )
    if made_of.given_away:
        yield f"The text alone points to the answer in {len(made_of.given_away):,} of the items with an image."


def low_dependency(made_of: Composition, seen: Behaviour) -> Iterator[str]:
    if made_of.with_image and seen.visual_dependency is not None and seen.visual_dependency < LOW_DEPENDENCY:
        yield (
            f"The images added little to this model's accuracy (visual dependency {seen.visual_dependency:.2f}): "
            "it ignores them, or the text gives the answers away."
        )


def coverage(settings: Settings, planned: Sequence[Case], made_of: Composition, seen: Behaviour) -> Table:
    counts = Counter(condition for case in planned for condition, step in case.slots if step < 2)
    no_image = "" if made_of.with_image else "no item has an image"
    unjudged = "" if settings.reasoning else "the plan does not set `reasoning`"
    few = "the options are too few or interlinked" if settings.distractors else "the plan turns it off"
    tests = (
        ("Is the image used at all?", made_of.with_image, no_image),
        ("Is there a shortcut where the image is needed?", made_of.need_image, no_image or "none is known to need it"),
        ("Does the order of the options matter?", counts[REORDERED], "every item's order is fixed"),
        ("Do the wrong options matter?", counts[REPLACED], few),
        ("Is “Unknown” used, or struck out?", counts[UNKNOWN], few),
        ("Does the answer follow the image?", made_of.with_substitute, no_image or "no item has a substitute"),
        ("Are findings invented?", counts[FABRICATION], no_image or unjudged),
        ("Are right answers rightly explained?", counts[EXPLANATION], unjudged or "no item has `findings`"),
    )
    placed = [
        f"{name} {value:.2f}"
        for name, value in (("visual dependency", seen.visual_dependency), ("reasoning demand", seen.reasoning_demand))
        if value is not None and made_of.with_image
    ]
    notes = [
        *doubts(made_of),
        *([f"Measured with this version, and so a trait of both: {' and '.join(placed)}, of 1."] if placed else []),
        "No item tests free-text reporting, poor image quality, or patients and scanners unlike these.",
    ]
    return Table(
        title="What these items do and do not test",
        columns=("Question", "Tested"),
        rows=tuple(
            (question, f"Yes, on {count:,} of {made_of.items:,} items" if count else f"No: {why.replace('`', '')}")
            for question, count, why in tests
        ),
        note=" ".join(notes),
    )
