"""Every audit that a plan may name, in the order that a dossier shows them."""

from flows.audits import agent_audit, bias, hallucination, performance, privacy, robustness, security, sps, stress
from flows.audits.base import Audit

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
