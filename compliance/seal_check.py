"""Checking a sealed PDF offline.

A PDF reader calls a signature valid when the bytes that it covers are unchanged, whatever was appended
later. Here every byte of the file must be accounted for:

1. The file is a sealed revision, then one revision for each later signature, and nothing else.
2. Each signature is intact and trusted, judged on the file as it stood when it was signed.
3. The hole that a signature leaves for itself holds nothing that could be changed (`seal_envelope`).
4. Each later revision adds its signature and does no more (`seal_revisions`).
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from compliance.pyhanko_runner import finish

# isort: split
from cryptography import x509
from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import EmbeddedPdfSignature, async_validate_pdf_signature
from pyhanko.sign.validation.status import SignatureCoverageLevel
from pyhanko_certvalidator import ValidationContext

from compliance.certificates import is_development
from compliance.seal_envelope import envelope_is_exact
from compliance.seal_revisions import only_adds_signature
from compliance.sealing import SEAL_FIELD
from evidence.errors import InputError
from evidence.records import Record


class Signer(Record):
    """Who an intact signature says made it. Believe it only if the report has no problems."""

    field: str
    subject: str
    claimed_time: datetime | None  # by the signer's own clock
    development: bool


@dataclass(frozen=True)
class SealReport:
    problems: tuple[str, ...]  # empty only if the file is sound
    signers: tuple[Signer, ...] = ()  # the seal first
    sealed: bytes | None = None  # the revision that the seal covers, if that is intact, trusted or not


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


def check_seal(pdf: bytes, trust: Sequence[x509.Certificate], *, at: datetime | None = None) -> SealReport:
    """Check the seal and every later signature. Certificates must be in date `at` that time, by default now."""
    if not pdf.startswith(b"%PDF-"):
        return SealReport(("The file is not a PDF.",))
    inspection = _Inspection(pdf, trust, (at or datetime.now(UTC)).astimezone(UTC))
    problems = []
    try:
        for problem in inspection.problems():
            problems.append(problem)
    except Exception:  # A parser fed damaged bytes can raise anything, and all of it means the same.
        problems.append("The file is damaged or cut short, so that its seal cannot be checked.")
    return SealReport(tuple(problems), tuple(inspection.signers), inspection.sealed)


class _Inspection:
    """One pass over a file, which keeps what it has established even if the rest is unreadable."""

    def __init__(self, pdf: bytes, trust: Sequence[x509.Certificate], moment: datetime) -> None:
        self.pdf, self.moment = pdf, moment
        self.roots = [translate_pyca_cryptography_cert_to_asn1(certificate) for certificate in trust]
        self.signers: list[Signer] = []
        self.sealed: bytes | None = None

    def problems(self) -> Iterator[str]:
        signatures = _signatures(self.pdf)
        if not signatures or signatures[0].field_name != SEAL_FIELD:
            yield "The file has no seal."
            return
        accounted_for = b""
        for listed in signatures:
            is_seal = not accounted_for
            name = "The seal" if is_seal else f"The signature {str(listed.field_name)[:60]!r}"
            # Read afresh from its own bytes, so that no later revision has a say in what it means.
            revision = self.pdf[: listed.byte_range[2] + listed.byte_range[3]]
            signature = _signatures(revision)[-1]
            # An empty list trusts nobody; only None would bring in the system's authorities.
            context = ValidationContext(trust_roots=self.roots, moment=self.moment, allow_fetching=False)
            status = finish(async_validate_pdf_signature(signature, context, skip_diff=True))
            if not (status.intact and status.valid and status.coverage == SignatureCoverageLevel.ENTIRE_FILE):
                yield f"{name} is broken: the file has been changed since it was signed."
                return
            certificate = x509.load_der_x509_certificate(signature.signer_cert.dump())
            self.signers.append(
                Signer(
                    field=str(signature.field_name),
                    subject=certificate.subject.rfc4514_string(),
                    claimed_time=status.signer_reported_dt,
                    development=is_development(certificate),
                )
            )
            if is_seal:
                self.sealed = revision
            if not status.trusted:
                yield f"{name} is not trusted: {self._why_untrusted(certificate)}."
            elif not envelope_is_exact(revision, signature, self.roots):
                yield f"{name} has been altered, or carries data that nothing vouches for."
            elif not is_seal and not only_adds_signature(accounted_for, revision):
                yield f"{name} comes with other changes to the sealed document."
            accounted_for = revision
        if accounted_for != self.pdf:
            yield "Something that is not a signature was appended after sealing."

    def _why_untrusted(self, certificate: x509.Certificate) -> str:
        if not self.roots:
            return "no authority was given to trust"
        if self.moment > certificate.not_valid_after_utc:
            return f"its certificate expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
        if self.moment < certificate.not_valid_before_utc:
            return f"its certificate is not valid until {certificate.not_valid_before_utc:%Y-%m-%d}"
        subject = certificate.subject.rfc4514_string()[:200]
        return f"no trusted authority vouches for {subject!r} as a signer of documents"


def _signatures(pdf: bytes) -> list[EmbeddedPdfSignature]:
    """In the order of signing."""
    return list(PdfFileReader(io.BytesIO(pdf)).embedded_regular_signatures)
