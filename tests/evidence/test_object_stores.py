"""One contract, which a folder and every kind of bucket must keep."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from evidence.errors import InputError, IntegrityError
from evidence.stores.objects import Stored
from evidence.stores.urls import open_store

ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180-2, appendix B.1
FAR = datetime(2099, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["folder", "plain bucket", "locked bucket"])
def kind(request):
    return request.param


@pytest.fixture
def store(kind, request, tmp_path):
    if kind == "folder":
        return open_store(str(tmp_path / "store"))
    return open_store(request.getfixturevalue("s3_bucket")(locked=kind == "locked bucket"))


def test_what_is_put_can_be_found_again(store):
    stored = store.put("model/1/dossier.pdf", b"abc")

    assert (stored.key, stored.sha256, stored.size, stored.retained_until) == ("model/1/dossier.pdf", ABC, 3, None)
    assert store.get(stored.key) == store.read(Stored.model_validate_json(stored.model_dump_json())) == b"abc"
    assert store.exists(stored.key)
    assert store.location(stored.key).endswith("/model/1/dossier.pdf")


def test_what_was_never_put_is_absent(store):
    assert list(store.keys()) == []
    store.put("model/10", b"abc")

    for key in ("model", "model/1", "model/10/x", "other"):
        assert (store.get(key), store.exists(key)) == (None, False)


def test_the_same_bytes_again_adopt_what_is_there(store):
    assert store.put("key", b"abc", retain_until=FAR) == store.put("key", b"abc", retain_until=FAR)


def test_other_bytes_are_refused(store):
    store.put("key", b"abc")

    with pytest.raises(IntegrityError, match="already holds other bytes"):
        store.put("key", b"abd")
    assert store.get("key") == b"abc"


def test_of_writers_racing_for_a_key_one_wins(store):
    def attempt(data):
        try:
            return store.read(store.put("key", data))
        except IntegrityError:
            return None

    assert not store.exists("key")
    with ThreadPoolExecutor(6) as pool:
        winners = [data for data in pool.map(attempt, [bytes([n]) * 50_000 for n in range(6)]) if data]
    assert winners == [store.get("key")]


def test_a_receipt_for_other_or_absent_bytes_is_not_honoured(store):
    stored = store.put("key", b"abc")

    for change, complaint in [({"sha256": "0" * 64}, "has changed"), ({"key": "other"}, "is missing")]:
        with pytest.raises(IntegrityError, match=complaint):
            store.read(stored.model_copy(update=change))
        with pytest.raises(IntegrityError, match=complaint):
            store.extend(stored.model_copy(update=change), FAR)


def test_keys_are_matched_by_prefix(store):
    for key in ("b", "a/2/x", "a/10", "a/1", "ab"):
        store.put(key, b"")

    assert sorted(store.keys()) == ["a/1", "a/10", "a/2/x", "ab", "b"]
    assert sorted(store.keys("a/")) == ["a/1", "a/10", "a/2/x"]
    assert sorted(store.keys("a/1")) == ["a/1", "a/10"]
    with pytest.raises(InputError, match="not a plain relative path"):
        list(store.keys("../"))


def test_awkward_names_and_empty_objects_survive(store):
    key = "Röntgen 模型/v1+2 %20?#&/.hidden"
    store.put(key, b"")

    assert (list(store.keys()), store.get(key), store.exists(key)) == ([key], b"", True)


def test_replacing_leaves_only_the_new_pieces(store):
    store.put("key", b"old")
    store.replace("key", iter([b"one ", b"", b"two"]))
    store.replace("other", [])
    assert (store.get("key"), store.get("other")) == (b"one two", b"")


def test_deleting_frees_one_key_and_can_be_repeated(store):
    stored = store.put("key", b"abc")
    store.put("key2", b"kept")
    store.delete("key")
    store.delete("key")

    assert list(store.keys()) == ["key2"]
    with pytest.raises(IntegrityError, match="is missing"):
        store.read(stored)
    assert store.read(store.put("key", b"new")) == b"new"


def test_retention_is_claimed_only_where_it_is_enforced(store, kind):
    stored = store.put("key", b"abc", retain_until=FAR)
    extended = store.extend(stored, FAR.replace(year=2100))

    expected = (FAR, FAR.replace(year=2100)) if kind == "locked bucket" else (None, None)
    assert (stored.retained_until, extended.retained_until) == expected


def test_keys_that_could_leave_the_store_are_refused(store):
    uses = (store.get, store.exists, store.location, store.delete, lambda key: store.put(key, b""))
    for key in ("", "/a", "../a", "a/../../b", "a/./b", "a//b", "a/", "a\\b", "a\0", "a\n", "é" * 128, ".incoming/a"):
        for use in uses:
            with pytest.raises(InputError, match="not a plain relative path"):
                use(key)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "s3://",
        "s3:/bucket",
        "s3://Bucket",
        "s3://bucket/../up",
        "s3://me:hunter2@bucket",
        "gs://bucket",
        "file://a",
    ],
)
def test_a_bad_url_is_explained_without_being_quoted(url):
    with pytest.raises(InputError, match="VIGIL_VAULT_URL") as refusal:
        open_store(url)
    assert "hunter2" not in str(refusal.value)


def test_opening_and_locating_touch_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.socket", None)

    assert open_store("s3://bucket/a/b/").location("key") == "s3://bucket/a/b/key"
    assert open_store("s3://bucket").location("key") == "s3://bucket/key"
    assert open_store("my vault").location("key") == str(tmp_path / "my vault/key")
    assert open_store((tmp_path / "my vault").as_uri()).location("key") == str(tmp_path / "my vault/key")
    assert list(tmp_path.iterdir()) == []
