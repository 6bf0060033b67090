"""The errors that vigil explains. Anything else is a crash."""

from collections.abc import Iterable
from difflib import get_close_matches


class VigilError(Exception):
    """A failure with a known cause, shown without a traceback."""


class InputError(VigilError):
    """Something that the user supplied cannot be used.

    `found` is the offending value. It may be patient data, so only the user's own terminal shows it:
    `str()` leaves it out, and with that so do logs, alerts and Prefect's records.
    """

    def __init__(self, place: str, cause: str, remedy: str, found: str | None = None) -> None:
        super().__init__(place, cause, remedy)
        self.place, self.cause, self.remedy, self.found = place, cause, remedy, found

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}\n{self.remedy}"


class NotFound(InputError):
    """Nothing goes by the name or id that was asked for."""


class ModelError(VigilError):
    """The model under audit cannot be loaded or gave no usable answer.

    The message is printed in the dossier, so it never quotes the model or its inputs.
    """


class ServiceError(VigilError):
    """A store, registry or server that vigil depends on is out of reach or refused a request."""


class IntegrityError(VigilError):
    """Something stored is absent, or is not what was recorded."""


class CrashError(Exception):
    """Stands in for an unforeseen error wherever messages are stored, since a library's may quote patient data."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or else the choices."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean `{by_folded[nearest[0]]}`?"
    names = list(by_folded.values())
    if not names:
        return "Remove it."
    return f"Use one of: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
