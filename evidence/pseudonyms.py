"""Keyed hashes for ids. Without the key, which never reaches the vault, they cannot be matched to patients."""

import hmac
import os
import secrets
from pathlib import Path
from typing import TypeVar

from evidence.locks import file_lock
from evidence.observations import Slot

Row = TypeVar("Row", bound=Slot)


class Pseudonyms:
    def __init__(self, keys: Path) -> None:
        path = keys / "pseudonym.key"
        keys.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file_lock(keys / ".pseudonym.lock"):
            if not path.exists():
                draft = path.with_suffix(".new")
                with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                    file.write(secrets.token_hex(32))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            self._key = bytes.fromhex(path.read_text())

    def of(self, name: str) -> str:
        return hmac.digest(self._key, name.encode(errors="surrogatepass"), "sha256")[:12].hex()

    def conceal(self, row: Row, *, public: bool) -> Row:
        """Probes are hashed even when public, so that marking items public later does not undo a pairing."""
        hidden = {"probe": self.of(row.probe)}
        if not public:
            hidden |= {"item": self.of(row.item), "cluster": self.of(row.cluster)}
        return row.model_copy(update=hidden)
