"""The records that the ledger holds of a model's plans, audits and use. `History` reads them back."""

from abc import abstractmethod
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from compliance.gate.judging.qualification import Qualification
from compliance.gate.results import Assessment, Verdict
from compliance.gate.sameness import SamenessResult
from compliance.plan import Plan, Role
from compliance.plan.monitoring import MonitoringWindow, Period
from compliance.records.review import Reviewed
from evidence.records import Record, sha256
from evidence.records.entries import Entry
from evidence.records.versions import Version
from evidence.stores.objects import Stored

if TYPE_CHECKING:
    from sqlalchemy import Connection

Meaning = Literal["authored", "reviewed", "approved", "rejected"]

Subject = Literal["dossier", "root cause", "disposition"]

AFTER_OUTAGE = "Tried again automatically: an outage made the last attempt invalid."
COMPARED_AGAIN = "Audited again automatically: its baselines, or how vigil runs it, changed after the last attempt."
"""The ledger tells the audits that vigil itself began by these reasons."""

APPROVAL_FORMAT = 2
"""Since 2, a plan declares the encoding of its files."""


def one_line(text: str) -> str:
    return " ".join(text.split())


class Event(Record):
    KIND: ClassVar[str]

    @abstractmethod
    def describe(self) -> str:
        """What happened, as the audit trail words it."""

    def append(self, connection: "Connection", model: str, subject: str | None = None) -> Entry:
        from evidence.stores import ledger  # a verifier reads these records, and has no SQLAlchemy

        return ledger.append(connection, self.KIND, model, self.model_dump_json(exclude_none=True), subject)


class PlanSigning(Record):
    """Makes an approval an electronic signature, by someone other than the plan's author."""

    username: str
    proposal: str
    author: str
    authored_at: datetime
    statement: str | None = Field(default=None, exclude_if=lambda text: text is None)


class Approval(Event):
    KIND = "approval"

    number: int
    by: str
    at: datetime
    text: str
    """The plan as JSON, with every default written out."""
    files: dict[str, str]
    """The SHA-256 of each file that the audits read."""
    exams: dict[str, str]
    """The digest of each chat exam, to notice a later release of vigil building other probes from those files."""
    signed: PlanSigning | None = None
    reason: str | None = None
    """Why the plan before it was amended."""
    format: int = Field(default=1, le=APPROVAL_FORMAT, exclude_if=lambda number: number == 1)

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json(self.text)

    @cached_property
    def digest(self) -> str:
        return sha256(self.hashed_text.encode())

    @property
    def hashed_text(self) -> str:
        """The plan, and then a line for each of its files."""
        return self.text + "".join(f"\n{hashed} {name}" for name, hashed in sorted(self.files.items()))

    def describe(self) -> str:
        said = f" They wrote: {one_line(self.signed.statement)}" if self.signed and self.signed.statement else ""
        return f"{self.by} approved plan {self.number}{', by electronic signature' if self.signed else ''}." + said


class Decision(Event):
    KIND = "decision"

    audit: str
    kind: Literal["release", "re-audit", "overruled", "labelled", "field", "trial"]
    at: datetime
    version: Version
    fingerprint: str
    origin: str
    plan: int
    reason: str | None = None
    assessment: Assessment
    """Without the subgroup tables, and with small counts withheld."""
    baselines: dict[Role, str] = Field(default_factory=dict)
    baseline_fingerprints: dict[Role, str] = Field(default_factory=dict)
    rows_of: str | None = None
    """The earlier audit whose observations these are, if no model was called for this one."""
    outage: bool = False
    test_data: str | None = None
    outputs: str | None = Field(default=None, exclude_if=lambda hashed: hashed is None)
    """A digest of the model's outputs for the test cases. It outlasts a file's being sorted or saved again."""
    sameness: SamenessResult | None = None
    """Whether the model that vigil ran is its makers'. Only a tabular model's release audit has it."""
    name: str
    """Where its files go in the vault, less their endings."""
    evidence: str
    """The SHA-256 of its bundle."""
    look: MonitoringWindow | None = None
    """What a monitoring audit looked at."""
    review: Reviewed | None = None
    """Set where this is an earlier audit's observations, judged again with overrulings or labels."""

    @property
    def verdict(self) -> Verdict:
        return self.assessment.verdict

    @property
    def is_comparison(self) -> bool:
        """Whether it was made only because the last verdict was stale."""
        return self.reason == COMPARED_AGAIN

    def gave_same_outputs(self, other: "Decision") -> bool:
        return self.outputs is not None and self.outputs == other.outputs

    @property
    def dossier_key(self) -> str:
        return f"{self.name}.pdf"

    @property
    def evidence_key(self) -> str:
        return f"{self.name}.evidence.zip"

    def describe(self) -> str:
        how = f"in use, from {self.look.window}" if self.look else f"under plan {self.plan}"
        return f"Version {self.version.version} was audited {how}. Verdict: {self.verdict}."


