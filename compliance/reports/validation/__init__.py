"""The validation report that `vigil selfcheck` writes."""
