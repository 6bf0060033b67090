import io
import random
import tarfile
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pypdf import PdfReader

from compliance.reports.drawing.rendering import render
from compliance.seal import sealing
from compliance.seal.authorities import load_trust
from compliance.seal.check import check_seal
from compliance.seal.revisions import _unfold
from compliance.seal.sealing import attest, place, seal, sign, signatures_in, signed_part
from compliance.seal.signature_page import form_field
from compliance.seal.signature_page.attestation import SIGNATURE_LIMIT, Attestation
from compliance.seal.signature_page.layout import _block, lay_out
from compliance.seal.signature_page.text import glyph, wrap
from compliance.verify import read_dossier, verify
from evidence.errors import InputError, IntegrityError
from evidence.records import digest, sha256
from tests.compliance.test_seal import (
    HOSPITAL,
    OFFICER,
    STRANGER,
    add_annotation,
    add_unused_object,
    blank_page,
    replace_attachment,
    rewrite_title,
)
from tests.support.pdf_tools import assert_pdf_a3b, page_image, pdfsig, pyhanko_accepts, shown_text
from tests.support.processes import ROOT

LONG = " ".join(f"word{number}" for number in range(300))[:2000]
HOSTILE = "<b>1</b> ) Tj ET \\ {{ 6*7 }} endstream \u202eevil\0 🙂"


