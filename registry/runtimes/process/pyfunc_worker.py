"""The child process of a model in its own environment: loads it with MLflow, and answers until its socket closes.

It is passed to that environment's Python as text. So it needs nothing of vigil's, and runs on Python 3.8 and old
releases of NumPy, pandas and MLflow. Requests and answers are lines of JSON: named arrays in, named arrays out.
A large array's bytes follow the line.
"""

from __future__ import annotations

import base64
import json
import socket
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

_ESTIMATORS = {"mlflow.sklearn": "sklearn_model", "mlflow.xgboost": "xgb_model", "mlflow.lightgbm": "lgb_model"}
"""Where each of MLflow's wrappers keeps its model. Old releases have no `get_raw_model`."""


def pack(values: Any) -> dict[str, Any]:
    """An array as JSON. Numbers and times keep their bytes; anything else is listed, with None for a gap."""
    import numpy as np
    import pandas as pd

    array = np.asarray(values)
    if array.dtype.kind in "biufM":
        return {"shape": array.shape, "dtype": array.dtype.str, "data": base64.b64encode(array.tobytes()).decode()}
    cells = np.where(pd.isna(array), np.array(None), array.astype(object)).ravel().tolist()
    return {"shape": array.shape, "cells": [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]}


def unpack(shape: Any, dtype: str = "", data: str = "", cells: Any = None) -> Any:
    """The array that was packed. Raises `ValueError` or `TypeError` if the parts do not make one."""
    import numpy as np

    if cells is None:
        return np.frombuffer(bytearray(base64.b64decode(data, validate=True)), dtype).reshape(shape)
    return np.array([np.nan if cell is None else cell for cell in cells], dtype=object).reshape(shape)


class Bulk:
    """A result of named arrays, whose numbers follow the answer's line as they are."""

    def __init__(self, arrays: Any) -> None:
        raw = {name: each for name, each in arrays.items() if each.dtype.kind in "biuf"}
        self.described = {
            name: {"shape": each.shape, "dtype": each.dtype.str} if name in raw else pack(each)
            for name, each in arrays.items()
        }
        self.data = b"".join(each.tobytes() for each in raw.values())


def reply(result: Any) -> bytes:
    if isinstance(result, Bulk):
        return json.dumps({"result": result.described, "size": len(result.data)}).encode() + b"\n" + result.data
    return json.dumps({"result": result}).encode() + b"\n"


class Fault(Exception):
    """The key of a known fault, then the names behind it."""


class Worker:
    """Each public method is a request."""

    def load(self, folder: str, own_code: str) -> dict[str, Any]:
        import numpy as np
        from mlflow import pyfunc

        self._served = self._probabilities = pyfunc.load_model(folder, suppress_warnings=True)
        flavour, wrapper = self._served.metadata.flavors["python_function"], self._served._model_impl
        place = _ESTIMATORS.get(flavour["loader_module"])
        inner: Any = getattr(wrapper, place, wrapper) if place else None
        is_classifier = hasattr(inner, "predict_proba") and hasattr(inner, "classes_")
        if is_classifier and flavour.get("predict_fn") != "predict_proba":
            method = SimpleNamespace(predict=lambda data: inner.predict_proba(data))
            self._probabilities = pyfunc.PyFuncModel(self._served.metadata, method)  # which enforces the signature
        has_one_outcome = is_classifier and not any(map(np.ndim, inner.classes_))
        classes = np.asarray(inner.classes_).tolist() if has_one_outcome else None
        last = getattr(inner, "_final_estimator", inner)
        said = {"classes": classes, "sets_threshold": "ThresholdClassifier" in type(last).__name__}
        return {**said, **_inputs_of(inner), "categories": _categories_of(inner, own_code)}

    def predict(self, inputs: dict[str, Any], form: str, as_served: bool) -> dict[str, Any]:
        """`form` is `table`, `arrays` (by name) or `array`. Unless `as_served`, a classifier gives probabilities."""
        arrays = {name: unpack(**packed) for name, packed in inputs.items()}
        data = _table(arrays) if form == "table" else arrays if form == "arrays" else next(iter(arrays.values()))
        return _outputs((self._served if as_served else self._probabilities).predict(data))

    def run(self, name: str | None, shape: Any, dtype: str, data: bytes) -> Bulk:
        """One array, under its name if the signature gives it one."""
        import numpy as np

        array = np.frombuffer(bytearray(data), dtype).reshape(shape)
        answer = self._probabilities.predict({name: array} if name else array)
        try:
            return Bulk(named_arrays(answer))
        except (ValueError, TypeError):
            raise Fault("shape") from None

    def uncompiled(self) -> list[str]:
        # Not by `getattr`, which would make a lazy module import itself.
        modules = [each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)]
        specs = [object.__getattribute__(each, "__dict__").get("__spec__") for each in modules]
        return [spec.origin for spec in specs if getattr(spec, "cached", None) and not Path(spec.cached).exists()]


