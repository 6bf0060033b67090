"""Documents from the record: a model whose second version went into use after it had failed, and was withdrawn."""

import io
import json
import re
import subprocess
import zipfile
from datetime import UTC, datetime
from types import SimpleNamespace

import docx
import pytest
from pypdf import PdfReader

from compliance.gate import wording
from compliance.records.cases import Source, Step
from compliance.records.clocks import Incident
from compliance.records.events import AliasSeen, PlanSigning, ReportSeal
from compliance.reports.chai import read_card
from compliance.reports.documents.content import read_document
from compliance.reports.documents.pdf import to_pdf
from compliance.reports.documents.word import to_word
from compliance.reports.drawing.pdf import draw
from compliance.verify import read_dossier
from evidence import records
from evidence.errors import InputError
from evidence.records import sha256
from evidence.stores.database import now
from flows.documents import fetch
from tests.support.documents import words_of
from tests.support.follow_up import command
from tests.support.ledger_stories import tell
from tests.support.pdf_tools import assert_pdf_a3b, shown_text
from tests.support.portal import PASSWORD, empty_site, logged_in, person, with_token, words
from tests.support.processes import program
from tests.support.world import BIOPSY_PLAN, Interrupted, World
from vigil.documents import KINDS, results, write_document
from vigil.inspection.pack import build_pack
from vigil.integrity.stores import verify_ledger
from vigil.portal.app import create_app
from vigil.release import release, withdraw
from vigil.signing import sign

MARKUP = '<b>a -> b</b> &amp; {{ 6*7 }} { INCLUDETEXT "x" } </w:t>'
ODD = f"{MARKUP}\r\nSecond line\x13\x01\u202e 敗血症"
FLOOR = {"metric": "performance.sensitivity", "at_least": 0.8, "id": "floor", "rationale": "A miss delays care."}
MARGINS = [
    {"metric": "performance.sensitivity", "no_worse_than": role, "margin": 0.1, "id": role}
    for role in ("previous", "original")
]
PLAN = BIOPSY_PLAN | {
    "manufacturer": "Example Devices",
    "criteria": [FLOOR, *MARGINS],
    "modifications": [
        {"id": "M1", "description": "Re-training on more cases.", "rationale": ODD, "criteria": ["floor", "previous"]},
        {"id": "M2", "description": "A new threshold.", "retraining": "None is needed."},
    ],
    "update": {"rollout": "Site by site."},
}
LOOSER = PLAN | {"criteria": [FLOOR | {"at_least": 0.3}, *(each | {"margin": 0.7} for each in MARGINS)]}


def drafted(installation, kind, about, model="biopsy"):
    return KINDS[kind].draft(installation, installation.history(model), about).content


def part(content, title):
    return words_of(next(each for each in content.sections if each.title == title))


@pytest.fixture(scope="module")
def story(tmp_path_factory, development_keys, abridged):
    world = World(tmp_path_factory.mktemp("documents"), development_keys)
    site = world.installation
    world.approve(PLAN)
    first = world.audit(world.biopsy("1"))
    release(site, "biopsy", "1", by="the test")
    failed = world.audit(world.biopsy("2", "regressed", change="Retrained in May.", modification="M1"))
    release(site, "biopsy", "2", by="the test", reason="A site asked for it.")
    withdraw(site, "biopsy", "2", by="the test", reason="It missed cancers.")
    world.approve(LOOSER)
    passed = world.audit(world.biopsy("3", "regressed", change="Retrained in May.", modification="M1"))
    person(site, "officer")
    signer = {"username": "officer", "password": PASSWORD}
    sign(site, passed.audit, "root-cause", statement="The limit was set wrongly.", **signer)
    sign(site, passed.audit, "approved", **signer)
    release(site, "biopsy", "3", by=person(site, "engineer"))
    plan, record = (
        write_document(site, "biopsy", kind, None, by="the test") for kind in ("change-plan", "change-record")
    )
    return SimpleNamespace(site=site, first=first, failed=failed, passed=passed, plan=plan, record=record)


