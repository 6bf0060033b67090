"""One chat audit through vigil's own steps, in a fresh process, which prints what it cost."""

import gc
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from sqlalchemy import select

from benchmarks._endpoint import reply_to
from benchmarks._installation import Stopwatch, new_world
from benchmarks._shared import peak_memory, printed_by
from evidence.stores.database import Database
from evidence.stores.journal import Entry
from evidence.stores.schema import journal
from flows.pipeline.transcripts import audit_material
from tests.support.world import quiz, quiz_plan

AT_ONCE = 64
MEASURING = "Measure robustness"


def audit_of(url: str, calls: int, length: int) -> dict[str, Any]:
    """The wall and CPU seconds of its `stages` and of the `whole` audit, and the `peak` memory in bytes."""
    with tempfile.TemporaryDirectory() as folder:
        return printed_by(sys.executable, "-m", __name__, url, calls, length, folder=Path(folder))


def check_stored(texts: Any, calls: int, length: int, place: str) -> None:
    if sorted(map(hash, texts)) != sorted(hash(reply_to(case, length)) for case in range(calls)):
        sys.exit(f"The {place} does not hold each of the {calls:,} replies once.")


def _audit(folder: Path, url: str, calls: int, length: int) -> dict[str, Any]:
    world = new_world(folder)
    world.write("quiz.jsonl", quiz(range(calls)))
    world.approve(quiz_plan(url, concurrency=AT_ONCE))

    def check_journal(stage: str) -> None:
        """Through a connection of its own, which sees only what was committed."""
        if stage == MEASURING:
            with Database("", world.installation.settings.home).reading() as connection:
                entries = map(Entry.model_validate_json, connection.scalars(select(journal.c.reply)))
                check_stored((entry.reply.text for entry in entries), calls, length, "journal")

    watch = Stopwatch(after=check_journal)
    decision = world.audit(world.ward("1", url), watch)
    peak = peak_memory()
    if decision.verdict != "pass":
        sys.exit(f"The verdict was {decision.verdict}.")
    kept = audit_material(world.installation, decision.audit).transcripts.values()
    check_stored((each.exchanges[0].reply.text for each in kept), calls, length, "workspace")
    return {"stages": watch.stages, "whole": watch.total(), "peak": peak}


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as in the command line
    url, calls, length = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    _audit(Path("warm-up"), url, AT_ONCE, length)  # so that no import is timed
    gc.freeze()  # as when an audit's flow starts
    print(json.dumps(_audit(Path("timed"), url, calls, length)))
