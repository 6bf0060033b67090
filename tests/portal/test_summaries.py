"""The summaries say what the ledger says, however they were come by."""

import re
from itertools import product
from pathlib import Path

import pytest

from compliance.records.version_standing import standing_of
from evidence.stores import outbox
from evidence.stores.outbox import Notice
from evidence.stores.schema import summaries as tables
from flows.people import ACCOUNT_CHANGE
from tests.support.ledger_stories import tell
from tests.support.portal import empty_site
from vigil.queries import summaries, trail
from vigil.queries.alerts import AlertSearch, find_alerts
from vigil.queries.audits import AuditSearch, find_audits
from vigil.queries.entries import EVENTS
from vigil.queries.histories import model_history
from vigil.queries.overview import all_models, overview
from vigil.queries.standings import model_row_of


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request):
    return {"database_url": request.getfixturevalue("postgres_url")} if request.param == "postgres" else {}


def everything(installation):
    return (
        all_models(installation),
        find_audits(installation, AuditSearch()),
        trail.find_entries(installation, trail.TrailSearch(size=200)),
    )


@pytest.mark.parametrize(
    ("story", "signature", "kinds"),
    [
        ("1:pass use:1", False, []),
        ("1:fail 2:pass", False, []),
        ("1:pass 2:fail 1:pass", False, ["fail"]),
        ("1:invalid", False, ["invalid"]),
        ("1:fail sign:reviewed", False, ["fail"]),
        ("1:fail sign:rejected", False, []),
        ("1:inconclusive sign:disposition", False, []),
        ("1:fail sign:rejected use:1", False, ["in use"]),
        ("use:9", False, ["in use"]),
        ("1:pass use:1 2:pass 1:fail", False, ["in use"]),
        ("1:fail 1:pass", False, ["root cause"]),
        ("1:fail 1:pass sign:root-cause", False, []),
        ("1:fail 1:pass sign:root-cause", True, ["signature"]),
        ("1:pass 2:fail", True, ["fail", "signature"]),
        ("1:pass use:1", True, ["in use", "signature"]),
        ("1:pass sign:approved", True, []),
        ("1:pass sign:rejected", True, []),
        ("1.9:pass 2.0:fail 1.9.1:pass", False, ["fail"]),
        ("2.0:fail 1.9.1:fail", False, ["fail", "fail"]),
        ("2.0:fail 1.9.1:pass 2.1:pass", False, []),
        ("1:pass 2:pass", True, ["signature", "signature"]),
        ("1:pass 2:pass sign:rejected", True, ["signature"]),
        ("1:pass 2:pass sign:approved", True, []),
        ("2.0:pass sign:approved 1.9.1:pass", True, ["signature"]),
    ],
)
def test_what_needs_attention(tmp_path, story, signature, kinds):
    installation = empty_site(tmp_path)
    tell(installation, "m", story, release={"signature": signature})
    assert [concern.kind for concern in model_row_of(installation.history("m")).concerns] == kinds


def test_every_pass_that_awaits_a_signature_needs_attention_however_many_do(tmp_path):
    installation = empty_site(tmp_path)
    tell(installation, "m", " ".join(f"{number}:pass" for number in range(30)), release={"signature": True})
    assert [concern.kind for concern in all_models(installation)[0].concerns] == ["signature"] * 30


def test_a_kept_standing_is_the_one_worked_out_afresh_after_every_step(tmp_path):
    installation, other, seen = empty_site(tmp_path), empty_site(tmp_path), set()
    story = "1:pass sign:approved use:1 2:fail overrule:pass sign:rejected 2:pass sign:root-cause sign:approved 1:fail"
    for step in story.split():
        tell(other, "m", step, release={"signature": True})
        for version, baselines in product("12", (True, False)):
            kept = standing_of(model_history(installation, "m"), version, baselines=baselines)
            assert kept == standing_of(installation.history("m"), version, baselines=baselines), step
            assert kept is standing_of(model_history(installation, "m"), version, baselines=baselines)
            seen.add(kept.state)
    assert seen == {"not audited", "signature", "cleared", "no pass", "second person", "rejected", "root cause"}


def test_anothers_writes_show_at_once_and_a_rebuilding_gives_the_same(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(summaries, "_BATCH", 3)
    installation, other = empty_site(tmp_path, **settings), empty_site(tmp_path, **settings)
    assert all_models(installation) == []
    for model, story in (("a", "1:pass"), ("b", "1:fail 2:pass use:2"), ("a", "2:fail 3:invalid"), ("b", "3:fail")):
        tell(other, model, story)
        assert {row.model: row for row in all_models(installation)}[model] == model_row_of(installation.history(model))
    grown = everything(installation)
    assert ([row.model for row in grown[0]], grown[1].total) == (["b", "a"], 6)
    for spoil in (tables.mark.delete(), tables.mark.update().values(hash="x"), tables.mark.update().values(format=0)):
        with installation.database.writing() as connection:
            connection.execute(tables.models.update().values(body="stale"))
            connection.execute(spoil)
        assert everything(installation) == grown


def test_searches_fold_case_and_take_signs_literally_on_either_database(tmp_path, settings):
    installation = empty_site(tmp_path, **settings)
    for model in ("Ärzte_1", "ärzte%2"):
        tell(installation, model, "1:fail")
        with installation.database.writing() as connection:
            outbox.raise_once(connection, model, model, Notice(f"vigil: {model}", ""))
    for words, total in (("ÄRZTE", 2), ("ärzte_", 1), ("ä_", 0), ("rzte", 0), ("%", 1), ("\\", 0), ("'", 0)):
        assert find_audits(installation, AuditSearch(q=words)).total == total
        assert find_alerts(installation, AlertSearch(q=words)).total == total
        assert (
            trail.find_entries(installation, trail.TrailSearch(q=words, kind="decision", since="2001-01-01")).total
            == total
        )
    assert overview(installation, all_models(installation)).open_alerts == 2


def test_a_changed_entry_is_shown_as_such_and_hides_no_other_model(tmp_path):
    installation = empty_site(tmp_path)
    tell(installation, "b", "1:fail")
    tell(installation, "a", "1:pass")
    with installation.database.writing() as connection:
        connection.exec_driver_sql("DROP TRIGGER ledger_no_update")
        connection.exec_driver_sql("UPDATE ledger SET body = replace(body, 'fail', 'pass')")
    assert [(row.model, [c.kind for c in row.concerns]) for row in all_models(installation)] == [
        ("b", ["damaged"]),
        ("a", []),
    ]
    assert [row.model for row in find_audits(installation, AuditSearch()).items] == ["a"]
    assert not trail.find_entry(installation, 2).intact


def test_every_kind_of_ledger_entry_can_be_put_in_words():
    """Read from the source, so that it holds whatever has been imported."""
    root = Path(__file__).parents[2]
    packages = ("compliance", "flows", "vigil")
    sources = (path.read_text() for package in packages for path in (root / package).rglob("*.py"))
    declared = [kind for source in sources for kind in re.findall(r'^    KIND = "(.+)"$', source, re.MULTILINE)]
    assert sorted([*declared, ACCOUNT_CHANGE]) == sorted(EVENTS)
