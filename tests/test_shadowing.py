"""A user's own module with the name of one of vigil's packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import vigil


def importing(module, folder, *flags):
    environment = os.environ | {"PYTHONPATH": str(Path(vigil.__file__).parents[1])}
    command = [sys.executable, *flags, "-c", f"import {module}"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("file", ["flows/__init__.py", "evidence.py", "registry/__init__.py", "compliance.py"])
def test_the_error_names_it_and_the_remedy_works(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    error = importing("vigil.audits", tmp_path).stderr
    own = tmp_path / file.partition("/")[0]
    assert f"ImportError: {own} hides vigil's own package `{own.stem}`.\nRename it" in error
    assert importing("vigil", tmp_path, "-P").returncode == 0


def test_a_folder_of_data_hides_nothing(tmp_path):
    (tmp_path / "registry").mkdir()
    assert importing("vigil", tmp_path).returncode == 0
