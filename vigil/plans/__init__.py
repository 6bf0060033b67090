"""A plan's way from draft to approval."""
