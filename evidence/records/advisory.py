"""The audits that advise a person and decide nothing."""

ADVISORY = frozenset({"agent_audit"})
"""No criterion may name one. Whatever becomes of it, it is never invalid, is no cause to audit again, and counts for
no clause. They are known by name, so that a bundle cannot excuse another audit by calling it advisory."""
