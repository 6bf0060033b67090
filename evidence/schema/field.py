"""Rows from real use."""
