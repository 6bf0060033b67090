"""Each thing that `verify` holds a well-sealed dossier to, broken alone. `test_verify.py` has whole, real dossiers."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from compliance.estimators.catalogue import ESTIMATORS
from compliance.gate.judging.labels import Label, Labelling, Question, Sample, labelled_rates, qualifications
from compliance.gate.quality import check_observations
from compliance.gate.results import Check
from compliance.gate.sameness import SamenessResult, check_sameness, conclude
from compliance.gate.verdict import assess
from compliance.plan.modifications import Declaration
from compliance.plan.monitoring import MonitoringWindow, Period
from compliance.records.bundle import pack
from compliance.records.overruling import as_reviewed, uncorrected
from compliance.records.review import Overruling, Review
from compliance.reports.across_sets import AcrossSets
from compliance.reports.dossier import FORMAT, Dossier, PastAudit, PlanApproval
from compliance.seal.sealing import attest, seal
from compliance.seal.signature_page.attestation import Attestation
from compliance.verify import OTHER_BUNDLE, verify
from evidence.records import sha256
from evidence.records.data_summary import DataSummary
from evidence.records.metrics import Estimate
from evidence.records.sameness import Comparison, Sameness
from tests.support.authorities import issue, timestamp_authority
from tests.support.forger import AT, SEALER, TRUST, VERSION, bundle_of, dossier_of, pdf_of, problems, sealed, under_seal
from tests.support.rows import QUIZ, TASK, answers, measured, plan_of, qualification

FLOOR = {"metric": "quiz.accuracy", "at_least": 0.5}
NO_WORSE = {"metric": "quiz.accuracy", "no_worse_than": "previous", "margin": 0.3}
RIGHT, WRONG = measured(answers("+" * 20)), measured(answers("-" * 20))
PASSED, FAILED = (bundle_of(plan_of(FLOOR), each) for each in (RIGHT, WRONG))
LOOK = MonitoringWindow(
    window=Period(since=AT.date(), until=AT.date()), predictions=20, reference="", data="", batches=1
)


def changed(record, **changes):
    return record.model_copy(update=changes)


def only(found):
    (problem,) = found
    return problem


def signed(pdf, meaning):
    person = Attestation(name="Zoë", username="officer", at=datetime.now(UTC), meaning=meaning, dossier=sha256(pdf))
    return attest(pdf, person, SEALER), person


@pytest.mark.parametrize(("bundle", "verdict"), [(PASSED, "pass"), (FAILED, "fail")], ids=["pass", "fail"])
def test_an_honest_dossier_is_sound_and_names_its_sealer(bundle, verdict):
    found = verify(sealed(dossier_of(bundle)), TRUST, pack(bundle))
    assert (found.problems, found.dossier.verdict, [each.field for each in found.signers]) == ((), verdict, ["Seal"])


def test_nothing_is_read_from_under_an_untrusted_seal():
    found = verify(sealed(dossier_of(PASSED)), [])
    assert (found.dossier, len(found.signers)) == (None, 1)
    assert "not trusted" in only(found.problems)


def test_a_lapsed_seal_is_sound_only_if_it_was_filed_in_time():
    pdf, today = sealed(dossier_of(PASSED)), datetime.now(UTC)
    assert "expired" in only(verify(pdf, TRUST, at=today + timedelta(400)).problems)
    assert verify(pdf, TRUST, at=today + timedelta(400), filed=lambda _: today).problems == ()


def test_a_lapsed_seal_is_sound_only_if_its_timestamp_is_trusted(tmp_path):
    clocks, later = issue("Time", ca=True, days=(-1, 900)), datetime.now(UTC) + timedelta(400)
    with timestamp_authority(tmp_path, issue("Clock", clocks, days=(-1, 900), timestamping=True)) as authority:
        pdf = seal(pdf_of("Verdict: pass", attached=[dossier_of(PASSED).model_dump_json()]), SEALER, authority.url)
    assert "expired" in only(verify(pdf, TRUST, at=later).problems)
    assert verify(pdf, TRUST, at=later, timestamp_trust=[clocks.certificate]).problems == ()


@pytest.mark.parametrize("attached", [[], ["[]"], ["{}"], ["not JSON"], [dossier_of(PASSED).model_dump_json()] * 2])
def test_a_sealed_file_without_exactly_one_readable_dossier_is_rejected(attached):
    found = verify(under_seal(pdf_of("Verdict: pass", attached=attached)), TRUST)
    assert "it is not a dossier" in only(found.problems)
    assert len(found.signers) == 1


def test_what_a_newer_vigil_made_is_not_called_sound():
    assert "Upgrade vigil" in only(problems(PASSED, format=FORMAT + 1))
    assert "Upgrade vigil" in only(problems(bundle_of(plan_of(FLOOR), RIGHT, estimators=ESTIMATORS + 1)))


def test_the_verdict_must_stand_on_page_one():
    assert "Page one" in only(verify(sealed(dossier_of(FAILED), "Verdict: pass", "Verdict: fail"), TRUST).problems)


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"verdict": "fail"}, id="the assessment has another"),
        pytest.param({"rulings": FAILED.assessment.rulings}, id="a criterion failed"),
        pytest.param({"invalid": {"quiz": "it broke"}}, id="an audit is invalid"),
        pytest.param({"declaration": Declaration(standing="undeclared")}, id="the change is undeclared"),
    ],
)
def test_a_pass_that_the_dossier_itself_contradicts_is_rejected_without_the_evidence(changes):
    dossier = dossier_of(PASSED, assessment=changed(PASSED.assessment, **changes))
    assert "does not follow" in only(verify(sealed(dossier), TRUST).problems)


def test_a_criterion_left_unjudged_is_noticed_without_the_evidence():
    dossier = dossier_of(PASSED, plan=plan_of(FLOOR, FLOOR | {"at_least": 0.99}))
    assert "not those of the plan" in only(verify(sealed(dossier), TRUST).problems)


@pytest.mark.parametrize(("bundle", "meaning"), [(PASSED, "approved"), (FAILED, "rejected")], ids=["pass", "fail"])
def test_a_fitting_signature_is_reported(bundle, meaning):
    pdf, person = signed(sealed(dossier_of(bundle)), meaning)
    found = verify(pdf, TRUST)
    assert (found.problems, found.signatures) == ((), (person,))


def test_an_approval_of_a_failure_is_rejected_and_not_reported():
    found = verify(signed(sealed(dossier_of(FAILED)), "approved")[0], TRUST)
    assert (found.problems, found.signatures) == (("Signature 1 says approved, but the verdict is fail.",), ())


@pytest.mark.parametrize("evidence", [b"", pack(FAILED)], ids=["empty", "another"])
def test_only_the_bundle_that_is_named_will_do(evidence):
    assert "not the one that the dossier names" in only(verify(sealed(dossier_of(PASSED)), TRUST, evidence).problems)


FULL = bundle_of(
    plan_of(FLOOR, max_error_rate=0.1),
    measured(answers("+" * 19 + "?")),
    baselines={"previous": WRONG},
    qualifications=[qualification(0.6)],
    threshold=0.5,
)
HONEST = dossier_of(FULL)
MISQUOTED = {
    "audit": "a3",
    "version": changed(VERSION, version="3"),
    "fingerprint": "another",
    "threshold": 0.4,
    "review": Review(of="a1", dossier="", evidence="", measured=FULL.assessment, overrulings=[], eases=False),
    "look": LOOK,
    "plan": plan_of(FLOOR),
    "approvals": [],
    "plan_files": {"items.jsonl": "another"},
    "measurements": {"quiz": changed(HONEST.measurements["quiz"], method="Another.")},
    "missing": {"quiz": {}},
    "baselines": {"previous": changed(HONEST.baselines["previous"], version="0")},
    "checks": [*FULL.checks, Check(name="No patient is in both", status="passed", detail="")],
    "qualifications": [qualification(0.99)],
    "history": [],
    "data": DataSummary(cases=20),
    "estimators": ESTIMATORS - 1,
    "software": {"python": "3"},
    "sameness": SamenessResult(outcome="shown", cases=100),
}
CHECKED_OTHERWISE = {"format", "evidence", "verdict", "assessment", "across_sets"}
NOT_IN_THE_BUNDLE = {
    "the ledger's": "decided_at trial change uses test_set_uses alerted previous_dossier ledger_position ledger_hash",
    "the sealing's": "issued_at sealed_by certificate",
    "worded by the release that wrote it, partly from the ledger": "caveats findings clauses clauses_as_of",
}


def test_every_field_of_a_dossier_is_compared_with_the_bundle_or_known_not_to_follow_from_it():
    excused = " ".join(NOT_IN_THE_BUNDLE.values()).split()
    assert sorted([*MISQUOTED, *CHECKED_OTHERWISE, *excused]) == sorted(Dossier.model_fields)
    assert problems(FULL) == ()


@pytest.mark.parametrize("name", MISQUOTED)
def test_whatever_is_misquoted_from_the_bundle_is_named(name):
    assert problems(FULL, **{name: MISQUOTED[name]}) == (f"The dossier and its evidence differ in: {name}.",)


def test_all_that_is_misquoted_is_named_at_once():
    assert only(problems(FULL, threshold=None, checks=[])).endswith("differ in: threshold, checks.")


def test_the_plan_must_be_the_one_last_approved():
    (ours,), other = HONEST.approvals, PlanApproval(number=2, by="officer", at=AT, digest="another")
    assert problems(FULL, approvals=[other, other, ours]) == ()
    for approvals in ([ours, other], [changed(ours, by="director")]):
        assert only(problems(FULL, approvals=approvals)).endswith("differ in: approvals.")


OWN_ROW = {
    **dict.fromkeys(("audit", "version", "fingerprint", "change"), "another"),
    **{"plan": 2, "verdict": "fail", "metrics": {}, "window": LOOK.window},
}


@pytest.mark.parametrize("name", OWN_ROW)
def test_the_history_must_end_with_this_audit_as_it_was(name):
    (ours,) = HONEST.history
    assert set(PastAudit.model_fields) - set(OWN_ROW) == {"at", "reason"}, "only these are the ledger's alone"
    history = [ours, ours, changed(ours, **{name: OWN_ROW[name]})]
    assert only(problems(FULL, history=history)).endswith("differ in: history.")


@pytest.mark.parametrize(
    ("status", "sound"), [("passed", True), ("failed", True), ("not checked", False), (None, False)]
)
def test_each_of_the_plans_own_expectations_must_have_a_result(status, sound):
    expectation = {"type": "expect_column_values_to_not_be_null", "column": "reply"}
    plan = plan_of(
        FLOOR, monitoring={"criteria": [FLOOR | {"metric": "field.accuracy"}], "expectations": [expectation]}
    )
    metrics = tuple(changed(each, name=each.name.replace("quiz", "field")) for each in RIGHT.metrics)
    recorded = [Check(name="", status=status, detail="", expectation=0)] if status else []
    bundle = bundle_of(plan, changed(RIGHT, audit="field", metrics=metrics), inputs=recorded, look=LOOK)
    assert problems(bundle) == (
        () if sound else ("The evidence does not have one result for each of the plan's own expectations.",)
    )


def test_a_plan_cannot_excuse_an_audit_that_a_criterion_rests_on():
    gappy = measured(answers("+" * 18 + "??"))
    assert "its observations give invalid" in problems(bundle_of(plan_of(FLOOR, advisory=["quiz"]), gappy))[0]


def test_an_invalid_audit_cannot_show_checks_that_passed():
    gappy = measured(answers("+" * 18 + "??"))
    bundle = bundle_of(plan_of(FLOOR), gappy, inputs=check_observations(gappy, 0.02))
    assert (bundle.assessment.verdict, problems(bundle)) == ("invalid", ())
    passed = tuple(changed(check, status="passed") for check in bundle.checks)
    assert "quality checks that were recorded" in only(problems(replace(bundle, checks=passed)))


@pytest.mark.parametrize(
    "bundle",
    [
        pytest.param(bundle_of(plan_of(FLOOR, audits={"quiz": {}, "privacy": {}}), RIGHT), id="audit"),
        pytest.param(replace(PASSED, measurements={"quiz": changed(RIGHT, metrics=(QUIZ["errors"],))}), id="metric"),
    ],
)
def test_the_evidence_must_hold_all_that_the_plan_names(bundle):
    assert "lacks an audit or a metric" in only(problems(bundle))


@pytest.mark.parametrize("sitter", ["candidate", "previous", "original"])
def test_easier_items_cannot_be_swapped_into_anyones_exam(sitter):
    sat = {"candidate": RIGHT, sitter: changed(RIGHT, rows=tuple(answers("+" * 20, first=1)))}
    bundle = bundle_of(plan_of(FLOOR), sat.pop("candidate"), baselines=sat)
    assert "not those of the exam" in only(problems(bundle))


def test_a_comparison_is_recomputed_from_the_baselines_rows():
    bundle = bundle_of(plan_of(NO_WORSE), WRONG, baselines={"previous": RIGHT})
    assert problems(bundle) == ()
    flattered = replace(bundle, assessment=bundle_of(plan_of(NO_WORSE), WRONG).assessment)
    assert problems(flattered)[0] == "The dossier says pass, but its observations give fail."


@pytest.mark.parametrize(("allowed", "found"), [(0.1, ()), (0.05, ("its observations give invalid.",))])
def test_the_missing_rows_are_counted_again_against_the_plan(allowed, found):
    bundle = bundle_of(plan_of(FLOOR, max_error_rate=allowed), measured(answers("+" * 18 + "??")))
    assert tuple(each.partition(", but ")[2] for each in problems(bundle)[:1]) == found


def test_a_recorded_fault_in_the_inputs_stands():
    bundle = bundle_of(plan_of(FLOOR), RIGHT, inputs=[Check(name="", status="failed", detail="overlap")])
    assert problems(bundle) == ()
    assert "give invalid" in problems(replace(bundle, assessment=PASSED.assessment))[0]


LISTING = {"modifications": [{"id": "M1", "description": "Retraining."}]}


@pytest.mark.parametrize(
    ("named", "first", "standing"),
    [(None, True, "original"), ("2", True, "original"), ("1", True, "undeclared"), (None, False, "undeclared")],
)
def test_only_the_original_is_excused_from_declaring_its_change(named, first, standing):
    plan = plan_of(FLOOR, original=named, **LISTING)
    assert problems(bundle_of(plan, RIGHT, declaration=Declaration(standing=standing), original=first)) == ()


def test_a_field_audit_is_judged_on_the_monitoring_criteria_and_declares_nothing():
    plan = plan_of(FLOOR, monitoring={"criteria": [{"metric": "field.accuracy", "at_least": 0.5}]}, **LISTING)
    watched = changed(RIGHT, audit="field", metrics=(changed(QUIZ["accuracy"], name="field.accuracy"),))
    assert problems(bundle_of(plan, watched, look=LOOK)) == ()


def with_low(assessment, shift):
    """The lower end of the first criterion's interval, moved."""
    (ruling,) = assessment.rulings
    (comparison,) = ruling.comparisons
    estimate = changed(comparison.estimate, low=comparison.estimate.low + shift)
    return changed(assessment, rulings=(changed(ruling, comparisons=(changed(comparison, estimate=estimate),)),))


