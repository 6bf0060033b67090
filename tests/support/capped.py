"""vigil's readers, each run in a process that may take only so much more memory and processor time.

One process imports them all, and forks for each request. As a library may turn a failed allocation into an ordinary
error, the answer also says how much memory was taken.
"""

import asyncio
import json
import os
import resource
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import evidence.data.tables.excel  # noqa: F401
from compliance.records.bundle import unpack
from compliance.verify import verify
from evidence.data import documents, json_lines
from evidence.data.files import MEGABYTE, read_file
from evidence.data.images import reading
from evidence.data.tables import read_table
from evidence.data.tables.formats import read_pieces
from evidence.errors import VigilError
from evidence.records import Encoding
from evidence.records.data_spec import TABLE_LIMIT
from registry.sources.versions.model_files import tell_format
from tests.support import portal
from tests.support.chat import talk
from tests.support.endpoint import Raw
from vigil.cli.dossiers import PDF_LIMIT
from vigil.portal.app import create_app

ROOM = 768 * MEGABYTE
SECONDS = 30


def field_batch(path):
    with path.open("rb") as file:
        for _ in read_pieces("file", file, "y", lambda _: True, 256 * MEGABYTE, Encoding()):
            pass


def reply(path):
    return talk(lambda _: Raw(body=path.read_bytes(), headers={"Content-Encoding": "gzip"})).reply.problem


def endless_upload(path):
    """To the address in the file. Straight into the app, since a test client would gather the body first."""
    app, sent = create_app(portal.empty_site(path.parent)), []
    headers = {"host": "127.0.0.1", "content-type": "multipart/form-data; boundary=b"}
    headers["authorization"] = portal.with_token(app).headers["Authorization"]
    scope = {"type": "http", "method": "POST", "scheme": "http", "path": path.read_text(), "query_string": b""}
    start = [b'--b\r\nContent-Disposition: form-data; name="dossier"; filename="a.pdf"\r\n\r\n']

    async def receive():
        return {"type": "http.request", "body": start.pop() if start else b"x" * 65_536, "more_body": True}

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope | {"headers": [(k.encode(), v.encode()) for k, v in headers.items()]}, receive, send))
    return f"{sent[0]['status']} {sent[1]['body'].decode()}"


def burst_of_logins(path):
    installation = portal.empty_site(path.parent)
    portal.person(installation, "admin")
    client = portal.stranger(create_app(installation))
    form = {"username": "nobody", "password": "a wrong guess", "csrf": portal.csrf_in(client.get("/login"))}
    with ThreadPoolExecutor(8) as threads:
        statuses = Counter(threads.map(lambda _: client.post("/login", data=form).status_code, range(30)))
    return f"{statuses[429]} of 30 turned away"


READERS = {
    "yaml": lambda path: documents.parse_yaml(read_file(path, documents.SIZE_LIMIT)),
    "items": lambda path: list(json_lines.read_objects(read_file(path, TABLE_LIMIT))),
    "table": lambda path: read_table(read_file(path, TABLE_LIMIT), "y"),
    "field": field_batch,
    "model": lambda path: tell_format(path, "artifact"),
    "bundle": lambda path: unpack(path.read_bytes()),
    "image": lambda path: reading.read_image(read_file(path, TABLE_LIMIT)),
    "dossier": lambda path: verify(read_file(path, PDF_LIMIT).data, []).problems[0],
    "reply": reply,
    "upload": endless_upload,
    "logins": burst_of_logins,
}


def _attempt(reader, path):
    before = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_AS, (before.vms + ROOM,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS,) * 2)
    try:
        result = READERS[reader](Path(path))
        said = result if isinstance(result, str) else "it was accepted"
    except VigilError as error:
        said = str(error)
    except Exception as error:
        said = f"a crash: {type(error).__name__}"
    return said, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before.rss) // MEGABYTE


def _serve():
    for request in sys.stdin:
        if (child := os.fork()) == 0:
            print(json.dumps(_attempt(*json.loads(request))), flush=True)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            print(json.dumps([f"it was killed, with status {status}", 0]), flush=True)


if __name__ == "__main__":
    _serve()
