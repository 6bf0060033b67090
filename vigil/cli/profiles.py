"""Profiling an item set."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import say, say_json, say_table, show_warnings
from vigil.cli.options import AsJson

if TYPE_CHECKING:
    from evidence.records.exhibits import Scatter
    from vigil.profiling import Place, Profile

commands = typer.Typer()

_COLUMNS, _ROWS, _LISTED = 50, 10, 10


@commands.command()
def profile(
    items: Annotated[Path, typer.Argument(metavar="ITEMS", help="Multiple-choice items, with or without images.")],
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Gives the endpoints, and a judge to rate items.")
    ] = None,
    version: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A version.yaml: the model to measure with.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Take only the first items.")] = None,
    svg: Annotated[Path | None, typer.Option("--map", metavar="FILE.svg", help="Also draw the map to a file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what an item set can test: how much it needs its images, and how much reasoning."""
    from rich.console import Console

    from evidence.data.files import write_new
    from vigil.profiling import as_svg, map_of
    from vigil.profiling import profile as profile_of

    # Before any call is paid for.
    if svg and (svg.suffix.lower() != ".svg" or svg.exists() or not svg.parent.is_dir()):
        raise InputError(str(svg), "the map cannot be written here", "Name a new .svg file in a folder that exists.")
    with Console(stderr=True).status("Reading the items") as status:
        found = profile_of(
            items,
            plan,
            version,
            limit=limit,
            progress=lambda done, total: status.update(f"Asked {done:,} of {total:,}"),
        )
    show_warnings(*found.warnings)
    if svg:
        write_new(svg, as_svg(map_of(found)))
    if as_json:
        say_json(_as_json(found))
    else:
        _show(found)
        _draw(map_of(found))


def _as_json(found: "Profile") -> dict[str, object]:
    facts, measured = asdict(found.made_of), asdict(found.seen) if found.seen else {}
    del facts["given_away"]
    measured.pop("solved_blind", None)
    return facts | {
        "skewed": found.made_of.is_skewed,
        "visual_dependency": found.visual and asdict(found.visual),
        "reasoning_complexity": found.reasoning and asdict(found.reasoning),
        "measured": measured or None,
        "model_labelled": found.rated and asdict(found.rated),
        "solvable_without_image": found.solvable,
        "warnings": found.warnings,
    }


def _show(found: "Profile") -> None:
    made_of, seen, rated = found.made_of, found.seen, found.rated
    keys = ", ".join(f"{letter} {count:,}" for letter, count in made_of.keys.items())
    rows = [
        ("Items", f"{made_of.items:,}"),
        ("With an image", f"{made_of.with_image:,}, from {made_of.images:,} files"),
        ("Known to need it", f"{made_of.need_image:,}, of which {made_of.with_substitute:,} have a substitute"),
        ("Right answers", f"{keys} ({'skewed' if made_of.is_skewed else 'no skew beyond chance'})"),
        ("Chance", f"{made_of.chance:.3f}"),
        (f"Always {made_of.best_constant[0]}", f"{made_of.best_constant[1]:.3f}"),
        ("Always the longest option", f"{made_of.longest_option:.3f}"),
    ]
    if seen:
        scores = {
            "as written": seen.accuracy,
            "no image": seen.text_only_accuracy,
            "step by step": seen.step_by_step_accuracy,
        }
        rows += [(f"Accuracy, {name}", f"{value:.3f}") for name, value in scores.items() if value is not None]
    if rated:
        rows.append(("The judge's ratings", f"visual {rated.visual:.2f}, reasoning {rated.complexity:.2f}"))
    visual = _placed(found.visual) if found.visual else "{:.2f} to {:.2f} (from the file)".format(*made_of.visual_range)
    rows += [("Visual dependency", visual), ("Reasoning complexity", _placed(found.reasoning))]
    say_table((found.name, ""), rows)
    if not (found.visual and found.reasoning):
        why = "This model is not clearly above chance, so it measures nothing. " if seen else ""
        say(f"\n{why}To place it on both axes, give --plan with a judge, or --plan and --version of a capable model.")
    if solvable := list(found.solvable.items()):
        say(f"\n{len(solvable):,} may be solvable without the image (--json lists them all):")
        say_table(("Item", "Sign"), solvable[:_LISTED])


def _placed(place: "Place | None") -> str:
    return f"{place.value:.2f} ({place.source})" if place else "not placed"


def _draw(chart: "Scatter") -> None:
    from vigil.profiling import RATED

    grid = [[" "] * (_COLUMNS + 1) for _ in range(_ROWS + 1)]
    for mark in chart.y.references:
        grid[round(mark.at * _ROWS)] = ["*"] * (_COLUMNS + 1)
    for mark in chart.x.references:
        for cells in grid:
            cells[round(mark.at * _COLUMNS)] = "*"
    legend = [
        "* " + "; ".join(mark.label for mark in axis.references) for axis in (chart.x, chart.y) if axis.references
    ]
    signs = iter("123456789")
    for point in chart.points:
        sign = next(signs) if point.group == RATED else "*"
        cells, wanted = grid[round(point.y * _ROWS)], round(point.x * _COLUMNS)
        free = [column for column, cell in enumerate(cells) if cell == " "] or [wanted]
        cells[min(free, key=lambda column: abs(column - wanted))] = sign
        legend.append(f"{sign} {point.label}")
    say(f"\n{chart.y.label}")
    for row, (cells, key) in enumerate(zip(reversed(grid), [*legend, *[""] * _ROWS], strict=False)):
        say(f"{1 - row / _ROWS:.1f} |{''.join(cells)}  {key}".rstrip())
    say(
        f"    +{'-' * (_COLUMNS + 1)}\n     0{chart.x.label:^{_COLUMNS - 1}}1\n1 to 9: {RATED.lower()}, after Gu et al."
    )
