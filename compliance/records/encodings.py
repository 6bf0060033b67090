"""The encoding in which each of a plan's frozen files is read.

Approvals of format 1 could declare none, and their text was taken for Windows-1252 wherever it was not Unicode.
The ledger cannot be rewritten, so they are read as declaring that, and give the figures that they always gave.
"""

import io
import json
from dataclasses import replace

from compliance.plan import Plan
from compliance.records.events import Approval
from evidence.data.files import unpacked
from evidence.data.text import is_utf8
from evidence.records import Encoding, Source


def declared_encoding(plan: Plan) -> Encoding:
    """A chat model's plan has no `data`, so its files must be Unicode."""
    return Encoding(plan.data.encoding, "`encoding` under `data` in the plan") if plan.data else Encoding()


def as_approved(approval: Approval, source: Source) -> Source:
    """A file that was frozen or audited under this approval, with the encoding that it had then."""
    encoding = declared_encoding(approval.plan)
    return replace(source, encoding=replace(encoding, name=_implied(source)) if approval.format == 1 else encoding)


def _implied(source: Source) -> str | None:
    with unpacked(source.name, io.BytesIO(source.data)) as file:
        start = file.read(4096)
        if json.detect_encoding(start) != "utf-8":
            return None
        # Text with a zero was refused, so these belong to UTF-16, which then needed no mark in any script.
        if b"\0" in start:
            return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
        return None if is_utf8(file) else "windows-1252"
