"""Who the ledger says did something, and the reason that they gave."""

from evidence.errors import InputError
from evidence.versions import clean_name
from flows.steps.accounts import Permission, Person, any_accounts
from flows.steps.site import Site

REASON_LIMIT = 2000


def person(name: str) -> str:
    try:
        return clean_name(name)
    except ValueError:
        raise InputError("--by", "this is not a name", "Give the person's name, on one line.") from None


def actor(site: Site, by: Person | str, needs: Permission) -> str:
    """The name to record for an act that takes a permission. A bare name does only until there are accounts."""
    if isinstance(by, str):
        if any_accounts(site):
            remedy = "Give a username and its password, or set VIGIL_TOKEN."
            raise InputError("--by", "a name alone does not do once there are accounts", remedy)
        return person(by)
    if not by.may(needs):
        raise InputError(by.recorded_as, *by.refusal(needs))
    return by.recorded_as


def stated_reason(text: str | None, place: str = "--reason") -> str | None:
    if text and len(text) > REASON_LIMIT:
        raise InputError(place, f"over the limit of {REASON_LIMIT:,} characters", "Shorten it, or cite a document.")
    return " ".join((text or "").encode(errors="replace").decode().split()) or None
