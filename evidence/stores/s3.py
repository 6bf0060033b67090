"""An object store in an S3 bucket, under Object Lock where the bucket has it.

A lock protects a version, not a key: whoever may write can still hide a locked object behind a delete
marker or a newer version. So a key here means its *oldest* version, whatever lies on top of it.
"""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from io import BytesIO
from itertools import groupby
from math import ceil
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from evidence.errors import ServiceError
from evidence.records import sha256
from evidence.stores.objects import Stored, already_taken, check_key, check_prefix, is_key

_UNVERSIONED = "null"
_LOST_A_RACE = ("PreconditionFailed", "ConditionalRequestConflict")
_NO_SUCH_VERSION = ("NoSuchKey", "NoSuchVersion")
_FOREIGN_VERSION = ("InvalidArgument", "MethodNotAllowed")
"""How servers refuse a version id that another bucket gave out."""
_NO_OBJECT_LOCK = ("ObjectLockConfigurationNotFoundError", "NotImplemented")

_CREDENTIALS_ADVICE = {
    "ExpiredToken": "Renew the temporary credentials. If they are in AWS_SESSION_TOKEN, restart vigil.",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID.",
    "InvalidToken": "Check AWS_SESSION_TOKEN.",
    "NoCredentialsError": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY.",
}
_ADVICE = _CREDENTIALS_ADVICE | {
    # A reply to HEAD has no body, and so only its status for a code.
    **dict.fromkeys(
        ("AccessDenied", "403"), "Check what the bucket's policy, and its KMS key's, allow these credentials."
    ),
    "InvalidObjectState": "The object is archived. Restore it, and keep lifecycle rules from archiving this bucket.",
    "InvalidRequest": "The object may be locked, or its retention date past.",
    "KMS.DisabledException": "Enable the KMS key that encrypts the bucket.",
    "KMS.KMSInvalidStateException": "The KMS key may be due for deletion. Cancel its deletion, and enable it.",
    "KMS.NotFoundException": "Check which KMS key the bucket names, and its region.",
    "NoSuchBucket": "Create the bucket; for a vault, with Object Lock.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
    "SSLError": "Check the server's certificate and AWS_CA_BUNDLE.",
    "ValueError": "Check AWS_ENDPOINT_URL and AWS_MAX_ATTEMPTS.",
}


class _S3Error(ServiceError):
    """A failed request, with S3's code for the reason.

    Even one that only a person can mend is an outage: the record is not lost, and work must wait for it.
    """

    code = ""


