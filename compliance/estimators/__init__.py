"""The estimators, a family to a module. `compliance.estimators.catalogue` lists them and dispatches to them."""