def test_the_plan_is_in_the_guidances_order_and_traces_each_change(story):
    content = drafted(story.site, "change-plan", "2")
    assert [each.title for each in content.sections][1:5] == [
        *("Description of modifications", "Modification protocol", "Traceability table", "Impact assessment")
    ]
    first, second = ([getattr(cell, "text", cell) for cell in row] for row in content.sections[3].blocks[0].rows)
    assert first == [
        *("M1", "To be written", "To be written"),
        "floor: sensitivity, at least 0.30\nprevious: sensitivity, at most 0.70 worse than the previous version",
        "§3, “Update procedures”",
    ]
    assert second[:4] == ["M2", "To be written", "None is needed.", "To be written"]
    assert part(content, "Approval and amendments").count("Loosened") == 3
    earlier = drafted(story.site, "change-plan", "1")
    assert (earlier.headline, "Loosened" in words_of(earlier)) == (
        "A superseded plan, which lists 2 modifications",
        False,
    )


def test_the_plan_names_both_who_signed_it(story):
    history = story.site.history("biopsy")
    signed = PlanSigning(username="olga", proposal="p", author="erik", authored_at=now(), statement="Agreed.")
    history.approvals[-1] = history.approvals[-1].model_copy(update={"signed": signed, "by": "Olga Berg"})
    said = part(KINDS["change-plan"].draft(story.site, history, "2").content, "Approval and amendments")
    assert re.search(r"Not signed 2 erik .* Signed as authored Olga Berg \(olga\) .* Signed as approved Agreed", said)


def test_the_record_gives_the_dossiers_figures_both_baselines_the_failure_and_who_approved(story):
    content = drafted(story.site, "change-record", "3")
    assert content.headline == "Cleared for release before it went into use"
    assert "declares modification M1, which the plan lists" in part(content, "The change")
    dossier, _ = read_dossier(story.site.vault.get(story.passed.dossier_key))
    measured = part(content, "Results")
    for expected in (
        *map(wording.finding, dossier.assessment.rulings),
        "Original version Version 1",
        "Previous version Version 1",
    ):
        assert expected in measured
    assert wording.interval(story.first.assessment.metrics["performance.sensitivity"]) in measured
    loosened = "3 changes loosen the plan, after version 2 failed"
    assert all(loosened in each for each in (content.caveats[0], part(content, "Summary for the next submission")))
    assert all(each in part(content, "Other attempts, and root causes") for each in (story.failed.audit, "set wrongly"))
    assert "Approved the dossier" in part(content, "Approval and use")
    assert "It had failed 1 earlier audit." in part(content, "Summary for the next submission")


def test_a_version_that_was_not_cleared_and_was_withdrawn_says_so_wherever_it_may_be_quoted(story):
    content = drafted(story.site, "change-record", "2")
    assert (content.headline, content.tone) == (
        "Went into use without being cleared for release; since withdrawn",
        "alarm",
    )
    assert "its verdict is fail" in content.lead
    assert "A site asked for it." in part(content, "Approval and use")
    for title in ("Summary for labelling", "Summary for the next submission"):
        assert all(each in part(content, title) for each in ("without being cleared", "It missed cancers."))


def summary_of_card(installation, version):
    """What the XML leads with, which page one must give too."""
    draft = KINDS["model-card"].draft(installation, installation.history("biopsy"), version)
    summary = read_card(records.Source("card.xml", draft.attached[0].data)).texts["Summary"]
    assert summary == f"{draft.content.headline}. {draft.content.lead}"
    return summary


def test_a_card_leads_with_a_loosened_limit_an_earlier_failure_and_a_withdrawal(story):
    passed, withdrawn = summary_of_card(story.site, "3"), summary_of_card(story.site, "2")
    assert all(each in passed for each in ("3 changes loosen the plan, after version 2", "failed 1 earlier audit"))
    assert withdrawn.startswith("This version failed its audit; since withdrawn.")
    assert "It missed cancers." in withdrawn


