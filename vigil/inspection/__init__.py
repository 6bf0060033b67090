"""Making an inspection pack. `enclosed/` holds the files that go into each."""