class Trial(Event):
    """A draft plan was run. It decides nothing, and is recorded because it used the test cases."""

    KIND = "trial"

    id: str
    at: datetime
    version: str
    fingerprint: str
    verdict: Verdict
    plans: int
    """How many had been approved by then."""
    files: tuple[str, ...]
    """The SHA-256 of each file of test cases."""

    def describe(self) -> str:
        return f"A draft plan was tried on version {self.version}, which decides nothing. Result: {self.verdict}."


class Seal(Event):
    KIND = "seal"

    audit: str
    at: datetime
    dossier: Stored
    evidence: Stored

    def describe(self) -> str:
        return f"The dossier of audit {self.audit} was sealed and filed."


class Signature(Event):
    KIND = "signature"

    audit: str
    at: datetime
    by: str
    name: str
    """The printed name, as it then was."""
    meaning: Meaning
    subject: Subject
    statement: str | None = None
    dossier: str
    """The SHA-256 of the sealed file that was signed."""
    file: Stored
    """That file with this signature, and any before it."""

    def describe(self) -> str:
        return f"{self.name} signed the {self.subject} of audit {self.audit} as {self.meaning}."


class RootCause(Event):
    """Why an earlier attempt failed, and why this audit's pass may count. With accounts, a signature says so."""

    KIND = "root cause"

    audit: str
    at: datetime
    by: str
    statement: str

    def describe(self) -> str:
        return f"{self.by} recorded the root cause of the failure before audit {self.audit}: {self.statement}"


class Use(Event):
    """A version was put into use, or taken out of it."""

    KIND = "use"

    action: Literal["release", "withdraw"]
    version: str
    fingerprint: str | None = None
    at: datetime
    by: str
    reason: str | None = None
    signed_as: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """The printed name, where it is an electronic signature."""

    def describe(self) -> str:
        change = "in use" if self.action == "release" else "withdrawn"
        reason = f" Reason: {self.reason}" if self.reason else ""
        who = f"{self.signed_as} ({self.by}) signed" if self.signed_as else f"{self.by} recorded"
        return f"{who} version {self.version} as {change}.{reason}"


class AliasSeen(Event):
    """The registry's alias for the version in use was found to have moved, at some time since the last look."""

    KIND = "alias"

    alias: str | None = None
    version: str | None = None
    fingerprint: str | None = None
    stamp: str | None = None
    """The registry's mark of that version, which shows without fetching it that it is still the same."""
    at: datetime

    def describe(self) -> str:
        if self.version is None:
            return "The registry was seen to mark no version as in use any more."
        return f"The registry's alias “{self.alias}” was seen to mark version {self.version} as in use."


class Qualified(Event):
    """A judge was measured against people's labels, whatever came of it."""

    KIND = "qualification"

    qualification: Qualification

    def describe(self) -> str:
        return f"A judge was measured against people's labels on the task {self.qualification.task.name}."


class Retention(Event):
    KIND = "retention"

    until: datetime
    by: str
    objects: int

    def describe(self) -> str:
        return f"{self.by} locked {self.objects:,} files until {self.until:%Y-%m-%d}."


class Reaudit(Event):
    """vigil itself began to audit a version in use again."""

    KIND = "re-audit"

    audit: str
    version: str
    at: datetime
    cause: Literal["schedule", "change"]

    def describe(self) -> str:
        why = "by the plan's schedule" if self.cause == "schedule" else "as its endpoint had changed"
        return f"Version {self.version} was taken in to be audited again, {why}."


PERIODIC, PERIODIC_TITLE = "periodic-report", "Periodic monitoring report"


class ReportSeal(Event):
    """A document was sealed and filed. The defaults are those of earlier releases, which had only periodic reports."""

    KIND = "report"

    report: str
    """The document's id."""
    kind: str = PERIODIC
    title: str = PERIODIC_TITLE
    subject: str | None = None
    period: Period | None = None
    at: datetime
    by: str | None = None
    """Absent when the plan's schedule asked for it."""
    headline: str
    says: str | None = None
    """A digest of its content, by which a second request for the same is known."""
    file: Stored

    @property
    def about(self) -> str:
        return self.subject or str(self.period)

    def describe(self) -> str:
        return f"A document was sealed and filed: {self.title} ({self.about})."
