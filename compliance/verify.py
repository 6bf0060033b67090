"""Checking a dossier offline, trusting nothing but a certificate.

1. The seal is intact and trusted, and nothing has been added but trusted signatures, each showing what was signed.
2. The page that a person reads gives the same verdict as the attached data, and the criteria bear it out.
   Nobody has approved a dossier that did not pass.
3. The evidence bundle is the one that the dossier names, and the dossier quotes it truly.
4. The quality checks, every metric and the verdict follow from the bundle's observations, and any labels.
"""

import io
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from cryptography import x509
from pypdf import PdfReader

from compliance.estimators.catalogue import ESTIMATORS
from compliance.gate.judging.labels import labelled_rates, qualifications
from compliance.gate.results import Assessment, Check, verdict_of
from compliance.gate.sameness import conclude, evidence_in
from compliance.gate.verdict import assess
from compliance.plan.modifications import declare
from compliance.records.bundle import Bundle, unpack
from compliance.records.overruling import as_reviewed, reassessed, rechecked, uncorrected
from compliance.records.withholding import as_published
from compliance.reports.across_sets import across_sets
from compliance.reports.documents.content import Document, read_document
from compliance.reports.dossier import ATTACHMENT, FORMAT, Dossier, PlanApproval, quoted_from
from compliance.reports.periodic import EarlierReport, read_report
from compliance.reports.validation import ValidationReport, read_validation
from compliance.seal.check import Filed, Signer, check_seal
from compliance.seal.signature_page.attestation import Attestation
from evidence.errors import IntegrityError
from evidence.records import sha256
from evidence.records.measurements import exam_digest

OTHER_BUNDLE = (
    "The dossier itself is sound, but this evidence bundle is not the one that the dossier names: "
    "it is another audit's, or was edited."
)
_PROSE = {"reason", "method"}  # wording may improve between releases; figures and outcomes may not change


@dataclass(frozen=True)
class Verification:
    """What was found of a sealed file."""

    problems: tuple[str, ...]
    """Empty only if all that was checked is sound."""
    signers: tuple[Signer, ...] = ()
    dossier: Dossier | None = None
    signatures: tuple[Attestation, ...] = ()
    """People's, in the order of signing. Empty unless all is sound."""
    document: Document | None = None
    """In place of `dossier`, for a document made from the record."""
    report: EarlierReport | None = None
    """In place of `dossier`, for a periodic report of an earlier release."""
    validation: ValidationReport | None = None
    """In place of `dossier`, for a validation report."""

    @property
    def is_foreign(self) -> bool:
        """Whether the seal is unbroken, and all that was found wrong is that nobody trusted vouches for who made it."""
        strangers = [signer.stranger for signer in self.signers]
        return strangers[:1] == [True] and len(self.problems) == sum(strangers)


def verify(
    pdf: bytes,
    trust: Sequence[x509.Certificate],
    evidence: bytes | None = None,
    *,
    at: datetime | Sequence[datetime] | None = None,
    filed: Filed | None = None,
    timestamp_trust: Sequence[x509.Certificate] = (),
) -> Verification:
    """Check a dossier or a report and, given its `evidence`, recompute its verdict."""
    seal = check_seal(pdf, trust, at=at, filed=filed, timestamp_trust=timestamp_trust)
    if seal.problems or seal.sealed is None:
        return Verification(seal.problems or ("The file has no seal.",), seal.signers)
    try:
        if issued := read_document(seal.sealed):
            stray = [] if evidence is None else ["This document has no evidence bundle. Check it without one."]
            return Verification((*issued[1], *stray), seal.signers, document=issued[0])
        if found := read_report(seal.sealed):
            stray = ["A periodic report has no evidence bundle. Check it without one."] if evidence is not None else []
            return Verification((*found[1], *stray), seal.signers, report=found[0])
        if checked := read_validation(seal.sealed):
            stray = [] if evidence is None else ["A validation report has no evidence bundle. Check it without one."]
            return Verification((*checked[1], *stray), seal.signers, validation=checked[0])
        dossier, first_page = read_dossier(seal.sealed)
        problems = [*_contradictions(dossier, first_page), *_wrongly_approved(dossier, seal.signatures)]
        if evidence is not None and sha256(evidence) != dossier.evidence:
            return Verification(tuple(problems) or (OTHER_BUNDLE,), seal.signers)
        if evidence is not None:
            problems += _unsupported(dossier, unpack(evidence))
    except IntegrityError as error:
        return Verification((str(error),), seal.signers)
    return Verification(tuple(problems), seal.signers, dossier, () if problems else seal.signatures)


