"""Accounts, sessions and tokens."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
