"""All that a periodic report says, as data. The PDF is drawn from this alone, and carries it as `report.json`."""

import io
import json
from collections.abc import Iterator
from datetime import date, datetime
from typing import Literal

from pypdf import PdfReader

from compliance.gate.results import Verdict
from compliance.plan import Plan
from compliance.plan.monitoring import Period
from compliance.records.cases import Case
from compliance.records.events import AliasSeen, Signature, Use
from compliance.records.probing import Probed
from compliance.reports.periodic.gaps import Gap, Trouble
from evidence.errors import IntegrityError
from evidence.records import Record
from evidence.records.metrics import Estimate

FORMAT = 1
ATTACHMENT = "report.json"


class PlanLine(Record):
    number: int
    by: str
    at: datetime
    signed: bool
    digest: str
    reason: str | None = None
    differences: tuple[str, ...] = ()
    loosenings: tuple[str, ...] = ()


class AuditLine(Record):
    audit: str
    kind: str
    at: datetime
    version: str
    plan: int
    verdict: Verdict
    measured: Verdict | None = None
    """Where the verdict follows overrulings."""
    unconfirmed: bool = False
    """Whether a milder verdict still lacked its second signature when the report was written."""
    note: str | None = None
    window: Period | None = None
    predictions: int | None = None
    """Withheld where there were some, but fewer than 10."""
    signals: tuple[str, ...] = ()
    dossier: str | None = None
    """The SHA-256 of the sealed file, if it has been filed."""


class Trend(Record):
    """One figure of one version, by the last day of each field audit's window."""

    version: str
    metric: str
    title: str
    limits: tuple[float, ...]
    points: tuple[tuple[date, Estimate], ...]


class Provision(Record):
    citation: str
    asks: str
    cover: Literal["partial", "none", "outside"]
    sections: tuple[str, ...]
    leaves_out: str
    in_plan: bool
    """Whether the plan's frameworks and role take it in."""


class Report(Record):
    format: int = FORMAT
    report: str
    model: str
    period: Period
    issued_at: datetime
    by: str | None
    """Absent when the plan's schedule asked for it."""
    caveats: tuple[str, ...]

    plan: Plan
    """The last that was in force in the period, or else the model's first."""
    plans: tuple[PlanLine, ...]
    days_in_use: dict[str, int]
    uses: tuple[Use, ...]
    aliased: tuple[AliasSeen, ...] = ()
    audits: tuple[AuditLine, ...]
    signatures: tuple[Signature, ...]
    probes: dict[str, int]
    """How many came to each end."""
    changes: tuple[Probed, ...]
    field_audits: tuple[AuditLine, ...]
    trends: tuple[Trend, ...]
    alerts: int
    alerts_unanswered: int
    cases: tuple[Case, ...]
    """Those that were open at any time in the period, as they stood at its end."""
    gaps: tuple[Gap, ...]
    troubles: tuple[Trouble, ...]
    provisions: tuple[Provision, ...]
    provisions_note: str
    provisions_as_of: date

    previous_report: str | None
    ledger_position: int
    ledger_hash: str
    sealed_by: str
    certificate: str

    @property
    def headline(self) -> str:
        """Page one must show it, so these words are part of the format."""
        used, unwatched = sum(self.days_in_use.values()), sum(gap.days for gap in self.gaps)
        if not used:
            return "No version was recorded as in use"
        days = f"{used:,} day{'s' * (used != 1)} of use"
        return f"Gaps in monitoring on {unwatched:,} of {days}" if unwatched else f"No gap in monitoring in {days}"


def read_report(pdf: bytes) -> tuple[Report, list[str]] | None:
    """A sealed report's data, and where its first page differs from them. `None` for any other file."""
    try:
        reader = PdfReader(io.BytesIO(pdf))
        if ATTACHMENT not in reader.attachments:
            return None
        (attached,) = reader.attachments[ATTACHMENT]
        if json.loads(attached)["format"] > FORMAT:
            raise IntegrityError("A newer vigil wrote this report. Upgrade vigil to verify it.")
        report = Report.model_validate_json(attached)
    except (KeyError, TypeError, ValueError):
        raise IntegrityError(f"The file is sealed, but its {ATTACHMENT} cannot be read.") from None
    return report, list(_contradictions(report, "".join(reader.pages[0].extract_text().split())))


def _contradictions(report: Report, first_page: str) -> Iterator[str]:
    for what, words in (("id", report.report), ("period", str(report.period)), ("gaps", report.headline)):
        if "".join(words.split()) not in first_page:
            yield f"Page one does not show the {what} of the attached data."
