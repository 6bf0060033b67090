"""The key and certificate that seal dossiers: the operator's own, or a generated development pair."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.hazmat.primitives.serialization.pkcs12 import load_key_and_certificates
from cryptography.x509.oid import NameOID, PublicKeyAlgorithmOID

from compliance.seal.authorities import fingerprint, keep_authority
from evidence.errors import InputError, ServiceError
from evidence.stores.folder import sync_folder, write_once

# The mark is in the certificate itself, so that it shows in any PDF reader and survives any export.
DEVELOPMENT_UNIT = "vigil development only"

# Well past the ten to fifteen years for which a dossier must be kept.
_DEVELOPMENT_LIFE = timedelta(days=30 * 365)

SigningKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


class HeldKey(Protocol):
    """A key that vigil can use and cannot read."""

    def sign_raw(self, data: bytes, digest_algorithm: str) -> bytes: ...


@dataclass(frozen=True)
class Sealer:
    """A private key, its certificate, and the certificates of the authorities above it."""

    key: SigningKey | HeldKey = field(repr=False)
    certificate: x509.Certificate
    issuers: tuple[x509.Certificate, ...]
    source: str  # what error messages call it

    @property
    def subject(self) -> str:
        return self.certificate.subject.rfc4514_string()

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.certificate)

    @property
    def development(self) -> bool:
        return is_development(self.certificate)

    @property
    def authority(self) -> x509.Certificate:
        return (self.certificate, *self.issuers)[-1]

    def check_dates(self) -> None:
        """Signing with a lapsed certificate raises nothing, and would file a dossier that nobody can verify."""
        now = datetime.now(UTC)
        for certificate in (self.certificate, *self.issuers):
            start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
            name = f"the certificate of {certificate.subject.rfc4514_string()}"
            if now > end:
                raise InputError(self.source, f"{name} expired on {end:%Y-%m-%d}", "Replace it with a current one.")
            if now < start:
                raise InputError(
                    self.source,
                    f"{name} is not valid until {start:%Y-%m-%d %H:%M} UTC",
                    "Check this machine's clock, or use the earlier certificate until then.",
                )


def is_development(certificate: x509.Certificate) -> bool:
    units = certificate.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)
    return any(unit.value == DEVELOPMENT_UNIT for unit in units)


def load_sealer(keys: Path, pkcs12: Path | None = None, password: str | None = None) -> Sealer:
    """The sealer in the PKCS#12 file, or without one the development sealer in `keys`, made on first use."""
    sealer = _from_pkcs12(pkcs12, password) if pkcs12 else _development(keys)
    sealer.check_dates()
    if pkcs12:  # the file will be replaced one day, and what was sealed with it must still verify
        keep_authority(keys, sealer.authority)
    return sealer


def rotate_development(keys: Path) -> Sealer:
    """Replace the development key, destroying the old one. `ca.pem` keeps every earlier authority."""
    from evidence.stores.locks import file_lock  # a verifier imports this module, and may be on Windows

    if (keys / "development.pem").exists() or not (keys / "ca.pem").exists():  # else a token had taken its place
        _development(keys)
    try:
        with file_lock(keys / ".rotation"):
            fresh = _generate()
            authority = x509.load_pem_x509_certificates(fresh)[-1].public_bytes(Encoding.PEM)
            # In this order, whichever key a kill leaves in place has its authority published.
            _replace(keys / "ca.pem", (keys / "ca.pem").read_bytes().rstrip() + b"\n" + authority, 0o644)
            _replace(keys / "development.pem", fresh, 0o600)
    except OSError as error:
        raise ServiceError(f"Cannot keep the development certificate in {keys}: {error.strerror}.") from error
    return _development(keys)


def _replace(path: Path, data: bytes, mode: int) -> None:
    staged = path.with_name(f".next-{path.name}")
    staged.unlink(missing_ok=True)
    write_once(staged, data, mode=mode)
    staged.replace(path)
    sync_folder(path.parent)


def _from_pkcs12(path: Path, password: str | None) -> Sealer:
    source = f"{path} (VIGIL_SEAL_PKCS12)"
    try:
        key, certificate, others = load_key_and_certificates(path.read_bytes(), password.encode() if password else None)
    except OSError as error:
        raise InputError(source, f"cannot be read: {error.strerror}", "Give the path of a .p12 or .pfx file.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(
            source, "the password is wrong, or this is not a PKCS#12 file", "Put its password in VIGIL_SEAL_PASSWORD."
        ) from None
    if key is None or certificate is None:
        raise InputError(source, "it lacks a private key or that key's certificate", "Export the two together.")
    check_fit(certificate, source)
    assert isinstance(key, SigningKey)
    return Sealer(key, certificate, issuers_of(certificate, others), source)


