"""Opening the object store that a URL names."""

import re
from pathlib import Path
from urllib.parse import unquote

from evidence.errors import InputError
from evidence.stores.folder import FolderStore
from evidence.stores.objects import ObjectStore, is_key
from evidence.stores.s3 import S3Store

_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")


def open_store(url: str, scratch: Path | None = None) -> ObjectStore:
    """The store at a folder or an `s3://bucket/prefix` URL. Nothing is created or contacted until it is used."""
    scheme, is_url, rest = url.partition("://")
    if is_url and scheme == "s3":
        bucket, _, prefix = rest.rstrip("/").partition("/")
        if "@" in rest or "?" in rest:
            raise _bad_url("it holds credentials or options, which belong in the AWS_* variables")
        if not _BUCKET.fullmatch(bucket):
            raise _bad_url("a bucket's name is 3 to 63 lower-case letters, digits, dots and hyphens")
        if prefix and not is_key(prefix):
            raise _bad_url("its prefix is not a plain relative path")
        return S3Store(bucket, prefix, scratch)
    if is_url and not url.startswith("file:///"):
        raise _bad_url("it is neither a folder nor an s3:// URL")
    if not is_url and ":" in url.partition("/")[0]:
        raise _bad_url("it begins like a URL, but its colon is not followed by two slashes")
    folder = unquote(rest) if is_url else url
    if not folder.strip() or "\0" in folder:
        raise _bad_url("it names no folder")
    return FolderStore(Path(folder).expanduser())


def _bad_url(cause: str) -> InputError:
    # The URL itself is left out, since it may hold a password.
    return InputError("VIGIL_VAULT_URL or VIGIL_WORKSPACE_URL", cause, "Give a folder, or s3://bucket/prefix.")
