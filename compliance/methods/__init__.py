"""The estimators, a family to a module. `compliance.estimators` lists them and dispatches to them."""
