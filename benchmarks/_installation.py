"""An installation for a benchmark to audit in, and a stopwatch for the stages."""

import time
from collections.abc import Callable
from pathlib import Path

from compliance.seal.certificates import load_sealer
from flows.pipeline.observer import Observer, Result
from tests.support.world import World


def new_world(folder: Path) -> World:
    """Those in one parent folder share their keys, which take a second to make."""
    folder.mkdir()
    load_sealer(keys := folder.with_name("keys"))
    return World(folder, keys)


class Stopwatch(Observer):
    """The `wall` and `cpu` seconds of each stage. What `after` does between them is not timed."""

    def __init__(self, after: Callable[[str], None] = lambda stage: None) -> None:
        self.stages: dict[str, dict[str, float]] = {}
        self._after = after

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        wall, cpu = time.monotonic(), time.process_time()
        result = work()
        self.stages[name] = {"wall": time.monotonic() - wall, "cpu": time.process_time() - cpu}
        self._after(name)
        return result

    def total(self) -> dict[str, float]:
        return {clock: sum(stage[clock] for stage in self.stages.values()) for clock in ("wall", "cpu")}