def test_a_hazard_in_the_dossier_is_in_the_record_wherever_that_may_be_quoted(story, monkeypatch):
    hazard, read = "With “radius” left blank, the model misses 80% of the positive cases.", results.dossier_of
    monkeypatch.setattr(results, "dossier_of", lambda *given: read(*given).model_copy(update={"findings": (hazard,)}))
    content = drafted(story.site, "change-record", "1")
    for said in (content.caveats, *(part(content, f"Summary for {e}") for e in ("labelling", "the next submission"))):
        assert hazard in said
    assert hazard in summary_of_card(story.site, "1")


def test_a_failed_warning_is_in_the_summaries(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "dossier_of", lambda *_: None)
    tell(site := empty_site(tmp_path), "m", "1:pass")
    passed = site.history("m").latest("1")
    (met,) = passed.assessment.rulings
    warning = met.criterion.model_copy(update={"action": "warn", "each": "sex"})
    rulings = (met, met.model_copy(update={"criterion": warning, "outcome": "fail"}))
    warned = {"audit": "m1", "assessment": passed.assessment.model_copy(update={"rulings": rulings})}
    with site.database.writing() as connection:
        passed.model_copy(update=warned).append(connection, "m", subject="m1")
    tell(site, "m", "use:1")
    said = part(drafted(site, "change-record", "1", "m"), "Summary for labelling")
    assert re.search("It fails a criterion that only warns: sensitivity at least .* sex", said)


def test_a_possible_serious_incident_is_told_of_the_version_that_it_concerns(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "dossier_of", lambda *_: None)
    tell(site := empty_site(tmp_path), "m", "1:pass use:1 2:pass:1 use:2")
    incident, did = Incident(aware_at=now(), frameworks=(), role="manufacturer"), {"at": now(), "by": "o"}
    with site.database.writing() as connection:
        for case, audit, raised in ((1, "m0", now()), (2, None, now()), (3, None, now().replace(year=2020))):
            source = Source(alert=case, title="An alert", raised_at=raised, audit=audit)
            Step(case=case, action="opened", owner="o", source=source, **did).append(connection, "m")
            Step(case=case, action="marked", incident=incident, **did).append(connection, "m")
    first, second = (drafted(site, "change-record", version, "m") for version in "12")
    assert (first.headline, first.tone) == ("Cleared for release before it went into use; problems since", "alarm")
    assert "possible serious incident: follow-up cases 1 and 2." in part(first, "Summary for labelling")
    assert "possible serious incident: follow-up case 2." in second.lead


@pytest.mark.parametrize(
    ("told", "plan", "headline", "lead"),
    [
        (
            "1:pass sign:approved use:1",
            {"release": {"signature": True}},
            "Cleared for release before it went into use",
            "It met",
        ),
        ("1:pass use:1 sign:approved", {"release": {"signature": True}}, "without being cleared", "not been signed"),
        ("use:1 1:pass", {}, "without being cleared", "it has not been audited"),
        ("1:fail use:1 1:pass sign:root-cause", {}, "without being cleared", "its verdict is fail"),
        ("1:fail overrule:pass use:1", {}, "without being cleared", "no second person"),
        (
            "1:fail overrule:pass sign:approved sign:root-cause use:1",
            {},
            "Cleared for release before",
            "after overrulings",
        ),
        ("1:pass use:1 1:fail", {}, "Cleared for release before", "It is not cleared now: its verdict is fail"),
    ],
)
def test_clearance_is_that_of_the_moment_of_going_into_use(tmp_path, monkeypatch, told, plan, headline, lead):
    monkeypatch.setattr(results, "dossier_of", lambda *_: None)  # these ledgers have no vault
    tell(site := empty_site(tmp_path), "m", told, **plan)
    content = drafted(site, "change-record", "1", "m")
    assert (headline in content.headline, lead in content.lead) == (True, True), (content.headline, content.lead)


def test_the_alias_can_put_other_bytes_into_use_and_take_them_out(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "dossier_of", lambda *_: None)
    tell(site := empty_site(tmp_path), "m", "1:pass")
    with site.database.writing() as connection:
        AliasSeen(alias="champion", version="1", fingerprint="f" * 64, at=now()).append(connection, "m")
        AliasSeen(alias="champion", version="2", at=now()).append(connection, "m")
    content = drafted(site, "change-record", "1", "m")
    assert content.headline == "Went into use without being cleared for release; no longer in use"
    assert "it has changed since it was audited" in content.lead
    assert "there are no results" in part(content, "Results"), "the pass was of other bytes"


