"""Reminders of alerts, and the service's own state."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
