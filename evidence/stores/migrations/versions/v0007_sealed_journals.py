"""Erasing the replies that a sealed audit kept for its retry. A retry asks everything anew."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("DELETE FROM journal WHERE audit IN (SELECT subject FROM ledger WHERE kind = 'seal')")
