"""Names and reasons that people give. They are attribution, not a signature."""

from evidence.errors import InputError
from evidence.versions import clean_name

REASON_LIMIT = 2000


def person(name: str) -> str:
    try:
        return clean_name(name)
    except ValueError:
        raise InputError("--by", "this is not a name", "Give the person's name, on one line.") from None


def stated_reason(text: str | None, place: str = "--reason") -> str | None:
    if text and len(text) > REASON_LIMIT:
        raise InputError(place, f"over the limit of {REASON_LIMIT:,} characters", "Shorten it, or cite a document.")
    return " ".join((text or "").encode(errors="replace").decode().split()) or None
