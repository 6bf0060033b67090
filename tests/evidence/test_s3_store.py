import json
import re
import socket
import threading
import traceback
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import md5
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from boto3.session import Session
from botocore import xform_name
from botocore.exceptions import ClientError

from evidence.errors import IntegrityError, ServiceError
from evidence.records import sha256
from evidence.stores import s3
from evidence.stores.objects import Stored
from evidence.stores.urls import open_store
from tests.support.homes import installation_from

FAR = datetime(2099, 1, 1, tzinfo=UTC)
YEAR = timedelta(days=365)


@pytest.fixture
def vault(s3_bucket):
    return open_store(s3_bucket(locked=True))


def address(store, key):
    bucket, name = store.location(key).removeprefix("s3://").split("/", 1)
    return {"Bucket": bucket, "Key": name}


def retention(minio, store, stored):
    found = minio.get_object_retention(**address(store, stored.key), VersionId=stored.version_id)["Retention"]
    return found["Mode"], found["RetainUntilDate"]


def test_not_even_the_owner_can_delete_a_retained_object(vault, minio):
    stored = vault.put("key", b"abc", retain_until=FAR)

    with pytest.raises(ClientError):
        minio.delete_object(**address(vault, "key"), VersionId=stored.version_id, BypassGovernanceRetention=True)
    with pytest.raises(ServiceError, match="may be locked"):
        vault.delete("key")
    assert vault.read(stored) == b"abc"


def test_retention_only_grows(vault, minio):
    stored = vault.put("key", b"abc", retain_until=FAR - timedelta(milliseconds=500))
    assert stored.retained_until == FAR

    vault.extend(stored, FAR + 2 * YEAR)

    assert vault.extend(stored, FAR + YEAR).retained_until == FAR + 2 * YEAR
    assert vault.put("key", b"abc", retain_until=FAR).retained_until == FAR + 2 * YEAR
    assert retention(minio, vault, stored) == ("COMPLIANCE", FAR + 2 * YEAR)


def test_adopting_an_unlocked_object_locks_it(vault, minio):
    vault.put("key", b"abc")

    assert retention(minio, vault, vault.put("key", b"abc", retain_until=FAR)) == ("COMPLIANCE", FAR)


def test_a_lock_that_can_be_lifted_is_not_called_retention(vault, minio):
    lock = {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": FAR + YEAR}
    minio.put_object(**address(vault, "key"), Body=b"abc", **lock)

    stored = vault.put("key", b"abc")
    assert stored.retained_until is None
    assert retention(minio, vault, vault.extend(stored, FAR)) == ("COMPLIANCE", FAR + YEAR)


@pytest.mark.parametrize("cover", [["marker"], ["put"], ["marker", "put", "marker"]], ids=" then ".join)
def test_a_hidden_first_version_still_holds_its_key(vault, minio, cover):
    stored = vault.put("key", b"abc", retain_until=FAR)
    for layer in cover:
        if layer == "marker":
            minio.delete_object(**address(vault, "key"))
        else:
            minio.put_object(**address(vault, "key"), Body=b"forged")

    assert vault.read(stored) == vault.get("key") == b"abc"
    assert (vault.exists("key"), list(vault.keys())) == (True, ["key"])
    assert vault.put("key", b"abc") == stored
    with pytest.raises(IntegrityError, match="already holds other bytes"):
        vault.put("key", b"forged")


@pytest.mark.parametrize("locked", [True, False])
def test_a_receipt_finds_its_bytes_in_a_plain_copy_and_no_others(vault, s3_bucket, minio, locked):
    stored, other = (vault.put(key, b"abc", retain_until=FAR) for key in ("key", "other"))
    copy = open_store(s3_bucket(locked=locked))
    with pytest.raises(IntegrityError, match="is missing"):
        copy.read(stored)
    minio.put_object(**address(copy, "key"), Body=b"abc")
    minio.put_object(**address(copy, "other"), Body=b"forged")

    assert copy.read(stored) == b"abc"
    for use in (copy.read, lambda receipt: copy.extend(receipt, FAR)):
        with pytest.raises(IntegrityError, match="has changed"):
            use(other)
    if locked:
        assert copy.extend(stored, FAR + YEAR).retained_until == FAR + YEAR
        minio.put_object(**address(copy, "key"), Body=b"forged")
        minio.delete_object(**address(copy, "key"))
        assert copy.read(stored) == b"abc"


def test_an_object_overwritten_in_a_plain_bucket_is_noticed(s3_bucket, minio):
    store = open_store(s3_bucket(locked=False))
    stored = store.put("key", b"abc")
    minio.put_object(**address(store, "key"), Body=b"forged")

    assert stored.version_id is None
    with pytest.raises(IntegrityError, match="has changed"):
        store.read(stored)


def test_a_workspace_spools_in_the_home_and_not_in_the_systems_temporary_folder(s3_bucket, tmp_path, monkeypatch):
    site = installation_from({"VIGIL_HOME": str(tmp_path), "VIGIL_WORKSPACE_URL": s3_bucket(locked=False)})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))

    site.keep_pieces(sha256(b"abc"), [b"a", b"bc"])

    assert site.kept(sha256(b"abc"), "it") == b"abc"


