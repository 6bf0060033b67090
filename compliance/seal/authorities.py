"""Whom a home trusts: every authority that it has sealed under, and any that its operator added."""

from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from evidence.errors import InputError, ServiceError
from evidence.stores.folder import write_once

SEALING, TIMESTAMPING = "authorities", "timestamp-authorities"  # folders in `keys`


def load_trust(paths: Sequence[Path]) -> list[x509.Certificate]:
    """Every certificate in the files, each of which is PEM or DER."""
    trust = []
    remedy = "Give the certificate of the authority behind the seal, such as keys/ca.pem of the home that made it."
    for path in paths:
        try:
            data = path.read_bytes()
            is_pem = b"-----BEGIN" in data
            trust += x509.load_pem_x509_certificates(data) if is_pem else [x509.load_der_x509_certificate(data)]
        except OSError as error:
            raise InputError(str(path), f"cannot be read: {error.strerror}", remedy) from None
        except (ValueError, x509.InvalidVersion):
            raise InputError(str(path), "it is not a certificate in PEM or DER form", remedy) from None
    return trust


def authorities(keys: Path) -> list[x509.Certificate]:
    return list(dict.fromkeys(load_trust([*keys.glob("ca.pem"), *sorted(keys.glob(f"{SEALING}/*.pem"))])))


def timestamp_authorities(keys: Path) -> list[x509.Certificate]:
    """Kept apart, since a public authority that is trusted for the time also certifies strangers' seals."""
    return list(dict.fromkeys(load_trust(sorted(keys.glob(f"{TIMESTAMPING}/*.pem")))))


def authorities_pem(keys: Path) -> bytes:
    """One file with which an inspector can verify every dossier of the home."""
    return b"".join(each.public_bytes(Encoding.PEM) for each in authorities(keys))


def timestamp_authorities_pem(keys: Path) -> bytes:
    return b"".join(each.public_bytes(Encoding.PEM) for each in timestamp_authorities(keys))


def keep_authority(keys: Path, certificate: x509.Certificate, folder: str = SEALING) -> None:
    path = keys / folder / f"{fingerprint(certificate)}.pem"
    try:
        write_once(path, certificate.public_bytes(Encoding.PEM), mode=0o644)
    except OSError as error:
        raise ServiceError(f"Cannot keep an authority's certificate in {path.parent}: {error.strerror}.") from error


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()
