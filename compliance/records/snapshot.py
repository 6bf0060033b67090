"""A history that stays as it is, so that what follows from it need be worked out only once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from compliance.records.history import History

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


@dataclass
class Snapshot(History):
    """Nothing may be added to one. A new ledger entry takes a new snapshot, and a copy starts with no answers."""

    answers: dict[Hashable, Any] = field(init=False, default_factory=dict, compare=False, repr=False)


def snapshot(history: History) -> Snapshot:
    """It shares the history's lists, so drop it before adding to those."""
    if isinstance(history, Snapshot):
        return history
    return Snapshot(**{each.name: getattr(history, each.name) for each in fields(history)})


def once(work: Callable[Concatenate[History, Arguments], Answer]) -> Callable[Concatenate[History, Arguments], Answer]:
    """For a pure function of a history and hashable arguments. A snapshot keeps its answers, which are shared."""

    @wraps(work)
    def answer(history: History, /, *args: Arguments.args, **options: Arguments.kwargs) -> Answer:
        answers: dict[Hashable, Answer] = history.answers if isinstance(history, Snapshot) else {}
        if (question := (work, args, *options.items())) not in answers:
            answers[question] = work(history, *args, **options)
        return answers[question]

    return answer
