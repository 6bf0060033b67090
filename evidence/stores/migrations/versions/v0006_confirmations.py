"""Confirmation of accounts by a second person, the provider's last word on each, and who made a token."""

from alembic import op
from sqlalchemy import Boolean, Column, Text, false

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name in ("unconfirmed", "was_officer"):
        op.add_column("accounts", Column(name, Boolean, nullable=False, server_default=false()))
    for name in ("unconfirmed_until", "provider_login_at"):
        op.add_column("accounts", Column(name, Text))
    op.add_column("tokens", Column("created_by", Text))
    # Passwords already set carry on. A link that is still out may be in an admin's hands.
    op.execute("UPDATE accounts SET unconfirmed = true WHERE password_hash IS NULL AND issuer IS NULL")
    op.execute(
        "UPDATE accounts SET provider_login_at = "
        "(SELECT max(opened_at) FROM sessions WHERE sessions.username = accounts.username) WHERE issuer IS NOT NULL"
    )
