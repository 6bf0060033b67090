"""One version's audit. `conduct` tells it from start to end."""
