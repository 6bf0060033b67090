"""Timestamps (RFC 3161): an outside authority's word that a signature existed at a certain time.

A token is made after its signature and lies in the same uncovered hole, where anyone could remove it, swap it or change
its spare parts. So the signed bytes name its *frame*: all of the token that is the same from one answer to the next.
The rest is signed by the authority.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta

from compliance.seal.pyhanko_runner import finish

# isort: split
from asn1crypto import cms, parser, x509
from pyhanko.sign.validation.generic_cms import validate_tst_signed_data
from pyhanko_certvalidator import ValidationContext

from evidence.records import digest

FRAME_KEY = "/VIGL_Timestamp"
CLOCK_TOLERANCE = timedelta(minutes=10)
# Within a token (RFC 5652): what is stamped and when, the signed attributes, and the signature.
_VARYING = ((1, 0, 2, 1, 0), (1, 0, -1, 0, 3), (1, 0, -1, 0, 5))


def token_in(signer_info: cms.SignerInfo) -> cms.ContentInfo | None:
    unsigned = signer_info["unsigned_attrs"]
    tokens = (each["values"][0] for each in unsigned or () if each["type"].native == "signature_time_stamp_token")
    return next(tokens, None)


def frame_of(token: cms.ContentInfo) -> str:
    """The hash of a token without its time and signature."""
    return digest(_outline(token.dump(), _VARYING))


def _outline(der: bytes, blanks: Sequence[tuple[int, ...]]) -> object:
    """A DER value less the parts at these paths. asn1crypto's own re-encoding takes time exponential in the depth."""
    if not blanks:
        return der.hex()
    kind, method, tag, _, contents, _ = parser.parse(der, strict=True)
    if parser.emit(kind, method, tag, contents) != der:
        raise ValueError("a length is not spelled as DER requires")
    parts = []
    while contents and () not in blanks:
        size = parser.peek(contents)
        parts.append(contents[:size])
        contents = contents[size:]
    inner = [
        _outline(part, [path[1:] for path in blanks if path[0] in (place, place - len(parts))])
        for place, part in enumerate(parts)
    ]
    return [kind, method, tag, inner]


def time_of(token: cms.ContentInfo) -> datetime:
    stated: datetime = token["content"]["encap_content_info"]["content"].parsed["gen_time"].native
    return stated


def judge(
    token: cms.ContentInfo, signature: bytes, roots: Sequence[x509.Certificate], moments: Sequence[datetime]
) -> tuple[bool, bool]:
    """Whether the token is intact and of this signature, and whether its authority is trusted at one of the moments.

    Never at the token's own time: whoever broke a long-expired key could state any.
    """
    for moment in moments:
        context = ValidationContext(trust_roots=roots, moment=moment, allow_fetching=False)
        status = finish(
            validate_tst_signed_data(token["content"], context, lambda a: hashlib.new(a, signature).digest())
        )
        intact = bool(status["intact"] and status["valid"])
        if intact and status.get("trust_problem_indic") is None and status.get("validation_path") is not None:
            return True, True
    return intact, False
