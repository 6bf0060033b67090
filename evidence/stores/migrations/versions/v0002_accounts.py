"""Accounts, sessions and tokens."""

from alembic import op
from sqlalchemy import Boolean, Column, ForeignKey, Integer, Text, UniqueConstraint

revision = "0002"
down_revision = "0001"


def _texts(*names: str, nullable: bool) -> list[Column[str]]:
    return [Column(name, Text, nullable=nullable) for name in names]


def upgrade() -> None:
    op.create_table(
        "accounts",
        Column("username", Text, primary_key=True),
        Column("name", Text, nullable=False),
        *_texts("role", "email", "issuer", "subject", nullable=True),
        Column("disabled", Boolean, nullable=False),
        *_texts("password_hash", "password_set_at", nullable=True),
        Column("failures", Integer, nullable=False),
        Column("locked_until", Text),
        Column("link_hash", Text, unique=True),
        Column("link_expires_at", Text),
        UniqueConstraint("issuer", "subject", name="one_account_for_each_identity"),
    )
    op.create_table(
        "sessions",
        Column("hash", Text, primary_key=True),
        Column("username", Text, ForeignKey("accounts.username"), nullable=False),
        *_texts("opened_at", "seen_at", nullable=False),
    )
    op.create_table(
        "tokens",
        Column("id", Text, primary_key=True),
        Column("hash", Text, nullable=False, unique=True),
        Column("username", Text, ForeignKey("accounts.username"), nullable=False),
        *_texts("label", "role", "created_at", "expires_at", nullable=False),
        Column("revoked_at", Text),
    )
    op.create_table(
        "tallies",
        Column("key", Text, primary_key=True),
        Column("count", Integer, nullable=False),
        Column("until", Text, nullable=False),
    )
