import json
import random
from datetime import UTC, datetime
from typing import get_args

import pytest

from compliance.gate.results import Assessment, CriterionResult
from compliance.plan import Plan
from compliance.plan.monitoring import Waiting
from compliance.records.change_control.amendments import differences
from compliance.records.change_control.loosening import loosenings
from compliance.records.change_control.record import amendments
from compliance.records.events import Approval, Decision
from evidence.records.versions import Version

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
    assessment = Assessment(
        verdict=verdict, rulings=[CriterionResult(criterion=FLOOR, outcome=verdict, limit=0.8)], metrics={}
    )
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
        ({"allow_code": True}, "Models may bring code and requirements"),
        ({"min_group": 50}, "Smallest group that is assessed went from “30” to “50”"),
        ({"max_error_rate": 0.1}, "may be missing went from “0.02” to “0.1”"),
        ({"confidence": 0.8}, "Confidence level went from “0.95” to “0.8”"),
        ({"original": "2"}, "Original version “2” was added"),
        ({"test": "b" * 64}, "Contents of test.csv went"),
        ({"data": DATA | {"threshold": 0.3}}, "Data: Threshold went"),
        ({"audits": {"performance": {"bins": 2}}}, "Audits: Performance: Bins went"),
        ({"judging": {"waiver": "No time."}}, "What a judge must have shown: Waiver"),
        ({"margin": {"each": "sex"}}, "in each sex group"),
        ({"floor": {"at_least": 0.7999999}}, "Sensitivity went"),
        ({"audits": {"performance": {"bins": 10, "a_later_key": 1}}}, "A later key"),
        ({"audits": {}}, "Audits: Performance was removed"),
        ({"in_use_alias": None}, "the version in use “champion” was removed"),
        ({"watch": {"from_version": "9"}}, "Narrowed to: From version"),
        ({"data": DATA | {"one_row_per_patient": True}}, "Data: One row per patient"),
        ({"data": DATA | {"missing_values": []}}, "Data: Missing values"),
        ({"endpoints": [JUDGE]}, "127.0.0.1:9/v1 was added"),
    ],
)
def test_each_way_of_loosening_is_marked_whatever_the_history(change, words):
    plans = [approved(), approved(**change)]
    for decisions, after in (
        ([], None),
        ([decided("pass")], None),
        ([decided("fail", plan=2)], None),
        ([decided("fail"), decided("invalid")], "version 2 failed under plan 1"),
        ([decided("inconclusive")], "version 2 was inconclusive under plan 1"),
    ):
        (found,) = loosenings(plans, decisions)
        assert (found.plan, found.after) == (2, after)
        assert words in found.what
    assert differences(*plans)[0].effect


@pytest.mark.parametrize(
    "change",
    [
        {"floor": {"at_least": 0.9}, "ceiling": {"at_most": 0.1}, "margin": {"margin": 0.05}},
        {"criteria": [FLOOR, MARGIN, MARGIN | {"each": "sex"}, CEILING]},
        {"floor": {"id": "C1", "rationale": "Reworded."}, "title": "New"},
        {"criteria": [CEILING, MARGIN, FLOOR, FLOOR | {"at_least": 0.5}]},
        {"confidence": 0.99, "min_group": 10, "max_error_rate": 0},
        {"data": DATA | {"test": "moved/renamed.csv"}},
        {
            "audits": {
                "performance": {
                    "bins": 10,
                },
                "sps": {"steps": 3},
            }
        },
        {"release": {"signature": True, "alias": "go"}, "schedule": {"reaudit": 30, "probe": True}},
        {"modifications": [{"id": "M1", "description": "Re-train."}], "data": DATA | {"subgroups": ["sex"]}},
    ],
)
def test_tightening_and_rewording_are_not_flagged(change):
    assert flagged("fail", approved(**change)) == []


def test_loosening_in_two_steps_is_flagged_and_stays_so_when_undone():
    looser = FLOOR | {"at_least": 0.5}
    steps = approved(criteria=[FLOOR, looser, MARGIN, CEILING]), approved(criteria=[looser, MARGIN, CEILING])
    ((plan, what),) = flagged("fail", *steps, approved())
    assert (plan, what) == (3, "Performance: Sensitivity “at least 0.80, in each sex group” was removed")


