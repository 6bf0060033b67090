"""Checking a dossier that someone hands in. Nothing of it is kept."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from compliance.gate.results import Verdict
from compliance.plan.monitoring import Period
from compliance.records.events import PERIODIC, PERIODIC_TITLE
from compliance.reports.validation import Result
from compliance.verify import OTHER_BUNDLE, Verification
from evidence.errors import InputError, NotFound
from evidence.records import Record, sha256
from flows.installation import Installation
from flows.lookup import find_decision
from vigil.integrity.verifying import verify_here
from vigil.queries.documents import documents
from vigil.queries.reports import SignatureRow

UPLOAD_LIMIT = 50 << 20
"""For the dossier and its evidence together."""

Cause = Literal["other installation", "other bundle"]


class Checked(Record):
    audit: str
    model: str
    version: str
    verdict: Verdict
    measured: Verdict | None = Field(default=None, description="Where `verdict` follows a clinician's overrulings.")
    issued_at: datetime
    sealed_by: str
    development_certificate: bool
    signatures: list[SignatureRow]
    recomputed: bool = Field(description="Whether the verdict was worked out again from the evidence.")
    filed_here: bool
    superseded_by: str | None = Field(description="A later audit of the same version.")
    later_signatures: int = Field(description="How many the ledger has that this copy lacks.")


class CheckedReport(Record):
    report: str
    model: str
    period: Period
    issued_at: datetime
    sealed_by: str


class CheckedDocument(Record):
    document: str
    kind: str
    title: str
    model: str
    subject: str
    headline: str
    issued_at: datetime
    sealed_by: str
    superseded_by: str | None = Field(description="A later document of its kind and subject.")


class CheckedValidation(Record):
    report: str
    result: Result = Field(description="Of the checks that it reports.")
    issued_at: datetime
    sealed_by: str


class UploadReport(Record):
    sound: bool = Field(description="About the file. The model's verdict is the dossier's.")
    problems: tuple[str, ...]
    cause: Cause | None = Field(default=None, description="Set where the problems need not mean forgery.")
    sha256: str
    dossier: Checked | None = Field(description="Null unless the file is a sound dossier.")
    document: CheckedDocument | None = None
    periodic_report: CheckedReport | None = None
    validation_report: CheckedValidation | None = None


def check_upload(installation: Installation, pdf: bytes, evidence: bytes | None = None) -> UploadReport:
    if b"%PDF-" not in pdf[:1024] and pdf.startswith(b"PK") and b"word/document.xml" in pdf:
        raise InputError("The file", "it is a Word copy, which has no seal", "Choose the PDF that it names at its top.")
    if b"%PDF-" not in pdf[:1024]:
        why = "it is not a PDF" if pdf else "none was chosen, or it is empty"
        raise InputError("The dossier's file", why, "Choose a dossier as it was downloaded; its name ends in .pdf.")
    found = verify_here(installation, pdf, evidence)
    if (found.document or found.report) and not found.problems:
        document, period = _document(installation, found)
        about = document.model_dump(include={"model", "issued_at", "sealed_by"})
        report = CheckedReport(report=document.document, period=period, **about) if period else None
        return UploadReport(
            sound=True, problems=(), sha256=sha256(pdf), dossier=None, document=document, periodic_report=report
        )
    if found.validation and not found.problems:
        validation = CheckedValidation(**found.validation.model_dump(include=set(CheckedValidation.model_fields)))
        return UploadReport(sound=True, problems=(), sha256=sha256(pdf), dossier=None, validation_report=validation)
    if found.is_foreign or found.problems == (OTHER_BUNDLE,):
        cause: Cause = "other installation" if found.is_foreign else "other bundle"
        return UploadReport(sound=False, problems=found.problems, cause=cause, sha256=sha256(pdf), dossier=None)
    if found.problems or (dossier := found.dossier) is None:
        return UploadReport(sound=False, problems=found.problems, sha256=sha256(pdf), dossier=None)
    try:
        history, decision = find_decision(installation, dossier.audit)
        latest, signed = history.repeats(decision)[-1].audit, history.signatures.get(dossier.audit, [])
    except NotFound:
        latest, signed = None, []
    checked = Checked(
        **dossier.model_dump(include={"audit", "verdict", "issued_at"}),
        **dossier.version.model_dump(include={"model", "version"}),
        sealed_by=found.signers[0].subject,
        development_certificate=any(signer.development for signer in found.signers),
        signatures=[
            SignatureRow(by=each.username, **each.model_dump(include=set(SignatureRow.model_fields)))
            for each in found.signatures
        ],
        measured=dossier.review.measured.verdict if dossier.review else None,
        recomputed=evidence is not None,
        filed_here=latest is not None,
        superseded_by=latest if latest != dossier.audit else None,
        later_signatures=max(0, len(signed) - len(found.signatures)),
    )
    return UploadReport(sound=True, problems=(), sha256=sha256(pdf), dossier=checked)


def _document(installation: Installation, found: Verification) -> tuple[CheckedDocument, Period | None]:
    if document := found.document:
        name, period = document.id, document.content.period
        said = document.content.model_dump(include={"kind", "title", "model", "subject", "headline"})
        said |= document.model_dump(include={"issued_at", "sealed_by"})
    else:
        assert found.report
        name, period = found.report.report, found.report.period
        said = {"kind": PERIODIC, "title": PERIODIC_TITLE, "subject": str(period), "headline": found.report.headline}
        said |= found.report.model_dump(include={"model", "issued_at", "sealed_by"})
    filed = (each for each in documents(installation.history(said["model"])) if each.document == name)
    return CheckedDocument(document=name, superseded_by=next((e.superseded_by for e in filed), None), **said), period
