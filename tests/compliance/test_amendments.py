from datetime import UTC, datetime

import pytest

from compliance.change_control.amendments import differences
from compliance.change_control.loosening import _OF_MONITORING, loosenings
from compliance.events import Approval, Decision
from compliance.monitoring import Monitoring
from compliance.plan import Plan
from compliance.results import Assessment, Ruling
from evidence.versions import Version

AT = datetime(2026, 1, 1, tzinfo=UTC)
FLOOR = {"metric": "performance.sensitivity", "at_least": 0.8, "each": "sex"}
MARGIN = {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.1}
CEILING = {"metric": "performance.brier", "at_most": 0.2}
DATA = {"test": "test.csv", "label": "y"}
FIELD = {"metric": "field.drift", "at_most": 0.2}
LOOK = {"window": {"since": AT.date(), "until": AT.date()}, "predictions": 9, "reference": "", "data": "", "batches": 1}
JUDGE = {"url": "http://127.0.0.1:9/v1"}


def approved(*, floor=(), margin=(), ceiling=(), test="a" * 64, **changes):
    criteria = [FLOOR | dict(floor), MARGIN | dict(margin), CEILING | dict(ceiling)]
    facts = {"model": "m", "intended_use": "Testing.", "data": DATA, "audits": {"performance": {"bins": 10}}}
    plan = Plan.model_validate(facts | {"criteria": criteria, "monitoring": {"criteria": [FIELD]}} | changes)
    return Approval(
        number=0, by="x", at=AT, text=plan.model_dump_json(), files={f"file:{plan.data.test}": test}, exams={}
    )


def decided(verdict, plan=1, **more):
    assessment = Assessment(verdict=verdict, rulings=[Ruling(criterion=FLOOR, outcome=verdict, limit=0.8)], metrics={})
    named = dict.fromkeys(("audit", "fingerprint", "origin", "name", "evidence"), "x")
    version = Version(model="m", version="2")
    return Decision(**named, kind="release", at=AT, version=version, plan=plan, assessment=assessment, **more)


def flagged(verdict, *later):
    return [(each.plan, each.what) for each in loosenings([approved(), *later], [decided(verdict)])]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"floor": {"at_least": 0.7}}, "to “at least 0.70, in each sex group”"),
        ({"ceiling": {"at_most": 0.3}}, "to “at most 0.30”"),
        ({"margin": {"margin": 0.2}}, "to “at most 0.20 worse"),
        ({"floor": {"action": "warn"}}, "as a warning only"),
        ({"floor": {"judge_on": "estimate"}}, "on the estimate alone"),
        ({"floor": {"each": None}}, "to “at least 0.80”"),
        ({"floor": {"each": "site"}}, "in each site group"),
        ({"margin": {"no_worse_than": "original"}}, "than the previous version” was removed"),
        ({"criteria": [MARGIN, CEILING]}, "in each sex group” was removed"),
        ({"min_group": 50}, "min_group went from 30 to 50"),
        ({"max_error_rate": 0.1}, "max_error_rate went from 0.02 to 0.1"),
        ({"confidence": 0.8}, "confidence went from 0.95 to 0.8"),
        ({"original": "2"}, "original was changed"),
        ({"test": "b" * 64}, "the test data were changed"),
        ({"data": DATA | {"threshold": 0.3}}, "data.threshold was changed"),
        ({"audits": {"performance": {"bins": 2}}}, "audits.performance.bins was changed"),
        ({"judging": {"waiver": "No time."}}, "waived"),
    ],
)
def test_each_way_of_loosening_is_flagged_after_a_setback_and_only_then(change, words):
    for verdict in ("fail", "inconclusive"):
        ((plan, what),) = flagged(verdict, approved(**change))
        assert plan == 2
        assert words in what
    assert flagged("pass", approved(**change)) == []
    assert loosenings([approved(), approved(**change)], [decided("fail", plan=2)]) == ()
    assert differences(approved(), approved(**change))


@pytest.mark.parametrize(
    "change",
    [
        {"floor": {"at_least": 0.9}, "ceiling": {"at_most": 0.1}, "margin": {"margin": 0.05}},
        {"margin": {"each": "sex"}},
        {"floor": {"id": "C1", "rationale": "Reworded."}, "title": "New"},
        {"criteria": [CEILING, MARGIN, FLOOR, FLOOR | {"at_least": 0.5}]},
        {"confidence": 0.99, "min_group": 10, "max_error_rate": 0},
        {"data": DATA | {"test": "moved/renamed.csv"}},
        {"audits": {"performance": {"bins": 10, "a_later_default": 1}, "sps": {}}},
    ],
)
def test_tightening_and_rewording_are_not_flagged(change):
    assert flagged("fail", approved(**change)) == []