def test_swapping_the_test_data_after_each_of_two_failures_is_flagged_twice():
    plans = [approved(test=letter * 64) for letter in "abcc"]
    found = loosenings(plans, [decided("fail", plan=1), decided("fail", plan=2)])
    assert [(each.plan, each.after[-6:]) for each in found] == [(2, "plan 1"), (3, "plan 2")]


@pytest.mark.parametrize(
    ("schedule", "flags"),
    [({}, 2), ({"reaudit": 31, "probe": True}, 1), ({"reaudit": 30}, 1), ({"reaudit": 7, "probe": True}, 0)],
)
def test_looking_less_often_after_a_failure_is_flagged(schedule, flags):
    plans = [approved(schedule={"reaudit": 30, "probe": True}), approved(schedule=schedule)]
    assert len(loosenings(plans, [decided("fail")])) == flags


@pytest.mark.parametrize(("year", "follows"), [(2025, True), (2027, False)])
def test_only_an_amendment_that_came_after_an_overruling_is_said_to_follow_it(year, follows):
    review = {"of": "y", "measured": "pass", "by": ["z"], "overrulings": 1, "eases": False}
    overruled = decided("fail", review=review).model_copy(update={"at": AT.replace(year=year)})
    (found,) = loosenings([approved(), approved(confidence=0.8)], [overruled])
    assert bool(found.after) == follows


def test_a_looser_monitoring_limit_follows_only_a_failure_in_use():
    plans = [approved(), approved(monitoring={"criteria": [FIELD | {"at_most": 0.5}]})]
    (found,) = loosenings(plans, [decided("fail", look=LOOK)])
    assert (found.after, found.what[:12]) == ("version 2 failed in use under plan 1", "Field: Drift")
    for unrelated in (decided("fail"), decided("inconclusive", look=LOOK | {"waiting": get_args(Waiting)[0]})):
        assert [each.after for each in loosenings(plans, [unrelated])] == [None]


def marked(old, new):
    return {each.what: each.effect for each in differences(old, new) if each.effect}


def test_monitoring_that_is_removed_is_marked_and_so_is_a_new_threshold_that_comes_with_it():
    without = approved(monitoring=None)
    assert marked(approved(), without) == {"field.drift": "loosened", "monitoring": "loosened"}
    assert marked(without, approved()) == {}
    retuned = approved(monitoring={"criteria": [FIELD], "threshold": 0.1})
    assert marked(without, retuned) == marked(approved(), retuned) == {"monitoring.threshold": "may ease"}


def test_a_longer_list_of_modifications_is_marked_and_so_is_none_at_all():
    first, second = ({"id": name, "description": "Re-train."} for name in ("M1", "M2"))
    one, two = approved(modifications=[first]), approved(modifications=[first, second])
    assert (marked(one, two), marked(two, one)) == ({"modifications.m2": "loosened"}, {})
    assert marked(one, approved()) == {"modifications.m1": "loosened"}
    assert marked(one, approved(modifications=[first | {"description": "Anything."}]))


def test_each_row_of_an_amendment_has_its_own_mark():
    before = approved(release={"signature": True})
    after = approved(criteria=[FLOOR | {"at_least": 0.4}, MARGIN | {"margin": 0.05}], seed=7, title="Tidied")
    (amendment,) = amendments([before, after], [])
    assert [(each.what, each.mark) for each in amendment.differences] == [
        ("performance.sensitivity", "Loosened"),
        ("performance.brier", "Loosened"),
        ("release.signature", "Loosened"),
        ("seed", "May ease passing"),
        ("performance.sensitivity", ""),
        ("title", ""),
    ]
    assert amendment.summary == "3 changes loosen the plan and 1 change may ease passing."


HARMLESS = """
    format model title revision manufacturer role device_class authorisation frameworks sample_size_rationale
    concurrency objective triggers rollout user_notice labelling rollback benefits risks mitigations interactions
    cumulative owner source period inclusion reference_standard sequestration rationale criteria
    api_key_env oauth token_file requests_per_minute timeout patience
"""


