"""The child process in which a model runs."""
