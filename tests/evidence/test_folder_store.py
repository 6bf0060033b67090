import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from evidence.errors import InputError, IntegrityError, ServiceError
from evidence.stores.urls import open_store
from tests.support.processes import ROOT

KILLED_WHILE_WRITING = """
import os, signal, sys
from evidence.stores.urls import open_store
os.fchmod = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
open_store(sys.argv[1]).put("a/key", b"first")
"""


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path))


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_files_are_read_only_and_closed_to_others(store, tmp_path):
    store.put("a/key", b"abc")

    assert stat.S_IMODE((tmp_path / "a/key").stat().st_mode) == 0o440
    assert (tmp_path / "a").stat().st_mode & stat.S_IRWXO == 0
    assert files(tmp_path) == [tmp_path / "a/key"]


def test_an_edited_file_is_noticed(store, tmp_path):
    stored = store.put("key", b"abc")
    (tmp_path / "key").chmod(0o600)
    (tmp_path / "key").write_bytes(b"abd")

    with pytest.raises(IntegrityError, match="has changed"):
        store.read(stored)


def test_a_killed_writer_leaves_no_object_and_its_scraps_are_swept_up(store, tmp_path):
    writer = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path], cwd=ROOT)

    assert writer.returncode == -signal.SIGKILL
    assert (list(store.keys()), store.get("a/key")) == ([], None)
    (scrap,) = files(tmp_path)
    store.put("a/key", b"second")
    assert scrap.exists(), "a recent one may belong to a writer that is still at work"
    os.utime(scrap, (0, 0))
    store.put("a/key", b"second")
    assert files(tmp_path) == [tmp_path / "a/key"]


def test_a_full_disk_is_explained_and_leaves_nothing(store, tmp_path, monkeypatch):
    def full(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(ServiceError, match="No space left"):
        store.put("key", b"abc")
    assert files(tmp_path) == []


def test_links_out_of_the_store_are_not_followed(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "outside").mkdir()
    (tmp_path / "store/link").symlink_to(tmp_path / "outside")

    with pytest.raises(InputError, match="symbolic link"):
        open_store(str(tmp_path / "store")).put("link/key", b"abc")
    assert files(tmp_path / "outside") == []


def test_a_file_is_not_mistaken_for_an_empty_store(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(InputError, match="needs a folder"):
        open_store(str(tmp_path / "file")).get("key")