@pytest.mark.parametrize("bundle", [PASSED, FAILED], ids=["0.84", "zero"])
def test_a_figure_may_differ_in_its_last_digits_alone(bundle):
    assert problems(bundle, assessment=with_low(bundle.assessment, 1e-12)) == ()
    assert problems(bundle, assessment=with_low(bundle.assessment, 1e-7)) == (
        "The dossier states a result that its observations do not give: rulings/1/comparisons/1/estimate/low.",
    )


def test_the_bundles_own_results_are_checked_too():
    bundle = replace(PASSED, assessment=with_low(PASSED.assessment, 0.1))
    assert only(problems(bundle, assessment=PASSED.assessment)).startswith("The evidence bundle states a result")


def with_accuracy(**changes):
    metrics = PASSED.assessment.metrics
    return metrics | {"quiz.accuracy": changed(metrics["quiz.accuracy"], **changes)}


@pytest.mark.parametrize(
    ("metrics", "place"),
    [
        pytest.param(with_accuracy(n=2000), "metrics/quiz.accuracy/n", id="a count"),
        pytest.param(with_accuracy(low=None), "metrics/quiz.accuracy/low", id="a figure hidden"),
        pytest.param({}, "metrics", id="a metric left out"),
    ],
)
def test_whatever_differs_is_named(metrics, place):
    assert only(problems(PASSED, assessment=changed(PASSED.assessment, metrics=metrics))).endswith(f": {place}.")


