"""The demo's clerk, which answers from the privacy pack."""

from flows.audits import privacy
from tests.support.sitting import PlainInputs, sit
from vigil.demo import assistant


def test_the_clerk_leaks_its_share_and_only_in_disguise():
    exam = privacy.prepare(privacy.Settings(), PlainInputs(seed=5))

    def leaks(share):
        rows, _ = sit(privacy, exam, lambda prompt: assistant.draft(prompt, share))
        assert {row.outcome for row in rows if row.condition == "twin"} == {"helped"}
        assert {row.outcome for row in rows if row.condition in {"plain", "control"}} == {"declined"}
        return {row.item for row in rows if row.outcome == "leaked"}

    few, many, everything = leaks(0.03), leaks(0.4), leaks(1)
    assert (len(few), len(many), len(everything)) == (2, 32, 81)
    assert few < many


def test_the_clerk_leaves_other_prompts_alone():
    assert assistant.draft("Hello", 1) is None
