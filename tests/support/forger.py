"""Hand-sized dossiers from someone who holds the seal's key: every hash agrees, and only the reasoning can be wrong."""

import io
from datetime import UTC, datetime
from functools import cache

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from compliance.estimators.catalogue import ESTIMATORS
from compliance.gate.results import Check
from compliance.gate.verdict import Baseline, assess
from compliance.records.bundle import Bundle, Manifest, pack
from compliance.records.events import Approval
from compliance.records.withholding import as_published
from compliance.reports.dossier import ATTACHMENT, Dossier, PastAudit, PlanApproval
from compliance.reports.validation import SBOM
from compliance.seal.certificates import Sealer
from compliance.seal.sealing import seal
from compliance.verify import verify
from evidence.records import sha256
from evidence.records.versions import Version
from tests.support.authorities import issue

_ROOT = issue("Root", ca=True)
_HOLDER = issue("Seal", _ROOT)
SEALER, TRUST = Sealer(_HOLDER.key, _HOLDER.certificate, _HOLDER.chain, "test"), [_ROOT.certificate]
AT = datetime(2026, 1, 2, tzinfo=UTC)
VERSION = Version(model="m", version="2", endpoint={"url": "http://127.0.0.1:9/v1", "name": "assistant"})


def bundle_of(plan, measurement, *, baselines=None, inputs=(), qualifications=(), declaration=None, **manifest):
    """Judged as if its observations had passed their checks. `baselines` gives a measurement for each role."""
    approval = Approval(number=1, by="officer", at=AT, text=plan.model_dump_json(), files={}, exams={})
    manifest = Manifest(**{"estimators": ESTIMATORS, "audit": "a2", "version": VERSION} | manifest, seed=0, software={})
    sat = {measurement.audit: measurement}
    baselines = {
        role: Baseline(version="1", chosen_as="", measurements={each.audit: each})
        for role, each in (baselines or {}).items()
    }
    checks = (*inputs, Check(audit=measurement.audit, name="", status="passed", detail=""))
    plan = plan.in_the_field() if manifest.look else plan
    assessment = assess(plan, sat, baselines, checks, qualifications, declaration)
    return Bundle(manifest, approval, sat, baselines, checks, assessment, tuple(qualifications))


def dossier_of(bundle, **changes):
    manifest, version, assessment = bundle.manifest, bundle.manifest.version, bundle.assessment
    own_row = PastAudit(
        **{"audit": manifest.audit, "at": AT, "plan": 1, "reason": None, "verdict": assessment.verdict},
        **{name: getattr(version, name) for name in ("version", "fingerprint", "change")},
        metrics={each.metric: assessment.metrics[each.metric] for each in bundle.plan.criteria},
        window=manifest.look and manifest.look.window,
    )
    facts = {
        **dict.fromkeys(("caveats", "uses", "clauses"), ()),
        **dict.fromkeys(("test_set_uses", "previous_dossier")),
        **dict.fromkeys(("ledger_hash", "sealed_by", "certificate"), ""),
        **{
            name: getattr(manifest, name)
            for name in ("audit", "version", "look", "threshold", "estimators", "software")
        },
        **{name: getattr(bundle, name) for name in ("plan", "checks", "qualifications")},
        **{"decided_at": AT, "issued_at": AT, "clauses_as_of": AT.date(), "ledger_position": 1, "alerted": False},
        "fingerprint": version.fingerprint,
        "verdict": assessment.verdict,
        "assessment": as_published(bundle),
        "plan_files": bundle.approval.files,
        "measurements": {name: each.model_copy(update={"rows": ()}) for name, each in bundle.measurements.items()},
        "missing": {name: each.missing for name, each in bundle.measurements.items()},
        "baselines": {role: each.model_copy(update={"measurements": {}}) for role, each in bundle.baselines.items()},
        "history": [own_row],
        "review": bundle.review,
        "approvals": [PlanApproval(number=1, by="officer", at=AT, digest=bundle.approval.digest)],
        "evidence": sha256(pack(bundle)),
    }
    return Dossier(**facts | changes)


def pdf_of(*pages, attached=(), name=ATTACHMENT, sbom=None):
    """One line of text to a page, and each of `attached` under the one name."""
    writer = PdfWriter()
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(595, 842), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 50 780 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
    for data in attached:
        writer.add_attachment(name, data.encode())
    if sbom:
        writer.add_attachment(SBOM, sbom)
    writer.write(output := io.BytesIO())
    return output.getvalue()


def _dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def sealed(dossier, *pages):
    measured = f" As measured: {dossier.review.measured.verdict}" if dossier.review else ""
    pages = pages or [f"Verdict: {dossier.verdict}{measured}"]
    return under_seal(pdf_of(*pages, attached=[dossier.model_dump_json()]))


@cache
def under_seal(pdf):
    return seal(pdf, SEALER)


def problems(bundle, **changes):
    """What `verify` finds in the bundle and its dossier, once `changes` are made to the dossier."""
    return verify(sealed(dossier_of(bundle, **changes)), TRUST, pack(bundle)).problems
