"""Reading a user's file and decoding it as text."""

import codecs
from pathlib import Path

from evidence.errors import InputError
from evidence.records import Source

MEGABYTE = 1 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_file(path: Path, limit: int) -> Source:
    """Read a regular file of at most `limit` bytes."""
    try:
        if not path.is_file():
            cause = "this is not a regular file" if path.exists() else "there is no such file"
            raise InputError(str(path), cause, "Check the path. A relative one starts at the file that holds it.")
        if path.stat().st_size > limit:
            raise InputError(str(path), f"the file is over the limit of {limit // MEGABYTE} MB", "Use a smaller file.")
        return Source(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(str(path), f"cannot be read: {error.strerror}", "Check the path and its rights.") from None


def decode(source: Source) -> str:
    """The file's text, with line ends as LF."""
    encoding = next((name for mark, name in _MARKS if source.data.startswith(mark)), "utf-8")
    try:
        text = source.data.decode(encoding)
    except UnicodeDecodeError:
        text = source.data.decode("cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")
