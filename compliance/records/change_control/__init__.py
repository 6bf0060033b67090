"""The changes that a plan permits, and how the plan itself was kept."""
