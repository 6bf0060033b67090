"""A bar for the stage under way, on standard error and only at a terminal."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

from flows.pipeline.observer import Observer, Result


class ProgressBars(Observer):
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            *(SpinnerColumn(), TextColumn("{task.description}", markup=False)),
            *(BarColumn(), TaskProgressColumn(), TimeElapsedColumn()),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=False,
            refresh_per_second=5,
        )

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        if self._bars.disable:
            return work()
        bar = self._bars.add_task(name, total=None)
        try:
            with self._bars:
                return work()
        finally:
            self._bars.remove_task(bar)

    def progress(self, done: int, total: int) -> None:
        for bar in self._bars.task_ids:
            self._bars.update(bar, completed=done, total=total)
