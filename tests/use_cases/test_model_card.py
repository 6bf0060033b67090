"""A model card made from the record: valid for CHAI, whole for HTI-1, and read back with every figure matched."""

import io
import re

import docx
import pytest
from lxml import etree

from compliance.gate.results import Group
from compliance.plan.monitoring import MonitoringWindow, Period
from compliance.reports.chai import THEIRS, read_card
from evidence.records import Source
from tests.support.follow_up import command
from tests.support.pdf_tools import shown_text
from tests.support.portal import logged_in, with_token, words
from tests.support.showcase import HOSTILE, SECRET, copy_of, showcase_folder  # noqa: F401
from tests.support.world import BIOPSY_PLAN
from vigil.documents import card_figures, model_card, results
from vigil.portal.addresses import segment

ATTRIBUTES = {
    f"({group})({numeral})"
    for group, count in enumerate((4, 4, 2, 4, 2, 4, 5, 4, 2), 1)
    for numeral in ("i", "ii", "iii", "iv", "v")[:count]
}
"""The paragraphs of 45 CFR 170.315(b)(11)(iv)(B)."""
VERSIONS = [("biopsy", "1"), ("biopsy", "2"), (HOSTILE, "a/b")]


@pytest.fixture(scope="module")
def show(showcase_folder, tmp_path_factory):  # noqa: F811
    return copy_of(showcase_folder, tmp_path_factory.mktemp("card"))


@pytest.fixture(scope="module")
def drafts(show):
    site = show.installation
    return {(model, version): model_card.draft(site, site.history(model), version) for model, version in VERSIONS}


@pytest.fixture(scope="module")
def schema(real_data):
    """CHAI's own. It imports the W3C's for an optional signature, which is answered here and not fetched."""

    class Signature(etree.Resolver):
        def resolve(self, url, _, context):
            opening = '<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="{}">'
            stub = opening.format("http://www.w3.org/2000/09/xmldsig#") + '<element name="Signature"/></schema>'
            return self.resolve_string(stub, context)

    parser = etree.XMLParser(no_network=True)
    parser.resolvers.add(Signature())
    return etree.XMLSchema(etree.fromstring((real_data / "chai-model-card/schema.xsd").read_bytes(), parser))


def test_every_card_is_valid_by_chais_schema(drafts, schema):
    for draft in drafts.values():
        schema.assertValid(card := etree.fromstring(draft.attached[0].data))
    card.remove(card[-2])
    assert not schema.validate(card)


def test_every_source_attribute_has_a_place_and_the_xml_says_what_the_document_does(drafts):
    assert len(ATTRIBUTES) == 31
    for draft in drafts.values():
        tables = [block for section in draft.content.sections for block in section.blocks if "HTI-1" in block.columns]
        rows = [row for each in tables for row in each.rows]
        assert {attribute for _, attribute, _ in rows} == ATTRIBUTES | {""}
        xml = " ".join("".join(etree.fromstring(draft.attached[0].data).itertext()).split())
        assert [text for *_, text in rows if isinstance(text, str) and " ".join(text.split()) not in xml] == []
        assert xml.count(THEIRS) >= draft.content.unwritten > 20
        assert SECRET not in xml
        assert not re.search(r"\b(compliant|certified|validated|safe|conforms|unbiased)\b", xml, re.I)


def test_what_the_plan_does_not_say_is_left_to_the_manufacturer(drafts):
    card = read_card(Source("card.xml", drafts["biopsy", "1"].attached[0].data))
    theirs = ("ModelDeveloper", "FundingSource", "TargetedPatientPopulation", "ModelType", "RegulatoryApproval")
    assert {card.texts[each] for each in theirs} == {THEIRS}
    assert (card.stated("ModelName"), card.stated("ReleaseVersion")) == ("biopsy", "1")


def test_a_chat_audits_kinds_of_item_are_not_given_as_subgroups_under_fairness(show):
    history = show.installation.history(HOSTILE)
    dossier = results.dossier_of(show.installation, history, history.decisions[0])
    kinds = {"robustness": (Group(column="mode", label="overheard", metrics=dossier.assessment.metrics),)}
    grouped = dossier.model_copy(update={"assessment": dossier.assessment.model_copy(update={"groups": kinds})})
    assert card_figures.by_group(grouped) == []
    tabular = show.installation.history("biopsy").approvals[-1].plan.data
    assert card_figures.by_group(grouped.model_copy(update={"plan": dossier.plan.model_copy(update={"data": tabular})}))