def signature(sealed, **changes):
    facts = {"name": "Zoë Ødegård", "username": "officer", "at": datetime.now(UTC), "meaning": "reviewed"}
    return Attestation(**facts | {"dossier": sha256(sealed)} | changes)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Two dossiers of the first release, which have no page for signatures, and the first as it is drawn today."""
    home = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests/formats/1.tar.xz") as archive:
        archive.extractall(home, filter="data")
    old, failed = (path.read_bytes() for path in sorted(home.glob("vault/biopsy/*.pdf")))
    trust = [*load_trust([home / "issuer.pem"]), HOSPITAL.certificate]
    return SimpleNamespace(old=old, failed=failed, new=seal(render(read_dossier(old)[0]), OFFICER), trust=trust)


@pytest.fixture(scope="module", params=["new", "old"])
def signed(request, stored):
    pdf = sealed = getattr(stored, request.param)
    people = (
        signature(sealed, name="王小明", subject="root cause", statement=HOSTILE),
        signature(sealed, name="Иван Петров", meaning="rejected", statement=LONG),
        signature(sealed, meaning="approved"),
    )
    for person in people:
        pdf = attest(pdf, person, OFFICER)
    return SimpleNamespace(pdf=pdf, sealed=sealed, people=people, has_page=request.param == "new")


def test_several_people_sign_and_verify_lists_them(signed, stored):
    result = verify(signed.pdf, stored.trust)

    assert (result.problems, result.signatures) == ((), signed.people)
    assert signed.pdf.startswith(signed.sealed)
    assert verify(signed.sealed, stored.trust).signatures == ()


def test_other_validators_accept_every_signature(signed, stored, tmp_path):
    (path := tmp_path / "signed.pdf").write_bytes(signed.pdf)
    opinion, count = pdfsig(path), len(signatures_in(signed.pdf))

    assert opinion.count("Signature is Valid") == opinion.count("Signature #") == count >= 4
    assert "- Total document signed" in opinion
    assert pyhanko_accepts(signed.pdf, stored.trust) == [True] * count
    assert_pdf_a3b(path)


def test_all_that_was_signed_shows_as_text(signed):
    text = "".join(shown_text(signed.pdf).split())

    for person in signed.people:
        for part in (person.name, f"{person.act} on {person.time}", person.dossier):
            assert "".join(part.split()) in text
    assert "<b>1</b>)TjET\\{{6*7}}endstream[U+202E]evil[U+0000]🙂" in text
    assert [word for word in LONG.split() if word not in text] == []


def test_signatures_are_printed_and_lie_on_blank_paper(signed):
    pages, boxes = PdfReader(io.BytesIO(signed.pdf)).pages, []
    for number, page in enumerate(pages, 1):
        for widget in (each.get_object() for each in page.get("/Annots", ())):
            if "/AP" in widget and widget["/Rect"][2]:
                left, bottom, right, top = map(int, widget["/Rect"])
                inside = np.s_[842 - top + 2 : 842 - bottom - 2, left + 2 : right - 2]
                before, after = (np.array(page_image(pdf, number)) for pdf in (signed.sealed, signed.pdf))
                assert before[842 - top : 842 - bottom, left:right].min() == 255
                assert after[inside].min() < 128
                assert widget["/F"] & 4
                boxes.append(number)
    assert boxes == [len(pages)] * 3 if signed.has_page else boxes[:2] == [1, 1]


def test_a_signature_in_several_parts_counts_only_whole(stored):
    pdf = attest(stored.old, signature(stored.old, statement=LONG[:900]), OFFICER)
    _, first, _ = signatures_in(pdf)

    assert check_seal(signed_part(pdf, first), stored.trust).problems == (
        "Signature 1 is incomplete: the file has been cut short.",
    )


def test_the_limits_are_kept_and_no_two_panels_overlap(stored):
    reader = PdfFileReader(io.BytesIO(stored.new))
    short, long = signature(stored.new), signature(stored.new, statement=LONG)
    people = [long] * 2 + [short] * (SIGNATURE_LIMIT - 2)
    panels = [panel for count in range(SIGNATURE_LIMIT) for panel in lay_out(reader, people[: count + 1])]

    paper = np.zeros((len(reader.root["/Pages"]["/Kids"]), 595, 842), int)
    for panel in panels:
        left, bottom, right, top = panel.rectangle
        paper[panel.page, left:right, bottom:top] += 1
    assert (paper.max(), {panel.turned for panel in panels}) == (1, {True, False})
    for wide in ({"name": "名" * 200, "statement": "文\n" * 500}, {"statement": "文" * 2000}):
        assert len(lay_out(reader, [signature(stored.new, **wide)])) == 1
    with pytest.raises(InputError, match="it has 12 signatures"):
        lay_out(reader, [*people, short])
    with pytest.raises(InputError, match="no room left"):
        lay_out(PdfFileReader(io.BytesIO(stored.old)), [long] * SIGNATURE_LIMIT)
    for wrong in ({"statement": LONG + "x"}, {"name": " "}, {"at": datetime.now(UTC).replace(tzinfo=None)}):
        with pytest.raises(ValidationError):
            signature(stored.new, **wrong)


@pytest.mark.parametrize("which", ["new", "old"])
def test_no_reviewer_can_take_the_room_of_a_root_cause_an_approval_or_a_rejection(stored, which):
    sealed = getattr(stored, which)
    reader, people = PdfFileReader(io.BytesIO(sealed)), []
    for length in (*[2000] * 6, 1000, 500, 200, 0, 0, 0):
        wordy = signature(sealed, name="Al", statement=LONG[:length])
        with suppress(InputError):
            place(reader, [*people, wordy], spare=3)
            people.append(wordy)
    assert 0 < len(people) < SIGNATURE_LIMIT - 3, "the paper is full before the places are"
    for spare in (2, 1, 0):
        people.append(signature(sealed, name="名" * 200, username="m" * 64, statement="文" * 100))
        assert place(reader, people, spare=spare)


def test_only_the_sealed_file_that_the_signature_names_can_be_signed(stored):
    with pytest.raises(InputError, match="another dossier"):
        attest(stored.old, signature(stored.failed), OFFICER)
    for pdf in (b"hello", stored.old + b"\n", stored.old[:-200]):
        with pytest.raises(IntegrityError, match="has no seal"):
            attest(pdf, signature(stored.old), OFFICER)


def test_nobody_can_approve_what_did_not_pass(stored):
    def verdict_on(meaning):
        return verify(attest(stored.failed, signature(stored.failed, meaning=meaning), OFFICER), stored.trust)

    approved = verdict_on("approved")
    assert (approved.problems, approved.signatures) == (("Signature 1 says approved, but the verdict is fail.",), ())
    assert verdict_on("rejected").problems == ()


def only_problem(pdf, stored):
    result = verify(pdf, stored.trust)
    assert result.signatures == ()
    (problem,) = result.problems
    return problem


def test_an_untrusted_or_moved_signature_is_rejected(stored, monkeypatch):
    assert "is not trusted" in only_problem(attest(stored.old, signature(stored.old), STRANGER), stored)
    revision = attest(stored.old, signature(stored.old), OFFICER).removeprefix(stored.old)
    assert only_problem(stored.failed + revision, stored)

    monkeypatch.setattr(sealing, "sha256", lambda _: sha256(stored.failed))
    assert "is for another dossier" in only_problem(attest(stored.old, signature(stored.failed), OFFICER), stored)


def reworded(panel):
    return replace(panel, lines=tuple(replace(x, text=x.text.replace("Reviewed", "Approved")) for x in panel.lines))


def unprinted(writer, panel):
    form_field.add_field(writer, panel).get_object()["/F"] = generic.NumberObject(2)


def on_no_page(writer, panel):
    form_field.add_field(writer, panel).get_object()["/P"]["/Annots"].pop()


def drawn(change):
    return lambda writer, panel: form_field.add_field(writer, change(panel))


def along_with(edit):
    return lambda writer, panel: (edit(writer), form_field.add_field(writer, panel))


FORGERIES = {
    "other words": drawn(reworded),
    "no statement": drawn(lambda panel: replace(panel, lines=panel.lines[:-1])),
    "over the text": drawn(lambda panel: replace(panel, left=200)),
    "another page": drawn(lambda panel: replace(panel, page=3)),
    "invisible": lambda writer, panel: None,
    "hidden": unprinted,
    "on no page": on_no_page,
    **{
        edit.__name__: along_with(edit)
        for edit in (add_annotation, add_unused_object, blank_page, replace_attachment, rewrite_title)
    },
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_trusted_key_cannot_show_anything_but_the_signature(stored, monkeypatch, forgery):
    monkeypatch.setattr(sealing, "add_field", FORGERIES[forgery])
    pdf = attest(stored.old, signature(stored.old, statement="With reservations."), OFFICER)

    assert "does not show just what was signed" in only_problem(pdf, stored)


def test_neither_a_glyph_nor_the_readers_panel_can_say_otherwise(stored, monkeypatch):
    person, honest = signature(stored.old), sealing.entries_of
    with monkeypatch.context() as patch:
        patch.setattr(form_field, "glyph", lambda c, bold: replace(glyph(c, bold), outline=glyph("x").outline))
        misdrawn = attest(stored.old, person, OFFICER)
    monkeypatch.setattr(sealing, "entries_of", lambda a: honest(a) | {"/Reason": generic.TextStringObject("Approved")})

    for pdf in (misdrawn, attest(stored.old, person, OFFICER)):
        assert "does not show just what was signed" in only_problem(pdf, stored)


def test_an_invisible_signature_is_no_persons(stored):
    person = signature(stored.old)
    result = verify(attest(sign(stored.old, OFFICER, "Archive"), person, OFFICER), stored.trust)

    assert (result.problems, result.signatures) == ((), (person,))


@pytest.mark.parametrize(
    ("text", "from_the_left"),
    [
        ("a שרה 12.5 (כהן) b", "a (ןהכ) 12.5 הרש b"),
        ("محمد", "\ufeaa\ufee4\ufea4\ufee3"),  # final dal, medial meem, medial hah, initial meem
        ("e\u0301\t 𠮷", "é [U+20BB7]"),
    ],
)
def test_scripts_are_drawn_in_reading_order(text, from_the_left):
    assert wrap(text, 50_000) == [from_the_left]


def test_any_text_stays_within_its_lines():
    draw = random.Random(0)
    for _ in range(30):
        text = "".join(chr(draw.choice([32, draw.randrange(0x700), draw.randrange(0x20000)])) for _ in range(60))
        assert max(sum(glyph(character).width for character in line) for line in wrap(text, 9000)) <= 9000


def test_format_one_is_drawn_as_it_always_was(stored):
    """Verifying draws a signature again. If this fails, signed dossiers would no longer verify: never update it."""
    at, reader = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC), PdfFileReader(io.BytesIO(stored.old))
    person = signature(stored.old, at=at, name="Zoë 王 محمد", statement=f"{HOSTILE}\n{LONG[:700]}")
    on_page = replace(lay_out(reader, [person])[0], lines=tuple(_block(1, person, 493)), turned=False)
    writer = IncrementalPdfFileWriter(io.BytesIO(stored.old))
    fields = [form_field.add_field(writer, panel) for panel in (*lay_out(reader, [person]), on_page)]

    drawing = [_unfold(field, reader.trailer_view["/Size"], set()) for field in fields]
    assert (
        digest(repr(drawing), sealing.entries_of(person))
        == "8506551b92231867e89360929e543fb6d1e99932cb894010f34943f2187a7349"
    )
