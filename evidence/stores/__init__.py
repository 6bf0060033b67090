"""The database with its ledger, and the object stores behind the vault and the workspace."""