class S3Store:
    """The keys under one prefix of one bucket, reached with the usual `AWS_*` settings."""

    def __init__(self, bucket: str, prefix: str = "", scratch: Path | None = None) -> None:
        """What `replace` is given waits in `scratch` until it is whole."""
        self._bucket, self._scratch = bucket, scratch
        self._prefix = f"{prefix}/" if prefix else ""

    def put(self, key: str, data: bytes, *, retain_until: datetime | None = None) -> Stored:
        # The listing comes first because a delete marker satisfies a conditional put.
        version = self._first_version(key)
        if version is None:
            version = self._create(key, data, retain_until)
        elif self._fetch(key, version) != data:
            raise already_taken(self.location(key))
        stored = Stored(
            key=key, sha256=sha256(data), size=len(data), version_id=None if version == _UNVERSIONED else version
        )
        return self._retain(stored, version, retain_until)

    def get(self, key: str) -> bytes | None:
        version = self._first_version(key)
        return None if version is None else self._fetch(key, version)

    def read(self, stored: Stored) -> bytes:
        return self._find(stored)[1]

    def exists(self, key: str) -> bool:
        return self._first_version(key) is not None

    def keys(self, prefix: str = "") -> Iterator[str]:
        pages = self._pages(self._prefix + check_prefix(prefix))
        names = (entry["Key"] for page in pages for entry in page.get("Versions", []))
        # A name that ends in a slash is a folder drawn by some console.
        return (name.removeprefix(self._prefix) for name, _ in groupby(names) if not name.endswith("/"))

    def latest(self) -> Iterator[tuple[str, str, datetime]]:
        """For objects that others write: each key, with the ETag and the time of its newest version."""
        for page in self._pages(self._prefix):
            for entry in page.get("Versions", []):
                if entry["IsLatest"] and is_key(key := entry["Key"].removeprefix(self._prefix)):
                    yield key, entry["ETag"], entry["LastModified"]

    @contextmanager
    def streamed(self, key: str) -> Iterator[tuple[str, IO[bytes]]]:
        """The ETag and the bytes of a key's newest version."""
        reply = self._call("get_object", Key=self._name(key))
        with self._explained("get_object"), reply["Body"]:
            yield reply["ETag"], reply["Body"]

    def location(self, key: str) -> str:
        return f"s3://{self._bucket}/{self._name(key)}"

    def extend(self, stored: Stored, until: datetime) -> Stored:
        version, _ = self._find(stored)  # A lock cannot be undone, so it must not be put on the wrong bytes.
        return self._retain(stored, version, until)

    def replace(self, key: str, pieces: Iterable[bytes]) -> None:
        with TemporaryFile(dir=self._scratch) as file:
            file.writelines(pieces)
            self.delete(key)
            self._upload(key, file)

    def delete(self, key: str) -> None:
        # By version, since a plain delete only hides. Oldest last, so that a kill leaves the key's meaning alone.
        for version in self._history(key, "Versions") + self._history(key, "DeleteMarkers"):
            self._call("delete_object", Key=self._name(key), VersionId=version)

    def has_object_lock(self) -> bool:
        try:
            reply = self._call("get_object_lock_configuration")
        except _S3Error as error:
            # Any other refusal is raised: to guess "no" would leave a vault unlocked without a word.
            if error.code in _NO_OBJECT_LOCK:
                return False
            raise
        return bool(reply.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled") == "Enabled")

    def is_versioned(self) -> bool:
        return self._call("get_bucket_versioning").get("Status") == "Enabled"

    def _create(self, key: str, data: bytes, until: datetime | None) -> str:
        lock = {}
        if until and self.has_object_lock():
            lock = {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": _whole_second(until)}
        try:
            reply = self._upload(key, BytesIO(data), IfNoneMatch="*", **lock)
        except _S3Error as error:
            if error.code not in _LOST_A_RACE or (version := self._first_version(key)) is None:
                raise
        else:
            version = reply.get("VersionId") or _UNVERSIONED
            # Some servers ignore the condition, and then only the listing tells who came first.
            if (first := self._first_version(key)) in (version, None):
                return version
            version = first or version
        if self._fetch(key, version) != data:
            raise already_taken(self.location(key))
        return version

    def _upload(self, key: str, body: IO[bytes], **options: object) -> dict[str, Any]:
        """AWS takes nothing under a lock without a checksum, and MD5 is the one that every server knows."""
        checksum = hashlib.md5(usedforsecurity=False)
        body.seek(0)
        while block := body.read(1 << 20):
            checksum.update(block)
        body.seek(0)
        encoded = b64encode(checksum.digest()).decode()
        return self._call("put_object", Key=self._name(key), Body=body, ContentMD5=encoded, **options)

    def _retain(self, stored: Stored, version: str, until: datetime | None) -> Stored:
        """Lengthen a version's lock if need be, and report what the server then enforces."""
        if version == _UNVERSIONED:
            return stored
        target = {"Key": self._name(stored.key), "VersionId": version}
        head = self._call("head_object", **target)
        held: datetime | None = head.get("ObjectLockRetainUntilDate")
        # An administrator can lift a GOVERNANCE lock, so it does not count as retention.
        retained = held if head.get("ObjectLockMode") == "COMPLIANCE" else None
        if until and (retained is None or retained < _whole_second(until)) and self.has_object_lock():
            retained = max(_whole_second(moment) for moment in (until, held) if moment)
            lock = {"Mode": "COMPLIANCE", "RetainUntilDate": retained}
            bypass = {"BypassGovernanceRetention": True} if head.get("ObjectLockMode") == "GOVERNANCE" else {}
            self._call("put_object_retention", **target, Retention=lock, **bypass)
        return stored.model_copy(update={"retained_until": retained and retained.astimezone(UTC)})

    def _find(self, stored: Stored) -> tuple[str, bytes]:
        """A receipt's version and bytes. A copy of the bucket has other version ids, and the hash vouches for it."""
        version = stored.version_id
        data = self._fetch(stored.key, version, _NO_SUCH_VERSION + _FOREIGN_VERSION) if version else None
        if data is None and (version := self._first_version(stored.key)):
            data = self._fetch(stored.key, version)
        return version or _UNVERSIONED, stored.checked(data, self.location(stored.key))

    def _fetch(self, key: str, version: str, absent: tuple[str, ...] = _NO_SUCH_VERSION) -> bytes | None:
        try:
            reply = self._call("get_object", Key=self._name(key), VersionId=version)
        except _S3Error as error:
            if error.code in absent:
                return None
            raise
        with self._explained("get_object"), reply["Body"]:
            return bytes(reply["Body"].read())

    def _first_version(self, key: str) -> str | None:
        versions = self._history(key, "Versions")
        return versions[-1] if versions else None

    def _history(self, key: str, kind: str) -> list[str]:
        """The ids of a key's `Versions` or `DeleteMarkers`, newest first."""
        name, ids = self._name(key), []
        for page in self._pages(name):
            ids += [entry.get("VersionId") or _UNVERSIONED for entry in page.get(kind, []) if entry["Key"] == name]
            if any(entry["Key"] != name for entry in page.get("Versions", [])):
                break  # The listing has moved on to longer keys that start alike.
        return ids

    def _pages(self, prefix: str) -> Iterator[dict[str, Any]]:
        with self._explained("list_object_versions"):
            for page in self._client.get_paginator("list_object_versions").paginate(Bucket=self._bucket, Prefix=prefix):
                if "Name" not in page:  # Some other web server's "200 OK" would read as an empty bucket.
                    raise ServiceError(f"s3://{self._bucket}: the server does not speak S3. Check AWS_ENDPOINT_URL.")
                yield page

    def _name(self, key: str) -> str:
        return self._prefix + check_key(key)

    def _call(self, operation: str, **arguments: object) -> dict[str, Any]:
        with self._explained(operation, arguments.get("Key")):
            return dict(getattr(self._client, operation)(Bucket=self._bucket, **arguments))

    @cached_property
    def _client(self) -> Any:
        from boto3.session import Session
        from botocore.config import Config
        from botocore.session import get_session

        session = get_session()
        config = Config(
            # The defaults wait five minutes on a silent server.
            connect_timeout=3,
            read_timeout=8,
            retries={"mode": "standard", "total_max_attempts": session.get_config_variable("max_attempts") or 2},
            request_checksum_calculation="when_required",  # `_upload` gives one, and some servers refuse a second
        )
        return Session(botocore_session=session).client("s3", config=config)

    @contextmanager
    def _explained(self, operation: str, name: object = None) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.parsers import ResponseParserError

        try:
            yield
        except (BotoCoreError, ClientError, ResponseParserError, ValueError) as error:
            # Only the code is kept: the full text can quote the endpoint's URL, an access key or a signature.
            code = str(error.response.get("Error", {}).get("Code")) if isinstance(error, ClientError) else ""
            code = code if re.fullmatch(r"[\w.]{1,60}", code) else type(error).__name__
            advice = _ADVICE.get(code, "Check AWS_ENDPOINT_URL, and that the service is up and has room.")
            if code in _CREDENTIALS_ADVICE:
                vars(self).pop("_client", None)  # A client reads its credentials' file only once.
            # Only an archived object is named, so that one outage reads the same whichever key meets it.
            place = f"{self._bucket}/{name}" if code == "InvalidObjectState" else self._bucket
            failure = _S3Error(f"s3://{place}: {operation} failed with {code}. {advice}")
            failure.code = code
            raise failure from None


def _whole_second(moment: datetime) -> datetime:
    """Rounded up, since servers differ in the fractions that they keep."""
    return datetime.fromtimestamp(ceil(moment.timestamp()), UTC)
