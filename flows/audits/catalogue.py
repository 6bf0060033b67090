"""Every audit that a plan may name, in the order that a dossier shows them."""

from flows.audits import bias, hallucination, performance, privacy, robustness, sps
from flows.audits.base import Audit

CATALOGUE: dict[str, Audit] = {
    "performance": performance,
    "sps": sps,
    "robustness": robustness,
    "privacy": privacy,
    "bias": bias,
    "hallucination": hallucination,
}