def test_wording_may_differ_between_releases():
    assessment = changed(PASSED.assessment, metrics=with_accuracy(method="Wilson's", reason="none"))
    assert problems(PASSED, assessment=assessment) == ()


def test_a_result_that_an_earlier_release_did_not_work_out_is_not_missed():
    bundle = bundle_of(plan_of(FLOOR), changed(RIGHT, public=True))
    stored = dossier_of(bundle).model_dump_json(exclude={"assessment": {"public"}})
    assert verify(under_seal(pdf_of("Verdict: pass", attached=[stored])), TRUST, pack(bundle)).problems == ()


def test_an_invalid_audit_cannot_be_hidden_by_leaving_out_the_list_of_them():
    bundle = bundle_of(plan_of(FLOOR), RIGHT, inputs=[Check(name="", status="failed", detail="overlap")])
    stored = json.loads(dossier_of(bundle).model_dump_json())
    del stored["assessment"]["invalid"]
    pdf = under_seal(pdf_of("Verdict: invalid", attached=[json.dumps(stored)]))
    assert only(verify(pdf, TRUST, pack(bundle)).problems).endswith(": invalid.")


def graded(marks, **more):
    """An exam whose every outcome is a qualified judge's."""
    rows = [changed(row, outcome="correct") if row.outcome == "right" else row for row in answers(marks)]
    resting = measured(rows, judged={"quiz.errors": TASK})
    plan = plan_of({"metric": "quiz.errors", "at_most": 0.2})
    return bundle_of(plan, resting, qualifications=[qualification(0.9)], **more)


