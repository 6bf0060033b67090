"""The signatures that are embedded in a PDF, as they stand: nothing here checks them."""

import io

from compliance.seal import pyhanko_runner  # noqa: F401

# isort: split
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import EmbeddedPdfSignature

from compliance.seal.signature_page.attestation import Attestation
from compliance.seal.signature_page.form_field import ATTESTATION_KEY

SEAL_FIELD = "Seal"


def signatures_in(pdf: bytes) -> list[EmbeddedPdfSignature]:
    """In the order of signing."""
    return list(PdfFileReader(io.BytesIO(pdf)).embedded_regular_signatures)


def signed_part(pdf: bytes, signature: EmbeddedPdfSignature) -> bytes:
    """The file as it stood when that signature was made."""
    return pdf[: signature.byte_range[2] + signature.byte_range[3]]


def attestation_in(signature: EmbeddedPdfSignature) -> Attestation | None:
    stated = signature.sig_object.get(ATTESTATION_KEY)
    return None if stated is None else Attestation.model_validate_json(str(stated))
