"""The catalogue of rows from real use."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "field_batches",
        Column("model", Text, primary_key=True),
        Column("version", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("hash", Text, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "field_parts",
        Column("key", Text, primary_key=True),
        Column("model", Text, nullable=False, index=True),
        Column("version", Text, nullable=False),
        Column("body", Text, nullable=False),
        Column("retired", Text),
    )
