"""The files of an inspection pack, one at a time."""

import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding
from packaging.version import Version

from compliance.inspection import layout
from compliance.records.history import History
from compliance.seal import authorities
from compliance.seal.embedded import signatures_in
from evidence.data.sheets import write_csv
from evidence.records import sha256
from evidence.records.entries import Entry
from evidence.stores.database import now
from flows.installation import Installation
from vigil.inspection.hashes import other_hashes
from vigil.requirements import NAME, needed_by

LIBRARIES = ("fonttools", "numpy", "pydantic", "pyhanko", "pypdf", "pyyaml", "scipy")
"""All that the verifier imports is among these and what they need."""

_ENCLOSED = files("vigil.inspection.enclosed")


def contents(
    installation: Installation, history: History, entries: Sequence[Entry], by: str, *, evidence: bool
) -> Iterator[tuple[str, bytes]]:
    """Each with its path, but for the ledger and the checksums."""
    keys = installation.settings.keys
    trusted = {
        "authority": authorities.authorities(keys),
        "timestamp-authority": authorities.timestamp_authorities(keys),
    }
    numbered = [(use, number, each) for use in trusted for number, each in enumerate(trusted[use], 1)]
    options = " ".join(f"--{use} {use.upper().replace('-', '_')}_{number}" for use, number, _ in numbered)
    yield "README.txt", _readme(history.model, by, entries[-1].position, options)
    yield layout.MANIFEST, layout.Manifest(model=history.model, evidence=evidence).model_dump_json().encode()
    yield layout.AUTHORITIES, authorities.authorities_pem(keys)
    if timestamps := authorities.timestamp_authorities_pem(keys):
        yield layout.TIMESTAMP_AUTHORITIES, timestamps
    yield from ((f"certificates/{use}-{number}.cer", each.public_bytes(Encoding.DER)) for use, number, each in numbered)

    written = layout.from_the_ledger(history, evidence=evidence)
    yield from written.items()
    filed, sealers = layout.from_the_vault(history, evidence=evidence), []
    for path, stored in filed.items():
        yield path, (data := installation.vault.read(stored))
        if path.endswith(".pdf"):
            sealers.append(signatures_in(data)[-1].signer_cert.dump())
    yield from ((f"certificates/seal-{number}.cer", each) for number, each in enumerate(dict.fromkeys(sealers), 1))
    here = {*map(sha256, written.values()), *(stored.sha256 for stored in filed.values())}
    explained = dict.fromkeys(row for row in other_hashes(history, entries) if row[0] not in here)
    yield "other-hashes.csv", write_csv(("sha256", "of"), explained)

    yield "check_ledger.py", (_ENCLOSED / "check_ledger.py").read_bytes()
    yield from ((f"verifier/{path}", data) for path, data in _verifier())


def _readme(model: str, by: str, last: int, options: str) -> bytes:
    facts = {"format": layout.FORMAT, "model": model, "by": by, "at": f"{now():%Y-%m-%d %H:%M}", "last": last}
    software = {"version": version(NAME), "python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    return (_ENCLOSED / "README.txt").read_text(encoding="utf-8").format(**facts, **software, options=options).encode()


def _verifier() -> Iterator[tuple[str, bytes]]:
    """The two packages that are running, whole, so that they can be compared with those of a release."""
    yield "__main__.py", (_ENCLOSED / "verifier.py").read_bytes()
    packages = sorted(needed_by(*LIBRARIES).packages.items())
    # A local part, as in 2.3+acme, would name somebody's own index.
    yield "requirements.txt", "".join(f"{name}=={Version(each.version).public}\n" for name, each in packages).encode()
    for package in ("compliance", "evidence"):
        folder = Path(str(files(package)))
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder.parent)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                yield name.as_posix(), path.read_bytes()
