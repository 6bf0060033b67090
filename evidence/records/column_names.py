"""Finding a column by the name that a plan or a model gives it."""

import re
import unicodedata
from collections.abc import Iterable

# What a word processor makes of quotes and hyphens, and what a web page leaves between letters.
_AS_TYPED = str.maketrans("‘’“”‐–—−", "''\"\"----", "\u00ad\u200b\ufeff")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|nbr|key|mrn|csn))$|[a-z]I[Dd]$")


def fold(text: str) -> str:
    """One spelling for all that differ only by letter case, spacing, typography or how a letter is encoded."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_AS_TYPED)
    return " ".join(plain.casefold().split())


def by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that share each folded spelling, so that many can be matched without a search for each."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(fold(name), []).append(name)
    return alike


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """The column spelt exactly as `name`, else the only one that differs by case or space, else None."""
    candidates = list(columns)
    if name in candidates:
        return name
    wanted = fold(name)
    alike = [column for column in candidates if fold(column) == wanted]
    if len(alike) > 1:
        alike = [column for column in alike if column.strip() == name.strip()]
    return alike[0] if len(alike) == 1 else None


def listed(columns: Iterable[str], most: int = 20) -> str:
    """Names for a message, of which a wide table could have thousands."""
    names = [f"`{name}`" for name in columns]
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def named_like_ids(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if _ID_NAME.search(name)]
