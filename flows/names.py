"""The ids and file names that vigil makes up."""

import re
import secrets
import unicodedata

from evidence.stores.database import now


def new_id() -> str:
    """The id of an audit or a report. It begins with its day."""
    return f"{now():%Y%m%d}-{secrets.token_hex(5)}"


def slug(name: str) -> str:
    """A name as part of a file's name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9._]+", "-", plain)[:60].strip("-._") or "x"
