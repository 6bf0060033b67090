"""`plan check` for a draft. It can take minutes and gigabytes, so it has a process of its own, and no page waits."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

from pydantic import Field, ValidationError

from compliance.records.change_control.record import Amendment
from compliance.records.events import Approval
from evidence.errors import NotFound
from evidence.records import Record, digest
from evidence.settings import PREFIX
from flows.installation import Installation
from vigil.drafts import store
from vigil.drafts.store import Draft
from vigil.plans.proposals import Outlook
from vigil.queries.histories import model_history

AT_ONCE, MINUTES = 2, 30
_RELEASE = version("clinical-vigil")


class Fault(Record):
    place: str
    cause: str
    remedy: str


class Check(Record):
    """What `plan check` says of a draft: its fault, or all the rest."""

    fault: Fault | None = None
    approval: Approval | None = Field(default=None, description="What its approval would record.")
    warnings: tuple[str, ...] = ()
    outlook: Outlook | None = None
    amendment: Amendment | None = None


def failed(cause: str) -> Check:
    remedy = "Check it again. If that does not help, tell the operator."
    return Check(fault=Fault(place="The check did not finish", cause=cause, remedy=remedy))


@dataclass
class _Run:
    key: str
    process: "subprocess.Popen[bytes] | None" = None


_runs: dict[str, _Run] = {}
_lock, _turns = threading.Lock(), threading.BoundedSemaphore(AT_ONCE)


def result(installation: Installation, draft: Draft) -> Check | None:
    """The check of the draft as it stands. If there is none yet, it is begun."""
    key = draft.key(f"check-{_state(installation, draft)}.json")
    with _lock:
        if draft.id in _runs and _runs[draft.id].key == key:
            return None
    with suppress(ValidationError):
        return Check.model_validate_json(installation.workspace.get(key) or b"")
    with _lock:
        if draft.id not in _runs or _runs[draft.id].key != key:
            _kill(_runs.get(draft.id))
            _runs[draft.id] = run = _Run(key)
            threading.Thread(target=_work, args=(installation, draft, run), daemon=True).start()
    return None


def stop(draft: Draft) -> None:
    with _lock:
        _kill(_runs.pop(draft.id, None))


def forget(installation: Installation, draft: Draft) -> None:
    for key in list(installation.workspace.keys(draft.key("check-"))):
        installation.workspace.delete(key)


def _state(installation: Installation, draft: Draft) -> str:
    """A digest of all that a check depends on."""
    recorded: tuple[int, ...] = ()
    with suppress(NotFound):
        history = model_history(installation, draft.model)
        recorded = len(history.approvals), len(history.decisions), len(history.trials)
    return digest(_RELEASE, draft.name, draft.text, draft.files, draft.assumed, recorded)


def _kill(run: _Run | None) -> None:
    if run and run.process:
        run.process.kill()


def _work(installation: Installation, draft: Draft, run: _Run) -> None:
    try:
        with _turns:
            found = _in_a_process(installation, draft, run)
        with installation.leases.hold(f"draft {draft.id}"):
            if found and _runs.get(draft.id) is run and store.latest(installation, draft.id):
                forget(installation, draft)
                installation.workspace.put(run.key, found.model_dump_json().encode())
    finally:
        with _lock:
            if _runs.get(draft.id) is run:
                del _runs[draft.id]


def _in_a_process(installation: Installation, draft: Draft, run: _Run) -> Check | None:
    """None if the draft changed while it waited its turn."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    with _lock:
        if _runs.get(draft.id) is not run:
            return None
        run.process = process = subprocess.Popen(
            [sys.executable, "-m", "vigil.drafts.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | dict(installation.settings.environment),
        )
    with process:
        try:
            said, _ = process.communicate(draft.model_dump_json().encode(), timeout=60 * MINUTES)
        except subprocess.TimeoutExpired:
            process.kill()
            return failed(f"it is over the limit of {MINUTES} minutes")
    if process.returncode:
        return failed("its process crashed, or ran out of memory")
    return Check.model_validate_json(said)
