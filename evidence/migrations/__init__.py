"""Alembic migrations. `evidence.database` runs them when it opens an older database."""
