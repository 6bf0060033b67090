"""A vendor's model card: reading it, confirming it, and its claims beside the local figures."""

import re

import pytest

from compliance.reports.chai import RESULT_LIMIT, SIZE_LIMIT, read_card
from evidence.errors import InputError
from evidence.records import Source
from tests.support.cards import interval, single, vendor_card
from tests.support.portal import logged_in, with_token, words
from tests.support.showcase import copy_of, showcase_folder  # noqa: F401

PLAIN = vendor_card([("Sensitivity", interval(96.15, 90.44, 98.94))])


@pytest.fixture(scope="module")
def show(showcase_folder, tmp_path_factory):  # noqa: F811
    return copy_of(showcase_folder, tmp_path_factory.mktemp("cards"))


@pytest.fixture(scope="module")
def officer(show):
    return logged_in(show.app, "officer")


@pytest.fixture(scope="module")
def api(show):
    return with_token(show.app)


def upload(client, model, data):
    return client.post(f"/inventory/{model}/cards", files={"card": ("card.xml", data)})


def claims_of(api, card, model="biopsy", version=""):
    address = f"/api/v1/inventory/{model}"
    hashed = api.post(f"{address}/cards", content=card).json()["sha256"]
    assert api.post(f"{address}/cards/{hashed}", json={"revision": 0}).status_code == 200
    return api.get(f"{address}/claims", params={"version": version}).json()


def test_both_published_cards_read(real_data, api):
    aidoc, orbdoc = (
        next((real_data / "chai-model-card").glob(f"{name}*")).read_bytes() for name in ("Aidoc", "OrbDoc")
    )
    offers = api.post("/api/v1/inventory/biopsy/cards", content=aidoc).json()["offers"]
    assert (offers["vendor"], offers["risk_tier"]) == ("Aidoc", "low")
    assert offers["regulatory_status"].startswith("FDA Cleared, Commercial (K221240)")
    found = claims_of(api, aidoc)
    assert (found["texts"]["ReleaseVersion"], len(found["claims"])) == ("ICH-02-RT", 7)
    assert {each["metric"]: each["claimed"]["value"] for each in found["claims"] if each["metric"]} == pytest.approx(
        {"performance.sensitivity": 0.9615, "performance.specificity": 0.9483}
    )
    claims = claims_of(api, orbdoc)["claims"]
    assert [(each["metric"], bool(each["figure"])) for each in claims] == [(None, True)] * 10


@pytest.mark.parametrize(
    ("label", "value", "metric", "claimed"),
    [
        ("Sensitivity", interval(96, 90, 99), "sensitivity", 0.96),
        (" positive predictive value (PPV)", single(0.4), "ppv", 0.4),
        ("AUC-ROC", single(91, "%"), "auroc", 0.91),
        ("AUC", single(0.91), None, None),
        ("Sensitivity (over 65)", single(96, "%"), None, None),
        ("Sensitivity", single(96), None, None),
        ("Sensitivity", single(0.96, "%"), None, None),
        ("Sensitivity", single(0), None, None),
        ("Sensitivity", single(0.5, "seconds"), None, None),
        ("Sensitivity", interval(96, 0.9, 0.99), None, None),
        ("Sensitivity", single("96,1", "%"), None, None),
        ("Sensitivity", single(True), None, None),
        ("Sensitivity", '{"kind":"single","value":0.2,"value":0.9}', None, None),
        ("Sensitivity", '{"kind":"single","value":NaN}', None, None),
        pytest.param("Sensitivity", "[" * 50_000, None, None, id="nested"),
    ],
)
def test_a_claim_is_matched_only_where_nothing_is_in_doubt(api, label, value, metric, claimed):
    (claim,) = claims_of(api, vendor_card([(label, value)]))["claims"]
    assert claim["metric"] == (metric and f"performance.{metric}")
    assert (claim["claimed"] and claim["claimed"]["value"]) == claimed


def test_nor_where_the_name_is_used_twice_or_under_fairness_or_for_a_chat_model(api):
    share = single(90, "%")
    card = vendor_card([("Sensitivity", share), ("True positive rate", share)], fair=[("Specificity", share)])
    assert [each["metric"] for each in claims_of(api, card)["claims"]] == [None] * 3
    assert claims_of(api, vendor_card([("Accuracy", share)]), "ward")["claims"][0]["metric"] is None


def test_claims_stand_beside_the_published_figures_of_a_named_version(show, api, officer):
    card = vendor_card([("AUROC", interval(99.9, 99.8, 100)), ("Specificity", interval(90, 50, 100))])
    in_use = claims_of(api, card)
    published = show.installation.history("biopsy").latest("2").assessment.metrics
    assert (in_use["local"]["audit"]["audit"], in_use["local"]["audit"]["verdict"]) == (show.ids["fail"], "fail")
    assert [(each["local"], each["here"]) for each in in_use["claims"]] == [
        (published["performance.auroc"].model_dump(), "lower"),
        (published["performance.specificity"].model_dump(), "overlapping"),
    ]
    page = words(officer.get("/inventory/biopsy"))
    assert "The card is for release “7.1”, and the local figures are of version “2”" in page
    assert "Tested on 220 cases from five sites." in page
    assert claims_of(api, card, version="1")["local"]["audit"]["audit"] == show.ids["pass"]
    assert claims_of(api, vendor_card(ReleaseVersion="1"))["local"]["audit"]["audit"] == show.ids["pass"]
    assert "Versions differ" not in words(officer.get("/inventory/biopsy"))


