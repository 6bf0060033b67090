"""Checking a sealed PDF offline.

A PDF reader calls a signature valid when the bytes that it covers are unchanged, whatever was appended
later. Here every byte of the file must be accounted for:

1. The file is a sealed revision, then one revision for each later signature, and nothing else.
2. Each signature is intact and trusted, judged on the file as it stood when it was signed.
3. The hole that a signature leaves for itself holds nothing that could be changed (`envelope`, `timestamps`).
4. Each later revision adds its signature and does no more (`revisions`).
5. Each person's signature names this sealed file.
"""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from compliance.seal.pyhanko_runner import finish

# isort: split
from cryptography import x509
from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import EmbeddedPdfSignature, async_validate_pdf_signature
from pyhanko.sign.validation.status import SignatureCoverageLevel
from pyhanko_certvalidator import ValidationContext

from compliance.seal import (
    pdf_bounds,  # noqa: F401
    timestamps,
)
from compliance.seal.certificates import is_development
from compliance.seal.embedded import SEAL_FIELD, attestation_in, signatures_in, signed_part
from compliance.seal.envelope import envelope_is_exact
from compliance.seal.revisions import only_adds_signature
from compliance.seal.signature_page.attestation import FORMAT, Attestation
from compliance.seal.signature_page.form_field import ATTESTATION_KEY
from compliance.seal.signature_page.layout import Panel, lay_out
from evidence.errors import ServiceError
from evidence.records import Record, sha256

Filed = Callable[[bytes], datetime | None]
"""When a ledger recorded exactly these bytes."""

_DAMAGED = "The file is damaged or cut short, so that its seal cannot be checked."
_NO_ROOTS, _NO_AUTHORITY = "no authority was given to trust", "no trusted authority"
_UNSEALED = "The file has no seal."


class Signer(Record):
    """Who an intact signature says made it. Believe it only if the report has no problems."""

    field: str
    subject: str
    claimed_time: datetime | None  # by the signer's own clock
    development: bool
    timestamp: datetime | None = None
    """By a timestamp authority that is trusted."""
    untrusted_timestamp: bool = False
    stranger: bool = False
    """Whether it is distrusted for want of an authority, and not for its dates."""


@dataclass(frozen=True)
class SealReport:
    problems: tuple[str, ...]  # empty only if the file is sound
    signers: tuple[Signer, ...] = ()  # the seal first
    sealed: bytes | None = None  # the revision that the seal covers, if that is intact, trusted or not
    signatures: tuple[Attestation, ...] = ()  # none unless the file is sound


def check_seal(
    pdf: bytes,
    trust: Sequence[x509.Certificate],
    *,
    at: datetime | Sequence[datetime] | None = None,
    filed: Filed | None = None,
    timestamp_trust: Sequence[x509.Certificate] = (),
) -> SealReport:
    """Check the seal and every later signature.

    Each one's certificate must be in date at a time when that signature is known to have existed: that of its trusted
    timestamp, one given in `at` (by default now), or when it was `filed`. An authority in `timestamp_trust` vouches
    for times alone.
    """
    if not pdf.startswith(b"%PDF-"):
        return SealReport(("The file is not a PDF.",))
    if b"%%EOF" not in pdf[-2048:]:  # pyHanko would look for it byte by byte, through a whole unfinished download
        return SealReport((_DAMAGED,))
    if b"/ByteRange" not in pdf:
        return SealReport((_UNSEALED,))
    moments = [at] if isinstance(at, datetime) else at or [datetime.now(UTC)]
    inspection = _Inspection(pdf, trust, timestamp_trust, [moment.astimezone(UTC) for moment in moments], filed)
    problems = []
    try:
        for problem in inspection.problems():
            problems.append(problem)
    except ServiceError:  # the ledger is out of reach, which says nothing about the file
        raise
    except Exception:  # A parser fed damaged bytes can raise anything, and all of it means the same.
        problems.append(_DAMAGED)
    attested = () if problems else tuple(inspection.attested)
    return SealReport(tuple(problems), tuple(inspection.signers), inspection.sealed, attested)


