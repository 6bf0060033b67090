"""Every audit that a plan may name, in the order that a dossier shows them."""

from collections.abc import Mapping
from typing import Literal

from evidence.records.plugins import Plugin
from flows.audits import agent_audit, bias, hallucination, performance, privacy, robustness, security, sps, stress
from flows.audits.base import Audit
from flows.audits.plugins.running import Approved

CATALOGUE: dict[str, Audit] = {
    "performance": performance,
    "sps": sps,
    "security": security,  # last, as its shadow fits show the model's process the test labels
    "robustness": robustness,
    "privacy": privacy,
    "bias": bias,
    "hallucination": hallucination,
    "stress": stress,
    "agent_audit": agent_audit,  # after `sps`, which it is compared with
}

ADVISORY = frozenset(name for name, audit in CATALOGUE.items() if getattr(audit, "ADVISORY", False))
"""The audits that declare that they advise a person and decide nothing."""


def with_plugins(plugins: Mapping[str, Audit]) -> dict[str, Audit]:
    """Plug-ins follow vigil's own audits, but for those that must come last."""
    last = {name: CATALOGUE[name] for name in ("security", "agent_audit")}
    return {name: audit for name, audit in CATALOGUE.items() if name not in last} | dict(plugins) | last


def approved_audit(name: str, plugins: Mapping[str, Plugin], kind: Literal["tabular", "chat"]) -> Audit:
    """What an approved plan means by a name, even one that a later vigil has taken. No plug-in is imported yet."""
    return Approved(name, plugins[name], kind) if name in plugins else CATALOGUE[name]
