"""Run by Alembic, inside the transaction that `evidence.stores.database` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="vigil_revision")
context.run_migrations()
