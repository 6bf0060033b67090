"""Profiling an item set before a plan relies on it."""
