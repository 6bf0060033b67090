"""Asking an authority for a timestamp (RFC 3161), over HTTP."""

import time

from compliance.seal import pyhanko_runner  # noqa: F401

# isort: split
import httpx2
from asn1crypto import cms, tsp
from pyhanko.sign.timestamps import TimeStamper
from pyhanko.sign.validation.generic_cms import validate_tst_signed_data
from pyhanko_certvalidator import ValidationContext

from evidence.errors import InputError, ServiceError

_SETTING = "VIGIL_TIMESTAMP_URL"
_SECONDS, _ANSWER_LIMIT = 15, 64 << 10


class Authority(TimeStamper):
    """Messages never quote its address, which may hold a password."""

    def __init__(self, url: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        try:
            self.url = httpx2.URL(url)
            if self.url.scheme not in {"http", "https"} or not self.url.host:
                raise ValueError("no web address")
        except (httpx2.InvalidURL, ValueError):
            remedy = "Write it like https://tsa.example.org/tsr."
            raise InputError(_SETTING, "this is not an http or https address", remedy) from None

    async def async_timestamp(self, message_digest: bytes, md_algorithm: str) -> cms.ContentInfo:
        try:
            token = await super().async_timestamp(message_digest, md_algorithm)
            token = cms.ContentInfo.load(token.dump(force=True))
            nobody = ValidationContext(trust_roots=[], allow_fetching=False)
            status = await validate_tst_signed_data(token["content"], nobody, lambda _: message_digest)
        except ServiceError:
            raise
        except Exception:  # A parser fed a stranger's bytes can raise anything.
            raise unusable("refused the request, or did not answer with a timestamp") from None
        if not (status["intact"] and status["valid"]):
            raise unusable("sent a timestamp that does not verify")
        return token

    async def async_request_tsa_response(self, req: tsp.TimeStampReq) -> tsp.TimeStampResp:
        headers = {"Content-Type": "application/timestamp-query", "Accept": "application/timestamp-reply"}
        answer, deadline = b"", time.monotonic() + _SECONDS
        try:
            with httpx2.stream("POST", self.url, content=req.dump(), headers=headers, timeout=_SECONDS) as response:
                if response.status_code != 200:
                    raise unusable(f"answered with HTTP status {response.status_code}")
                for chunk in response.iter_bytes():
                    answer += chunk
                    if len(answer) > _ANSWER_LIMIT or time.monotonic() > deadline:
                        raise unusable("sent too long or too slow an answer")
        except httpx2.HTTPError as error:
            raise unusable(f"cannot be reached ({type(error).__name__})") from None
        return tsp.TimeStampResp.load(answer)


def unusable(what: str) -> ServiceError:
    return ServiceError(
        f"The timestamp authority {what}, so nothing was sealed or signed.\n"
        f"Try again, or check {_SETTING}. Without that setting, vigil asks for no timestamps."
    )
