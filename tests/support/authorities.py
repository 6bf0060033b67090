"""A company's certificate authority, as small as a test can make it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, NoEncryption, pkcs12


@dataclass(frozen=True)
class Holder:
    key: object
    certificate: x509.Certificate
    chain: tuple = ()

    def export(self, path, password=None, also=()):
        """Write the PKCS#12 file that an operator would be given."""
        protection = BestAvailableEncryption(password.encode()) if password else NoEncryption()
        others = [*also, *self.chain]
        path.write_bytes(pkcs12.serialize_key_and_certificates(b"seal", self.key, self.certificate, others, protection))
        return path


def issue(name, by=None, *, ca=False, days=(-1, 365), non_repudiation=True, key=None):
    """A new key and its certificate, valid between two days counted from now; self-signed without `by`."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name},O=General Hospital")
    start, end = (datetime.now(UTC) + timedelta(days=day) for day in days)
    usage = x509.KeyUsage(not ca, non_repudiation and not ca, False, False, False, ca, ca, False, False)
    certificate = (
        x509.CertificateBuilder(
            issuer_name=by.certificate.subject if by else subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(start)
        .not_valid_after(end)
        .add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .sign(by.key if by else key, hashes.SHA256())
    )
    return Holder(key, certificate, (by.certificate, *by.chain) if by else ())
