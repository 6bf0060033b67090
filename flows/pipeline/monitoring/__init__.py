"""The audit of a version's real use. `conduct` tells it from start to end."""
