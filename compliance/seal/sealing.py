"""Sealing a PDF, so that any later change to it shows, and adding people's signatures to it."""

import io
from datetime import UTC, datetime

from compliance.seal.pyhanko_runner import finish

# isort: split
from asn1crypto import cms
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.misc import PdfError
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.fields import SigSeedSubFilter, ensure_sig_flags
from pyhanko.sign.signers import SignatureObject, Signer
from pyhanko.sign.signers.cms_embedder import PdfCMSEmbedder, SigIOSetup, SigObjSetup
from pyhanko.sign.signers.constants import ESIC_EXTENSION_1
from pyhanko.sign.signers.pdf_cms import select_suitable_signing_md
from pyhanko_certvalidator.util import get_pyca_cryptography_hash

from compliance.seal import timestamps
from compliance.seal.certificates import Sealer
from compliance.seal.embedded import SEAL_FIELD, attestation_in, signatures_in, signed_part
from compliance.seal.signature_page.attestation import NAME_LIMIT, Attestation
from compliance.seal.signature_page.form_field import add_field, entries_of
from compliance.seal.signature_page.layout import Panel, field_name, lay_out
from compliance.seal.timestamp_authority import Authority, unusable
from evidence.errors import InputError, IntegrityError
from evidence.records import sha256

_BRIEF = 100  # characters in the statement of a signature for which room is kept
_USERNAME, _WIDE = 64, "名"  # the longest account, and a character as wide as any
_ATTEMPTS = 5  # a timestamp authority may answer from several servers, each with its own certificate


class _ArchivalWriter(IncrementalPdfFileWriter):
    def ensure_output_version(self, version: tuple[int, int]) -> None:
        """For an ECDSA key pyHanko would relabel the file as PDF 2.0, but PDF/A-3 is PDF 1.7."""


class _Signer(Signer):
    """pyHanko's own would load a file's key anew for each signature, and checking an RSA key's primes is slow."""

    def __init__(self, sealer: Sealer) -> None:
        super().__init__(signing_cert=translate_pyca_cryptography_cert_to_asn1(sealer.certificate))
        self.cert_registry.register_multiple(map(translate_pyca_cryptography_cert_to_asn1, sealer.issuers))
        self._key = sealer.key

    async def async_sign_raw(self, data: bytes, digest_algorithm: str, dry_run: bool = False) -> bytes:
        if isinstance(self._key, rsa.RSAPrivateKey):
            return self._key.sign(data, padding.PKCS1v15(), get_pyca_cryptography_hash(digest_algorithm))
        if isinstance(self._key, ec.EllipticCurvePrivateKey):
            return self._key.sign(data, ec.ECDSA(get_pyca_cryptography_hash(digest_algorithm)))
        return self._key.sign_raw(data, digest_algorithm)


def seal(pdf: bytes, sealer: Sealer, timestamp_url: str | None = None) -> bytes:
    """The PDF with the seal added as one more revision."""
    return sign(pdf, sealer, SEAL_FIELD, timestamp_url)


def sign(pdf: bytes, sealer: Sealer, field: str, timestamp_url: str | None = None) -> bytes:
    """Append an invisible PAdES signature. It does not certify the document, so that others can follow."""
    return _signed(pdf, sealer, field, timestamp_url)


def attest(
    pdf: bytes, attestation: Attestation, sealer: Sealer, timestamp_url: str | None = None, *, spare: int = 0
) -> bytes:
    """A sealed or already signed file, with a person's signature added where it shows, and room for `spare` more."""
    try:
        signatures = signatures_in(pdf)
    except (PdfError, ValueError):
        signatures = []
    if not signatures or signatures[0].field_name != SEAL_FIELD or signed_part(pdf, signatures[-1]) != pdf:
        raise IntegrityError("The file to be signed has no seal, or has been changed since.")
    sealed = signed_part(pdf, signatures[0])
    if attestation.dossier != sha256(sealed):
        raise InputError("the signature", "it names another dossier's hash", "Sign the dossier that was read.")
    attestations: list[Attestation] = []
    for signature in signatures:
        if signature.field_name == field_name(len(attestations) + 1) and (earlier := attestation_in(signature)):
            attestations.append(earlier)
    for panel in place(PdfFileReader(io.BytesIO(sealed)), [*attestations, attestation], spare=spare):
        pdf = _signed(pdf, sealer, panel.field, timestamp_url, attestation, panel)
    return pdf


