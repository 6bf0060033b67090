"""Sound plans and version files, spoilt. Each is refused in words, or else can be stored and read back."""

from contextlib import suppress

import pytest
import yaml
from hypothesis import strategies as st

from compliance.plan import Plan
from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Source
from flows.audits.catalogue import CATALOGUE
from registry.sources.versions.version_file import read_version_file
from tests.support import field
from tests.support.garbling import fuzzed, garbled, spliced
from tests.support.world import BIOPSY_PLAN, TEST, TRAIN, quiz, quiz_plan
from vigil.plans.approve import check_plan

URL = "http://127.0.0.1:9/v1"
COMMON = {
    "confidence": 0.95,
    "max_error_rate": 0.02,
    "min_group": 30,
    "seed": 1,
    "original": "1.10",
    "watch": {"from_version": "2", "tag": {"stage": "ready"}},
    "release": {"signature": True, "alias": "cleared"},
}
PLANS = [
    BIOPSY_PLAN | COMMON | {"data": BIOPSY_PLAN["data"] | {"threshold_range": [0.2, 0.8], "missing_values": ["?"]}},
    quiz_plan(URL, budget={"calls": 900}, agents={"judge": {"url": URL, "name": "j"}}, concurrency=2, **COMMON),
    field.plan({"metric": "field.sensitivity", "at_least": 0.5, "each": "site"}, window=30, retention=730),
]
VERSION = {"model": "m", "version": "1.10", "threshold": 0.4, "train": "train.csv", "components": {"index": "2"}}
KINDS = [{"artifact": "test.csv"}, {"predictions": {"file": "test.csv", "id": "n"}}, {"endpoint": {"url": URL}}]
PIECES = st.sampled_from(
    [
        *":-?[]{},#|>'\"\\%@`\t\n\r \0\x85\u2028\u00a0\ufeff“",
        ": ",
        "\n  ",
        "&a ",
        "*a",
        "<<: ",
        "!!",
        "!x ",
        "!%ff",
        "---\n",
    ]
) | st.sampled_from(['"\\ud83d"', '"\\ud83d": 1\n', '"\\U99999999"', "%YAML 1.1\n", "|9", "[]: 1\n"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    TRAIN.iloc[:, -3:].to_csv(folder / "train.csv", index=False)
    TEST.iloc[:, -3:].to_csv(folder / "test.csv", index=False)
    (folder / "quiz.jsonl").write_text(quiz(range(50)))
    return folder


def in_full(plan):
    """With every default written out, so that each key can be spoilt."""
    audits = {name: CATALOGUE[name].Settings(**given).model_dump(mode="json") for name, given in plan["audits"].items()}
    return Plan.model_validate(plan).model_dump(mode="json") | {"audits": audits}


def stored_alike(plan):
    return Plan.model_validate_json(plan.model_dump_json()).model_dump_json() == plan.model_dump_json()


def written(folder, content):
    (folder / "file.yaml").write_text(yaml.safe_dump(content))
    return folder / "file.yaml"


@pytest.mark.parametrize("plan", PLANS)
def test_the_plans_are_sound_before_they_are_spoilt(folder, plan):
    assert check_plan(written(folder, plan)).plan.model == plan["model"]


def test_half_a_character_in_a_key_is_refused():
    with pytest.raises(InputError, match="line 1: a backslash starts an escape that is no character"):
        parse_yaml(Source("plan", b'"\\ud83d": 1'))


@fuzzed(100, 4000, data=st.data(), text=st.sampled_from([yaml.safe_dump(each) for each in PLANS]))
def test_spoilt_yaml_is_refused_in_words_that_can_be_printed(data, text):
    try:
        plan = parse_yaml(Source("plan", spliced(data.draw, text, PIECES).encode())).read(Plan)
    except InputError as error:
        refusal = str(error).encode()
    else:
        assert stored_alike(plan)
        return
    assert refusal.startswith(b"plan")


@fuzzed(30, 1500, data=st.data(), plan=st.sampled_from([*PLANS, *map(in_full, PLANS[:2])]))
def test_a_spoilt_plan_is_refused_or_has_something_to_decide_on(folder, data, plan):
    with suppress(InputError):
        checked = check_plan(written(folder, garbled(data.draw, plan))).plan
        assert stored_alike(checked)
        assert checked.criteria or checked.monitoring.criteria


@fuzzed(60, 1500, data=st.data(), kind=st.sampled_from(KINDS))
def test_a_spoilt_version_is_refused_or_is_one_thing(folder, data, kind):
    with suppress(InputError):
        version = read_version_file(written(folder, garbled(data.draw, VERSION | kind))).version
        assert [version.artifact, version.endpoint, version.predictions].count(None) == 2
        assert version.fingerprint