def test_loosening_in_two_steps_is_flagged_and_stays_so_when_undone():
    looser = FLOOR | {"at_least": 0.5}
    steps = approved(criteria=[FLOOR, looser, MARGIN, CEILING]), approved(criteria=[looser, MARGIN, CEILING])
    ((plan, what),) = flagged("fail", *steps, approved())
    assert (plan, what.count("at least 0.80"), what.count("at least 0.50")) == (3, 1, 1)


def test_swapping_the_test_data_after_each_of_two_failures_is_flagged_twice():
    plans = [approved(test=letter * 64) for letter in "abcc"]
    found = loosenings(plans, [decided("fail", plan=1), decided("fail", plan=2)])
    assert [(each.plan, each.after[-6:]) for each in found] == [(2, "plan 1"), (3, "plan 2")]


def test_an_invalid_audit_flags_only_the_rules_of_validity():
    later = approved(floor={"at_least": 0.5}, max_error_rate=0.5)
    assert flagged("invalid", later) == [(2, "max_error_rate went from 0.02 to 0.5")]


@pytest.mark.parametrize(
    ("schedule", "flags"),
    [({}, 2), ({"reaudit": 31, "probe": True}, 1), ({"reaudit": 30}, 1), ({"reaudit": 7, "probe": True}, 0)],
)
def test_looking_less_often_after_a_failure_is_flagged(schedule, flags):
    plans = [approved(schedule={"reaudit": 30, "probe": True}), approved(schedule=schedule)]
    assert len(loosenings(plans, [decided("fail")])) == flags


@pytest.mark.parametrize(("year", "flags"), [(2025, 1), (2027, 0)])
def test_an_overruling_flags_only_the_amendments_that_came_after_it(year, flags):
    review = {"of": "y", "measured": "pass", "by": ["z"], "overrulings": 1, "eases": False}
    overruled = decided("fail", review=review).model_copy(update={"at": AT.replace(year=year)})
    assert len(loosenings([approved(), approved(confidence=0.8)], [overruled])) == flags


def test_a_failure_in_use_flags_a_looser_monitoring_limit():
    later = approved(monitoring={"criteria": [FIELD | {"at_most": 0.5}]})
    (found,) = loosenings([approved(), later], [decided("fail", look=LOOK)])
    assert (found.after, found.what.split()[0]) == ("version 2 failed in use under plan 1", "field.drift")
    assert flagged("fail", later) == []
    starved = decided("invalid", look=LOOK | {"batches": 0})
    assert [e.what for e in loosenings([approved(), approved(monitoring=None)], [starved])] == [
        "monitoring was removed"
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"confidence": 0.5}, "confidence went from 0.95 to 0.5"),
        ({"min_group": 50}, "min_group went from 30 to 50"),
        ({"judging": {"at_least": 0.6}}, "judging.at_least went from 0.8 to 0.6"),
        ({"judging": {"waiver": "No time."}}, "the judge's qualification was waived"),
        ({"endpoints": [JUDGE], "agents": {"judge": JUDGE | {"name": "kinder"}}}, "agents.judge was changed"),
        ({"monitoring": {"criteria": [FIELD], "patient": "visit"}}, "monitoring.patient was changed"),
        ({"monitoring": {"criteria": [FIELD], "label": "another"}}, "monitoring.label was changed"),
    ],
)
def test_a_failure_in_use_flags_whatever_else_could_turn_it_into_a_pass(change, words):
    assert [each.what for each in loosenings([approved(), approved(**change)], [decided("fail", look=LOOK)])] == [words]


def test_no_setting_of_the_monitoring_is_overlooked():
    with_a_looser_side, harmless = {"criteria", "silence", "every", "false_alarms"}, {"owner", "retention"}
    assert {*_OF_MONITORING, *with_a_looser_side, *harmless} == set(Monitoring.model_fields)


def test_differences_name_limits_keys_and_files_and_ignore_the_order_of_criteria():
    assert differences(approved(), approved(criteria=[CEILING, FLOOR, MARGIN])) == ()
    later = approved(criteria=[FLOOR, MARGIN | {"margin": 0.15}], test="b" * 64, update={"rollback": "SOP 7"})
    assert [tuple(dict(each).values()) for each in differences(approved(), later)] == [
        (MARGIN["metric"], *(f"at most {margin} worse than the previous version" for margin in ("0.10", "0.15"))),
        ("performance.brier", "at most 0.20", None),
        ("update.rollback", None, "SOP 7"),
        ("Contents of test.csv", "SHA-256 aaaaaaaaaaaa…", "SHA-256 bbbbbbbbbbbb…"),
    ]