class _Inspection:
    """One pass over a file, which keeps what it has established even if the rest is unreadable."""

    def __init__(
        self,
        pdf: bytes,
        trust: Sequence[x509.Certificate],
        timestamp_trust: Sequence[x509.Certificate],
        moments: Sequence[datetime],
        filed: Filed | None,
    ) -> None:
        self.pdf, self.moments, self.filed = pdf, moments, filed
        self.roots = [translate_pyca_cryptography_cert_to_asn1(certificate) for certificate in trust]
        self.clocks = [*self.roots, *map(translate_pyca_cryptography_cert_to_asn1, timestamp_trust)]
        self.signers: list[Signer] = []
        self.attested: list[Attestation] = []
        self.due: list[Panel] = []  # what is still to come of the last of those
        self.sealed: bytes | None = None

    def problems(self) -> Iterator[str]:
        signatures = signatures_in(self.pdf)
        if not signatures or signatures[0].field_name != SEAL_FIELD:
            yield _UNSEALED
            return
        accounted_for = b""
        for place, listed in enumerate(signatures):
            name = f"The signature {str(listed.field_name)[:60]!r}" if accounted_for else "The seal"
            # Read afresh from its own bytes, so that no later revision has a say in what it means.
            revision = signed_part(self.pdf, listed)
            signature = signatures_in(revision)[-1]
            stamp_intact, stamped = self._timestamp(signature)
            for moment in self._known_times(signatures[place:], stamped):
                # An empty list trusts nobody; only None would bring in the system's authorities.
                context = ValidationContext(trust_roots=self.roots, moment=moment, allow_fetching=False)
                status = finish(async_validate_pdf_signature(signature, context, skip_diff=True))
                if not (status.intact and status.valid and status.coverage == SignatureCoverageLevel.ENTIRE_FILE):
                    yield f"{name} is broken: the file has been changed since it was signed."
                    return
                if status.trusted:
                    break
            certificate = x509.load_der_x509_certificate(signature.signer_cert.dump())
            signer = Signer(
                field=str(signature.field_name),
                subject=certificate.subject.rfc4514_string(),
                claimed_time=status.signer_reported_dt,
                development=is_development(certificate),
                timestamp=stamped,
                untrusted_timestamp=not stamped and timestamps.FRAME_KEY in signature.sig_object,
            )
            why = "" if status.trusted else self._why_untrusted(certificate, signer)
            self.signers.append(signer.model_copy(update={"stranger": why.startswith((_NO_ROOTS, _NO_AUTHORITY))}))
            self.sealed = self.sealed or revision
            if not status.trusted:
                yield f"{name} is not trusted: {why}."
            elif not (stamp_intact and envelope_is_exact(revision, signature, self.roots)):
                yield f"{name} has been altered, or carries data that nothing vouches for."
            elif accounted_for and (fault := self._fault(accounted_for, revision, signature, stamped)):
                yield f"{name} {fault}."
            else:
                accounted_for = revision
                continue
            if accounted_for and ATTESTATION_KEY in signature.sig_object:
                return  # where the next one belongs depends on this one
            accounted_for = revision
        if self.due:
            yield f"Signature {len(self.attested)} is incomplete: the file has been cut short."
        if accounted_for != self.pdf:
            yield "Something that is not a signature was appended after sealing."

    def _timestamp(self, signature: EmbeddedPdfSignature) -> tuple[bool, datetime | None]:
        """Whether the signature has just the timestamp that it announces, if any, and its time if that is trusted."""
        token = timestamps.token_in(signature.signer_info)
        announced = signature.sig_object.get(timestamps.FRAME_KEY)
        if token is None or announced is None:
            return token is None and announced is None, None
        if timestamps.frame_of(token) != announced:
            return False, None
        signed = signature.signer_info["signature"].native
        intact, trusted = timestamps.judge(token, signed, self.clocks, self.moments)
        return intact, timestamps.time_of(token) if trusted else None

    def _known_times(self, onwards: Sequence[EmbeddedPdfSignature], stamped: datetime | None) -> Iterator[datetime]:
        if stamped:
            yield stamped
        yield from self.moments
        if self.filed:  # The first file to be recorded with this signature in it.
            yield from islice(filter(None, (self.filed(signed_part(self.pdf, each)) for each in onwards)), 1)

    def _fault(self, before: bytes, after: bytes, signature: EmbeddedPdfSignature, stamped: datetime | None) -> str:
        """What is wrong with a trusted signature that follows the seal, if anything."""
        assert self.sealed
        if json.loads(signature.sig_object.get(ATTESTATION_KEY, "{}")).get("format", FORMAT) > FORMAT:
            return "was made by a newer vigil. Upgrade vigil to verify it"
        if (attestation := attestation_in(signature)) is None:
            sound = not self.due and only_adds_signature(before, after)
            return "" if sound else "comes with other changes to the sealed document"
        if attestation.dossier != sha256(self.sealed):
            return "is for another dossier"
        if stamped and abs(stamped - attestation.at) > timestamps.CLOCK_TOLERANCE:
            return "states another time than its timestamp"
        if not self.due:
            self.attested.append(attestation)
            self.due = lay_out(PdfFileReader(io.BytesIO(self.sealed)), self.attested)
        if not only_adds_signature(before, after, (self.attested[-1], self.due.pop(0))):
            return "does not show just what was signed, or comes with other changes to the sealed document"
        return ""

    def _why_untrusted(self, certificate: x509.Certificate, signer: Signer) -> str:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if not self.roots:
            return _NO_ROOTS
        if not any(start <= moment <= end for moment in (*self.moments, signer.timestamp) if moment):
            if max(self.moments) < start:
                return f"its certificate is not valid until {start:%Y-%m-%d}"
            unproven = ", and its timestamp is not from a trusted authority" if signer.untrusted_timestamp else ""
            return f"its certificate expired on {end:%Y-%m-%d}{unproven}"
        subject = certificate.subject.rfc4514_string()[:200]
        return f"{_NO_AUTHORITY} vouches for {subject!r} as a signer of documents, so it may be another installation's"
