"""Alerts, and where each has got to."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from evidence.schema.core import metadata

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
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("delivered_at", Text, nullable=False),
)
