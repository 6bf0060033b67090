"""One loader for each model format. Only the model's child process runs them."""

from pathlib import Path

from registry.runtimes.formats.base import LoadedModel, Refusal


def load(path: Path, model_format: str, trusted_types: tuple[str, ...] = ()) -> LoadedModel:
    """Load a model, importing only the libraries that its format needs."""
    match model_format:
        case "skops":
            from registry.runtimes.formats.estimator import load_skops

            return load_skops(path, trusted_types)
        case "pickle":
            from registry.runtimes.formats.estimator import load_pickle

            return load_pickle(path)
        case "xgboost":
            from registry.runtimes.formats.booster import load_booster

            return load_booster(path)
        case "lightgbm":
            from registry.runtimes.formats.light_booster import load_light_booster

            return load_light_booster(path)
        case "onnx":
            from registry.runtimes.formats.onnx_graph import load_onnx

            return load_onnx(path)
    raise Refusal("format")
