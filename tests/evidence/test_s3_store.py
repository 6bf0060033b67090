import socket
import threading
import traceback
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from botocore.exceptions import ClientError

from evidence.errors import IntegrityError, ServiceError
from evidence.stores.urls import open_store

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

    assert vault.put("key", b"abc").retained_until is None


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
    class Website(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(page)

    with HTTPServer(("127.0.0.1", 0), Website) as website:
        threading.Thread(target=website.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{website.server_port}")
        try:
            assert_every_use_fails(open_store("s3://bucket"), "Check AWS_ENDPOINT_URL")
        finally:
            website.shutdown()
