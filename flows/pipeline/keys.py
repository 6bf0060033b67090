"""The certificate that seals, and the authorities that the home trusts. A change to either goes in the ledger."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from cryptography import x509

from compliance.records.events import Event
from compliance.seal.authorities import SEALING, TIMESTAMPING, fingerprint, keep_authority, load_trust
from compliance.seal.certificates import Sealer
from compliance.seal.configured import configured_sealer, next_sealer
from evidence.stores import ledger
from evidence.stores.database import now
from flows.installation import Installation
from flows.people import person

Use = Literal["seal", "authority", "timestamp authority"]


class KeyChange(Event):
    """A certificate was taken into use for sealing, or came to be trusted."""

    KIND = "key"

    at: datetime
    by: str
    use: Use
    subject: str
    fingerprint: str

    def describe(self) -> str:
        if self.use == "seal":
            return f"{self.by} made {self.subject} the sealing certificate."
        return f"{self.by} added {self.subject} as a trusted {self.use}."


def sealer_of(installation: Installation) -> Sealer:
    return configured_sealer(installation.settings)


def rotate(installation: Installation, *, by: str) -> Sealer:
    """Take the operator's new file or token into use, or without one make a new development key."""
    by = person(by)
    sealer = next_sealer(installation.settings)
    _record(installation, by, "seal", sealer.certificate)
    return sealer


def trust(installation: Installation, file: Path, *, timestamps: bool, by: str) -> list[x509.Certificate]:
    """Add the authorities in a file to those that the installation trusts."""
    by, certificates = person(by), load_trust([file])
    for certificate in certificates:
        _record(installation, by, "timestamp authority" if timestamps else "authority", certificate)
        keep_authority(installation.settings.keys, certificate, TIMESTAMPING if timestamps else SEALING)
    return certificates


def _record(installation: Installation, by: str, use: Use, certificate: x509.Certificate) -> None:
    subject = certificate.subject.rfc4514_string()
    change = KeyChange(at=now(), by=by, use=use, subject=subject, fingerprint=fingerprint(certificate))
    with installation.database.writing() as connection:
        change.append(connection, ledger.NO_MODEL)
