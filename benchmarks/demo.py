"""The demo's time and memory, beside a process that runs an empty Prefect flow."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from evidence import NO_TELEMETRY

SECONDS, MEGABYTES = 90, 1500
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
EMPTY_FLOW_SETTINGS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
}


def measure(command: list[str], folder: str, **settings: str) -> tuple[float, float]:
    """Wall seconds, and the peak in megabytes of the resident memory of the process and its children together."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    start, peak = time.monotonic(), 0
    with psutil.Popen(
        command, cwd=folder, env=inherited | NO_TELEMETRY | settings, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.2)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return time.monotonic() - start, peak / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = measure([sys.executable, "-m", "vigil", "demo"], folder)
        empty, _ = measure(
            [sys.executable, "-c", EMPTY_FLOW],
            folder,
            PREFECT_HOME=str(Path(folder, "prefect")),
            **EMPTY_FLOW_SETTINGS,
        )
    print(f"vigil demo:  {seconds:.0f} s (target {SECONDS}), {megabytes:.0f} MB (target {MEGABYTES})")
    print(f"empty flow:  {empty:.0f} s in a new Prefect home; the demo takes {seconds / empty:.1f} times as long")


if __name__ == "__main__":
    main()