def check_fit(certificate: x509.Certificate, source: str) -> None:
    """Refuse a certificate whose seals would be weak, or trusted by nobody."""
    key = certificate.public_key()
    if (
        not isinstance(key, rsa.RSAPublicKey | ec.EllipticCurvePublicKey)
        or certificate.public_key_algorithm_oid == PublicKeyAlgorithmOID.RSASSA_PSS
        or key.key_size < (2048 if isinstance(key, rsa.RSAPublicKey) else 256)
    ):
        raise InputError(
            source, "its key is too short or of another kind", "Use RSA of 2048 bits or more, or ECDSA of 256 or more."
        )
    usages = [extension.value for extension in certificate.extensions if isinstance(extension.value, x509.KeyUsage)]
    if not any(usage.content_commitment for usage in usages):
        raise InputError(
            source,
            "its certificate lacks the key usage nonRepudiation, so no seal made with it would be trusted",
            "Ask your certificate authority for a document-signing certificate.",
        )


def issuers_of(certificate: x509.Certificate, others: Sequence[x509.Certificate]) -> tuple[x509.Certificate, ...]:
    """The chain above a certificate, without whatever else was exported along with it."""
    named = [other for other in others if other.subject == certificate.issuer and other != certificate]
    if not named or certificate.subject == certificate.issuer:
        return ()
    issuer = max(named, key=lambda other: other.not_valid_after_utc)
    return (issuer, *issuers_of(issuer, [other for other in others if other not in named]))


@lru_cache(maxsize=1)
def _key_in(pem: bytes) -> object:
    """Checking an RSA key's primes takes far longer than signing with it."""
    return load_pem_private_key(pem, password=None)


def _development(keys: Path) -> Sealer:
    private, public = keys / "development.pem", keys / "ca.pem"
    try:
        # Key and chain appear as one file, and ca.pem is copied from it: no race or kill can mismatch them.
        if not private.exists():
            write_once(private, _generate(), mode=0o600)
        pem = private.read_bytes()
        key = _key_in(pem)
        certificate, authority = x509.load_pem_x509_certificates(pem)
        if not isinstance(key, SigningKey) or key.public_key() != certificate.public_key():
            raise ValueError("the key is not the certificate's")
        write_once(public, authority.public_bytes(Encoding.PEM), mode=0o644)
        published = public.read_bytes()
    except OSError as error:
        raise ServiceError(f"Cannot keep the development certificate in {keys}: {error.strerror}.") from error
    except (ValueError, TypeError):
        raise InputError(
            str(private), "it is damaged", "Restore it, or move it and ca.pem elsewhere to have new ones made."
        ) from None
    if authority.public_bytes(Encoding.PEM) not in published:
        raise InputError(
            str(public),
            "it is not the authority of the development certificate beside it",
            "Set VIGIL_SEAL_PKCS12, or move this file elsewhere. Keep it: earlier dossiers are verified with it.",
        )
    return Sealer(key, certificate, (authority,), str(private))


def _generate() -> bytes:
    """A key, its certificate and their authority, in PEM. The authority's key is dropped: it issues nothing more."""
    authority_key, key = (rsa.generate_private_key(public_exponent=65537, key_size=3072) for _ in range(2))
    home = secrets.token_hex(4)  # tells one installation's certificates from another's
    authority = _name(f"vigil development authority {home}")
    start = datetime.now(UTC) - timedelta(days=1)  # for verifiers whose clocks run behind

    def issue(subject: x509.Name, holder: rsa.RSAPrivateKey) -> bytes:
        is_ca = holder is authority_key
        usage = x509.KeyUsage(
            digital_signature=not is_ca,
            content_commitment=not is_ca,  # nonRepudiation
            key_cert_sign=is_ca,
            crl_sign=is_ca,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(authority)
            .public_key(holder.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start + _DEVELOPMENT_LIFE)
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(holder.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False)
            .sign(authority_key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )

    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret + issue(_name(f"vigil development seal {home}"), key) + issue(authority, authority_key)


def _name(common_name: str) -> x509.Name:
    unit = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, DEVELOPMENT_UNIT)
    return x509.Name([unit, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
