"""Follow-up cases, as lists show them."""

from contextlib import suppress
from typing import Literal

from compliance.records.cases import Case
from evidence.errors import IntegrityError
from flows.installation import Installation
from vigil.follow_up.cases import all_cases
from vigil.queries.paging import Page, Search, Words


class FollowUpSearch(Search):
    state: Literal["open", "closed"] | None = None
    model: Words | None = None


def find_cases(installation: Installation, search: FollowUpSearch) -> Page[Case]:
    def shown(case: Case) -> bool:
        texts = (case.source.title, case.owner, *(step.text for step in case.steps))
        fits = search.state in {None, "closed" if case.closed_at else "open"} and search.model in {None, case.model}
        return fits and search.finds(*texts)

    return search.of(list(filter(shown, all_cases(installation))))


def open_cases(installation: Installation) -> list[Case] | None:
    """`None` if their entries are damaged, which must not take the first page with it."""
    with suppress(IntegrityError):
        return [case for case in all_cases(installation) if not case.closed_at]
    return None
