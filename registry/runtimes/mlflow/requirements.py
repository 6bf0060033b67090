"""A model's requirements, read as names and releases and nothing else: no index, address, path or option."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from evidence.data.files import read_file
from evidence.errors import InputError

NAME = "requirements.txt"
SIZE_LIMIT = 100_000

_CONSTRAINTS = re.compile(r"(?:-c|--constraint)[ =]*constraints\.txt")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# No slash, `@` or `$`, so that even a reader that differs from `packaging` finds no address, path or variable.
_PLAIN = re.compile(r"""[A-Za-z0-9][A-Za-z0-9 \t._,;<>=!~*+()\[\]"'-]{0,999}""")
_ARCHIVE = re.compile(r"\.(?:whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|zst)\b", re.IGNORECASE)
_REMEDY = (
    "Log the model with plain requirements, such as `scikit-learn==1.5.2`. "
    "The operator says where packages come from, in VIGIL_PACKAGE_INDEX."
)


@dataclass(frozen=True)
class Requirements:
    """Each in one spelling and in order, so that equal ones share an environment."""

    wanted: tuple[str, ...]
    constraints: tuple[str, ...] = ()


def read_requirements(folder: Path, mlflow_version: str) -> Requirements:
    """The model's own, and what the worker needs if they leave it out."""
    lines = _lines(folder, NAME)
    constrained = any(_CONSTRAINTS.fullmatch(line) for line in lines.values())
    wanted = [_plain(line, place) for place, line in lines.items() if not _CONSTRAINTS.fullmatch(line)]
    constraints = _lines(folder, "constraints.txt") if constrained else {}
    added = ["pandas"]
    if not {"mlflow", "mlflow-skinny"} & {Requirement(each).name for each in wanted}:
        added.append("mlflow-skinny")
    if mlflow_version.startswith(("1.", "2.")):
        added.append("setuptools<81")  # for `pkg_resources`
    return Requirements(
        tuple(sorted({*wanted, *added})), tuple(sorted({_plain(line, place) for place, line in constraints.items()}))
    )


def _lines(folder: Path, name: str) -> dict[str, str]:
    """The lines that say something, by their places."""
    if not (folder / name).is_file() or (folder / name).stat().st_size > SIZE_LIMIT:
        cause = f"its folder has no `{name}` within the limit of {SIZE_LIMIT:,} bytes"
        raise InputError("the version's artifact", cause, "Log the model again, with its `pip_requirements`.")
    data = read_file(folder / name, SIZE_LIMIT).data
    # `pip freeze >` writes UTF-16 in PowerShell.
    text = data.decode("utf-16" if data[:2] in {b"\xff\xfe", b"\xfe\xff"} else "utf-8-sig", errors="replace")
    lines = (_COMMENT.sub("", line).strip() for line in text.splitlines())
    return {f"{name}, line {number}": line for number, line in enumerate(lines, 1) if line}


def _plain(line: str, place: str) -> str:
    """The line is never quoted: an address may hold a password."""
    try:
        if not _PLAIN.fullmatch(line) or _ARCHIVE.search(line):
            raise InvalidRequirement
        requirement = Requirement(line)
    except (InvalidRequirement, RecursionError):
        cause = "this is not a package's name and release; a model may name no index, address, file or option"
        raise InputError(place, cause, _REMEDY) from None
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)
