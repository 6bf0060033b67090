"""What a server says that it is, and whether it stayed so."""

import re

from evidence.records import digest
from evidence.records.calls import Role, Usage
from evidence.records.endpoints import Endpoint
from evidence.records.versions import ServedModel

LABEL_LIMIT = 100

_ODD = re.compile(r"[^A-Za-z0-9 ._:/@+-]")
# What Ollama, `transformers serve` and OpenAI add to the name that they were asked for.
_SUFFIX = r"(:latest|@main|-\d{4}-\d\d-\d\d)?"
_CALLED: dict[Role, str] = {"target": "model under audit", "judge": "judge"}


def label(name: str) -> str | None:
    """A server's name for itself, fit for permanent storage. Names that differ still do."""
    name = name.strip()
    if len(name) <= LABEL_LIMIT and not _ODD.search(name):
        return name or None
    return f"{_ODD.sub('_', name[: LABEL_LIMIT - 9])}~{digest(name)[:8]}"


def identity_faults(role: Role, model: ServedModel, endpoint: Endpoint, *, audit: Usage, run: Usage) -> list[str]:
    """`run` covers this audit and those before it. The attacker may change: no result is a statement about it."""
    if role not in _CALLED:
        return []
    faults, who = [], _CALLED[role]
    if len(run.served_by) > 1:
        faults.append(f"the server's name for the {who} changed during the run")
    if len(run.fingerprints) > 1 and endpoint.fingerprints == "fixed":
        faults.append(f"the server's fingerprint for the {who} changed during the run")
    if endpoint.check_name:
        expected = re.escape(label(model.name) or "") + _SUFFIX
        if not all(re.fullmatch(expected, name) for name in audit.served_by):
            faults.append(f"the server's name for the {who} is not the one asked for")
        elif audit.tokens_out and not audit.served_by:
            faults.append(f"the server gave no name for the {who}, and the plan requires one")
    return faults
