"""What a version did in real use: taking it in, keeping it for as long as the plan says, and reading it back."""

from typing import TYPE_CHECKING

from flows.steps.field_data.catalogue import FOLDER
from flows.steps.site import Site

if TYPE_CHECKING:
    from flows.steps.field_data.rows import StoredRows


def open_rows(site: Site, model: str, version: str) -> "StoredRows":
    """The version's rows as they stand now. Later batches do not show in them."""
    from flows.steps.field_data.rows import StoredRows  # pages and jobs import this package, and need no Arrow

    return StoredRows(site, model, version)


def erase_expired(site: Site) -> int:
    """Erase what has outlived its plan's retention, and say how many rows that was."""
    if next(site.workspace.keys(FOLDER), None) is None:
        return 0
    from flows.steps.field_data import retention

    return retention.erase_expired(site)
