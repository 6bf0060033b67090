"""The mask files that a version's table of predictions names."""

import posixpath
from collections.abc import Callable
from pathlib import Path

from evidence.data.files import read_file
from evidence.errors import InputError
from evidence.records import sha256
from evidence.records.data_spec import TABLE_LIMIT
from evidence.records.versions import MASK_SUFFIXES

_WHERE = "Keep each mask in the version's folder, by a path that starts at the table. Leave a failed case's cell empty."


def find_masks(
    table: Path, name: str, heading: str, find: Callable[[str, str], Path]
) -> tuple[bytes, dict[str, Path]] | None:
    """Their listing, and each by its hash. None if the table, which the version calls `name`, names no masks.

    `find` takes a path as the version would give it, and refuses one that leaves the version's folder.
    """
    from evidence.data.case_files import CASE_LIMIT, as_listing, as_path, check_count  # slow to import
    from evidence.data.tables import read_table

    try:
        column = read_table(read_file(table, TABLE_LIMIT), heading).require(heading)
    except InputError:  # it is read again by the plan's rules, and refused then if it must be
        return None
    cells = {cell: code for code, cell in enumerate(column.texts) if cell.lower().endswith(MASK_SUFFIXES)}
    check_count(len(cells), name)
    hashes, paths = {}, {}
    for cell, code in cells.items():
        try:
            path = find(posixpath.join(posixpath.dirname(name), as_path(cell)), name)
            hashed = sha256(read_file(path, CASE_LIMIT).data)
        except InputError as error:
            # A registry's own words may quote the file's name, which may be a patient's.
            cause = "there is no such file among the version's" if "`" in error.cause else error.cause
            raise column.refusal_of_rows(column.codes == code, cause, _WHERE) from None
        hashes[cell], paths[hashed] = [hashed], path
    return (as_listing(hashes), paths) if cells else None
