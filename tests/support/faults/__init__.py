"""Killing vigil, or taking a service from it, at a chosen line, and checking what is left. The product has no hooks."""
