"""What a period's record holds, as data. The periodic report is laid out from this, and carries it as `report.json`."""

import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby, zip_longest
from typing import Literal

from pydantic import Field
from pypdf import PdfReader

from compliance.gate.results import Verdict
from compliance.plan import Plan
from compliance.plan.monitoring import Period
from compliance.records.cases import Case
from compliance.records.events import AliasSeen, Decision, Signature, Use
from compliance.records.probing import Probed
from compliance.reports.attached import not_on_page_one
from compliance.reports.clauses import clause_table
from evidence.errors import IntegrityError
from evidence.records import Record
from evidence.records.metrics import Estimate

Cause = Literal[
    "no field audit", "only invalid field audits", "audited only afterwards", "no data", "the service was in trouble"
]
"""As reports store them."""

IN_TIME = timedelta(7)
"""How soon after its window's end a monitoring audit must have run. A later one looks back, and nobody was watching."""


class Trouble(Record):
    """A trouble of the monitoring itself, from its alert to its end."""

    title: str
    since: datetime
    until: datetime | None = None


class Gap(Record):
    """Days on which a version was in use and was not monitored."""

    version: str
    period: Period
    days: int
    causes: tuple[Cause, ...]


def days_of(period: Period) -> list[date]:
    return [period.since + timedelta(n) for n in range((period.until - period.since).days + 1)]


def days_in_use(uses: Iterable[Use], aliased: Sequence[AliasSeen], period: Period) -> dict[str, set[date]]:
    """Each version's days in use. The days of a release and of a withdrawal count, and an alias's move is both."""
    since: dict[str, date] = {}
    spans: list[tuple[str, date, date]] = []
    for use in uses:
        if use.action == "release":
            since.setdefault(use.version, use.at.date())
        elif use.version in since:
            spans.append((use.version, since.pop(use.version), use.at.date()))
    spans += [(version, first, date.max) for version, first in since.items()]
    for seen, moved in zip_longest(aliased, aliased[1:]):
        if seen.version:
            spans.append((seen.version, seen.at.date(), moved.at.date() if moved else date.max))
    found: dict[str, set[date]] = {}
    for version, first, last in spans:
        if days := {day for day in days_of(period) if first <= day <= last}:
            found.setdefault(version, set()).update(days)
    return found


def gaps(
    in_use: Mapping[str, Collection[date]],
    field_audits: Sequence[Decision],
    silent: Mapping[str, Collection[date]],
    troubles: Sequence[Trouble],
    today: date,
) -> Iterator[Gap]:
    """The gaps in monitoring. `silent` gives each version's days that are known to have brought no prediction."""
    for version, days in in_use.items():
        covers: dict[date, set[str]] = {}
        for each in field_audits:
            if each.look and each.version.version == version:
                late = each.at.date() > each.look.window.until + IN_TIME
                cover = "invalid" if each.verdict == "invalid" else "late" if late else "timely"
                for day in days_of(each.look.window):
                    # It saw only a part of the day on which it ran, which is all that can be asked while that lasts.
                    if day < each.at.date() or day == today:
                        covers.setdefault(day, set()).add(cover)
        listed = [
            (day, _causes(day, covers.get(day, set()), silent.get(version, ()), troubles)) for day in sorted(days)
        ]
        # Days that follow each other keep the same distance from their place in the list.
        runs = groupby(enumerate(listed), key=lambda each: (each[1][0] - timedelta(each[0]), each[1][1]))
        for (_, causes), run in runs:
            if causes:
                span = [day for _, (day, _) in run]
                yield Gap(version=version, period=Period(since=span[0], until=span[-1]), days=len(span), causes=causes)


def _causes(day: date, covers: set[str], silent: Collection[date], troubles: Sequence[Trouble]) -> tuple[Cause, ...]:
    found: dict[Cause, bool] = {
        "no field audit": not covers,
        "only invalid field audits": covers == {"invalid"},
        "audited only afterwards": "late" in covers and "timely" not in covers,
        "no data": day in silent,
        "the service was in trouble": any(
            each.since.date() <= day <= (each.until.date() if each.until else day) for each in troubles
        ),
    }
    return tuple(cause for cause, holds in found.items() if holds)


FORMAT = 2
"""Since 2, the PDF is a document, whose own data say when and by whom it was issued."""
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


class ReportTrend(Record):
    """One figure of one version, by the last day of each monitoring audit's window."""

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