def test_a_card_cannot_ask_for_a_small_groups_figures(api):
    card = vendor_card(fair=[("Remote", single(0.9) | {"group": ["clinic", "remote"]})])
    match = {"card": claims_of(api, card)["card"], "metric": "performance.specificity"}
    local = api.post("/api/v1/inventory/biopsy/claims/1", json=match).json()["local"]
    assert local is None or (local["value"], local["n"]) == (None, None)


def test_a_person_matches_a_claim_or_sets_one_apart_for_that_card_alone(api, officer):
    claimed = [("AUC", single(91)), ("Sensitivity", single(96, "%"))]
    card = claims_of(api, vendor_card(claimed))["card"]

    def match(number, **form):
        return officer.post(f"/inventory/biopsy/claims/{number}", data={"card": card} | form)

    assert "Scale: none is chosen" in words(match(1, metric="performance.auroc"), 400)
    assert "91 is not a possible value" in words(match(1, metric="performance.auroc", scale="same"), 400)
    assert "no such metric" in words(match(1, metric="performance.auc", scale="same"), 400)
    assert [match(1, metric="performance.auroc", scale="percent").status_code, match(2).status_code] == [303, 303]
    first, second = api.get("/api/v1/inventory/biopsy/claims").json()["claims"]
    assert (first["claimed"]["value"], first["decided_by"], second["metric"]) == (0.91, "officer", None)
    assert "officer matched the vendor's claim “AUC”, as a percentage," in words(officer.get("/trail"))

    newer = claims_of(api, vendor_card(claimed, ReleaseVersion="8"))["claims"]
    assert [each["metric"] for each in newer] == [None, "performance.sensitivity"]
    assert "this is not the model's latest" in words(match(2), 400)


def test_a_card_changes_only_what_is_confirmed(api, officer):
    def details():
        return {k: v for k, v in api.get("/api/v1/inventory/scribe2").json()["details"].items() if v}

    def change(**given):
        revision = api.get("/api/v1/inventory/scribe2").json()["revision"]
        return api.post("/api/v1/inventory/scribe2", json={"revision": revision} | given).json()["revision"]

    api.post("/api/v1/inventory", json={"model": "scribe2"})
    revision = change(vendor="Our reseller")
    texts = {"IntendedUseAndWorkflow": "<b>Triage</b>", "ReleaseStage": "Cleared", "ClinicalRiskLevel": "Low, class II"}
    address = upload(officer, "scribe2", vendor_card(**texts)).headers["location"]
    page = officer.get(address)
    assert re.findall(r'name="take" value="(\w+)" checked', page.text) == ["purpose", "regulatory_status"]
    assert "Exämple Ltd It would replace “Our reseller”" in words(page)
    assert "<b>Triage" not in page.text

    latest = change(regulatory_status="Under review")
    form = {"revision": revision, "take": ["purpose", "regulatory_status"]}
    assert "changed it meanwhile" in words(officer.post(address, data=form), 409)
    assert api.get("/api/v1/inventory/scribe2/claims").status_code == 404

    assert officer.post(address, data={"revision": latest, "take": ["purpose"]}).status_code == 303
    assert details() == {"vendor": "Our reseller", "purpose": "<b>Triage</b>", "regulatory_status": "Under review"}
    page = words(officer.get("/inventory/scribe2"))
    assert "No version has been audited" in page
    assert "officer changed the inventory from the vendor's model card" in page


@pytest.mark.parametrize("stated", ["Low to medium", "Low - Moderate", "Class II", "Lower than before"])
def test_a_doubtful_risk_level_is_not_offered_as_a_tier(api, stated):
    read = api.post("/api/v1/inventory/biopsy/cards", content=vendor_card(ClinicalRiskLevel=stated)).json()
    assert read["offers"] == {"vendor": "Exämple Ltd"}


BAD = {
    "it has a DOCTYPE": PLAIN.replace(b"<Applied", b'<!DOCTYPE a [<!ENTITY e "e">]><Applied').decode().encode("utf-16"),
    "in another encoding": PLAIN.decode().encode("windows-1252"),
    "this is a PDF": b"%PDF-1.7\n",
    "this is a Word file": b"PK\x03\x04\0",
    "line 1: this is not XML": b"name,vendor\n",
    "or it is damaged": PLAIN[:-40],
    "not a CHAI Applied Model Card": b"<a>" * 20_000 + b"</a>" * 20_000,
    "has <ModelName> twice": PLAIN.replace(b"<ModelName>", b"<ModelName>A</ModelName><ModelName>"),
    "no <Result> in <Results>": PLAIN.replace(b"MetricResult>", b"Result>"),
    "holds markup": PLAIN.replace(b"Triage", b"10<sup>3</sup>"),
    "names no model": PLAIN.replace(b"Triage", b" "),
    "over the limit of 2,000 results": vendor_card([("A", "")] * (RESULT_LIMIT + 1)),
    "over the limit of 1 MB": PLAIN + b" " * SIZE_LIMIT,
}


@pytest.mark.parametrize("cause", BAD)
def test_a_file_that_is_no_sound_card_is_refused_with_the_cause(cause):
    with pytest.raises(InputError, match=cause):
        read_card(Source("card.xml", BAD[cause]))


def test_the_page_gives_that_cause_with_its_form(officer):
    for cause, data in (
        ("this is a PDF", BAD["this is a PDF"]),
        ("over the limit of 1 MB", PLAIN + b" " * 2 * SIZE_LIMIT),
    ):
        assert re.search(
            f"card.xml: (the file is )?{cause}.*Read the card", words(upload(officer, "biopsy", data), 400)
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_card_reads_alike_in_any_form_of_unicode(encoding):
    saved = f"\n{PLAIN.decode()}".replace("\n", "\r\n").encode(encoding)
    assert read_card(Source("card.xml", saved)) == read_card(Source("card.xml", PLAIN))
