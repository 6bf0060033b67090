"""Reading plans that were approved before approval wrote down which of their audits only advise."""

from typing import Any

_UNDECLARED = "agent_audit"
"""The only such audit of those releases."""


def with_advisory(stored: Any) -> Any:
    """A plan's keys, with the `advisory` that its approval would write today."""
    audits = stored.get("audits") if isinstance(stored, dict) else None
    return {"advisory": (_UNDECLARED,)} | stored if isinstance(audits, dict) and _UNDECLARED in audits else stored
