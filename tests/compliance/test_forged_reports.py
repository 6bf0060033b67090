"""`verify` on the sealed files that are not dossiers."""

import pytest

from compliance.reports import periodic, validation
from compliance.reports.documents import content
from compliance.verify import verify
from evidence.records import sha256
from tests.support.forger import AT, TRUST, pdf_of, under_seal
from tests.support.rows import plan_of

SBOM = b"{}"
COMMON = {"report": "r7", "issued_at": AT, "by": "officer", "caveats": (), "sealed_by": "", "certificate": ""}
PERIODIC = periodic.EarlierReport(
    **COMMON,
    **dict.fromkeys(("plans", "uses", "audits", "signatures", "changes", "field_audits", "trends"), ()),
    **dict.fromkeys(("cases", "gaps", "troubles", "provisions"), ()),
    **dict.fromkeys(("alerts", "alerts_unanswered", "ledger_position"), 0),
    **dict.fromkeys(("model", "provisions_note", "previous_report", "ledger_hash"), ""),
    period={"since": AT.date(), "until": AT.date()},
    plan=plan_of({"metric": "quiz.accuracy", "at_least": 0.5}),
    days_in_use={},
    probes={},
    provisions_as_of=AT.date(),
)
ROW = dict.fromkeys(("id", "area", "requirement", "check"), "") | {"result": "pass"}
VALIDATION = validation.ValidationReport(
    **COMMON,
    result="pass",
    intended_use="",
    installation=dict.fromkeys(("version", "code", "python", "platform"), "") | {"estimators": 1, "configured": {}},
    risks={},
    rows=[ROW | {"readings": [{"case": "", "expected": "1", "observed": "1"}]}],
    sbom=sha256(SBOM),
)

DOCUMENT = content.Document(
    **{key: COMMON[key] for key in ("issued_at", "by", "sealed_by", "certificate")},
    id="r7",
    content=content.Content(kind="note", title="A note", model="m", subject="Version 1", headline="Fine", sections=()),
    attachments={},
    previous=None,
    ledger_position=1,
    ledger_hash="",
    development=False,
)


@pytest.mark.parametrize(
    ("field", "name", "report", "page"),
    [
        ("report", periodic.ATTACHMENT, PERIODIC, f"{PERIODIC.period} {PERIODIC.headline}"),
        ("validation", validation.ATTACHMENT, VALIDATION, VALIDATION.headline),
        ("document", content.ATTACHMENT, DOCUMENT, "A note Fine"),
    ],
    ids=["periodic", "validation", "document"],
)
def test_a_report_is_sound_if_page_one_agrees_and_no_evidence_is_passed_off_with_it(field, name, report, page):
    def sealed(text):
        return under_seal(pdf_of(text, attached=[report.model_dump_json()], name=name, sbom=SBOM))

    found = verify(honest := sealed(f"r7 {page}"), TRUST)
    assert (found.problems, getattr(found, field), found.dossier, len(found.signers)) == ((), report, None, 1)
    assert verify(sealed(f"r8 {page}"), TRUST).problems == ("Page one does not show the id of the attached data.",)
    assert "has no evidence bundle" in verify(honest, TRUST, b"").problems[0]


@pytest.mark.parametrize(
    ("changes", "page", "problem"),
    [
        ({}, "r7 A note Alarming", "does not show the finding"),
        ({"attachments": {validation.SBOM: sha256(b"other")}}, "r7 A note Fine", "is not the one that the document"),
        ({"format": content.FORMAT + 1}, "r7 A note Fine", "A newer vigil"),
    ],
)
def test_a_document_must_agree_with_its_page_and_its_attachments(changes, page, problem):
    data = DOCUMENT.model_copy(update=changes).model_dump_json()
    (found,) = verify(under_seal(pdf_of(page, attached=[data], name=content.ATTACHMENT, sbom=SBOM)), TRUST).problems
    assert problem in found
