"""Decoding a user's file as text, whichever program saved it."""

import codecs
import re

from evidence.errors import InputError
from evidence.records import Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SAMPLE = 4096
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UTF8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
# Western words never have four accented letters in a row. Cyrillic, Greek and Asian code pages do.
_OTHER_SCRIPT = re.compile(rb"[\x80-\x9f\xa1-\xff]{4}")
_REMEDY = "Save it as UTF-8 text."


def decode(source: Source, first_line: int = 1) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with line ends as LF."""
    evident = evident_encoding(source.data)
    encoding = evident or "utf-8"
    sample = source.data[:_SAMPLE].decode(encoding, errors="replace")
    if len(_CONTROL.findall(sample)) > max(2, len(sample) // 50):
        raise InputError(source.name, "this is a binary file, not text", _REMEDY)
    try:
        text = source.data.decode(encoding)
    except UnicodeDecodeError as error:
        if evident or not _is_windows_1252(source.data):
            before = source.data[: error.start].decode(encoding, errors="replace")
            cause = f"a byte here is not {encoding.upper()}: the file is damaged, or in another or a mixed encoding"
            raise InputError(_place(source, before, first_line), cause, f"Check this line. {_REMEDY}") from None
        text = source.data.decode("cp1252")
    if "\0" in text:
        place = _place(source, text.partition("\0")[0], first_line)
        raise InputError(place, "there is a zero byte here: the file is binary or damaged", _REMEDY)
    # DOS tools end a file with Ctrl-Z.
    return _with_lf(text.lstrip("\ufeff").removesuffix("\x1a"))


def evident_encoding(data: bytes) -> str | None:
    """The encoding that a file's first bytes show, if they show one."""
    return next((name for mark, name in _MARKS if data.startswith(mark)), None) or _unmarked_utf16(data)


def _unmarked_utf16(data: bytes) -> str | None:
    """Separators, digits and Latin letters leave every other byte of UTF-16 zero."""
    even, odd = data[:_SAMPLE:2].count(0), data[1:_SAMPLE:2].count(0)
    if max(even, odd) <= max(min(len(data), _SAMPLE) // 10, 4 * min(even, odd)):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _is_windows_1252(data: bytes) -> bool:
    """Nearly any bytes decode as Windows-1252, so look for signs that they are something else."""
    unassigned = any(byte in data for byte in b"\x81\x8d\x8f\x90\x9d")
    return not (unassigned or _UTF8_LETTER.search(data) or _OTHER_SCRIPT.search(data))


def _with_lf(text: str) -> str:
    # CR CR LF is what a Windows program writes when it translates line ends twice.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _place(source: Source, before: str, first_line: int) -> str:
    line = _with_lf(before).count("\n") + first_line
    return f"{source.name}, line {line}"
