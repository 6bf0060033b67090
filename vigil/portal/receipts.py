"""What the portal answered to a form, kept for a while so that it can be given again."""

import hashlib
import json
import secrets
import time
from typing import Self

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from fastapi import Response

MINUTES, MOST = 15, 2000
UNSAVED_MINUTES, MOST_UNSAVED = 60, 500


class Ticket(bytes):
    """The key to one receipt, made from what only the browser holds."""

    @classmethod
    def of(cls, *parts: object) -> Self:
        return cls(hashlib.sha256(json.dumps(parts).encode()).digest())

    @property
    def name(self) -> bytes:
        return hashlib.sha256(self).digest()


class Receipts:
    """Answers may hold a token, a link or a session's cookie. So each is encrypted, with a ticket that is not kept."""

    def __init__(self, minutes: int = MINUTES, most: int = MOST) -> None:
        self.minutes, self._most = minutes, most
        self._sealed: dict[bytes, tuple[float, bytes, bytes]] = {}

    def keep(self, ticket: Ticket, answer: Response) -> None:
        self._forget_old()
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in answer.raw_headers]
        plain, nonce = json.dumps([answer.status_code, headers, bytes(answer.body).decode()]), secrets.token_bytes(12)
        self._sealed[ticket.name] = time.monotonic(), nonce, AESGCM(ticket).encrypt(nonce, plain.encode(), None)

    def find(self, ticket: Ticket, *, forget: bool = False) -> Response | None:
        self._forget_old()
        if (kept := self._sealed.pop(ticket.name, None) if forget else self._sealed.get(ticket.name)) is None:
            return None
        _, nonce, sealed = kept
        status, headers, body = json.loads(AESGCM(ticket).decrypt(nonce, sealed, None))
        answer = Response(body, status)
        answer.raw_headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        return answer

    def _forget_old(self) -> None:
        for name, (at, _, _) in list(self._sealed.items()):
            if len(self._sealed) <= self._most and time.monotonic() - at < self.minutes * 60:
                return
            self._sealed.pop(name, None)
