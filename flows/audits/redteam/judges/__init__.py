"""Model judges: `inquiry` is the one way to ask one anything, and `scorer` has the tasks that they are given."""
