"""Deciding and reporting: the plan, the gate, the dossier and its seal."""