def reviewed():
    """One wrong answer in twenty is inconclusive. A clinician finds it correct, and none in twenty passes."""
    before, after = graded("-" + "+" * 19), graded("+" * 20)
    row = {"part": "quiz", "probe": "0/plain/0", "item": "0", "condition": "plain"}
    ruling = Overruling(**row, was="wrong", becomes="correct", by="zoe", name="Zoë", at=AT, reason="It is right.")
    review = Review(of="a1", dossier="", evidence="", measured=before.assessment, overrulings=[ruling], eases=True)
    return replace(before, review=review, assessment=uncorrected(after.assessment))


def test_a_qualified_judges_pass_and_a_clinicians_review_are_sound():
    assert (graded("+" * 20).assessment.verdict, problems(graded("+" * 20))) == ("pass", ())
    assert (reviewed().assessment.verdict, problems(reviewed())) == ("pass", ())


def test_a_review_cannot_be_left_out_of_the_dossier_or_off_page_one():
    assert only(problems(reviewed(), review=None)).endswith("differ in: review.")
    found = verify(sealed(dossier_of(reviewed()), "Verdict: pass As measured: pass"), TRUST)
    assert found.problems == ("Page one does not show the measured verdict, inconclusive.",)


def test_a_review_cannot_flatter_what_was_measured():
    bundle = reviewed()
    flattered = replace(bundle, review=changed(bundle.review, measured=bundle.assessment))
    assert only(problems(flattered)) == "The measured result is not what the observations give: verdict."


