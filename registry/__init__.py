"""Where model versions come from, and how to call one."""
