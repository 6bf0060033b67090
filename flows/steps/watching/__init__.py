"""Finding what needs auditing, handing it to workers, and noticing when that stops."""
