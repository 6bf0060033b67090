"""Folders of wheels, made here, so that environments are built with no network."""

import zipfile
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def write_wheel(folder, name, files, requires=(), release="1.0"):
    info = f"{name}-{release}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}", *(f"Requires-Dist: {r}" for r in requires)]
    files = files | {
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    folder.mkdir(exist_ok=True)
    _zip(path := folder / f"{name}-{release}-py3-none-any.whl", info, files)
    return path


def repack(folder, name):
    """The installed package, and all that it needs, as wheels again."""
    folder.mkdir(exist_ok=True)
    waiting, done = [name], set()
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in done:
            continue
        done.add(name)
        found, stem = distribution(name), name.replace("-", "_")
        needs = map(Requirement, found.requires or ())
        waiting += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
        *_, tag = (line[5:] for line in found.read_text("WHEEL").splitlines() if line.startswith("Tag: "))
        info = next(path.parent.name for path in found.files if path.match("*.dist-info/METADATA"))
        kept = (path for path in found.files if not {"..", "__pycache__", "tests", "RECORD"} & set(path.parts))
        _zip(folder / f"{stem}-{found.version}-{tag}.whl", info, {str(path): path.read_binary() for path in kept})


def _zip(path, info, files):
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
        wheel.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD")))