def test_a_version_that_is_not_cleared_says_so_first(drafts):
    failed, unsigned = drafts["biopsy", "2"], drafts[HOSTILE, "a/b"]
    assert (failed.content.headline, failed.content.tone) == ("This version failed its audit", "alarm")
    assert unsigned.content.headline == "This version passed its audit, and is not cleared for release"
    for draft in (failed, unsigned):
        data, headline = draft.attached[0].data, draft.content.headline
        card = read_card(Source("card.xml", data))
        assert headline in etree.fromstring(data)[0].text
        assert all(card.texts[each].startswith(headline) for each in ("ReleaseStage", "Summary"))


def test_a_version_without_a_verdict_on_its_merits_says_so_and_gives_no_figure(world, schema):
    world.approve(BIOPSY_PLAN)
    world.audit(world.biopsy("1", content=b"not a model"))
    draft = model_card.draft(world.installation, world.installation.history("biopsy"), "1")
    schema.assertValid(etree.fromstring(draft.attached[0].data))
    card = read_card(Source("card.xml", draft.attached[0].data))
    assert card.texts["ReleaseStage"].startswith("This version has not passed: its audit is invalid.")
    assert card.results == []
    assert re.search(
        "Sensitivity at least .*: invalid", card.metrics["UsefulnessUsabilityEfficacy"].texts["MetricGoal"]
    )


def test_a_failure_in_production_comes_before_an_earlier_pass_and_no_later_window_hides_it(show):
    def watch(like, month):
        window = Period(since=f"2026-{month}-01", until=f"2026-{month}-30")
        look = MonitoringWindow(window=window, predictions=100, reference="the test data", data="", batches=1)
        history.field_decisions.append(like.model_copy(update={"look": look, "version": history.latest("1").version}))
        return model_card.draft(show.installation, history, "1").content

    history = show.installation.history("biopsy")
    history.plan_of = lambda decision: history.approval(decision.plan).plan
    content = watch(history.latest("2"), "01")
    assert (content.headline, content.tone) == ("This version failed its latest monitoring audit", "alarm")
    assert "Production data from 1 January 2026 to 30 January 2026. Verdict: fail." in str(content.sections)
    content = watch(history.latest("1"), "03")
    assert (content.headline.partition("; ")[2], content.tone) == ("problems in use since", "alarm")
    assert "In use, 1 of 2 monitoring audits failed." in content.lead


@pytest.mark.parametrize(("model", "version"), VERSIONS)
def test_our_own_card_is_read_back_with_every_figure_matched(show, drafts, model, version):
    api, address = with_token(show.app), f"/api/v1/inventory/{segment(model)}"
    read = api.post(f"{address}/cards", content=drafts[model, version].attached[0].data).json()
    assert THEIRS not in str(read["offers"])
    api.post(f"{address}/cards/{read['sha256']}", json={"revision": 0})
    found = api.get(f"{address}/claims").json()
    assert found["local"]["audit"]["version"] == version
    measured = show.installation.history(model).latest(version).assessment.metrics
    assert {each["metric"] for each in found["claims"]} == {
        name for name in measured if measured[name].value is not None
    }
    for claim in found["claims"]:
        for part in ("value", "low", "high"):
            assert claim["claimed"][part] == pytest.approx(claim["local"][part], abs=1e-6)
    groups = {each["figure"]["group"][1] for each in found["claims"] if each["figure"]["group"]}
    assert (bool(groups), "remote" in groups) == (model == "biopsy", False)


def test_the_command_and_the_portal_give_the_same_three_files(show, drafts, capsys, tmp_path):
    home = show.installation.settings.home
    command(home, capsys, "document", "biopsy", "model-card", "--about", "2", "--by", "engineer", "--to", str(tmp_path))
    files = {path.suffix: path.read_bytes() for path in tmp_path.glob("biopsy-model-card-*")}
    assert files[".xml"] == drafts["biopsy", "2"].attached[0].data
    assert "This version failed its audit" in shown_text(files[".pdf"])[:300]
    assert any(
        cell.text == "(9)(ii)"
        for each in docx.Document(io.BytesIO(files[".docx"])).tables
        for cell in each.columns[1].cells
    )

    viewer = logged_in(show.app, "viewer")
    page = viewer.get("/models/biopsy/documents").text
    (link,) = re.findall(r'href="([^"]+\.xml)"', page)
    assert viewer.get(link).content == files[".xml"]
    other = next(each for each in re.findall(r'href="([^"]+)\.pdf"', page) if each not in link)
    assert "only a model card" in words(viewer.get(f"{other}.xml"), 400)