def labelled(**changes):
    """A judge found faults in the first ten of forty replies, and people find them in the last twenty."""
    before = graded("-" * 10 + "+" * 30)
    questions = [Question(part="quiz", probe=row.probe, task=TASK.name) for row in before.measurements["quiz"].rows]
    person = {"by": "zoe", "name": "Zoë", "at": AT}
    labels = [Label(question=n, answer="faulty" if n > 20 else "sound", **person) for n in range(1, 41)]
    sample = Sample(seed="", sizes={"quiz.errors": 40}, questions=questions)
    labelling = Labelling(sample=sample, labels=labels, **person)
    found = qualifications(before.plan, before.measurements, labelling)
    labelling = changed(labelling, **{"qualifications": found} | changes)
    review = Review(
        of="a1", dossier="", evidence="", measured=before.assessment, overrulings=[], labelling=labelling, eases=False
    )
    after, rates = (
        as_reviewed(replace(before, review=review)),
        labelled_rates(before.plan, before.measurements, labelling),
    )
    assessment = assess(after.plan, after.measurements, {}, after.checks, after.qualifications, labelled=rates)
    return replace(before, review=review, assessment=uncorrected(assessment)), after.qualifications


def test_labels_that_fail_a_version_and_its_judge_are_sound_and_cannot_qualify_that_judge():
    bundle, qualified = labelled()
    assert (bundle.assessment.verdict, problems(bundle, qualifications=qualified)) == ("fail", ())
    assert not qualified[0].meets(0.8)
    bundle, qualified = labelled(qualifications=(qualification(0.9),))
    assert only(problems(bundle, qualifications=qualified)) == "The judge's qualification is not what the labels give."