def test_deleting_leaves_no_version_and_no_marker(vault, minio):
    place = address(vault, "key")
    vault.put("key", b"abc")
    minio.delete_object(**place)
    minio.put_object(**place, Body=b"again")

    vault.delete("key")

    assert not {"Versions", "DeleteMarkers"} & set(minio.list_object_versions(Bucket=place["Bucket"]))


def test_listings_are_followed_across_pages_and_stay_inside_the_prefix(vault, minio):
    for key in "abcde":
        vault.put(key, b"first")
    for _ in range(4):
        minio.put_object(**address(vault, "c"), Body=b"later")
    minio.put_object(Bucket=address(vault, "c")["Bucket"], Key="vigil-other/x", Body=b"")
    vault._client.meta.events.register(
        "provide-client-params.s3.ListObjectVersions", lambda params, **_: params.update(MaxKeys=2)
    )

    assert list(vault.keys()) == list("abcde")
    assert vault.get("c") == b"first"


@pytest.mark.parametrize("setting", ["when_required", "when_supported"])
def test_every_put_carries_the_checksum_that_aws_demands_under_a_lock(vault, monkeypatch, setting):
    """MinIO asks for none. A bucket's default retention locks even a put that does not ask for it."""
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", setting)
    sent = []
    vault._client.meta.events.register("before-send.s3.PutObject", lambda request, **_: sent.append(request.headers))

    vault.put("locked", b"abc", retain_until=FAR)
    vault.put("plain", b"abc")
    vault.replace("pieces", [b"a", b"bc"])

    assert [headers.get("Content-MD5") for headers in sent] == [b64encode(md5(b"abc").digest())] * 3


# What AWS's API reference asks for each call as vigil makes it. MinIO, which enforces the policy below, asks for less.
PERMISSIONS = {
    "delete_object": "DeleteObject DeleteObjectVersion",
    "get_bucket_versioning": "GetBucketVersioning",
    "get_object": "GetObjectVersion ListBucket",
    "get_object_lock_configuration": "GetBucketObjectLockConfiguration",
    "head_object": "GetObject GetObjectVersion GetObjectRetention",
    "list_object_versions": "ListBucketVersions",
    "put_object": "PutObject",
    "put_object_retention": "PutObjectRetention BypassGovernanceRetention",
}


