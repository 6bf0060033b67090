"""Watching an audit from outside. Prefect makes each stage a task; the command line draws a bar."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


class Observer:
    """Just runs the stages."""

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        return work()

    def progress(self, done: int, total: int) -> None:
        """How far the current stage is."""
