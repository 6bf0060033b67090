"""What a requirement is, and how one is checked."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass

from compliance.reports.validation.report import Reading, Row, result_of
from evidence.errors import VigilError
from vigil.selfcheck.bench import Bench


@dataclass(frozen=True)
class Case:
    name: str
    expected: str
    """Written down beforehand, and never worked out by the code that is checked."""
    observe: Callable[[Bench], object]


class Requirement:
    """An `id` keeps its meaning between releases, since quality records cite it."""

    def __init__(self, id: str, statement: str, check: str, *cases: Case) -> None:
        self.id, self.statement, self.check, self.cases = id, statement, check, cases


@dataclass(frozen=True)
class Area:
    name: str
    risk: str
    requirements: tuple[Requirement, ...]


def examine(area: Area, requirement: Requirement, bench: Bench) -> Row:
    readings = tuple(
        Reading(case=case.name, expected=case.expected, observed=_observed(case, bench)) for case in requirement.cases
    )
    return Row(
        id=requirement.id,
        area=area.name,
        requirement=requirement.statement,
        check=requirement.check,
        readings=readings,
        result=result_of(readings),
    )


def refusal(attempt: Callable[[], object], because: str) -> str:
    """A refusal for any other reason proves nothing, so it stays an error."""
    try:
        attempt()
    except VigilError as error:
        if because not in str(error):
            raise
        return "refused"
    return "accepted"


def _observed(case: Case, bench: Bench) -> str:
    try:
        return _in_words(case.observe(bench))
    except VigilError as error:
        cause = str(error).partition("\n")[0].replace(str(bench.folder), "…")
        return f"Error: {cause}"
    except Exception as error:  # a library's message may name this machine's paths
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        return f"Error: {type(error).__name__} in {frame.f_globals.get('__name__')}, line {line}"


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value)) or "none"
    return "no value" if value is None else str(value)
