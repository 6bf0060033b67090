"""Ten times the items, the rows, or the versions in a history, beside the usual number; and memory against chat calls.

Times are CPU time, which a busy machine disturbs less, and leave out the imports and Prefect. Drawing a dossier costs
much the same at any size and could hide what grows, so each audit is also compared without it.
Arguments, such as `items=200`, choose the comparisons and their usual sizes.

An item costs memory for its probe and its observation, and not for its replies. An audit also keeps the replies that
broke the model, the neutral votes that `bias` reuses and, compressed, the bundle of public items.
"""

import gc
import io
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np

from benchmarks._chat import audit_of
from benchmarks._endpoint import endpoint
from benchmarks._installation import Stopwatch, new_world
from benchmarks._shared import report
from compliance.records.events import Decision
from tests.support import wdbc
from tests.support.world import BIOPSY_PLAN, TEST, World
from vigil import cli

USUAL = {"items": 1_000, "rows": 5_000, "versions": 300}
REPLY = 3_000
"""Characters: a reasoned answer of some 500 words."""
TIME, MEMORY = 11, 1.25

Stages = Mapping[str, Mapping[str, float]]


def compare(work: str, usual: float, tenfold: float) -> None:
    report(f"  {work}: {usual:.2f} s and {tenfold:.2f} s", tenfold / usual, at_most=TIME)


def compare_audits(*audits: Stages) -> None:
    compare("the audit", *(sum(stage["cpu"] for stage in each.values()) for each in audits))
    undrawn = ([stage["cpu"] for name, stage in each.items() if name != "Seal the dossier"] for each in audits)
    compare("without its dossier", *map(sum, undrawn))


def items(_: Path, usual: int) -> None:
    """Each item is one chat call."""
    with endpoint(delay=0, length=REPLY) as url:
        few, many = (audit_of(url, calls, REPLY) for calls in (usual, 10 * usual))
    compare_audits(few["stages"], many["stages"])
    each = (many["peak"] - few["peak"]) / (9 * usual)
    peaks = f"{few['peak'] / 1e6:.0f} MB and {many['peak'] / 1e6:.0f} MB, or {each / 1000:.1f} kB for each further item"
    report(f"  peak memory: {peaks}", many["peak"] / few["peak"], at_most=MEMORY)


def rows(folder: Path, usual: int) -> None:
    """`performance` and `sps`, on WDBC's test rows drawn again with a little noise."""

    def audit(count: int) -> Stages:
        world, drawn = new_world(folder / f"rows {count}"), TEST.sample(count, replace=True, random_state=0)
        features = drawn.columns.drop(wdbc.LABEL)
        drawn[features] *= np.random.default_rng(0).normal(1, 0.02, (count, len(features)))
        drawn.round(5).to_csv(world.folder / "test.csv", index=False)
        world.approve(BIOPSY_PLAN | {"audits": {"performance": {}, "sps": {}}})
        return passing_audit(world, "1")

    audit(len(TEST))
    gc.freeze()  # as when an audit's flow starts
    compare_audits(audit(usual), audit(10 * usual))


def versions(folder: Path, usual: int) -> None:
    """One more audit, compared with the version before it, and `vigil history`."""
    audits, listings = [], []
    for count in (usual, 10 * usual):
        world = new_world(folder / f"versions {count}")
        world.approve(BIOPSY_PLAN)
        lengthen_history(world, world.audit(world.biopsy("1")), count)
        audits.append(passing_audit(world, str(count + 1)))
        os.environ["VIGIL_HOME"], start = world.environment["VIGIL_HOME"], time.process_time()
        with redirect_stdout(io.StringIO()) as listed, suppress(SystemExit):
            cli.main(["history", "biopsy"])
        listings.append(time.process_time() - start)
        if listed.getvalue().count(" pass ") != count + 1:
            sys.exit("`vigil history` did not list every version.")
    compare_audits(*audits)
    compare("vigil history", *listings)


def lengthen_history(world: World, first: Decision, count: int) -> None:
    """Copies of a real audit's decision and seal, under other numbers."""
    seal = world.installation.history("biopsy").seals[first.audit]
    with world.installation.database.writing() as connection:
        for number in range(2, count + 1):
            audit, version = f"20260101-{number:010x}", first.version.model_copy(update={"version": str(number)})
            first.model_copy(update={"audit": audit, "version": version}).append(connection, "biopsy", audit)
            seal.model_copy(update={"audit": audit}).append(connection, "biopsy", audit)


def passing_audit(world: World, version: str) -> Stages:
    watch, start = Stopwatch(), time.process_time()
    if (verdict := world.audit(world.biopsy(version), watch).verdict) != "pass":
        sys.exit(f"The verdict was {verdict}.")
    return watch.stages | {"between the stages": {"cpu": time.process_time() - start - watch.total()["cpu"]}}


def main() -> None:
    gc.set_threshold(100_000)  # as in the command line
    for name in [name for name in os.environ if name.startswith("VIGIL_")]:
        del os.environ[name]
    chosen = {name: int(size) for name, size in (each.split("=") for each in sys.argv[1:])} or USUAL
    with tempfile.TemporaryDirectory() as folder:
        for name, usual in chosen.items():
            print(f"{usual:,} and {10 * usual:,} {name}", flush=True)
            {"items": items, "rows": rows, "versions": versions}[name](Path(folder), usual)


if __name__ == "__main__":
    main()
