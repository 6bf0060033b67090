"""The ledger, and what an audit needs while it runs."""

from sqlalchemy import Column, Float, Index, Integer, MetaData, Table, Text, UniqueConstraint

metadata = MetaData()

ledger = Table(
    "ledger",
    metadata,
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("format", Integer, nullable=False),
    Column("time", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("subject", Text),
    Column("body", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Column("hash", Text, nullable=False),
    UniqueConstraint("kind", "subject", name="once_for_each_subject"),
    Index("ledger_by_model", "model", "position"),
)

# The rest belongs to the workspace, and may be erased.

runs = Table(
    "runs",
    metadata,
    Column("audit", Text, primary_key=True),
    Column("model", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

journal = Table(
    "journal",
    metadata,
    Column("audit", Text, primary_key=True),
    Column("call", Text, primary_key=True),
    Column("reply", Text, nullable=False),
)

hash_keys = Table(
    "hash_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("key", Text, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires", Float, nullable=False),
)
