"""Whom an alert is for in person."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("alerts", Column("recipient", Text))
