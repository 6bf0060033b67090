"""Keyed hashes for ids. Without the key, which never reaches the vault, they cannot be matched to patients."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from typing import TypeVar

from sqlalchemy import select

from evidence.records.observations import Slot
from evidence.stores.database import Database
from evidence.stores.schema import hash_keys

Row = TypeVar("Row", bound=Slot)


class Pseudonyms:
    def __init__(self, database: Database) -> None:
        # Kept in the database because versions are paired on these hashes: every worker needs the same key.
        with database.writing() as connection:
            key = connection.scalar(select(hash_keys.c.key).where(hash_keys.c.name == "ids"))
            if key is None:
                key = secrets.token_hex(32)
                connection.execute(hash_keys.insert().values(name="ids", key=key))
        self._key = bytes.fromhex(key)

    def of(self, name: str) -> str:
        return hmac.digest(self._key, name.encode(errors="surrogatepass"), "sha256")[:12].hex()

    def of_many(self, names: Iterable[bytes], scope: str) -> bytes:
        """Eight bytes for each, by keyed BLAKE2b, which is several times quicker. Each scope has a key of its own."""
        fresh = hashlib.blake2b(key=hmac.digest(self._key, f"\0{scope}".encode(), "sha256"), digest_size=8).copy
        hashes = []
        for name in names:
            state = fresh()
            state.update(name)
            hashes.append(state.digest())
        return b"".join(hashes)

    def conceal(self, row: Row, *, public: bool) -> Row:
        """Probes are hashed even when public, so that marking items public later does not undo a pairing."""
        hidden = {"probe": self.of(row.probe)}
        if not public:
            hidden |= {"item": self.of(row.item), "cluster": self.of(row.cluster)}
        return row.model_copy(update=hidden)
