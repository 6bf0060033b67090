"""Follow-up cases, as lists show them."""

from contextlib import suppress
from typing import Literal

from compliance.cases import Case
from evidence.errors import IntegrityError
from flows.steps.browse.paging import Page, Search, Words
from flows.steps.follow_up.cases import all_cases
from flows.steps.site import Site


class FollowUpSearch(Search):
    state: Literal["open", "closed"] | None = None
    model: Words | None = None


def find_cases(site: Site, search: FollowUpSearch) -> Page[Case]:
    def shown(case: Case) -> bool:
        texts = (case.source.title, case.owner, *(step.text for step in case.steps))
        fits = search.state in {None, "closed" if case.closed_at else "open"} and search.model in {None, case.model}
        return fits and search.finds(*texts)

    return search.of(list(filter(shown, all_cases(site))))


def open_cases(site: Site) -> list[Case] | None:
    """`None` if their entries are damaged, which must not take the first page with it."""
    with suppress(IntegrityError):
        return [case for case in all_cases(site) if not case.closed_at]
    return None