def test_figures_across_test_sets_cannot_be_made_up():
    figures = dict.fromkeys(("learning", "potential", "retention"), Estimate(value=1))
    table = AcrossSets(metric="quiz.accuracy", plans=(1, 2), versions=(), previous="1", previous_plan=1, **figures)
    assert "across test sets" in only(problems(PASSED, across_sets=[table]))


def test_sameness_is_as_its_evidence_shows_and_needs_none_if_it_is_not_claimed():
    evidence = Sameness(comparisons=[Comparison(source="theirs", tolerance=0.1, differences=[(0, 20)], proves=True)])
    bundle = bundle_of(plan_of(FLOOR), RIGHT, inputs=check_sameness(evidence))
    checks = [changed(check, evidence=None) for check in bundle.checks]
    assert problems(bundle, checks=checks, sameness=conclude(evidence)) == ()
    assert problems(PASSED, sameness=SamenessResult(outcome="not shown")) == ()


def test_expectations_of_production_data_are_not_owed_before_release():
    expectation = {"type": "expect_column_values_to_not_be_null", "column": "reply"}
    monitoring = {"criteria": [FLOOR | {"metric": "field.accuracy"}], "expectations": [expectation]}
    assert problems(bundle_of(plan_of(FLOOR, monitoring=monitoring), RIGHT)) == ()


def test_with_another_audits_evidence_the_sealer_is_still_named():
    found = verify(sealed(dossier_of(PASSED)), TRUST, pack(FAILED))
    assert (found.problems, len(found.signers)) == ((OTHER_BUNDLE,), 1)