def test_a_deployer_is_given_no_manufacturers_document(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "dossier_of", lambda *_: None)
    tell(site := empty_site(tmp_path), "m", "1:pass use:1", role="deployer")
    assert not re.search("submission|labelling|manufacturer", words_of(drafted(site, "change-record", "1", "m")))
    with pytest.raises(InputError, match="a manufacturer's document"):
        write_document(site, "m", "change-plan", None, by="the test")


def test_none_claims_what_only_a_regulator_can(story):
    every = [("change-plan", "1"), ("change-plan", "2"), *(("change-record", version) for version in "123")]
    text = " ".join(words_of(drafted(story.site, *each)) for each in every)
    assert not re.search(r"\b(compliant|certified|validated|safe|conforms|FDA.(approved|cleared))\b", text, re.I)


def test_peoples_text_stays_text_in_both_forms(story):
    (_, pdf), (_, word) = fetch(story.site, story.plan), fetch(story.site, story.plan, "docx")
    assert f"{MARKUP} Second line[U+0013][U+0001][U+202E] 敗血症" in shown_text(pdf)
    assert read_document(pdf)[0].content.sections[1].blocks[1].rows[1] == ("Rationale", ODD)
    copy = docx.Document(io.BytesIO(word))
    texts = [cell.text for each in copy.tables for row in each.rows for cell in row.cells]
    assert f"{MARKUP}\nSecond line[U+0013][U+0001][U+202E] 敗血症" in texts
    assert [each.text.split()[0] for each in copy.element.xpath("//w:instrText")] == ["TOC"]


def test_no_name_pushes_the_finding_off_page_one(story):
    document, _ = read_document(fetch(story.site, story.record)[1])
    names = {"model": "تحذير 1 " + "😀" * 190, "subject": "Version " + "版" * 200, "sections": ()}
    names["lead"] = "In plan 2, 3 changes loosen the plan. " * 200
    named = document.model_copy(update={"content": document.content.model_copy(update=names)})
    assert read_document(to_pdf(named)) == (named, [])
    assert docx.Document(io.BytesIO(to_word(named, ""))).paragraphs[2].text == "{model}\n{subject}".format(**names)


def test_the_word_copy_has_real_headings_repeating_headers_and_page_numbers_and_is_no_record(story):
    (name, word), (document, _) = (
        fetch(story.site, story.record, "docx"),
        read_document(fetch(story.site, story.record)[1]),
    )
    copy = docx.Document(io.BytesIO(word))
    assert [each.text for each in copy.paragraphs if each.style.name == "Heading 1"] == [
        f"{number} {each.title}" for number, each in enumerate(document.sections, 1)
    ]
    tables = sum(block.kind == "table" for each in document.sections for block in each.blocks)
    assert len(copy.element.xpath("//w:tr[1]/w:trPr/w:tblHeader")) == tables > 3
    footer = copy.sections[0].footer
    assert [each.text for each in footer._element.xpath("//w:instrText")] == ["PAGE", "NUMPAGES"]
    assert f"{story.record.report}. Not the record." in footer.paragraphs[0].text
    assert story.record.file.sha256 in copy.paragraphs[0].text
    assert fetch(story.site, story.record, "docx") == (name, word)


def test_they_are_pdf_a_and_known_to_verify_the_ledger_and_the_pack(story, capsys):
    paths = [story.site.vault.location(each.file.key) for each in (story.plan, story.record)]
    assert_pdf_a3b(*paths)
    done = command(story.site.settings.home, capsys, "verify", paths[1])
    assert (done.code, "Record of an implemented change: biopsy, Version 3" in done.out) == (0, True)
    assert verify_ledger(story.site).problems == []
    pdf = fetch(story.site, story.plan)[1]
    assert PdfReader(io.BytesIO(pdf)).attachments["plan.json"] == [
        story.site.history("biopsy").approval(2).text.encode()
    ]
    with build_pack(story.site, "biopsy", "the test").file as file, zipfile.ZipFile(file) as pack:
        assert {story.plan.file.sha256, story.record.file.sha256} < {sha256(pack.read(n)) for n in pack.namelist()}


