"""Power analysis: exact for a proportion of independent items, and otherwise simulated through the real estimators."""
