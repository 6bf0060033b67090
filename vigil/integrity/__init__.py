"""Keeping the permanent record, and showing it to be whole."""
