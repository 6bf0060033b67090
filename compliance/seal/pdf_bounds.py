"""Bounds on the sizes that a PDF states of itself, for pyHanko's reader.

pyHanko limits what a stream unpacks to. But it believes a predictor's width and a count of objects, so that 200 bytes
could take all the memory there is. Importing this puts a check before each.
"""

from collections.abc import Iterator
from typing import Any

from pyhanko.pdf_utils import filters, xref
from pyhanko.pdf_utils.generic import StreamObject
from pyhanko.pdf_utils.misc import PdfReadError

OBJECT_LIMIT = 200_000
_WIDEST_ROW = 65_536

_FLATE: filters.Decoder = filters.FlateDecode()
_parse_xref_stream = xref.parse_xref_stream


class _Flate(filters.Decoder):
    def encode(self, data: bytes, decode_params: Any = None) -> Any:
        return _FLATE.encode(data, decode_params)

    def decode(self, data: bytes, decode_params: Any) -> Any:
        return self.decode_bounded(data, decode_params, None)

    def decode_bounded(self, data: bytes, decode_params: Any, max_output_size: int | None) -> Any:
        if isinstance(decode_params, dict) and "/Columns" in decode_params and decode_params["/Columns"] > _WIDEST_ROW:
            raise PdfReadError("a predictor is too wide")
        return _FLATE.decode_bounded(data, decode_params, max_output_size)


def _entries(xref_stream: StreamObject, strict: bool = True) -> Iterator[xref.XRefEntry]:
    for count, entry in enumerate(_parse_xref_stream(xref_stream, strict)):
        if count == OBJECT_LIMIT:
            raise PdfReadError("too many objects")
        yield entry


filters.DECODERS |= dict.fromkeys(("/FlateDecode", "/Fl"), _Flate)
xref.parse_xref_stream = _entries
