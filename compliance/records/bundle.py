"""The evidence bundle: a zip from which the verdict can be recomputed with no model and no server."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import Field

from compliance.gate.judging.qualification import Qualification
from compliance.gate.results import Assessment, Check
from compliance.gate.verdict import Baseline
from compliance.plan import Plan, Role
from compliance.plan.monitoring import MonitoringWindow
from compliance.records.events import Approval
from compliance.records.grids import Grid
from compliance.records.review import Review
from evidence.data.archives import check_members, unpacked_size
from evidence.data.files import MEGABYTE
from evidence.errors import IntegrityError
from evidence.records import Record, sha256
from evidence.records.calls import Transcript
from evidence.records.data_summary import DataSummary
from evidence.records.measurements import Measurement
from evidence.records.observations import Observation
from evidence.records.versions import Version

FORMAT = 2
SIZE_LIMIT = 4 << 30

_TRANSCRIPTS = "transcripts.jsonl"


class Manifest(Record):
    format: int = FORMAT
    estimators: int
    audit: str
    version: Version
    threshold: float | None = None
    seed: int
    not_run: tuple[str, ...] = ()
    """Audits for this kind of model that the plan leaves out."""
    software: dict[str, str]
    data: DataSummary | None = None
    look: MonitoringWindow | None = None
    rounding: str | None = None
    """The key of its random rounding, if it has any. No dossier quotes it."""
    original: bool = False
    """Whether the ledger showed this version to be the original, which is no modification."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of every other file in the bundle."""


class _Results(Record):
    checks: tuple[Check, ...]
    qualifications: tuple[Qualification, ...]
    assessment: Assessment


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    approval: Approval
    measurements: Mapping[str, Measurement]
    baselines: Mapping[Role, Baseline]
    checks: tuple[Check, ...]
    assessment: Assessment
    qualifications: tuple[Qualification, ...] = ()
    transcripts: Mapping[str, Transcript] = field(default_factory=dict)
    """Those of public items, by digest."""
    review: Review | None = None
    """With one, the measurements are as measured, and the checks and assessment as it leaves them."""
    grids: tuple[Grid, ...] = ()
    """Only once the test data have been amended."""

    @property
    def plan(self) -> Plan:
        """As this audit's gate saw it."""
        return self.approval.plan.in_the_field() if self.manifest.look else self.approval.plan

    @property
    def titles(self) -> dict[str, str]:
        """Of its metrics, by name."""
        return {metric.name: metric.title for each in self.measurements.values() for metric in each.metrics}


def pack(bundle: Bundle) -> bytes:
    files = {
        "approval.json": _json(bundle.approval),
        "plan.json": bundle.approval.text.encode(),
        "results.json": _json(
            _Results(checks=bundle.checks, qualifications=bundle.qualifications, assessment=bundle.assessment)
        ),
        _TRANSCRIPTS: b"",  # they may be too many to hold, and go in a line at a time
    }
    if bundle.review:
        files["review.json"] = _json(bundle.review)
    files |= {f"grids/{grid.audit}.json": _json(grid) for grid in bundle.grids}
    sitters = {"candidate": bundle.measurements}
    for role, baseline in bundle.baselines.items():
        files[f"{role}.json"] = _json(baseline, without="measurements")
        sitters[role] = baseline.measurements
    for sitter, measurements in sitters.items():
        for audit, measurement in measurements.items():
            files[f"{sitter}/{audit}.json"] = _json(measurement, without="rows")
            lines = (row.model_dump_json(exclude_defaults=True) + "\n" for row in measurement.rows)
            files[f"{sitter}/{audit}.observations.jsonl"] = "".join(lines).encode()
    hashes = {name: sha256(data) for name, data in files.items()}
    hashes[_TRANSCRIPTS], size = _hash_and_size(transcript_lines(bundle.transcripts))
    manifest = bundle.manifest.model_copy(update={"files": hashes})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in {"manifest.json": _json(manifest), **files}.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, size if name == _TRANSCRIPTS else len(data)
            with archive.open(entry, "w") as member:
                member.writelines(transcript_lines(bundle.transcripts) if name == _TRANSCRIPTS else [data])
    return buffer.getvalue()


