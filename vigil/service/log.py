"""The service's log, on standard error. It holds names and ids, and never a library's message."""

import logging
import time

log = logging.getLogger("vigil.service")


class _Plain(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def format(self, record: logging.LogRecord) -> str:
        """One line, so that a model's name can neither forge an entry nor drive the terminal."""
        return "".join(each if each.isprintable() else " " for each in super().format(record))


def start_log() -> None:
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_Plain("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
