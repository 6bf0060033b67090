"""Measurements. An audit plans an exam and reports what it saw; it neither stores nor judges."""
