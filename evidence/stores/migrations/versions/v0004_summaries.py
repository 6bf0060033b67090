"""Summaries of the ledger, for lists. They start empty, and fill when they are first read."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0004"
down_revision = "0003"


def _position() -> Column[int]:
    return Column("position", Integer, primary_key=True, autoincrement=False)


def _required(*names: str, index: bool = False) -> list[Column[str]]:
    return [Column(name, Text, nullable=False, index=index) for name in names]


def upgrade() -> None:
    op.create_table("summary_mark", _position(), *_required("hash"), Column("format", Integer, nullable=False))
    op.create_table("summary_models", Column("model", Text, primary_key=True), *_required("body"))
    op.create_table("summary_entries", _position(), *_required("day", "words"), *_required("kind", "model", index=True))
    op.create_table("summary_audits", _position(), *_required("model", index=True), *_required("verdict", "words"))
