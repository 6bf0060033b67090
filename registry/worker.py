"""The child process: loads one model and answers requests until its socket closes.

Requests are pickles, since they come from vigil. Answers are JSON, since by then the model has run here.
"""

import json
import pickle
import resource
import socket
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from registry.formats import load
from registry.formats.base import Predictor, Refusal


class Worker:
    """Each public method is a request."""

    _model: Predictor

    def load(self, path: Path, model_format: str, trusted_types: tuple[str, ...]) -> dict[str, Any]:
        self._model = load(path, model_format, trusted_types)
        return asdict(self._model.description)

    def risks(self, rows: pd.DataFrame, positive: int) -> list[float]:
        table = np.asarray(self._model.probabilities(rows), dtype=np.float64)
        if table.shape != (len(rows), len(self._model.description.classes)):
            raise Refusal("shape")
        return list(table[:, positive].tolist())

    def calls(self, rows: pd.DataFrame, positive: int) -> list[bool]:
        answer = self._model.labels(rows)
        if answer is None:
            return [0.5 < risk <= 1 for risk in self.risks(rows, positive)]
        if np.shape(answer) not in {(len(rows),), (len(rows), 1)}:
            raise Refusal("shape")
        labels, classes = np.ravel(answer).tolist(), self._model.description.classes
        if not set(labels) <= set(classes):
            raise Refusal("class")
        return [label == classes[positive] for label in labels]

    def answer(self, request: str, *arguments: object) -> bytes:
        try:
            return json.dumps({"result": getattr(self, request)(*arguments)}).encode()
        except Refusal as refusal:
            failure = {"fault": refusal.fault, "types": refusal.types}
        except Exception as error:
            # The exception's text stays here: it may quote a patient's row.
            failure = {"fault": "raised", "types": (type(error).__name__,)}
        return json.dumps(failure).encode()


def serve(descriptor: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash's dump would hold patients' rows
    worker = Worker()
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as requests:
        channel.set_inheritable(False)
        while requests.peek(1):
            channel.sendall(worker.answer(*pickle.load(requests)) + b"\n")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
