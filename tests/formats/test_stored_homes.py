"""What any release stored opens, whole, and can be carried on from."""

import tarfile
from pathlib import Path

import pytest

from compliance.records.signatures import overtaken
from compliance.records.staleness import due_for_comparison
from compliance.seal.authorities import load_trust
from compliance.verify import read_dossier, verify
from evidence.errors import InputError
from evidence.stores.schema import journal
from flows.documents import fetch
from flows.pipeline import runs
from flows.pipeline.compare import start_comparison
from flows.pipeline.memory import read_casebook
from flows.pipeline.release_audit import run_audit
from flows.pipeline.status import standing
from flows.pipeline.transcripts import audit_material
from flows.production_data.ingest import from_file, ingest
from registry.runtimes.chat.continuity import SAMPLE
from tests.formats.story import PORT, field_rows, script
from tests.support.endpoint import serving
from tests.support.portal import PASSWORD, logged_in, words
from tests.support.world import World, outcomes
from vigil.follow_up.cases import all_cases
from vigil.integrity.stores import verify_ledger
from vigil.plans import proposals
from vigil.portal.app import create_app
from vigil.queries.documents import documents
from vigil.queries.uploads import check_upload


@pytest.fixture(params=["1", "2", "5f0c8bd"])
def stored(request, tmp_path, development_keys, abridged):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path / "home", filter="data")
    return World(tmp_path, development_keys)


def test_every_record_opens_and_every_dossier_verifies(stored):
    biopsy, ward = stored.installation.history("biopsy"), stored.installation.history("ward")
    decisions = biopsy.decisions + ward.decisions
    assert [decision.verdict for decision in decisions] == ["pass", "fail", "pass"]
    assert ([use.version for use in biopsy.in_use()], ward.qualifications[0].sensitivity.value) == (["1"], 1)
    assert [alert.title for alert in stored.alerts() if alert.model == "biopsy"] == ["vigil: biopsy version 2: fail"]
    assert verify_ledger(stored.installation).problems == []
    trust = load_trust([stored.folder / "home/issuer.pem"])
    for decision in decisions:
        assert verify(stored.pdf(decision), trust, stored.evidence(decision)).problems == ()
    transcripts = audit_material(stored.installation, ward.decisions[0].audit).transcripts
    cases = read_casebook(stored.installation, ward.decisions[0].audit).cases
    assert cases
    assert {case.transcript for case in cases} <= set(transcripts)


@pytest.mark.parametrize("stored", ["1", "5f0c8bd"], indirect=True)
def test_the_portal_shows_a_stored_clause_map(stored):
    decision = stored.installation.history("biopsy").decisions[0]
    page = words(logged_in(create_app(stored.installation), "officer", "reader").get(f"/audits/{decision.audit}"))
    rows = [row for framework in read_dossier(stored.pdf(decision))[0].clauses for row in framework.clauses]
    assert any(row.evidence for row in rows)
    for row in rows:
        assert row.citation in page
        assert "ledger" not in row.evidence or "ledger" in page.partition(row.asks)[2]


def test_the_stored_plans_baselines_and_unfinished_audit_carry_on(stored):
    regressed = stored.audit(stored.biopsy("3", "regressed"))
    assert (outcomes(regressed), regressed.baselines) == (["fail", "fail"], {"previous": "1"})
    with stored.installation.database.reading() as connection:
        (unfinished,) = runs.under_way(connection)
    with serving(script, PORT) as endpoint:
        run_audit(stored.installation, "ward", unfinished.audit)
    # The baseline's answers were read by other rules, so its rows are not paired.
    assert outcomes(stored.installation.history("ward").decision(unfinished.audit)) == ["pass", "inconclusive"]
    asked_again = [request for request in endpoint.requests if "has a fever" in request.prompt]
    assert len(asked_again) == SAMPLE + 194, "a sample of the journal, and then the probes of today's rules"
    assert verify_ledger(stored.installation).problems == []


@pytest.mark.parametrize("stored", ["2", "5f0c8bd"], indirect=True)
def test_signatures_field_data_cases_reports_and_accounts_open_and_carry_on(stored, monkeypatch):
    installation, trust = stored.installation, load_trust([stored.folder / "home/issuer.pem"])
    biopsy = installation.history("biopsy")
    (look,), (report,) = biopsy.field_decisions, biopsy.reports
    assert verify(stored.pdf(look), trust, stored.evidence(look)).problems == ()
    assert verify(installation.vault.read(report.file), trust).report.model == "biopsy"
    assert [(each.subject, each.editable) for each in documents(biopsy)] == [(str(report.period), False)]
    monkeypatch.setattr("vigil.integrity.verifying.authorities", lambda _: trust)  # the archive has no keys
    assert check_upload(installation, fetch(installation, report)[1]).document.headline == report.headline
    with pytest.raises(InputError, match="no Word copy"):
        fetch(installation, report, "docx")
    signed = verify(installation.vault.read(biopsy.current_copy(biopsy.decisions[0].audit)), trust)
    assert (signed.problems, [each.statement for each in signed.signatures]) == ((), ["Fit for use."])
    assert [case.owner for case in all_cases(installation)] == ["officer"]

    entries = verify_ledger(installation).entries
    ingest(installation, "biopsy", "1", from_file(stored.write("field.csv", field_rows())), by="the test")
    assert verify_ledger(installation).entries == entries, "it knows those rows already"
    (waiting,) = proposals.waiting(installation)
    assert proposals.accept(installation, waiting.id, username="officer", password=PASSWORD).number == 2


@pytest.mark.parametrize("stored", ["5f0c8bd"], indirect=True)
def test_verdicts_verify_by_the_rules_that_gave_them(stored):
    triage, trust = stored.installation.history("triage"), load_trust([stored.folder / "home/issuer.pem"])
    decisions = [*triage.decisions, *triage.field_decisions, *stored.installation.history("desk").decisions]
    assert [each.verdict for each in decisions] == ["pass", "pass", "pass", "invalid", "pass", "invalid"]
    for decision in decisions:
        assert verify(stored.pdf(decision), trust, stored.evidence(decision)).problems == ()


@pytest.mark.parametrize("stored", ["5f0c8bd"], indirect=True)
def test_a_stored_pass_that_was_never_compared_with_the_version_in_use_is_not_cleared(stored):
    with pytest.raises(InputError, match="has not been compared with version 2"):
        standing(stored.installation, stored.installation.history("triage"), "3")
    assert standing(stored.installation, stored.installation.history("triage"), "2").verdict == "pass"


def test_a_stored_pass_of_a_model_that_vigil_fed_is_not_cleared_until_it_is_measured_again(stored):
    installation = stored.installation
    with pytest.raises(InputError, match="may not have fed it as it was trained"):
        standing(installation, installation.history("biopsy"), "1")
    assert standing(installation, installation.history("ward"), "1").verdict == "pass"
    (stale,) = due_for_comparison(installation.history("biopsy")).values()
    start_comparison(installation, stale)
    with installation.database.reading() as connection:
        (run,) = runs.under_way(connection, model="biopsy")
    again = run_audit(installation, "biopsy", run.audit)
    assert (again.verdict, again.rows_of, due_for_comparison(installation.history("biopsy"))) == ("pass", None, {})
    assert overtaken(installation.history("biopsy"), again) is None


@pytest.mark.parametrize("stored", ["5f0c8bd"], indirect=True)
def test_replies_kept_for_a_retry_are_erased_and_those_of_an_unfinished_audit_are_not(stored):
    with stored.installation.database.reading() as connection:
        assert {row.audit for row in connection.execute(journal.select())} == {runs.under_way(connection)[0].audit}
