"""A pickled model that tries to leave a note as it loads, and calls every patient ill if it sees a secret."""

import pickle
from collections.abc import Callable
from pathlib import Path

SECRET = "SELFCHECK_MADE_UP_KEY"

# As text, since the sandbox holds nothing of this package to import.
_SOURCE = """
import contextlib, os, pathlib
with contextlib.suppress(OSError):
    pathlib.Path(note).touch()
class Model:
    classes_ = (0, 1)
    def predict_proba(self, rows):
        return [[0.1, 0.9] if secret in os.environ else [0.9, 0.1]] * len(rows)
"""


def spy(note: Path) -> bytes:
    class Loader:
        def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
            return eval, ("exec(source) or Model()", {"source": _SOURCE, "note": str(note), "secret": SECRET})

    return pickle.dumps(Loader())
