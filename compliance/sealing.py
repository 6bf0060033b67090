"""Sealing a PDF, so that any later change to it shows."""

import io

from compliance.pyhanko_runner import finish

# isort: split
from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1, translate_pyca_cryptography_key_to_asn1
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign.fields import SigSeedSubFilter
from pyhanko.sign.signers import PdfSignatureMetadata, SimpleSigner, async_sign_pdf
from pyhanko_certvalidator.registry import SimpleCertificateStore

from compliance.certificates import Sealer

SEAL_FIELD = "Seal"


class _ArchivalWriter(IncrementalPdfFileWriter):
    def ensure_output_version(self, version: tuple[int, int]) -> None:
        """For an ECDSA key pyHanko would relabel the file as PDF 2.0, but PDF/A-3 is PDF 1.7."""


def seal(pdf: bytes, sealer: Sealer) -> bytes:
    """The PDF with the seal added as one more revision."""
    return sign(pdf, sealer, SEAL_FIELD)


def sign(pdf: bytes, sealer: Sealer, field: str) -> bytes:
    """Append a PAdES signature in a new field.

    It is invisible, because a stamp's unembedded font would break PDF/A. It does not certify the
    document, so that other signatures can follow.
    """
    sealer.check_dates()  # A service can outlive the certificate that it started with.
    issuers = SimpleCertificateStore()  # type: ignore[no-untyped-call]
    issuers.register_multiple(map(translate_pyca_cryptography_cert_to_asn1, sealer.issuers))
    signer = SimpleSigner(
        signing_cert=translate_pyca_cryptography_cert_to_asn1(sealer.certificate),
        signing_key=translate_pyca_cryptography_key_to_asn1(sealer.key),
        cert_registry=issuers,
    )
    metadata = PdfSignatureMetadata(field_name=field, subfilter=SigSeedSubFilter.PADES)
    signed = io.BytesIO()
    finish(async_sign_pdf(_ArchivalWriter(io.BytesIO(pdf)), metadata, signer, output=signed))
    return signed.getvalue()
