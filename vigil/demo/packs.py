"""What the simulated models read: the audits' bundled packs, and the options in a prompt."""

import re
from importlib.resources import files

from evidence.records import Source

_OPTION = re.compile(r"^([A-Z])\. (.+)$", re.MULTILINE)


def bundled(name: str) -> Source:
    return Source(name, (files("flows.audits") / "packs" / name).read_bytes())


def options_in(prompt: str) -> dict[str, str]:
    """By letter."""
    return dict(_OPTION.findall(prompt))
