"""A model that tells where it was loaded. The model's process imports this, so it imports next to nothing."""

import json
import os
from collections.abc import Sized
from pathlib import Path

SECRET = "SELFCHECK_MADE_UP_KEY"


class Spy:
    classes_ = (0, 1)

    def __init__(self, note: Path) -> None:
        self.note = str(note)

    def __setstate__(self, state: dict[str, str]) -> None:
        Path(state["note"]).write_text(json.dumps({"process": os.getpid(), "secret": SECRET in os.environ}))

    def predict_proba(self, rows: Sized) -> list[list[float]]:
        return [[0.5, 0.5]] * len(rows)
