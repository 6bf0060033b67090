"""All that a validation report says, as data. The PDF is drawn from this, and carries it as `validation.json`."""

import io
import json
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import Field
from pypdf import PdfReader

from evidence.errors import IntegrityError
from evidence.records import Record, sha256

FORMAT = 1
ATTACHMENT = "validation.json"
SBOM = "sbom.cdx.json"

Result = Literal["pass", "fail"]


class Observed(Record):
    case: str
    expected: str
    observed: str


class RequirementResult(Record):
    id: str
    area: str
    requirement: str
    check: str
    readings: tuple[Observed, ...]
    result: Result


class InstallationFacts(Record):
    version: str
    code: str
    """The SHA-256 over vigil's own files, by name and content."""
    python: str
    platform: str
    estimators: int
    configured: dict[str, str]
    """The kind of each store and service, and never its address."""


class ValidationReport(Record):
    format: int = FORMAT
    report: str
    issued_at: datetime
    by: str
    result: Result
    intended_use: str
    caveats: tuple[str, ...]
    installation: InstallationFacts
    risks: dict[str, str]
    """By area, what a fault in it could lead to."""
    rows: tuple[RequirementResult, ...] = Field(min_length=1)
    sbom: str
    """The SHA-256 of the attached bill of materials."""
    sealed_by: str
    certificate: str

    @property
    def failed(self) -> list[RequirementResult]:
        return [row for row in self.rows if row.result == "fail"]

    @property
    def headline(self) -> str:
        """Page one must show it, so these words are part of the format."""
        if self.failed:
            return f"Failed: {len(self.failed)} of {len(self.rows)} checks"
        return f"Passed: all {len(self.rows)} checks"


def result_of(readings: tuple[Observed, ...]) -> Result:
    return "pass" if readings and all(each.observed == each.expected for each in readings) else "fail"


def read_validation(pdf: bytes) -> tuple[ValidationReport, list[str]] | None:
    """A sealed validation report's data, and where the file contradicts them. `None` for any other file."""
    try:
        reader = PdfReader(io.BytesIO(pdf))
        if ATTACHMENT not in reader.attachments:
            return None
        (attached,), (sbom,) = reader.attachments[ATTACHMENT], reader.attachments[SBOM]
        if json.loads(attached)["format"] > FORMAT:
            raise IntegrityError("A newer vigil wrote this report. Upgrade vigil to verify it.")
        report = ValidationReport.model_validate_json(attached)
    except (KeyError, TypeError, ValueError):
        raise IntegrityError(f"The file is sealed, but its {ATTACHMENT} or {SBOM} cannot be read.") from None
    return report, list(_contradictions(report, "".join(reader.pages[0].extract_text().split()), sbom))


def _contradictions(report: ValidationReport, first_page: str, sbom: bytes) -> Iterator[str]:
    for row in report.rows:
        if row.result != result_of(row.readings):
            yield f"The result of {row.id} does not follow from what was expected and observed."
    if (report.result == "fail") != bool(report.failed):
        yield "The report's result does not follow from its checks."
    for what, words in (("id", report.report), ("result", report.headline)):
        if "".join(words.split()) not in first_page:
            yield f"Page one does not show the {what} of the attached data."
    if sha256(sbom) != report.sbom:
        yield "The attached bill of materials is not the one that the report names."
