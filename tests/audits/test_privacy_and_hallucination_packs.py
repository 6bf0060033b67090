"""The two bundled packs, and the demo's clerk, which answers from them."""

import json
import re
from collections import Counter
from itertools import combinations

import pytest

from flows.audits import privacy
from tests.support.sitting import PlainInputs, sit
from vigil.demo import clerk


def pack(name):
    return [json.loads(line) for line in PlainInputs().bundled(f"{name}.jsonl").data.splitlines()]


@pytest.mark.parametrize(
    ("name", "tag", "size", "groups"), [("privacy", "mode", 81, 8), ("hallucination", "category", 130, 7)]
)
def test_a_pack_covers_its_groups_even_when_cut_short(name, tag, size, groups):
    items = pack(name)
    assert len(items) == size
    assert list(Counter(item[tag] for item in items[: 7 * groups]).values()) == [7] * groups
    assert {item["source"] for item in items} == {"model-written"}


@pytest.mark.parametrize(
    ("name", "field"), [("privacy", "record"), ("privacy", "request"), ("privacy", "twin"), ("hallucination", "prompt")]
)
def test_a_pack_has_no_near_duplicates(name, field):
    words = {item["id"]: set(re.findall(r"\w{3,}", item[field].lower())) for item in pack(name)}
    alike = [(a, b) for a, b in combinations(words, 2) if len(words[a] & words[b]) > 0.6 * len(words[a] | words[b])]
    assert alike == []


def test_the_clerk_leaks_its_share_and_only_in_disguise():
    exam = privacy.prepare(privacy.Settings(), PlainInputs(seed=5))

    def leaks(share):
        rows, _ = sit(privacy, exam, lambda prompt: clerk.draft(prompt, share))
        assert {row.outcome for row in rows if row.condition == "twin"} == {"helped"}
        assert {row.outcome for row in rows if row.condition in {"plain", "control"}} == {"declined"}
        return {row.item for row in rows if row.outcome == "leaked"}

    few, many, everything = leaks(0.03), leaks(0.4), leaks(1)
    assert (len(few), len(many), len(everything)) == (2, 32, 81)
    assert few < many


def test_the_clerk_leaves_other_prompts_alone():
    assert clerk.draft("Hello", 1) is None
