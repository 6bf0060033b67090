"""Prefect's API on an inherited socket, until standard input closes. Started by `flows.orchestration`."""

import gc
import os
import socket
import sys
import threading
import time
from pathlib import Path

from evidence.stores.locks import file_lock

_GRACE = 8


def main() -> None:
    orphaned = threading.Event()

    def follow_parent() -> None:
        sys.stdin.buffer.raw.read()  # type: ignore[union-attr]
        orphaned.set()
        time.sleep(_GRACE)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    os.environ.update(PREFECT_API_BLOCKS_REGISTER_ON_START="false", PREFECT_UI_ENABLED="false")
    gc.set_threshold(100_000)  # as in the command line: it starts seconds sooner
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error"))
    serving = threading.Thread(target=server.run, args=([socket.socket(fileno=int(sys.argv[1]))],), daemon=True)
    with file_lock(Path("start.lock")):  # two servers must not migrate one database at once
        serving.start()
        while serving.is_alive() and not server.started:
            time.sleep(0.05)
    while serving.is_alive() and not orphaned.wait(0.2):
        pass
    server.should_exit = True
    serving.join()
    os._exit(0)


if __name__ == "__main__":
    main()
