"""The commented files that `vigil init` writes."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from evidence.errors import InputError
from evidence.records.versions import clean_name, clean_url


def write_starter(
    folder: Path, model: str, *, data: Path | None, label: str | None, endpoint: str | None, deployer: bool = False
) -> list[Path]:
    if deployer and (data or endpoint):
        raise InputError("--deployer", "a plan that only monitors has no test data and no endpoint", "Leave those out.")
    if endpoint and (data or label):
        raise InputError("--endpoint", "a plan is for one kind of model", "Give --data or --endpoint, not both.")
    facts = {
        "model": _checked("--model", clean_name, model),
        "endpoint": endpoint and _checked("--endpoint", clean_url, endpoint),
        "test": os.path.relpath(data, folder) if data else "test.csv",
        "label": label or "outcome",
    }
    templates = Environment(
        loader=PackageLoader("vigil", "starters"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: json.dumps(value, ensure_ascii=False),  # a JSON string is a YAML string
    )
    files = {folder / "plan.yaml": "deployer" if deployer else "chat" if endpoint else "tabular"}
    if not deployer:
        files[folder / "version.yaml"] = "version"
    if taken := next((path for path in files if path.exists()), None):
        raise InputError(str(taken), "the file exists", "Move it, or name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, template in files.items():
            path.write_text(templates.get_template(f"{template}.yaml.jinja").render(facts), encoding="utf-8")
    except OSError as error:
        raise InputError(str(folder), f"cannot be written: {error.strerror}", "Name another folder.") from None
    return list(files)


def _checked(option: str, clean: Callable[[str], str], value: str) -> str:
    try:
        return clean(value)
    except ValueError as error:
        cause, _, remedy = str(error).partition(". ")
        raise InputError(option, cause, remedy) from None
