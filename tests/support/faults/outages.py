"""Things that can be taken away and given back."""

import errno
import os
import selectors
import shutil
import socket
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from tests.support.processes import free_port, program

_RESET = struct.pack("ii", 1, 0)


class Cable:
    """A relay to a real server on loopback. Cut, it resets each connection and refuses new ones, as a dead one does."""

    def __init__(self, url):
        self._target, self._port = urlsplit(url).port, free_port()
        self.url = url.replace(f":{self._target}", f":{self._port}")
        self._cut, self._thread = threading.Event(), None

    def __enter__(self):
        self.give_back()
        return self

    def __exit__(self, *_):
        self.take_away()

    def take_away(self):
        self._cut.set()
        self._thread.join()

    def give_back(self):
        if self._thread is None or self._cut.is_set():
            self._cut.clear()
            listener = socket.create_server(("127.0.0.1", self._port))
            self._thread = threading.Thread(target=self._relay, args=(listener,), daemon=True)
            self._thread.start()

    def _relay(self, listener):
        partners = {}
        with listener, selectors.DefaultSelector() as watched:
            watched.register(listener, selectors.EVENT_READ)
            while not self._cut.is_set():
                for end in (key.fileobj for key, _ in watched.select(0.05)):
                    if end is listener:
                        pair = listener.accept()[0], socket.create_connection(("127.0.0.1", self._target))
                        for one, other in (pair, pair[::-1]):
                            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                            watched.register(one, selectors.EVENT_READ)
                            partners[one] = other
                    elif end in partners and not _forward(end, partners[end]):
                        for one in (end, partners[end]):
                            watched.unregister(one)
                            del partners[one]
                            one.close()
        for end in partners:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            end.close()


def _forward(source, sink):
    with suppress(OSError):
        sink.sendall(data := source.recv(1 << 16))
        return bool(data)
    return False


class Disk:
    """A file system that can be left without room for one more byte or one more file."""

    def __init__(self, folder):
        self.folder, self._ballast = folder, folder / "ballast"

    def take_away(self):
        self._ballast.mkdir()
        with _until_full(), (self._ballast / "bytes").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        with _until_full():
            for number in range(os.statvfs(self.folder).f_ffree + 1):
                (self._ballast / str(number)).touch()

    def give_back(self):
        shutil.rmtree(self._ballast, ignore_errors=True)


@contextmanager
def _until_full():
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        yield


@contextmanager
def small_disk(folder):
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=64m,nr_inodes=1000", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        yield Disk(folder)
    finally:
        subprocess.run([program("umount"), "--lazy", folder], check=True)
