"""Pages name their fields, where the terminal names keys and options."""

import re
from pathlib import Path

import pytest

import vigil
from tests.support.drafts import begun, check_in_this_process, checked, completed, save, shown
from tests.support.field_feed import HEADER, MODEL, approve_monitoring, row
from tests.support.portal import empty_site, logged_in, words
from vigil.portal import field_names as names
from vigil.portal.app import create_app
from vigil.portal.field_names import field_names
from vigil.release import release


@pytest.fixture(scope="module")
def lead(tmp_path_factory):
    site = empty_site(tmp_path_factory.mktemp("field-names"))
    approve_monitoring(site)
    release(site, MODEL, "1", by="the test", reason="A vendor's model.")
    return logged_in(create_app(site), "officer")


def test_each_label_is_on_a_form():
    root = Path(vigil.__file__).parent
    forms = "".join(each.read_text() for each in [*root.glob("drafts/*.py"), *root.glob("portal/templates/*/*.html")])
    labels = {*names.FIELDS.values(), *re.findall("“(.*?)”", " ".join(names._PHRASES.values()))}

    assert [each for each in labels if each not in forms] == []


@pytest.mark.parametrize("text", ["a.csv, column `threshold`", "Did you mean `window`?", "Use `id` and `score`."])
def test_the_users_own_names_stay(text):
    assert field_names(text) == text


def test_a_refused_step_names_its_fields(lead):
    draft = begun(lead, "refused")
    save(lead, f"{draft}/table", {"data.label": "sepsis", "score": "risk"})
    answer = lead.post(f"{draft}/columns", data=shown(lead.get(f"{draft}/columns")) | {"data.threshold": "15"})

    assert "“Threshold” lies from 0 to 1. For another scale, choose “A score on another scale”." in words(answer, 400)


def test_the_check_names_fields_and_limits(lead, monkeypatch):
    check_in_this_process(monkeypatch)
    draft = completed(lead, "checked")
    save(lead, f"{draft}/monitoring", {"monitoring.window": "2 days", "monitoring.patient": "mrn"})
    for step in ("monitoring", "review"):
        page = words(checked(lead, draft, step))
        assert "so fill in “Patients expected" in page
        assert not re.search(r"--\w|`monitoring", page)
    assert "so “Each audit covers” may end before" in page

    save(lead, f"{draft}/limits", {"value-2": "90"})
    page = words(checked(lead, draft))
    assert ("Limits, limit 2: “Specificity” runs from 0 to 1" in page, "criteria[" in page) == (True, False)
    assert not re.search(r"(performance|field)\.\w", page + words(checked(lead, draft, "limits")))


@pytest.mark.parametrize(
    ("text", "titled"),
    [
        ("`field.ppv` runs up to 1, and so does field.ppv.", "“PPV” runs up to 1, and so does “PPV”."),
        ("on field.ppv.a b, is 3%", "on “PPV of a b”, is 3%"),
        ("unknown metric `field.ppv_`. Did you mean `field.ppv`?", None),
        ("field.ppv.other and outfield.ppv", None),
    ],
)
def test_a_metric_goes_by_its_title(text, titled):
    assert field_names(text, {"field.ppv": "PPV", "field.ppv.a b": "PPV of a b"}) == (titled or text)


def test_a_decimal_comma_is_read_where_it_cannot_part_thousands(lead, monkeypatch):
    check_in_this_process(monkeypatch)
    draft = begun(lead, "commas")
    save(lead, f"{draft}/table", {"data.label": "sepsis", "score": "risk"})
    save(lead, f"{draft}/columns", {"data.threshold": "0,15"})
    save(lead, f"{draft}/limits", {"value-1": "0,625", "expected-1": " 0,9"})
    plan = lead.get(f"{draft}/plan.yaml").text
    assert ("threshold: 0.15" in plan, "at_least: 0.625" in plan) == (True, True)

    form = shown(lead.get(f"{draft}/columns")) | {"data.scores": "any", "data.threshold": "1,500"}
    assert "Threshold: " in words(lead.post(f"{draft}/columns", data=form), 400)


@pytest.mark.parametrize(
    ("text", "zone", "status", "said"),
    [
        (HEADER + row(1), "Berlin time", 400, "Time zone: there is no time zone of this name"),
        (HEADER.replace("time", "when") + row(1), "", 400, "own names for its columns under “Monitoring”"),
        (HEADER + row(1), "", 200, "“Time zone” names another"),
    ],
)
def test_an_extract_is_answered_without_options(lead, text, zone, status, said):
    address = f"/models/{MODEL}/versions/1/extract"
    data = {"zone": zone}
    answer = lead.post(address, data=data, files={"extract": ("May.csv", text)}, follow_redirects=True)
    page = words(answer, status)

    assert said in page
    assert not re.search(r"--\w", page)
