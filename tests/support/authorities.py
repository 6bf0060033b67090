"""A company's certificate authority, as small as a test can make it."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs12,
)

from tests.support.processes import program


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


def issue(name, by=None, *, ca=False, days=(-1, 365), non_repudiation=True, key=None, timestamping=False):
    """A new key and its certificate, valid between two days counted from now; self-signed without `by`."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name},O=General Hospital")
    start, end = (datetime.now(UTC) + timedelta(days=day) for day in days)
    usage = x509.KeyUsage(not ca, non_repudiation and not ca, False, False, False, ca, ca, False, False)
    builder = (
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
    )
    if timestamping:
        builder = builder.add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING]), critical=True)
    certificate = builder.sign(by.key if by else key, hashes.SHA256())
    return Holder(key, certificate, (by.certificate, *by.chain) if by else ())


_TSA_SETTINGS = """[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = signer.pem
signer_key = signer.pem
certs = chain.pem
signer_digest = sha256
ess_cert_id_alg = sha256
default_policy = 1.2.3.4.1
digests = sha256, sha384, sha512
"""


@contextmanager
def timestamp_authority(folder, holder):
    """OpenSSL's RFC 3161 authority, over HTTP on loopback. `.spoil` may turn each answer into a status and a body."""
    key = holder.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "signer.pem").write_bytes(key + holder.certificate.public_bytes(Encoding.PEM))
    (folder / "chain.pem").write_bytes(b"".join(each.public_bytes(Encoding.PEM) for each in holder.chain))
    (folder / "tsa.cnf").write_text(_TSA_SETTINGS)
    command = [program("openssl"), "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query"]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = authority.spoil(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
            self.send_response(status)
            self.send_header("Content-Type", "application/timestamp-reply")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        authority = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/", spoil=lambda answer: (200, answer))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield authority
        finally:
            server.shutdown()


def loopback_tls(folder):
    """A server's context for 127.0.0.1, and the file by which a client trusts it."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=ward")
    now, day, pem = datetime.now(UTC), timedelta(days=1), Encoding.PEM
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    file = folder / "loopback.pem"
    file.write_bytes(
        builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, PrivateFormat.PKCS8, NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    return tls, file
