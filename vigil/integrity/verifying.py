"""Checking a dossier with what this installation knows: its authorities, and the times in its ledger."""

import json
from datetime import datetime

from compliance.records.events import ReportSeal, Seal, Signature
from compliance.seal.authorities import authorities, timestamp_authorities
from compliance.verify import Verification, verify
from evidence.records import sha256
from evidence.stores import ledger
from flows.installation import Installation

_FILE_IN_ENTRY = {Seal.KIND: "dossier", Signature.KIND: "file", ReportSeal.KIND: "file"}


def verify_here(installation: Installation, pdf: bytes, evidence: bytes | None = None) -> Verification:
    keys = installation.settings.keys
    return verify(
        pdf,
        authorities(keys),
        evidence,
        filed=lambda revision: filed_at(installation, revision),
        timestamp_trust=timestamp_authorities(keys),
    )


def filed_at(installation: Installation, pdf: bytes) -> datetime | None:
    """When the ledger says that this very file was sealed or signed: a time that no signer can make up."""
    hashed = sha256(pdf)
    with installation.database.reading() as connection:
        for kind, file in _FILE_IN_ENTRY.items():
            for entry in ledger.entries(connection, kind=kind):
                if hashed in entry.body and (event := json.loads(entry.body))[file]["sha256"] == hashed:
                    return datetime.fromisoformat(event["at"])
    return None
