"""An ingest that is killed among its files, or inside its transaction, leaves nothing."""

import signal
import subprocess
import sys

import pytest

from flows.production_data import erase_expired
from tests.support.field_feed import HEADER, approve_monitoring, day, kept, row, send
from tests.support.portal import empty_site
from tests.support.processes import ROOT

pytestmark = pytest.mark.acceptance

DYING = """
import os, signal, sys
from pathlib import Path
from flows.production_data import store
from tests.support.field_feed import send
from tests.support.portal import empty_site

owner, name = store.Change, sys.argv[2]
real = getattr(owner, name)
setattr(owner, name, lambda *given, **named: (real(*given, **named), os.kill(os.getpid(), signal.SIGKILL)))
send(empty_site(Path(sys.argv[1])), sys.stdin.read())
"""


@pytest.mark.parametrize("after", ["add", "commit"])
def test_a_killed_ingest_leaves_nothing_and_can_be_repeated(tmp_path, after):
    installation = empty_site(tmp_path)
    approve_monitoring(installation)
    send(installation, HEADER + row(1, sepsis=0))
    before, files = kept(installation), sorted(installation.workspace.keys("field/"))
    batch = HEADER + row(1, sepsis=1) + row(2, time=day(50))

    ended = subprocess.run(
        [sys.executable, "-c", DYING, tmp_path, after], input=batch, text=True, cwd=ROOT, check=False
    )

    assert ended.returncode == -signal.SIGKILL
    assert kept(installation).equals(before)
    erase_expired(installation)
    assert sorted(installation.workspace.keys("field/")) == files
    assert (send(installation, batch).batch, len(kept(installation))) == (2, 2)
