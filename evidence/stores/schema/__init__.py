"""The database's tables as they are now. `migrations/` brings any earlier database here.

Times are ISO 8601 text in UTC, and hashed content is text: SQLite and Postgres would each rewrite richer types.
"""

from evidence.stores.schema import accounts, field, summaries
from evidence.stores.schema.core import hash_keys, journal, leases, ledger, metadata, runs
from evidence.stores.schema.outbox import alerts, deliveries

__all__ = [
    "REVISION",
    "accounts",
    "alerts",
    "deliveries",
    "field",
    "hash_keys",
    "journal",
    "leases",
    "ledger",
    "metadata",
    "runs",
    "summaries",
]

REVISION = "0011"
