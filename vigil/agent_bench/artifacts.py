"""The agent's code and transcript, which only the workspace holds."""

from collections.abc import Mapping
from pathlib import Path

from compliance.records.bundle import unpack
from evidence.data.files import write_new
from evidence.errors import InputError, IntegrityError
from evidence.records import sha256
from evidence.records.exhibits import Table
from flows.audits.agent_audit.results import ARTIFACTS, HASH_OF
from flows.installation import Installation
from flows.lookup import find_decision
from flows.pipeline.agent_audit import NAME, artifact_key
from flows.pipeline.transcripts import read_bundle


def read_artifacts(installation: Installation, audit: str) -> dict[str, bytes]:
    """The transcript and the code, each checked against its hash in the audit's evidence."""
    history, decision = find_decision(installation, audit)
    measurement = unpack(read_bundle(installation, history, decision)).measurements.get(NAME)
    tables = [each for each in measurement.exhibits if isinstance(each, Table)] if measurement else []
    stated = {row[0]: row[1] for table in tables for row in table.rows}
    artifacts = {}
    for name in ARTIFACTS:
        if (hashed := stated.get(HASH_OF.format(name))) is None:
            raise InputError(audit, "no agent worked on this audit", f"Name one in which `{NAME}` ran.")
        if (data := installation.workspace.get(artifact_key(decision.audit, name))) is None:
            raise InputError(audit, f"the agent's {name} has been erased from the workspace", "Only its hash is left.")
        if sha256(data) != hashed:
            raise IntegrityError(f"The workspace's copy of the agent's {name} is not the one that the dossier names.")
        artifacts[name] = data
    return artifacts


def save_artifacts(artifacts: Mapping[str, bytes], folder: Path) -> None:
    make_folder(folder)
    for name, data in artifacts.items():
        write_new(folder / f"{name}.json", data)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise InputError(str(folder), f"cannot be made: {error.strerror}", "Name a new folder.") from None