def unpack(data: bytes, *, transcripts: bool = True) -> Bundle:
    """Read a bundle whole, or raise `IntegrityError`. Transcripts that are not wanted are hashed, but never held."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if unpacked_size(archive) > SIZE_LIMIT:
                raise IntegrityError(f"The evidence bundle unpacks to more than the limit of {SIZE_LIMIT >> 30} GB.")
            check_members(archive)
            return _read(archive, transcripts=transcripts)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError):
        raise IntegrityError("The evidence bundle is damaged, or is not a bundle.") from None


def transcript_lines(transcripts: Mapping[str, Transcript]) -> Iterator[bytes]:
    for name in sorted(transcripts):
        line = {"format": FORMAT, "digest": name, "transcript": transcripts[name].model_dump(exclude_defaults=True)}
        yield json.dumps(line).encode() + b"\n"


def read_transcripts(data: bytes) -> dict[str, Transcript]:
    return {
        line["digest"]: Transcript.model_validate(line["transcript"]) for line in map(json.loads, data.splitlines())
    }


def _json(record: Record, without: str = "") -> bytes:
    return record.model_dump_json(indent=1, exclude={without}, exclude_none=True).encode()


def _hash_and_size(pieces: Iterable[bytes]) -> tuple[str, int]:
    hashed, size = hashlib.sha256(), 0
    for piece in pieces:
        hashed.update(piece)
        size += len(piece)
    return hashed.hexdigest(), size


def _read(archive: zipfile.ZipFile, *, transcripts: bool) -> Bundle:
    files = {name: archive.read(name) for name in archive.namelist() if name != _TRANSCRIPTS}
    described = files.pop("manifest.json")
    if json.loads(described)["format"] > FORMAT:
        raise IntegrityError("A newer vigil wrote this evidence bundle. Upgrade vigil to read it.")
    manifest = Manifest.model_validate_json(described)
    approval = Approval.model_validate_json(files["approval.json"])
    hashes = {name: sha256(content) for name, content in files.items()}
    with archive.open(_TRANSCRIPTS) as lines:
        hashes[_TRANSCRIPTS], _ = _hash_and_size(iter(lambda: lines.read(MEGABYTE), b""))
    if hashes != manifest.files or files["plan.json"] != approval.text.encode():
        raise IntegrityError("The evidence bundle's files do not match its manifest.")
    Plan.model_validate_json(approval.text)  # an approval reads its plan only when asked

    def measurements(sitter: str) -> dict[str, Measurement]:
        audits = (found[1] for name in files if (found := re.fullmatch(rf"{sitter}/(\w+)\.json", name)))
        return {audit: _measurement(files, f"{sitter}/{audit}") for audit in audits}

    roles: tuple[Role, ...] = ("previous", "original")
    baselines = {
        role: Baseline.model_validate_json(files[f"{role}.json"]).model_copy(
            update={"measurements": measurements(role)}
        )
        for role in roles
        if f"{role}.json" in files
    }
    results = _Results.model_validate_json(files["results.json"])
    return Bundle(
        manifest=manifest,
        approval=approval,
        measurements=measurements("candidate"),
        baselines=baselines,
        checks=results.checks,
        assessment=results.assessment,
        qualifications=results.qualifications,
        transcripts=read_transcripts(archive.read(_TRANSCRIPTS)) if transcripts else {},
        review=Review.model_validate_json(files["review.json"]) if "review.json" in files else None,
        grids=tuple(Grid.model_validate_json(data) for name, data in files.items() if name.startswith("grids/")),
    )


def _measurement(files: Mapping[str, bytes], stem: str) -> Measurement:
    rows = tuple(map(Observation.model_validate_json, files[f"{stem}.observations.jsonl"].splitlines()))
    return Measurement.model_validate_json(files[f"{stem}.json"]).model_copy(update={"rows": rows})
