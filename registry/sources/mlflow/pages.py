"""Reading a paged search to its end, from a server that may repeat itself."""

from collections.abc import Callable, Hashable, Iterator
from typing import Protocol, TypeVar

from evidence.errors import ServiceError

LARGEST_PAGE = 1000
STALE_PAGES = 3

Entry = TypeVar("Entry")
Entry_co = TypeVar("Entry_co", covariant=True)


class Page(Protocol[Entry_co]):
    @property
    def token(self) -> str | None: ...

    def __iter__(self) -> Iterator[Entry_co]: ...


def read_pages(
    search: Callable[[int, str | None], Page[Entry]], identity: Callable[[Entry], Hashable], page_size: int
) -> list[Entry]:
    """Each entry once. `search` takes a page's size and its token."""
    found: dict[Hashable, Entry] = {}
    token, stale = None, 0
    while stale < STALE_PAGES:
        page, known = search(page_size, token), len(found)
        found.update((identity(entry), entry) for entry in page)
        if not (token := page.token):
            return list(found.values())
        stale = 0 if len(found) > known else stale + 1

    # The pages go round in a circle. Stopping here could hide versions for ever, so ask for everything at once.
    entries = list(search(LARGEST_PAGE, None))
    if len(entries) >= LARGEST_PAGE:
        raise ServiceError("The MLflow registry keeps repeating a page, so some versions cannot be listed.")
    found.update((identity(entry), entry) for entry in entries)
    return list(found.values())
