"""The certificate that seals, and the authorities that the home trusts. A change to either goes in the ledger."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from cryptography import x509

from compliance.events import Event
from compliance.seal.authorities import SEALING, TIMESTAMPING, fingerprint, keep_authority, load_trust
from compliance.seal.certificates import Sealer, load_sealer, rotate_development
from evidence.stores import ledger
from evidence.stores.database import now
from flows.steps.people import person
from flows.steps.site import Site

Use = Literal["seal", "authority", "timestamp authority"]


class KeyChange(Event):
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


def sealer_of(site: Site) -> Sealer:
    return load_sealer(site.settings.keys, site.settings.seal_pkcs12, site.settings.seal_password)


def rotate(site: Site, *, by: str) -> Sealer:
    """Take the operator's new file into use, or without one make a new development key."""
    by = person(by)
    sealer = sealer_of(site) if site.settings.seal_pkcs12 else rotate_development(site.settings.keys)
    _record(site, by, "seal", sealer.certificate)
    return sealer


def trust(site: Site, file: Path, *, timestamps: bool, by: str) -> list[x509.Certificate]:
    by, certificates = person(by), load_trust([file])
    for certificate in certificates:
        _record(site, by, "timestamp authority" if timestamps else "authority", certificate)
        keep_authority(site.settings.keys, certificate, TIMESTAMPING if timestamps else SEALING)
    return certificates


def _record(site: Site, by: str, use: Use, certificate: x509.Certificate) -> None:
    subject = certificate.subject.rfc4514_string()
    change = KeyChange(at=now(), by=by, use=use, subject=subject, fingerprint=fingerprint(certificate))
    with site.database.writing() as connection:
        change.append(connection, ledger.NO_MODEL)
