import asyncio
import io
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1, translate_pyca_cryptography_key_to_asn1
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign import fields, signers
from pyhanko_certvalidator.registry import SimpleCertificateStore
from pypdf import PdfReader

from compliance.seal.certificates import Sealer, load_sealer
from compliance.seal.check import check_seal
from compliance.seal.sealing import seal, sign
from evidence.errors import InputError
from tests.support.authorities import issue
from tests.support.pdf_tools import assert_pdf_a3b, pdfsig
from tests.support.processes import ROOT

HOSPITAL = issue("Root", ca=True)
PAGE = """<html lang="en"><title>Verdict: fail</title><meta name="author" content="Zoë">
<meta name="dcterms.created" content="2026-01-02T03:04:05Z"><h1 id="top">Fail</h1><a href="#top">Top</a>"""


def sealer_of(holder):
    return Sealer(holder.key, holder.certificate, holder.chain, "test")


OFFICER = sealer_of(issue("Officer", issue("Issuing", HOSPITAL, ca=True)))
STRANGER = sealer_of(issue("Officer", issue("Root", ca=True)))  # the same names, with other keys


@pytest.fixture(scope="module")
def pdf():
    from weasyprint import HTML, Attachment

    data = Attachment(file_obj=io.BytesIO(b'{"verdict": "fail"}'), name="dossier.json", relationship="Data")
    return HTML(string=PAGE).write_pdf(pdf_variant="pdf/a-3b", attachments=[data])