def _inputs_of(model: Any) -> dict[str, Any]:
    """What a model says of its own inputs, for one that was logged without a signature."""
    names = getattr(model, "feature_names_in_", getattr(model, "feature_names", None))
    if hasattr(model, "feature_name"):
        names = model.feature_name()
    if names is not None and list(names) == [f"Column_{number}" for number in range(len(names))]:
        names = None  # LightGBM's, for a matrix
    width = getattr(model, "n_features_in_", None)
    return {"features": None if names is None else list(map(str, names)), "width": width and int(width)}


def _categories_of(model: Any, own_code: str) -> list[dict[str, Any]]:
    """What a pipeline's encoders learned, if vigil's reader of those runs on this Python (3.10 on) and scikit-learn."""
    if "registry" in sys.modules or not hasattr(model, "n_features_in_"):
        return []
    # The folder around that package may hold other releases of these libraries, so it stays off the path.
    sys.modules["registry"] = package = ModuleType("registry")
    package.__path__ = [own_code]
    try:
        from registry.runtimes.formats.categories import find_intake

        return [vars(each) for each in find_intake(model, model.n_features_in_).categories if not each.as_type]
    except Exception:
        return []
    finally:
        del sys.modules["registry"]


def _table(columns: dict[str, Any]) -> Any:
    """Text has this pandas's own type, even where a whole batch is empty."""
    import pandas as pd

    def column(values: Any) -> Any:
        is_text = values.dtype == object and all(isinstance(cell, str) or cell != cell for cell in values)
        return pd.Series(values, dtype=pd.Series([""]).dtype if is_text else values.dtype)

    return pd.DataFrame({name: column(values) for name, values in columns.items()})


def _outputs(answer: Any) -> dict[str, Any]:
    try:
        return {name: pack(values) for name, values in named_arrays(answer).items()}
    except (ValueError, TypeError):
        raise Fault("shape") from None


def named_arrays(answer: Any, name: str = "") -> dict[str, Any]:
    """Arrays by name. A lone one has the empty name, and one inside another has both, with a dot between."""
    import numpy as np
    import pandas as pd

    if not isinstance(answer, (dict, pd.DataFrame)):
        array = np.asarray(answer)
        if array.dtype != object or array.ndim != 1 or not len(array):
            return {name: array}
        if not isinstance(array[0], dict):
            return {name: np.array(array.tolist()) if np.ndim(array[0]) else array}
        answer = pd.DataFrame(array.tolist())
    parts = [named_arrays(values, f"{name}.{key}" if name else str(key)) for key, values in answer.items()]
    named = {key: values for part in parts for key, values in part.items()}
    if len(named) < sum(map(len, parts)):
        raise ValueError("two outputs have one name")
    return named


def answer(worker: Worker, request: str, *arguments: object) -> bytes:
    try:
        result = getattr(worker, request)(*arguments)
        try:
            return reply(result)
        except TypeError:
            raise Fault("shape") from None
    except Fault as fault:
        failure = fault.args
    except MemoryError:
        failure = ("memory",)
    except Exception as error:
        # The exception's text stays here: it may quote a patient's row.
        failure = ("raised", type(error).__name__)
        if isinstance(error, ModuleNotFoundError) and request == "load":
            failure = ("module", str(error.name))
        elif "enforce schema" in str(error)[:100]:
            failure = ("signature",)
    return json.dumps({"fault": failure[0], "types": failure[1:]}).encode() + b"\n"


def serve(descriptor: int) -> None:
    worker = Worker()
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as requests:
        channel.set_inheritable(False)
        for line in requests:
            request = json.loads(line)
            if request[0] == "run":
                request[-1] = requests.read(request[-1])
            channel.sendall(answer(worker, *request))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
