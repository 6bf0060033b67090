"""Each account's second factor, and the key that a session has been offered for one."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("accounts", Column("totp_key", Text))
    for name in ("totp_step", "wrong_codes"):
        op.add_column("accounts", Column(name, Integer, nullable=False, server_default="0"))
    op.add_column("sessions", Column("offered_key", Text))
