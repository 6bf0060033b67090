"""Rows from real use."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