def read_dossier(pdf: bytes) -> tuple[Dossier, str]:
    """The attached data, and the text of page one."""
    try:
        reader = PdfReader(io.BytesIO(pdf))
        (attached,) = reader.attachments[ATTACHMENT]
        if json.loads(attached)["format"] > FORMAT:
            raise IntegrityError("A newer vigil wrote this dossier. Upgrade vigil to verify it.")
        return Dossier.model_validate_json(attached), reader.pages[0].extract_text()
    except (KeyError, TypeError, ValueError):
        raise IntegrityError(f"The file is sealed, but has no readable {ATTACHMENT}: it is not a dossier.") from None


def _contradictions(dossier: Dossier, first_page: str) -> Iterator[str]:
    assessment = dossier.assessment
    follows = verdict_of(assessment.rulings, bool(assessment.invalid), assessment.declaration)
    if {dossier.verdict, assessment.verdict} != {follows}:
        yield f"The verdict, {dossier.verdict}, does not follow from the dossier's own criteria."
    if tuple(ruling.criterion for ruling in assessment.rulings) != dossier.plan.criteria:
        yield "The criteria that were judged are not those of the plan."
    if f"Verdict:{dossier.verdict}" not in "".join(first_page.split()):
        yield f"Page one does not show the verdict of the attached data, {dossier.verdict}."
    if (review := dossier.review) and f"Asmeasured:{review.measured.verdict}" not in "".join(first_page.split()):
        yield f"Page one does not show the measured verdict, {review.measured.verdict}."


def _wrongly_approved(dossier: Dossier, signatures: Sequence[Attestation]) -> Iterator[str]:
    for number, signature in enumerate(signatures, 1):
        if signature.meaning == "approved" and dossier.verdict != "pass":
            yield f"Signature {number} says approved, but the verdict is {dossier.verdict}."


def _unsupported(dossier: Dossier, bundle: Bundle) -> Iterator[str]:
    manifest, plan = bundle.manifest, bundle.plan
    if manifest.estimators > ESTIMATORS:
        raise IntegrityError("A newer vigil's estimators made this verdict. Upgrade vigil to verify it.")
    defined = {metric.name for measurement in bundle.measurements.values() for metric in measurement.metrics}
    if set(bundle.measurements) != set(plan.audits or ()) or any(c.metric not in defined for c in plan.criteria):
        raise IntegrityError("The evidence bundle lacks an audit or a metric that its plan names.")
    for measurements in (bundle.measurements, *(baseline.measurements for baseline in bundle.baselines.values())):
        for name, measurement in measurements.items():
            if exam_digest(measurement.rows) != measurement.exam:
                yield f"The {name} observations are not those of the exam that was set."

    if bundle.review:
        stated, measured = bundle.review.measured, reassessed(bundle).assessment
        if place := next(_differences(_figures(stated, stated), _figures(measured, stated)), None):
            yield f"The measured result is not what the observations give: {place.lstrip('/')}."
    if misquoted := ", ".join(_misquoted(dossier, bundle)):
        yield f"The dossier and its evidence differ in: {misquoted}."
    tables = [[each.model_dump(mode="json") for each in side] for side in (dossier.across_sets, across_sets(bundle))]
    if list(_differences(tables[0], tables[1])):
        yield "The figures across test sets are not what the observations give."
    labelling = bundle.review.labelling if bundle.review else None
    labelled = labelled_rates(plan, bundle.measurements, labelling)
    if labelling:
        given = (labelling.qualifications, qualifications(plan, bundle.measurements, labelling))
        recorded_as, follows = ([each.model_dump(mode="json") for each in side] for side in given)
        if list(_differences(recorded_as, follows)):
            yield "The judge's qualification is not what the labels give."
    bundle = as_reviewed(bundle)

    checks = rechecked(bundle)
    section = plan.monitoring if manifest.look else plan.data
    recorded = [
        check.expectation for check in checks if check.expectation is not None and check.status != "not checked"
    ]
    if recorded != list(range(len(section.expectations if section else ()))):
        yield "The evidence does not have one result for each of the plan's own expectations."
    original = manifest.original and plan.original in {None, manifest.version.version}
    declaration = None if manifest.look else declare(plan.modifications, manifest.version, original=original)
    rules, qualified = manifest.estimators, bundle.qualifications
    recomputed = assess(plan, bundle.measurements, bundle.baselines, checks, qualified, declaration, rules, labelled)
    recomputed = uncorrected(recomputed) if bundle.review else recomputed
    if recomputed.verdict != dossier.verdict:
        yield f"The dossier says {dossier.verdict}, but its observations give {recomputed.verdict}."
    if _unfit(bundle.checks) != _unfit(checks):
        yield "The quality checks that were recorded do not end as those of the observations do."
    for source, stated, expected in (
        ("dossier", dossier.assessment, as_published(replace(bundle, assessment=recomputed))),
        ("evidence bundle", bundle.assessment, recomputed),
    ):
        if place := next(_differences(_figures(stated, stated), _figures(expected, stated)), None):
            yield f"The {source} states a result that its observations do not give: {place.lstrip('/')}."


