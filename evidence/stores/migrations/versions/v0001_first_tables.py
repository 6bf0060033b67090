"""The ledger, which refuses changes, and the workspace's tables."""

from alembic import op
from sqlalchemy import Column, Float, ForeignKey, Integer, Text, UniqueConstraint

revision = "0001"
down_revision = None


def _required(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def upgrade() -> None:
    op.create_table(
        "ledger",
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("format", Integer, nullable=False),
        *_required("time", "kind", "model"),
        Column("subject", Text),
        *_required("body", "previous", "hash"),
        UniqueConstraint("kind", "subject", name="once_for_each_subject"),
    )
    op.create_index("ledger_by_model", "ledger", ["model", "position"])
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION 'the ledger is append-only'; END $$"
        )
        op.execute(
            "CREATE TRIGGER ledger_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger "
            "FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()"
        )
    else:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER ledger_no_{change} BEFORE {change} ON ledger "
                "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
            )

    op.create_table("runs", *_key("audit"), Column("model", Text, nullable=False, index=True), *_required("body"))
    op.create_table("journal", *_key("audit", "call"), *_required("reply"))
    op.create_table("hash_keys", *_key("name"), *_required("key"))
    op.create_table("leases", *_key("name"), *_required("holder"), Column("expires", Float, nullable=False))
    op.create_table(
        "alerts",
        Column("id", Integer, primary_key=True),
        Column("key", Text, nullable=False, unique=True),
        *_required("model", "title", "body", "raised_at"),
        Column("delivered_at", Text, index=True),
    )
    op.create_table(
        "deliveries",
        Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
        *_key("target"),
        *_required("delivered_at"),
    )
