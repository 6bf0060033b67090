"""The audit of a version's production data. `run_audit` tells it from start to end."""
