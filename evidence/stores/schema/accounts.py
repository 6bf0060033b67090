"""People, and their ways in. Every secret is held as a hash, but for the keys from which codes are worked out."""

from sqlalchemy import Boolean, Column, ForeignKey, Integer, Table, Text, UniqueConstraint, false

from evidence.stores.schema.core import metadata

accounts = Table(
    "accounts",
    metadata,
    Column("username", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text),
    Column("email", Text),
    Column("issuer", Text),
    Column("subject", Text),
    Column("disabled", Boolean, nullable=False),
    Column("password_hash", Text),
    Column("password_set_at", Text),
    Column("failures", Integer, nullable=False),
    Column("locked_until", Text),
    Column("link_hash", Text, unique=True),
    Column("link_expires_at", Text),
    Column("unconfirmed", Boolean, nullable=False, server_default=false()),
    Column("was_officer", Boolean, nullable=False, server_default=false()),
    Column("unconfirmed_until", Text),
    Column("provider_login_at", Text),
    Column("totp_key", Text),
    Column("totp_step", Integer, nullable=False, server_default="0"),
    Column("wrong_codes", Integer, nullable=False, server_default="0"),
    UniqueConstraint("issuer", "subject", name="one_account_for_each_identity"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("username", Text, ForeignKey("accounts.username"), nullable=False),
    Column("opened_at", Text, nullable=False),
    Column("seen_at", Text, nullable=False),
    Column("offered_key", Text),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False, unique=True),
    Column("username", Text, ForeignKey("accounts.username"), nullable=False),
    Column("label", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("expires_at", Text, nullable=False),
    Column("revoked_at", Text),
    Column("created_by", Text),
)

tallies = Table(
    "tallies",
    metadata,
    Column("key", Text, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("until", Text, nullable=False),
)
