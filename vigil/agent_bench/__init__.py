"""An agent as second auditor."""