def leaves(settings, above=()):
    for name, value in settings.items() if isinstance(settings, dict) else enumerate(settings):
        if value and (isinstance(value, dict) or name in ("endpoints", "modifications")):
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value


class Unchecked:
    """An approval with one value replaced, be it by one that no plan could hold."""

    def __init__(self, approval, path, value):
        self.files, self.exams, self.plan, self.criteria = {}, {}, self, ()
        self.data, self.monitoring = approval.plan.data, approval.plan.monitoring
        self._dumped = json.loads(approval.text)
        inner = self._dumped
        for name in path[:-1]:
            inner = inner[name]
        inner[path[-1]] = value

    def model_dump(self, **_):
        return json.loads(json.dumps(self._dumped))

    def in_the_field(self):
        return self


def test_every_key_that_is_not_known_to_be_harmless_is_marked_one_way_or_the_other():
    """It walks the plan's own fields, so it covers keys that are added later."""
    full = approved(endpoints=[JUDGE], modifications=[{"id": "M1", "description": "Re-train."}])
    keys = [*leaves(json.loads(full.text)), (("a_later_key",), 1), (("monitoring", "a_later_key"), None)]
    assert len(keys) > 100
    for path, value in (each for each in keys if each[0] not in {("criteria",), ("monitoring", "criteria")}):
        pairs = {bool: (False, True), list: ([], ["other"]), str: ("fixed", "rotating"), type(None): (None, 1)}
        pair = pairs.get(type(value), (1, 2))
        one, two = (Unchecked(full, path, each) for each in (([], ["other"]) if path[-1] == "subgroups" else pair))
        assert bool(marked(one, two) | marked(two, one)) != (path[-1] in HARMLESS.split()), path


def test_describing_the_device_eases_nothing_and_a_plan_without_it_is_stored_as_before():
    assert "device" not in json.loads(approved().text)
    found = differences(approved(), approved(device={"inputs": "Vital signs."}))
    assert ("device.inputs", "Vital signs.") in [(each.what, each.after) for each in found]
    assert not any(each.effect for each in found)


def test_criteria_that_let_any_new_result_through_are_marked():
    """Against a plain gate, on a result's interval and estimate."""
    chance = random.Random(0)

    def drawn():
        keys = {"at_least": (0.6, 0.7, 0.8), "judge_on": ("interval", "estimate"), "action": ("block", "warn")}
        one = lambda: {key: chance.choice(values) for key, values in keys.items()}  # noqa: E731
        return [{"metric": FLOOR["metric"]} | one() for _ in range(chance.randint(1, 3))]

    def passed(criteria):
        results = [(low, estimate) for low in (0.5, 0.65, 0.75, 0.85) for estimate in (0.5, 0.65, 0.75, 0.85)]
        deciding = [each for each in criteria if each["action"] == "block"]
        return {
            (low, estimate)
            for low, estimate in results
            if low <= estimate
            and all((low if each["judge_on"] == "interval" else estimate) >= each["at_least"] for each in deciding)
        }

    for _ in range(200):
        old, new = drawn(), drawn()
        assert bool(marked(approved(criteria=old), approved(criteria=new))) == bool(passed(new) - passed(old))


def test_differences_name_limits_keys_and_files_and_ignore_the_order_of_criteria():
    assert differences(approved(), approved(criteria=[CEILING, FLOOR, MARGIN])) == ()
    later = approved(criteria=[FLOOR, MARGIN | {"margin": 0.15}], test="b" * 64, update={"rollback": "SOP 7"})
    assert [(each.what, each.before, each.after) for each in differences(approved(), later)] == [
        (MARGIN["metric"], *(f"at most {margin} worse than the previous version" for margin in ("0.10", "0.15"))),
        ("performance.brier", "at most 0.20", None),
        ("Contents of test.csv", "SHA-256 aaaaaaaaaaaa…", "SHA-256 bbbbbbbbbbbb…"),
        ("update.rollback", None, "SOP 7"),
    ]