def _misquoted(dossier: Dossier, bundle: Bundle) -> Iterator[str]:
    yield from (name for name, quoted in quoted_from(bundle).items() if getattr(dossier, name) != quoted)
    found, stated = conclude(evidence_in(bundle.checks)), dossier.sameness
    if stated != found and (found or (stated and stated.outcome != "not shown")):  # nothing shown needs no evidence
        yield "sameness"
    # These two lists come from the ledger, and only the last of each is in the bundle.
    if dossier.approvals[-1:] != (PlanApproval.of(bundle.approval),):
        yield "approvals"
    manifest, limited = bundle.manifest, {criterion.metric for criterion in bundle.plan.criteria}
    own_row = {
        "audit": manifest.audit,
        "version": manifest.version.version,
        "fingerprint": manifest.version.fingerprint,
        "change": manifest.version.change,
        "plan": bundle.approval.number,
        "verdict": bundle.assessment.verdict,
        "window": manifest.look and manifest.look.window,
    }
    # Where figures are pooled the two differ, and the dossier's are checked against the observations.
    assessments = (bundle.assessment, dossier.assessment)
    metrics = [{name: found for name, found in each.metrics.items() if name in limited} for each in assessments]
    last = dossier.history[-1] if dossier.history else None
    if not last or last.metrics not in metrics or any(getattr(last, name) != value for name, value in own_row.items()):
        yield "history"


def _unfit(checks: Sequence[Check]) -> set[str | None]:
    """By audit, not by check: a later release may check more, and word it otherwise."""
    return {check.audit for check in checks if check.invalidates}


def _figures(assessment: Assessment, stored: Assessment) -> dict[str, Any]:
    """Only the fields that were stored: a later release may work out more."""
    return assessment.model_dump(mode="json", include=stored.model_fields_set) | {"invalid": sorted(assessment.invalid)}


def _differences(stated: Any, expected: Any, place: str = "") -> Iterator[str]:
    if isinstance(stated, list) and isinstance(expected, list):
        stated, expected = dict(enumerate(stated, 1)), dict(enumerate(expected, 1))
    if isinstance(stated, dict) and isinstance(expected, dict) and stated.keys() == expected.keys():
        for key in stated:
            if key not in _PROSE:
                yield from _differences(stated[key], expected[key], f"{place}/{key}")
    elif isinstance(stated, float) and isinstance(expected, float):
        if not math.isclose(stated, expected, abs_tol=1e-9):  # the last digit varies between machines
            yield place
    elif stated != expected:
        yield place