class PeriodicReport(Record):
    format: int = FORMAT
    model: str
    period: Period
    caveats: tuple[str, ...]

    plan: Plan
    """The last that was in force in the period, or else the model's first."""
    plans: tuple[PlanLine, ...]
    titles: dict[str, str] = Field(default_factory=dict)
    """Of the plan's metrics in production, by name."""
    days_in_use: dict[str, int]
    days_of_use: int = 0
    """Those on which any version was in use."""
    uncleared: dict[str, str] = Field(default_factory=dict)
    """The versions that were in use while not cleared for release, each with the reason."""
    uses: tuple[Use, ...]
    aliased: tuple[AliasSeen, ...] = ()
    audits: tuple[AuditLine, ...]
    signatures: tuple[Signature, ...]
    probes: dict[str, int]
    """How many came to each end."""
    changes: tuple[Probed, ...]
    field_audits: tuple[AuditLine, ...]
    trends: tuple[ReportTrend, ...]
    alerts: int
    alerts_unanswered: int
    cases: tuple[Case, ...]
    """Those that were open at any time in the period, as they stood at its end."""
    gaps: tuple[Gap, ...]
    troubles: tuple[Trouble, ...]
    provisions: tuple[Provision, ...]
    provisions_note: str
    provisions_as_of: date

    @property
    def headline(self) -> str:
        """The report's finding in one line. Page one must show it, so these words are part of the format."""
        used, unwatched = self._days()
        if not used:
            return "No version was recorded as in use"
        days = f"{used:,} day{'s' * (used != 1)} of use"
        return f"Gaps in monitoring on {unwatched:,} of {days}" if unwatched else f"No gap in monitoring in {days}"

    def _days(self) -> tuple[int, int]:
        """Those of use, and those of them on which some version was not monitored."""
        return self.days_of_use, len({day for gap in self.gaps for day in days_of(gap.period)})


class EarlierReport(PeriodicReport):
    """One of format 1, which was all that its PDF carried."""

    format: Literal[1] = 1
    report: str
    issued_at: datetime
    by: str | None
    previous_report: str | None
    ledger_position: int
    ledger_hash: str
    sealed_by: str
    certificate: str

    def _days(self) -> tuple[int, int]:
        """It counted a day once for each version."""
        return sum(self.days_in_use.values()), sum(gap.days for gap in self.gaps)


def read_report(pdf: bytes) -> tuple[EarlierReport, list[str]] | None:
    """The data of a sealed report that is no document, and where its first page differs. `None` for any other file."""
    try:
        reader = PdfReader(io.BytesIO(pdf))
        if ATTACHMENT not in reader.attachments:
            return None
        (attached,) = reader.attachments[ATTACHMENT]
        report = EarlierReport.model_validate_json(attached)
    except (KeyError, TypeError, ValueError):
        raise IntegrityError(f"The file is sealed, but its {ATTACHMENT} cannot be read.") from None
    return report, list(not_on_page_one(reader, id=report.report, period=str(report.period), gaps=report.headline))


_PROVISIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "eu-aia-72": (
        ("plans", "field", "gaps"),
        "Data from other sources, interaction with other AI systems, and the judgement of continued conformity.",
    ),
    "eu-aia-26": (("field", "gaps", "cases"), "The system's own logs, and any notice to the provider or an authority."),
    "eu-aia-73": ((), "All of it. A case marked as a possible incident is not a report."),
    "eu-mdr-83": (
        ("versions", "field", "cases"),
        "Complaints and users' feedback, and the updating of risk management and of the clinical evaluation.",
    ),
    "eu-mdr-84": (("plans",), "The handling of complaints, the literature, similar devices, and clinical follow-up."),
    "eu-mdr-85": (("field", "cases"), "The manufacturer's conclusions, and actions that were not recorded in vigil."),
    "eu-mdr-86": (
        ("versions", "field", "cases"),
        "Benefit and risk, clinical follow-up, sales and the whole population. Without them this is not a PSUR.",
    ),
    "eu-mdr-87": ((), "All of it. vigil files nothing with an authority."),
    "eu-mdr-88": (("field", "cases"), "Counts of incidents, and the test of whether they have risen significantly."),
}
"""By the clause table's id: the report's sections that bear on it, and what is left out."""


def provisions(plan: Plan, filled: Collection[str]) -> Iterator[Provision]:
    """The provisions that a report bears on, and what it leaves out of each. `filled` names the sections in it."""
    clauses = {clause.id: clause for clause in clause_table().clauses}
    filled = {*filled} - {"plans"} if plan.monitoring is None else filled  # these ask for a plan of surveillance
    filled = filled if "field" in filled else {*filled} - {"gaps"}  # that nothing was watched is no evidence
    for name, (sections, leaves_out) in _PROVISIONS.items():
        if plan.role not in (clause := clauses[name]).binds:
            continue
        found = tuple(section for section in sections if section in filled)
        unobserved = " No production data were audited." if "field" in sections and "field" not in filled else ""
        yield Provision(
            citation=clause.citation,
            asks=clause.asks,
            cover="partial" if found else "none" if sections else "outside",
            sections=found,
            leaves_out=leaves_out + unobserved,
            in_plan=clause.framework in plan.frameworks,
        )
