"""Giving a model its inputs as it learned them.

Audits hold cells as the file has them. A `Feed` turns those into what the model takes: as pandas reads the file, except
where the model's own categories show that its makers read it otherwise. Where that leaves several readings, `settle`
finds the makers' one, or refuses.
"""

from registry.runtimes.feeding.feed import Feed
from registry.runtimes.feeding.settling import goes_as_tidied, settle

__all__ = ["Feed", "goes_as_tidied", "settle"]