def place(sealed: PdfFileReader, attestations: list[Attestation], *, spare: int) -> list[Panel]:
    """The last signature's panels, if they leave room for `spare` brief ones by anybody."""
    panels = lay_out(sealed, attestations)
    widest = {"name": _WIDE * NAME_LIMIT, "username": "@" * _USERNAME, "statement": _WIDE * _BRIEF}
    try:
        lay_out(sealed, [*attestations, *[attestations[-1].model_copy(update=widest)] * spare])
    except InputError:
        cause = "it has no room left but that which is kept for signatures that decide a release"
        raise InputError("the dossier", cause, "Try a shorter statement, or audit again for a new dossier.") from None
    return panels


def _signed(
    pdf: bytes,
    sealer: Sealer,
    field: str,
    timestamp_url: str | None,
    attestation: Attestation | None = None,
    panel: Panel | None = None,
) -> bytes:
    sealer.check_dates()  # A service can outlive the certificate that it started with.
    authority = Authority(timestamp_url) if timestamp_url else None
    for _ in range(_ATTEMPTS):
        writer = _ArchivalWriter(io.BytesIO(pdf))
        if panel:
            add_field(writer, panel)
        if signed := finish(_fill(writer, field, _Signer(sealer), authority, attestation)):
            return signed
    raise unusable("keeps changing its certificate")


async def _fill(
    writer: IncrementalPdfFileWriter,
    field: str,
    signer: Signer,
    authority: Authority | None,
    attestation: Attestation | None,
) -> bytes | None:
    """The signed file, or None if the timestamp came in another frame than the one that was announced."""
    claimed = attestation.at if attestation else datetime.now(UTC)
    assert signer.signing_cert
    digest = select_suitable_signing_md(signer.signing_cert.public_key)
    # A trial gives the size of the hole, and the timestamp's frame.
    trial = await signer.async_sign(b"\0" * 64, digest, use_pades=True, timestamper=authority)
    value = SignatureObject(claimed, SigSeedSubFilter.PADES, bytes_reserved=2 * len(trial.dump()) + 1024)
    for key, entry in (entries_of(attestation) if attestation else {}).items():
        value[key] = entry
    if frame := _frame(trial, claimed):
        value[timestamps.FRAME_KEY] = generic.TextStringObject(frame)

    embedding = PdfCMSEmbedder().write_cms(field, writer)
    next(embedding)
    ensure_sig_flags(writer, lock_sig_flags=True)
    writer.register_extension(ESIC_EXTENSION_1)
    embedding.send(SigObjSetup(value))
    prepared, output = embedding.send(SigIOSetup(digest))
    envelope = await signer.async_sign(prepared.document_digest, digest, use_pades=True, timestamper=authority)
    if _frame(envelope, claimed) != frame:
        return None
    prepared.fill_with_cms(output, envelope)
    return bytes(output.getvalue())


def _frame(envelope: cms.ContentInfo, claimed: datetime) -> str | None:
    if (token := timestamps.token_in(envelope["content"]["signer_infos"][0])) is None:
        return None
    if abs((stamped := timestamps.time_of(token)) - claimed) > timestamps.CLOCK_TOLERANCE:
        times = f"{stamped:%Y-%m-%d %H:%M} UTC where this machine says {claimed:%Y-%m-%d %H:%M}"
        raise unusable(f"gives the time as {times}")
    return timestamps.frame_of(token)
