"""Alerts and where each has got to, and what the service knows of its own state."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from evidence.stores.schema.core import metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("model", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("raised_at", Text, nullable=False),
    Column("delivered_at", Text, index=True),
    Column("audit", Text),
    Column("acknowledged_at", Text),
    Column("acknowledged_by", Text),
    Column("note", Text),
    Column("escalated_at", Text),
    Column("resolved_at", Text),
    Column("recipient", Text),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("delivered_at", Text, nullable=False),
)

reminders = Table(
    "reminders",
    metadata,
    Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("target", Text, primary_key=True),
    Column("delivered_at", Text, nullable=False),
)

episodes = Table(
    "episodes",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("since", Text, nullable=False),
    Column("alert", Text),  # its key, once the trouble has lasted
)

marks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("at", Text, nullable=False),
)

progress = Table(
    "progress",
    metadata,
    Column("audit", Text, primary_key=True),
    Column("stage", Text, nullable=False),
    Column("done", Integer, nullable=False),
    Column("total", Integer, nullable=False),
    Column("at", Text, nullable=False),
)

dispatches = Table(
    "dispatches",
    metadata,
    Column("audit", Text, primary_key=True),
    Column("body", Text, nullable=False),
)
