"""Turning a user's bytes into text: by their byte-order mark, as UTF-8, or in the encoding that was declared."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from evidence.data.files import MEGABYTE
from evidence.errors import InputError
from evidence.records import Encoding, Source

_SAVE = 'Save the file as UTF-8 (in Excel, as "CSV UTF-8")'
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def decode(source: Source) -> str:
    """The file's text, with line ends as LF."""
    return "".join(decode_blocks(source.name, io.BytesIO(source.data), source.encoding))


def decode_blocks(name: str, file: IO[bytes], encoding: Encoding, size: int = MEGABYTE) -> Iterator[str]:
    """The file's text with line ends as LF, from `size` bytes at a time."""
    codec = _codec(file, encoding.name)
    decoder, line, held = codecs.getincrementaldecoder(codec)(), 1, ""
    file.seek(0)
    while True:
        data = file.read(size)
        last = len(data) < size
        try:
            text = held + decoder.decode(data, final=last)
        except UnicodeError:
            decoder.errors = "replace"
            text = held + decoder.decode(data, final=last)
            _check_not_binary(name, text, line)
            raise _undecodable(_place(name, text, "\ufffd", line), codec, encoding) from None
        _check_not_binary(name, text, line)
        # A CR may be the first half of a line's end, and DOS tools end a file with Ctrl-Z.
        end = len(text.removesuffix("\x1a")) if last else max(len(text.rstrip("\r\x1a")), len(text) - 2)
        text, held = _with_lf(text[:end]), text[end:]
        yield text.lstrip("\ufeff") if line == 1 else text
        line += text.count("\n")
        if last:
            return


def is_utf8(file: IO[bytes]) -> bool:
    file.seek(0)
    try:
        for _ in codecs.iterdecode(iter(partial(file.read, MEGABYTE), b""), "utf-8"):
            pass
    except UnicodeError:
        return False
    return True


def fit_for_xml(text: str) -> str:
    """With a replacement for each character that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)


def _codec(file: IO[bytes], declared: str | None) -> str:
    file.seek(0)
    # Despite its module, this only tells the forms of Unicode apart, by the first four bytes.
    if (unicode := json.detect_encoding(file.read(4))) != "utf-8" or declared is None:
        return unicode
    # A code page of single bytes accepts anything, so it would garble a plan's UTF-8 files without an error.
    if len(bytes(range(128, 256)).decode(declared, "replace")) == 128 and is_utf8(file):
        return "utf-8"
    # What is called Latin-1 is nearly always Windows-1252, which has € and curly quotes for its control codes.
    return "windows-1252" if codecs.lookup(declared).name == "iso8859-1" else declared


def _undecodable(place: str, codec: str, encoding: Encoding) -> InputError:
    cause = f"a byte here is not {codec.removesuffix('-sig').upper()}: the file is in another encoding, or damaged"
    declare = f", or name its encoding, such as windows-1252, with {encoding.setting}" if encoding.setting else ""
    return InputError(place, cause, f"{_SAVE}{declare}.")


def _check_not_binary(name: str, text: str, line: int) -> None:
    if "\0" in text:
        cause = "there is a zero byte here: the file is binary or damaged"
        raise InputError(_place(name, text, "\0", line), cause, f"{_SAVE}.")


def _place(name: str, text: str, character: str, first_line: int) -> str:
    line = first_line + _with_lf(text.partition(character)[0]).count("\n")
    return f"{name}, line {line}"


def _with_lf(text: str) -> str:
    # CR CR LF is what a Windows program writes when it translates line ends twice.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
