"""From an alert to its closure."""
