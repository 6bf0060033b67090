"""Comparing agents as second auditors, and reading back what one wrote."""
