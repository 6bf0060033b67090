"""From observations to a verdict: quality checks, the criteria, and their results in words."""
