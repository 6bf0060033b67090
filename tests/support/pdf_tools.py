"""Second opinions on a PDF, from programs that share no code with vigil."""

import os
import subprocess
from pathlib import Path

from tests.support.processes import program


def pdfsig(path):
    """What Poppler says of the signatures. It is not asked about trust, which could take it to the network."""
    done = subprocess.run([program("pdfsig"), "-nocert", path], capture_output=True, text=True)
    return done.stdout + done.stderr


def assert_pdf_a3b(*paths):
    """Have veraPDF validate the files, all in one start of Java."""
    assert paths
    verapdf = Path(program("verapdf"))
    environment = dict(os.environ)
    # conda-forge puts a Java beside veraPDF, but tells it so only in an activated environment.
    if (java := verapdf.with_name("java")).exists():
        environment["JAVACMD"] = str(java)
    command = [verapdf, "--flavour", "3b", "--format", "text", "--verbose", *paths]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    passed = [line for line in done.stdout.splitlines() if line.startswith("PASS ")]
    assert len(passed) == len(paths), done.stdout + done.stderr