def test_asking_again_in_any_way_gives_the_same_document(story, capsys, tmp_path):
    app, before = create_app(story.site), story.site.history("biopsy").documents
    client, api = logged_in(app, "engineer"), with_token(app)
    assert client.post("/models/biopsy/documents", data={"kind": "change-record", "about": "3"}).status_code == 303
    assert "Nothing has changed since it was last written" in words(client.get("/models/biopsy/documents"))
    assert (
        api.post("/api/v1/models/biopsy/documents", json={"kind": "change-plan"}).json()["document"]
        == story.plan.report
    )
    done = command(story.site.settings.home, capsys, "document", "biopsy", "change-plan", "--to", tmp_path, "--json")
    assert json.loads(done.out)["document"] == story.plan.report
    assert story.site.history("biopsy").documents == before
    for form in ("pdf", "docx"):
        (copied,) = tmp_path.glob(f"*.{form}")
        assert (
            logged_in(app, "viewer").get(f"/models/biopsy/documents/{story.plan.report}.{form}").content
            == copied.read_bytes()
        )
    assert "it is a Word copy" in words(client.post("/verify", files={"dossier": ("a", copied.read_bytes())}), 400)


@pytest.mark.parametrize(
    ("kind", "about", "message"),
    [("change_plan", None, "change-plan"), ("change-record", "9", "Choose among: 1, 2, 3")],
)
def test_what_cannot_be_written_is_refused(story, kind, about, message):
    with pytest.raises(InputError, match=message):
        write_document(story.site, "biopsy", kind, about, by="the test")


def test_a_changed_record_gives_a_new_document_once_although_filing_was_cut_short(story, monkeypatch):
    def die(*_, **__):
        raise Interrupted

    withdraw(story.site, "biopsy", "3", by=person(story.site, "engineer"))
    with monkeypatch.context() as patch, pytest.raises(Interrupted):  # noqa: PT012
        patch.setattr(ReportSeal, "append", die)
        write_document(story.site, "biopsy", "change-record", "3", by="the test")
    assert verify_ledger(story.site).problems == []
    again = write_document(story.site, "biopsy", "change-record", "3", by="the test")
    assert story.site.history("biopsy").documents == [story.plan, story.record, again]
    assert again.headline == "Cleared for release before it went into use; since withdrawn"
    earlier = {"dossier": ("a.pdf", fetch(story.site, story.record)[1])}
    assert "written again since" in words(logged_in(create_app(story.site), "viewer").post("/verify", files=earlier))


@pytest.mark.acceptance
def test_libreoffice_opens_the_word_copy_and_numbers_its_pages(story, tmp_path):
    (tmp_path / "copy.docx").write_bytes(fetch(story.site, story.plan, "docx")[1])
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        [program("soffice"), profile, "--headless", "--convert-to", "pdf", "copy.docx"], cwd=tmp_path, check=True
    )
    pages = len(PdfReader(tmp_path / "copy.pdf").pages)
    shown = shown_text((tmp_path / "copy.pdf").read_bytes())
    assert re.findall(r"Not the record\. Page (\d+) of (\d+)", shown) == [
        (str(n + 1), str(pages)) for n in range(pages)
    ]
    assert MARKUP in shown


def test_a_few_lines_too_many_do_not_get_a_page_to_themselves():
    rows = "<tr><td>A row</td></tr>" * 45
    html = f"<style>td {{ font: 8pt/10pt serif; padding: 3pt }}</style><section><table>{rows}</table></section>"
    drawn = (draw(html + end, datetime.now(UTC)) for end in ("", '<div id="end"></div>'))
    assert [len(PdfReader(io.BytesIO(each)).pages) for each in drawn] == [2, 1]
