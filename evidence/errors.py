"""The errors that vigil explains. Anything else is a crash."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_PATH = re.compile(r"(?<![\w/.…~:-])(?:file://|sqlite:///)?(/[\w.-]+)(?:/[^\s/]+)*/(?=[^\s/])")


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


@contextmanager
def full_disk_explained() -> Iterator[None]:
    """Any write, a library's too, can find a disk full. That is an outage, whatever error it was wrapped in."""
    try:
        yield
    except Exception as error:
        if not _found_no_room(error):
            raise
        raise ServiceError(
            "A disk is full.\nMake room in VIGIL_HOME, the stores' folders and TMPDIR, and run the command again."
        ) from None


def _found_no_room(error: BaseException | None) -> bool:
    seen: set[int] = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        # When every temporary folder is full, `tempfile` says that it found none.
        if isinstance(error, OSError) and (
            error.errno in (errno.ENOSPC, errno.EDQUOT) or "No usable temporary directory" in str(error)
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


def without_folders(text: str) -> str:
    """For pages and alerts: each path of this machine is cut to its last part. The terminal and the log keep it."""
    return _PATH.sub(lambda found: "…/" if os.path.isdir(found[1]) else found[0], text)  # noqa: PTH112 (it never raises)


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or else the choices."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean `{by_folded[nearest[0]]}`?"
    names = list(by_folded.values())
    if not names:
        return "Remove it."
    return f"Use one of: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
