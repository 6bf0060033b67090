"""What the hashes that sealed documents print stand for, where no file of the pack gives them."""

from collections.abc import Iterator, Sequence

from compliance.records.history import History
from evidence.records.entries import Entry
from evidence.records.versions import Version

_LISTING = "A JSON listing, by name, of the hashes of"


def other_hashes(history: History, entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    for approval in history.approvals:
        for name, hashed in approval.files.items():
            yield hashed, f"A file that was frozen with a plan, and is not in the pack: {name.partition(':')[2]}"
    for decision in history.decisions + history.field_decisions:
        for named, what in _of_a_version(decision.version):
            if named:
                yield named, f"{what}, of version {decision.version.version}. It is not in the pack."
        yield decision.evidence, f"The evidence bundle of audit {decision.audit}, which a pack with the evidence has."
        for role, hashed in decision.baseline_fingerprints.items():
            yield hashed, f"The fingerprint of version {decision.baselines.get(role)}, a baseline with no audit here."
    for each in history.deployments:
        if each.fingerprint:
            yield each.fingerprint, f"The fingerprint of version {each.version}, which was in use with no audit here."
    for entry in entries:
        yield entry.hash, f"Entry {entry.position} of ledger.jsonl, which check_ledger.py hashes again."


def _of_a_version(version: Version) -> Iterator[tuple[str | None, str]]:
    if artifact := version.artifact:
        yield artifact.sha256, "The model's file (for a python_function, a listing of its files)"
        yield artifact.folder, f"{_LISTING} the files in the MLflow folder"
    if predictions := version.predictions:
        yield predictions.sha256, "The file of predictions"
        yield predictions.files, f"{_LISTING} the masks that the predictions name"
    if expected := version.expected:
        yield expected.sha256, "The file of its makers' expected outputs"
    yield version.train, "The table of training data"