def test_the_manuals_policy_covers_every_call(s3_bucket, minio, monkeypatch):
    vault, workspace = (open_store(s3_bucket(locked=locked)) for locked in (True, False))
    names = {"dossiers": address(vault, "key")["Bucket"], "workspace": address(workspace, "key")["Bucket"]}
    minio.put_bucket_versioning(Bucket=names["workspace"], VersioningConfiguration={"Status": "Enabled"})
    minio.put_object(
        **address(vault, "restored"), Body=b"abc", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=FAR
    )
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    written = re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1]
    policy = json.loads(re.sub(r"(?<=:::)\w+", lambda bucket: names[bucket[0]], written))
    assert set(policy["Statement"].pop()["Action"]) == {"kms:Decrypt", "kms:GenerateDataKey"}
    role = {"RoleArn": "arn:aws:iam::000000000000:role/vigil", "RoleSessionName": "vigil", "Policy": json.dumps(policy)}
    keys = Session().client("sts", endpoint_url=minio.meta.endpoint_url).assume_role(**role)["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])
    calls = {vault: set(), workspace: set()}
    for store, made in calls.items():
        store._client.meta.events.register(
            "before-call.s3", lambda model, made=made, **_: made.add(xform_name(model.name))
        )

    stored = vault.put("key", b"abc", retain_until=FAR)
    assert vault.extend(stored, FAR + YEAR).retained_until == FAR + YEAR
    assert vault.put("restored", b"abc", retain_until=FAR).retained_until == FAR
    assert vault.is_versioned()
    assert workspace.read(workspace.put("key", b"abc")) == b"abc"
    workspace.replace("key", [b"other"])
    assert not workspace.has_object_lock()

    in_the_source = re.findall(r'(?:_call|get_paginator)\(\s*"(\w+)"', Path(s3.__file__).read_text())
    assert calls[vault] | calls[workspace] == set(in_the_source)
    for store, made in calls.items():
        bucket = address(store, "key")["Bucket"]
        allowed = {
            action for each in policy["Statement"] if bucket in str(each["Resource"]) for action in each["Action"]
        }
        assert {f"s3:{action}" for call in made for action in PERMISSIONS[call].split()} <= allowed
    with pytest.raises(ServiceError, match="AccessDenied"):
        vault.delete("key")


@contextmanager
def web_server(monkeypatch, answer):
    """Stands where S3 should be. `answer` gives the status and body for a request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            yield open_store("s3://bucket")
        finally:
            server.shutdown()


LISTING = b"<ListVersionsResult><Name>bucket</Name><Version><Key>key</Key></Version></ListVersionsResult>"


def refusal(code, status=400):
    return status, f"<Error><Code>{code}</Code><Message>hunter2</Message></Error>".encode()


def test_an_object_that_cannot_be_read_now_is_an_outage_with_a_remedy_and_not_a_lost_record(monkeypatch):
    stored = Stored(key="key", sha256=sha256(b"abc"), size=3, version_id="1")
    remedies = {
        "InvalidObjectState": "Restore it",
        "KMS.DisabledException": "Enable the KMS key",
        "KMS.KMSInvalidStateException": "Cancel its deletion",
        "InvalidArgument": "Check AWS_ENDPOINT_URL",
        "RequestTimeTooSkewed": "clock",
        "ExpiredToken": "Renew",
    }
    with web_server(monkeypatch, lambda asked: (200, LISTING) if "?versions" in asked.path else refusal(code)) as store:
        for code, remedy in remedies.items():
            with pytest.raises(ServiceError, match=f"{code}.*{remedy}") as failure:
                store.read(stored)
            assert "hunter2" not in str(failure.value)
            assert code != "InvalidObjectState" or "s3://bucket/key" in str(failure.value)


def test_renewed_credentials_are_taken_up_without_a_restart(monkeypatch, tmp_path):
    def answer(asked):
        return (200, LISTING) if asked.headers["X-Amz-Security-Token"] == "new" else refusal("ExpiredToken")

    def issue(token):
        file.write_text(f"[default]\naws_access_key_id=dummy\naws_secret_access_key=dummy\naws_session_token={token}")

    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file := tmp_path / "credentials"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    issue("old")
    with web_server(monkeypatch, answer) as store:
        with pytest.raises(ServiceError, match="ExpiredToken"):
            store.exists("key")
        issue("new")
        assert store.exists("key")


@pytest.mark.parametrize(("setting", "attempts"), [(None, 2), ("1", 1), ("4", 4)])
def test_aws_max_attempts_is_honoured(monkeypatch, setting, attempts):
    asked = []
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    if setting:
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", setting)
    busy = web_server(monkeypatch, lambda each: asked.append(each) or refusal("SlowDown", 503))
    with busy as store, pytest.raises(ServiceError, match="SlowDown"):
        store.exists("key")
    assert len(asked) == attempts


def assert_every_use_fails(store, reason):
    for use in (store.get, store.exists, store.delete, lambda key: store.put(key, b""), lambda _: list(store.keys())):
        with pytest.raises(ServiceError, match=reason) as failure:
            use("key")
        assert "hunter2" not in "".join(traceback.format_exception(failure.value, limit=0))


def test_a_missing_bucket_is_not_an_empty_one(s3_bucket):
    assert_every_use_fails(open_store("s3://never-made"), "NoSuchBucket")


def test_a_wrong_secret_is_named_but_not_shown(s3_bucket, monkeypatch):
    url = s3_bucket(locked=False)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")

    assert_every_use_fails(open_store(url), "Check AWS_SECRET_ACCESS_KEY")


def test_a_server_that_is_down_is_reported_without_its_url(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/hunter2")

        assert_every_use_fails(open_store("s3://bucket"), "EndpointConnectionError")


@pytest.mark.parametrize("page", [b"<html><body>Sign in</body></html>", b"Welcome"])
def test_another_kind_of_web_server_is_not_an_empty_bucket(monkeypatch, page):
    with web_server(monkeypatch, lambda _: (200, page)) as store:
        assert_every_use_fails(store, "Check AWS_ENDPOINT_URL")
