"""Running every check, and writing the report. Of the user's home, only the sealing key is used."""

import platform
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryFile

from compliance.estimators.catalogue import ESTIMATORS
from compliance.reports.drawing.rendering import render_validation
from compliance.reports.validation import InstallationFacts, RequirementResult, ValidationReport
from compliance.seal.certificates import Sealer
from compliance.seal.configured import configured_sealer
from compliance.seal.sealing import seal
from evidence.errors import InputError
from evidence.records import sha256
from evidence.settings import Settings
from evidence.stores.database import now
from flows.people import person
from registry.sources import adapter_name
from vigil.requirements import NAME
from vigil.selfcheck import inventory
from vigil.selfcheck.figures import MEASURING, READING
from vigil.selfcheck.gate import DECIDING
from vigil.selfcheck.harness import Harness, RiskArea, check_requirement
from vigil.selfcheck.inventory import bill_of_materials
from vigil.selfcheck.protection import PROTECTING
from vigil.selfcheck.records import RECORDING

INTENDED_USE = (
    "Intended use: to audit versions of a clinical AI model against a plan approved beforehand, to monitor them "
    "after release, and to keep the records. People decide what is released."
)


@dataclass(frozen=True)
class Written:
    report: ValidationReport
    files: list[Path]
    trouble: Exception | None = None
    """Why there is no PDF. Whatever stops a dossier from being drawn or sealed stops this report too."""


def areas() -> tuple[RiskArea, ...]:
    return inventory.installed(), READING, MEASURING, DECIDING, RECORDING, PROTECTING


def selfcheck(
    settings: Settings, folder: Path, *, by: str, seen: Callable[[RequirementResult], None] = lambda _: None
) -> Written:
    by, rows = person(by), []
    _make_room(folder, str(folder), 0o777)
    if not settings.home.is_dir():
        _make_room(settings.home, "VIGIL_HOME", 0o700)
    sealer = configured_sealer(settings)
    with Harness() as run:
        for area in (checked := areas()):
            for requirement in area.requirements:
                rows.append(check_requirement(area, requirement, run))
                seen(rows[-1])
    report, sbom = _compile(settings, sealer, checked, rows, by)
    stem = f"vigil-validation-{report.report}"
    files = [_write(folder / f"{stem}.json", report.model_dump_json(indent=1).encode())]
    files.append(_write(folder / f"{stem}.cdx.json", sbom))
    try:
        sealed = seal(render_validation(report, sbom), sealer)
    except Exception as error:
        return Written(report, files, error)
    return Written(report, [_write(folder / f"{stem}.pdf", sealed), *files])


def _compile(
    settings: Settings, sealer: Sealer, checked: Sequence[RiskArea], rows: Sequence[RequirementResult], by: str
) -> tuple[ValidationReport, bytes]:
    at, code = now(), inventory.code_digest()
    sbom = bill_of_materials(code, at)
    facts = InstallationFacts(
        version=version(NAME),
        code=code,
        python=f"{platform.python_implementation()} {platform.python_version()}",
        platform=platform.platform(),
        estimators=ESTIMATORS,
        configured=_configured(settings),
    )
    report = ValidationReport(
        report=f"{at:%Y%m%d}-{secrets.token_hex(5)}",
        issued_at=at,
        by=by,
        result="pass" if all(row.result == "pass" for row in rows) else "fail",
        intended_use=INTENDED_USE,
        caveats=tuple(_caveats(sealer)),
        installation=facts,
        risks={area.name: area.risk for area in checked},
        rows=tuple(rows),
        sbom=sha256(sbom),
        sealed_by=sealer.subject,
        certificate=sealer.fingerprint,
    )
    return report, sbom


def _configured(settings: Settings) -> dict[str, str]:
    stores = {"vault": settings.vault_url, "workspace": settings.workspace_url}
    return {
        "database": "Postgres" if settings.database_url.startswith("postgres") else "SQLite",
        **{name: "S3" if url.startswith("s3://") else "a folder" for name, url in stores.items()},
        "registry": adapter_name(settings.registry_url) or "a folder",
        "audits": "on workers" if settings.deployment else "on this machine",
        "alert addresses": str(len(settings.alert_urls) or "none"),
        "timestamps": "yes" if settings.timestamp_url else "no",
        "single sign-on": "yes" if settings.oidc_issuer else "no",
    }


def _caveats(sealer: Sealer) -> Iterator[str]:
    yield (
        "That vigil is fit for your use. ISO 13485:2016 4.1.6 and 21 CFR 11.10(a) leave validation to you, with your "
        "own plans, procedures and training. This report is evidence for it, and says nothing about any model."
    )
    yield (
        "That your services work. The checks ran on scratch SQLite files and folders, with made-up models. No "
        "configured store, registry, Prefect server or alert address was contacted; “vigil doctor” does that."
    )
    yield (
        "That there are no faults. Each check tries a few cases. There is none for the security, privacy, bias, "
        "hallucination, actions, stress and agent audits, judges, bootstrap intervals, "
        "models other than scikit-learn's, "
        "tasks other than binary classification, performance in production, the watcher, the portal, periodic reports, "
        "logs or libraries' telemetry."
    )
    yield (
        "That vigil's code is genuine, as vigil checked itself. Compare the hash above with that of a copy that you "
        "trust. Run the checks again after any upgrade, and on each worker."
    )
    if not inventory.recorded_files():
        yield "That the files are as released. vigil runs from a source folder, so check I2 had no record to go by."
    if sealer.development:
        yield "Who issued it. The seal was made with a development certificate, which identifies no organisation."


def _make_room(folder: Path, place: str, mode: int) -> None:
    """Before the checks, so that their minute is not lost."""
    try:
        folder.mkdir(mode=mode, parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(place, f"cannot be written: {error.strerror}", "Choose another folder.") from None


def _write(path: Path, data: bytes) -> Path:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise InputError(str(path), f"cannot be written: {error.strerror}", "Choose another folder.") from None
    return path
