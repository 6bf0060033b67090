"""Reminders of alerts, and the service's own state."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Integer, Text

revision = "0003"
down_revision = "0002"


def _required(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def upgrade() -> None:
    for name in ("audit", "acknowledged_at", "acknowledged_by", "note", "escalated_at", "resolved_at"):
        op.add_column("alerts", Column(name, Text))
    op.execute("UPDATE alerts SET audit = substr(key, 7) WHERE substr(key, 1, 6) = 'audit '")
    op.create_table(
        "reminders",
        Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        *_key("target"),
        *_required("delivered_at"),
    )
    op.create_table("episodes", *_key("kind", "subject"), *_required("since"), Column("alert", Text))
    op.create_table("marks", *_key("name"), *_required("value", "at"))
    op.create_table(
        "progress",
        *_key("audit"),
        *_required("stage"),
        Column("done", Integer, nullable=False),
        Column("total", Integer, nullable=False),
        *_required("at"),
    )
    op.create_table("dispatches", *_key("audit"), *_required("body"))