@pytest.fixture(scope="module")
def sealer(tmp_path_factory):
    return load_sealer(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def trust(sealer):
    return [*sealer.issuers, HOSPITAL.certificate]


@pytest.fixture(scope="module")
def sealed(pdf, sealer):
    return seal(pdf, sealer)


def test_a_sealed_file_is_sound_and_names_its_sealer(sealed, sealer, trust):
    report = check_seal(sealed, trust)

    (signer,) = report.signers
    assert (report.problems, report.sealed) == ((), sealed)
    assert (signer.field, signer.subject, signer.development) == ("Seal", sealer.subject, True)
    assert sealer.certificate.not_valid_before_utc < signer.claimed_time <= datetime.now(UTC)
    assert PdfReader(io.BytesIO(report.sealed)).attachments["dossier.json"][0] == b'{"verdict": "fail"}'


def test_trusted_signatures_may_follow(sealed, trust):
    report = check_seal(sign(sign(sealed, OFFICER, "Review"), OFFICER, "Approval"), trust)

    assert (report.problems, report.sealed) == ((), sealed)
    assert [(s.field, s.development) for s in report.signers] == [
        ("Seal", True),
        ("Review", False),
        ("Approval", False),
    ]


def test_poppler_and_verapdf_agree(pdf, sealed, tmp_path):
    files = {"development": sealed, "operator": seal(pdf, OFFICER), "signed": sign(sealed, OFFICER, "Review")}
    for name, data in files.items():
        (tmp_path / f"{name}.pdf").write_bytes(data)
        opinion = pdfsig(tmp_path / f"{name}.pdf")
        assert opinion.count("Signature is Valid") == opinion.count("ETSI.CAdES.detached") == 1 + (name == "signed")
        assert "- Total document signed" in opinion
        assert PdfReader(io.BytesIO(data)).root_object.get("/Version", "/1.7") == "/1.7"
    assert_pdf_a3b(*tmp_path.glob("*.pdf"))


def test_it_works_under_a_running_event_loop(pdf, trust):
    async def handler():
        return check_seal(seal(pdf, OFFICER), trust)

    assert asyncio.run(handler()).problems == ()


def test_a_file_without_a_seal_is_rejected(pdf, trust):
    for data in (pdf, sign(pdf, OFFICER, "Review")):
        report = check_seal(data, trust)
        assert (report.problems, report.sealed) == (("The file has no seal.",), None)
    assert check_seal(b"", trust).problems == check_seal(b"PK\3\4", trust).problems == ("The file is not a PDF.",)


def test_only_the_given_authorities_are_trusted(pdf, sealed, trust):
    assert "The seal is not trusted: no trusted authority" in check_seal(seal(pdf, STRANGER), trust).problems[0]
    assert "'Review' is not trusted" in check_seal(sign(sealed, STRANGER, "Review"), trust).problems[0]
    assert check_seal(sealed, []).problems == ("The seal is not trusted: no authority was given to trust.",)
    assert check_seal(sign(seal(pdf, STRANGER), OFFICER, "Review"), trust).problems


def test_a_certificate_not_meant_for_documents_is_not_trusted(pdf, trust):
    web_server = sealer_of(issue("Intranet", HOSPITAL, non_repudiation=False))

    assert "not trusted" in check_seal(seal(pdf, web_server), trust).problems[0]


def test_certificates_are_judged_at_the_given_time(pdf, trust):
    sealed, now = seal(pdf, OFFICER), datetime.now(UTC)

    assert check_seal(sealed, trust, at=now + timedelta(days=300)).problems == ()
    assert "expired on" in check_seal(sealed, trust, at=now + timedelta(days=400)).problems[0]
    assert "not valid until" in check_seal(sealed, trust, at=now - timedelta(days=9)).problems[0]


def test_a_certificate_that_lapsed_in_service_seals_nothing(pdf):
    with pytest.raises(InputError, match="expired on"):
        seal(pdf, sealer_of(issue("Seal", HOSPITAL, days=(-9, -2))))


def with_byte(data, offset, value):
    return data[:offset] + bytes([value]) + data[offset + 1 :]


def last_hole(data):
    """Where the last signature's digits start, where its padding starts, and where that ends."""
    found = list(re.finditer(rb"/Contents <([0-9A-F]+?)0{20,}>", data))[-1]
    return found.start(1), found.end(1), found.end() - 1


def test_a_changed_byte_anywhere_is_rejected(sealed, trust):
    signed = sign(sealed, OFFICER, "Review")
    for data in (sealed, signed):
        start, padding, end = last_hole(data)
        offsets = [*range(0, len(data), 131), start - 1, padding, padding + 1, end - 1, end, *range(-12, 0)]
        changed = {offset: with_byte(data, offset % len(data), data[offset] ^ 1) for offset in offsets}
        assert [offset for offset, file in changed.items() if not check_seal(file, trust).problems] == []


@pytest.mark.parametrize("every", [11, pytest.param(1, marks=pytest.mark.acceptance)])
def test_a_changed_digit_in_the_signature_itself_is_rejected(pdf, trust, every):
    # Only an intermediate is trusted, so that the envelope holds a root which validation never looks at.
    sealed, trust = seal(pdf, OFFICER), OFFICER.issuers[:1]
    start, padding, _ = last_hole(sealed)
    assert check_seal(sealed, trust).problems == ()

    def next_digit(offset):
        return with_byte(sealed, offset, ord(f"{int(chr(sealed[offset]), 16) ^ 1:X}"))

    offsets = range(start + 1, padding, 2 * every)
    assert [n - start for n in offsets if not check_seal(next_digit(n), trust).problems] == []


def test_the_same_signature_spelled_otherwise_is_rejected(sealed, trust):
    start, _, end = last_hole(sealed)

    for respelled in (with_byte(sealed, sealed.index(b"A", start), ord("a")), with_byte(sealed, end - 1, ord(" "))):
        assert check_seal(respelled, trust).problems


def test_a_truncated_file_is_rejected(sealed, trust):
    lengths = [*range(0, len(sealed), 997), *range(len(sealed) - 8, len(sealed))]

    assert [length for length in lengths if not check_seal(sealed[:length], trust).problems] == []


@pytest.mark.parametrize("tail", [b"\n", b"\0", b"% note\n", b"%%EOF\n", b"x" * 5000], ids=lambda tail: repr(tail[:6]))
def test_appended_bytes_are_rejected(sealed, trust, tail):
    assert check_seal(sealed + tail, trust).problems
    assert check_seal(sign(sealed, OFFICER, "Review") + tail, trust).problems


def test_appended_bytes_are_not_redeemed_by_a_trusted_signature(sealed, trust):
    (problem,) = check_seal(sign(sealed + b"% note\n", OFFICER, "Review"), trust).problems

    assert "comes with other changes" in problem


def first_page(writer):
    return writer.root["/Pages"]["/Kids"][0]


def overwrite(writer, stream, data):
    reference = stream.container_ref
    entries = {key: stream.raw_get(key) for key in stream if key not in ("/Filter", "/Length")}
    writer.objects[reference.generation, reference.idnum] = generic.StreamObject(entries, stream_data=data)


def rewrite_title(writer):
    writer.document_meta.title = "Verdict: pass"
    writer.update_root()


def rewrite_xmp_alone(writer):
    overwrite(writer, writer.root["/Metadata"], writer.root["/Metadata"].data.replace(b"fail", b"pass"))
    writer._update_meta = lambda: None


def replace_attachment(writer):
    overwrite(writer, writer.root["/AF"][0]["/EF"]["/F"], b'{"verdict": "pass"}')


def blank_page(writer):
    overwrite(writer, first_page(writer)["/Contents"], b"")


def add_annotation(writer):
    note = generic.DictionaryObject({generic.NameObject("/Subtype"): generic.NameObject("/FreeText")})
    note["/Rect"] = generic.ArrayObject(map(generic.NumberObject, (0, 0, 600, 800)))
    note["/Contents"] = generic.TextStringObject("Pass")
    writer.register_annotation(first_page(writer).container_ref, writer.add_object(note))


def crop_page(writer):
    first_page(writer)["/CropBox"] = generic.ArrayObject(map(generic.NumberObject, (0, 0, 600, 100)))
    writer.update_container(first_page(writer))


def hide_attachment(writer):
    del writer.root["/Names"]["/EmbeddedFiles"]
    writer.update_root()


def add_unused_object(writer):
    writer.add_object(generic.StreamObject(stream_data=b'{"verdict": "pass"}'))


def add_empty_field(writer):
    fields.append_signature_field(writer, fields.SigFieldSpec("Spare", box=(0, 0, 600, 800)))


def cover_page_with_signature(writer):
    fields.append_signature_field(writer, fields.SigFieldSpec("Review", box=(0, 0, 600, 800)))


@pytest.mark.parametrize(
    "edit",
    [
        rewrite_title,
        rewrite_xmp_alone,
        replace_attachment,
        blank_page,
        add_annotation,
        crop_page,
        hide_attachment,
        add_unused_object,
        add_empty_field,
        cover_page_with_signature,
    ],
)
@pytest.mark.parametrize("signing", ["unsigned", "signed afterwards", "signed together"])
def test_a_revision_that_does_more_than_sign_is_rejected(sealed, trust, edit, signing):
    writer, output = IncrementalPdfFileWriter(io.BytesIO(sealed)), io.BytesIO()
    edit(writer)
    if signing == "signed together":
        sign_with_pyhanko(writer, output)
    else:
        writer.write(output)
    edited = sign(output.getvalue(), OFFICER, "Review") if signing == "signed afterwards" else output.getvalue()

    report = check_seal(edited, trust)

    (problem,) = report.problems
    assert ("was appended" if signing == "unsigned" else "comes with other changes") in problem
    assert report.sealed == sealed


def sign_with_pyhanko(writer, output):
    signer = signers.SimpleSigner(
        translate_pyca_cryptography_cert_to_asn1(OFFICER.certificate),
        translate_pyca_cryptography_key_to_asn1(OFFICER.key),
        SimpleCertificateStore.from_certs(map(translate_pyca_cryptography_cert_to_asn1, OFFICER.issuers)),
    )
    signers.sign_pdf(writer, signers.PdfSignatureMetadata("Review", reason="Reviewed"), signer, output=output)


def test_the_same_signing_with_no_edit_is_accepted(sealed, trust):
    sign_with_pyhanko(IncrementalPdfFileWriter(io.BytesIO(sealed)), output := io.BytesIO())

    assert check_seal(output.getvalue(), trust).problems == ()


def test_checking_prints_nothing(sealed, tmp_path):
    (tmp_path / "sealed.pdf").write_bytes(sealed)
    script = """
import sys
from compliance.seal.check import check_seal
pdf = open(sys.argv[1], "rb").read()
assert all(check_seal(data, []).problems for data in (pdf, pdf[:-99], pdf.replace(b"/Sig", b"/Sag"), pdf + b"x"))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "sealed.pdf"], capture_output=True, cwd=ROOT)

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
