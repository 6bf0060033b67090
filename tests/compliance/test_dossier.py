import io
import re
from importlib.resources import files

import pytest
from pypdf import PdfReader

from compliance.reports.drawing.rendering import render, to_html
from flows.audits.catalogue import CATALOGUE
from tests.support.pdf_tools import assert_pdf_a3b, pdfsig
from tests.support.world import pages_of


def test_poppler_accepts_the_seal_and_verapdf_the_format(filed):
    paths = [filed.world.installation.vault.location(each.dossier_key) for each in (filed.good, filed.bad, filed.chat)]
    assert_pdf_a3b(*paths)
    for path in paths:
        assert {"Signature is Valid.", "Total document signed"} <= set(
            re.findall(r"(?:Signature is|Total) .*", pdfsig(path))
        )


def test_page_one_has_all_that_an_officer_needs(filed):
    page = filed.world.pages(filed.bad)[0]
    for expected in (
        "biopsy version 2",
        "Verdict: fail",
        "fails 3 of the plan's 4 deciding criteria, on sensitivity",
        "What changed New labels.",
        "Previous: version 1",
        "0.302 to 0.506",
        "development certificate",
        "not assessed in groups with under 30 patients in the rarer class: 1 unnamed group",
        "not peer reviewed, and a constant model maximises it",
        "the plan's are assumed",
        "Not checked, as there is no patient column in both tables: “No patient is in both",
        "No production data were audited",
        "Sealed, not yet signed",
    ):
        assert expected in page
    chat = filed.world.pages(filed.chat)[0]
    assert "simulated" in chat
    assert "Audits not run: privacy, bias, hallucination, actions, stress." in chat


def test_contents_and_bookmarks_lead_to_the_numbered_pages(filed):
    reader, pages = PdfReader(io.BytesIO(filed.world.pdf(filed.bad))), filed.world.pages(filed.bad)
    marks = {
        mark.title: reader.get_destination_page_number(mark) + 1
        for mark in reader.outline
        if not isinstance(mark, list)
    }
    assert list(marks)[:3] == ["Summary", "Contents", "1 The device and its test data"]
    for title, page in list(marks.items())[2:]:
        assert re.search(rf"{title}[ .]+{page}\b", pages[1])
        assert title in pages[page - 1]
    assert all(f"Page {n} of {len(pages)}" in page for n, page in enumerate(pages, 1))


def test_text_from_users_and_models_stays_text(filed):
    text = " ".join(filed.world.pages(filed.chat))
    shown = filed.hostile.replace("中", "[U+4E2D]").replace("🙂", "[U+1F642]")
    assert "".join(text.split()).count("".join(shown.split())) >= 4  # use, change, rationale and a reply
    assert "Give {{ 6*7 }} mg {# daily, per {protocol} and 100%s" in text
    assert "<b>south</b>" in " ".join(filed.world.pages(filed.bad))
    assert list(PdfReader(io.BytesIO(filed.world.pdf(filed.chat))).attachments) == ["dossier.json"]
    assert filed.dossier(filed.chat).version.change == filed.hostile
    assert re.fullmatch(r"script-Evaluation/[\w.-]+\.pdf", filed.chat.dossier_key)


def test_a_small_subgroup_has_no_figure_in_the_pages_or_the_attachment(filed):
    groups = {group.label: group for group in filed.dossier(filed.bad).assessment.groups["performance"]}
    island, text = groups["unnamed group 1"], " ".join(filed.world.pages(filed.bad))
    assert {island.size, *(field for each in island.metrics.values() for field in (each.n, each.value))} == {None}
    assert "Not listed: 1 unnamed group of fewer than 10 patients" in text
    assert "island" not in text


def test_the_caveats_stay_on_page_one_however_many_criteria_there_are(filed):
    dossier = filed.dossier(filed.bad)
    passed, failed = dossier.assessment.rulings[3], dossier.assessment.rulings[0]
    rulings = (*(passed.model_copy() for _ in range(30)), failed)
    crowded = {"assessment": dossier.assessment.model_copy(update={"rulings": rulings}), "caveats": dossier.caveats * 2}
    page = pages_of(render(dossier.model_copy(update=crowded)))[0]
    assert page.count("No production data were audited") == 2
    assert "most pressing of 31 criteria" in page
    assert "0.302 to 0.506" in page


FORBIDDEN = re.compile(
    r"\b(compliant|complies|conforms?|certified|validated|safe|secure|unbiased|anonymous|tamper-?proof|CE.marked"
    r"|FDA.(approved|cleared)|meets Art|820\.(30|70|100|180|181)|Art\. 10\(5\))\b",
    re.IGNORECASE,
)


@pytest.mark.parametrize("which", ["good", "bad", "chat"])
def test_the_dossier_makes_none_of_the_claims_that_it_cannot_back(filed, which):
    words = to_html(filed.dossier(getattr(filed, which))).partition("</style>")[2]
    templates = (
        each.read_text() for each in (files("compliance") / "templates").iterdir() if each.name.endswith(".html")
    )
    described = (f"{audit.METHOD} {audit.metrics(audit.Settings.model_construct())}" for audit in CATALOGUE.values())
    assert FORBIDDEN.findall(" ".join([words, *templates, *described])) == []
