"""Runs mutmut on a copy of the tree. In that copy, this module is also a pytest plugin."""

import ast
import json
import operator
import os
import re
import resource
import shutil
import subprocess
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from hypothesis import Phase, settings

from tests.support.processes import ROOT, program

PACKAGES = ["vigil", "flows", "compliance", "registry", "evidence"]
CPU_SECONDS = 60
TESTS_FAILED = 1  # pytest's exit code. A time-out, a crash or a mutant that no test reaches is no kill.

_TOKEN = re.compile(r"\s*(?:'[^'\n]*'|[\w.]+|[<>=!|]+|\*\*|//|\S)")


@dataclass(frozen=True)
class Mutant:
    file: str
    change: str
    """The function and the edit. It has no line or serial number, which an edit elsewhere would move."""
    killed: bool

    @property
    def rewords(self):
        """mutmut pads each string with XX. One of several words is a message."""
        return bool(re.search(r"→ .?XX.*\w \w.*XX", self.change))


def mutate(folder, files, tests):
    """Every mutant of the functions in `files`, each tried on those of `tests` that reach it."""
    for name in (*PACKAGES, "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    options = {
        "source_paths": PACKAGES,
        "only_mutate": files,
        "pytest_add_cli_args_test_selection": tests,
        "pytest_add_cli_args": ["-p", __name__, "-p", "no:cacheprovider", "--noconftest", "--assert=plain"],
        "disable_mutation_types": ["string.lower", "string.upper"],  # the padding with XX shows the same
        "timeout_constant": 240,  # times 15: the clock never decides, since the machine may be busy
        "use_git_change_detection": False,
    }
    section = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    (folder / "pyproject.toml").write_text(f"{(ROOT / 'pyproject.toml').read_text()}\n[tool.mutmut]\n{section}")
    quick = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment = os.environ | quick | {"TMPDIR": str(folder)}
    command = [program("mutmut"), "run", "--max-children", "1"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return [mutant for file in files for mutant in _read(folder / "mutants", file)]


def _read(folder, file):
    """mutmut keeps each mutant beside its original, as `x_name__mutmut_7` and `x_name__mutmut_orig`."""
    tree = ast.parse((folder / file).read_text())
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for key, code in json.loads((folder / f"{file}.meta").read_text())["exit_code_by_key"].items():
        name = key.rpartition(".")[2]
        stem = name.rpartition("__mutmut_")[0]
        edit = _edit(*(_tokens(functions[each]) for each in (f"{stem}__mutmut_orig", name)))
        yield Mutant(file, f"{stem[2:].replace('ǁ', '.')}: {edit}", code == TESTS_FAILED)


def _tokens(function):
    if ast.get_docstring(function):
        del function.body[0]
    return _TOKEN.findall(ast.unparse(function).partition("(")[2])


def _edit(old, new):
    """The part that differs, with two tokens on each side: `(worst)) [>= → >] limit:`."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    was, becomes = ("".join(side[start : len(side) - end]).strip() for side in (old, new))
    before, after = "".join(old[:start][-2:]), "".join(old[len(old) - end :][:2])
    return " ".join(f"{before} [{was} → {becomes}] {after}".split())


def _shared(old, new):
    return sum(takewhile(bool, map(operator.eq, old, new)))


def pytest_configure(config):
    import compliance
    import tests.conftest  # noqa: F401  (for its settings alone: its fixtures would make every fork heavier)

    assert Path(compliance.__file__).is_relative_to(Path.cwd()), "the tests import the installed, unmutated code"
    settings.register_profile("brief", settings.get_profile("seeded"), max_examples=5, phases=[Phase.generate])
    settings.load_profile("brief")
    if "__mutmut_" in os.environ["MUTANT_UNDER_TEST"]:
        config.option.tbstyle = "no"
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
