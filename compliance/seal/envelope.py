"""The bytes that a signature cannot cover: its own.

A signature lies in a hole in the signed range, as a CMS envelope (RFC 5652) in hexadecimal, padded with
zeros. Validators overlook changes to the padding, the case of the digits, version numbers and spare
certificates. So the envelope is built again from its authenticated parts, and must come out the same.
A timestamp in it is checked in `timestamps`.
"""

from collections.abc import Sequence

from asn1crypto import cms, x509
from cryptography.exceptions import InvalidSignature
from pyhanko.sign.validation import EmbeddedPdfSignature
from pyhanko_certvalidator.sig_validate import DefaultSignatureValidator

from compliance.seal.timestamps import token_in

_SCHEMES = {"rsa": "rsa", "ec": "ecdsa"}


def envelope_is_exact(revision: bytes, signature: EmbeddedPdfSignature, roots: Sequence[x509.Certificate]) -> bool:
    """Whether the hole of a signature that is known to be valid and trusted holds just what it must."""
    _, start, end, _ = signature.byte_range
    hole = revision[start:end]
    certificates = [signature.signer_cert, *signature.other_embedded_certs]
    trusted = {root.dump() for root in roots}
    scheme = _SCHEMES.get(signature.signer_cert.public_key.algorithm)
    if scheme is None:
        return False
    digits = _rebuild(signature, certificates, scheme).hex().upper().ljust(len(hole) - 2, "0")
    return hole == f"<{digits}>".encode() and all(
        certificate.dump() in trusted or any(_issued(certificate, issuer) for issuer in (*certificates, *roots))
        for certificate in certificates
    )


def _rebuild(signature: EmbeddedPdfSignature, certificates: Sequence[x509.Certificate], scheme: str) -> bytes:
    signer, digest = signature.signer_cert, signature.md_algorithm
    attributes = signature.signer_info["signed_attrs"]
    signer_info = {
        "version": "v1",
        "sid": {"issuer_and_serial_number": {"issuer": signer.issuer, "serial_number": signer.serial_number}},
        "digest_algorithm": {"algorithm": digest},
        "signed_attrs": [cms.CMSAttribute.load(attribute.dump()) for attribute in attributes],
        "signature_algorithm": {"algorithm": f"{digest}_{scheme}"},
        "signature": signature.signer_info["signature"].native,
    }
    if (token := token_in(signature.signer_info)) is not None:
        signer_info["unsigned_attrs"] = [{"type": "signature_time_stamp_token", "values": [token]}]
    signed_data = {
        "version": "v1",
        "digest_algorithms": [{"algorithm": digest}],
        "encap_content_info": {"content_type": "data"},
        "certificates": [_rewrap(certificate) for certificate in certificates],
        "signer_infos": [signer_info],
    }
    return bytes(cms.ContentInfo({"content_type": "signed_data", "content": signed_data}).dump())


def _rewrap(certificate: x509.Certificate) -> x509.Certificate:
    """A certificate has an unsigned wrapping of its own, which repeats the name of the algorithm."""
    body = certificate["tbs_certificate"]
    return x509.Certificate(
        {"tbs_certificate": body, "signature_algorithm": body["signature"], "signature_value": certificate.signature}
    )


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    if certificate.issuer != issuer.subject:
        return False
    body = certificate["tbs_certificate"]
    try:
        DefaultSignatureValidator().validate_signature(
            certificate.signature, body.dump(), issuer.public_key, body["signature"]
        )
    except InvalidSignature:
        return False
    return True
