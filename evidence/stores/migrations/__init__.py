"""Alembic migrations. `evidence.stores.database` runs them when it opens an older database."""
