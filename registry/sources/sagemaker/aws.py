"""Calling AWS, with errors that tell an outage from a bad version and quote no key or signature."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evidence.errors import InputError, ServiceError

_LOG_IN = "Give vigil a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_ADVICE = {
    **dict.fromkeys(("AccessDenied", "AccessDeniedException"), "Allow vigil's role this action."),
    **dict.fromkeys(("ExpiredToken", "ExpiredTokenException"), "Renew the session, or give vigil a role."),
    **dict.fromkeys(("NoCredentialsError", "UnrecognizedClientException", "InvalidAccessKeyId"), _LOG_IN),
    **dict.fromkeys(("InvalidSignatureException", "SignatureDoesNotMatch"), "Check the secret key and the clock."),
    **dict.fromkeys(("ThrottlingException", "SlowDown"), "Poll less often with `--every`, or raise AWS_MAX_ATTEMPTS."),
    "KMS.DisabledException": "Enable the KMS key that encrypts the model's files.",
    "ConflictException": "Another change to the version is under way. The next poll tries again.",
}


class Gone(InputError):
    """A version that has been deleted."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin, "the version is no longer in SageMaker", "Register it again.")
        self.args = (origin,)  # so that it survives pickling


def connect(service: str, region: str) -> Any:
    from boto3.session import Session
    from botocore.config import Config

    # The defaults wait five minutes on a silent server. Adaptive retries slow down once AWS throttles.
    config = Config(connect_timeout=3, read_timeout=15, retries={"mode": "adaptive"})
    return Session().client(service, region, config=config)


def code_of(error: Exception) -> str:
    """AWS's code for a refusal, or else the type of the error."""
    code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code", "")
    return code if re.fullmatch(r"[\w.]{1,60}", code) else type(error).__name__


@contextmanager
def reaching(what: str) -> Iterator[None]:
    """A `KeyError` is the answer of some other web server, which lacks what AWS always sends."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError

    try:
        yield
    except (BotoCoreError, ClientError, ResponseParserError, KeyError, ValueError) as error:
        code, action = code_of(error), getattr(error, "operation_name", "a request")
        advice = _ADVICE.get(code, "Check the region, the network to AWS, and AWS_ENDPOINT_URL if it is set.")
        raise ServiceError(f"{what}: {action} failed with {code}.\n{advice}") from None
