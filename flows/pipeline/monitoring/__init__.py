"""The audit of a version's real use. `run_audit` tells it from start to end."""
