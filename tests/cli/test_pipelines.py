"""`--junit` and `--markdown`, read back by other people's parsers."""

import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

from evidence.stores.database import now
from tests.support import field
from tests.support.endpoint import Raw, serving
from tests.support.portal import person
from tests.support.result_files import GITHUB, lines, states
from tests.support.world import Interrupted, StopAfter, patient, quiz_plan
from vigil.cli.result_formats import PipelineResult, ReportedCheck, junit, markdown

FILES = ("--junit", "out/junit.xml", "--markdown", "out/summary.md")
ACCURACY = {"metric": "robustness.accuracy"}


def agreed(result):
    """The exit code and the cases, once both files are seen to agree with the code."""
    found, summary = states(), lines(Path("out/summary.md").read_text())
    assert (result.code == 0) == (set(found) <= {"passed", "skipped"}) == summary[1].startswith("Result: pass.")
    return result.code, found


def decided(world, path):
    """No dossier is drawn: `status` needs none but for a pass."""
    with pytest.raises(Interrupted):
        world.audit(path, StopAfter("Decide"))


def test_each_ending_has_its_cases_and_agrees_with_the_exit_code(world, vigil):
    criteria = [
        ACCURACY | {"at_least": 0.6},
        ACCURACY | {"at_least": 0.96, "action": "warn"},
        ACCURACY | {"no_worse_than": "previous", "margin": 0.5},
    ]
    listed = [{"id": "M1", "description": "A new prompt."}]
    with serving(lambda request: "AB"[patient(request) < 90]) as endpoint:
        plan = quiz_plan(endpoint.url, criteria=criteria, modifications=listed, release={"signature": True})
        world.approve(plan)
        first, green = world.ward("1", endpoint.url), (0, ["passed", "passed", "skipped", "skipped"])
        assert agreed(vigil("plan", "try", "plan.yaml", first, *FILES)) == green
        assert lines(Path("out/summary.md").read_text())[:2] == [
            "vigil: trial of ward version 1",
            "Result: pass. A trial decides nothing.",
        ]
        assert agreed(vigil("audit", first, "--json", *FILES)) == green
        assert lines(Path("out/summary.md").read_text())[5:8] == [
            *("1. robustness.accuracy at least 0.60", "0.900 (0.826 to 0.945)", "pass")
        ]
        person(world.installation, "officer")
        assert agreed(vigil("status", "ward", "1", *FILES)) == (2, ["error"]), "it passed, and is not cleared"

        for version, right, modification, expected in (
            ("2", 90, None, (4, ["failure", "passed", "skipped", "passed", "failure"])),
            ("3", 60, "M1", (4, ["failure", "failure", "skipped", "passed"])),
            ("4", 10, "M1", (3, ["failure", "failure", "skipped", "failure"])),
            ("5", None, "M1", (5, ["error", "error", "skipped", "error", "error"])),
        ):
            endpoint.script = lambda request, right=right: Raw(401) if right is None else "AB"[patient(request) < right]
            decided(world, world.ward(version, endpoint.url, modification=modification))
            assert agreed(vigil("status", "ward", version, *FILES)) == expected


def test_a_field_audit_gives_its_window_and_no_small_count(world, vigil):
    ppv = {"metric": "field.ppv", "at_least": 0.5, "each": "sex"}
    world.approve(field.plan(ppv, scores="flag", reference=None, features=None, subgroups=["sex"]) | {"min_group": 5})
    rows = {"id": range(407), "time": str(now().date()), "flag": "yes", "sex": ["F"] * 400 + ["X"] * 7}
    pd.DataFrame(rows | {"sepsis": [1] * 400 + [0] * 7}).to_csv("rows.csv", index=False)
    assert vigil("ingest", "sepsis", "1", "rows.csv").code == 0
    assert agreed(vigil("monitor", "sepsis", "1", *FILES)) == (3, ["failure", "failure"])
    summary = lines(Path("out/summary.md").read_text())
    assert summary[6] == "unnamed group 1: withheld, as it rests on too few patients"
    assert any(line.startswith("Production data from") for line in summary)


def test_no_earlier_pass_outlives_a_run_that_gave_no_verdict(world, vigil, monkeypatch):
    def after_a_pass(*arguments):
        passed = PipelineResult("ward version 1", ReportedCheck("Verdict", "passed", "pass", ""))
        world.write("out/junit.xml", junit(passed))
        world.write("out/summary.md", markdown(passed))
        return vigil(*arguments)

    def crash():
        assert states() == ["error"], "as a kill would leave it"
        raise KeyError("Jane Roe")

    for arguments in (["audit", "absent.yaml"], ["audit"], ["status", "--no-such"], ["monitor", "a", "1", "--until=x"]):
        assert agreed(after_a_pass(*arguments, *FILES)) == (2, ["error"])
    assert after_a_pass("status", "a", "1", "--junit", "out", "--markdown=out/summary.md").code == 2
    assert "no verdict" in Path("out/summary.md").read_text()
    monkeypatch.setattr("vigil.cli.versions.open_installation", crash)
    assert agreed(after_a_pass("status", "ward", "1", *FILES)) == (1, ["error"])
    assert lines(Path("out/summary.md").read_text())[1] == "Result: no verdict. vigil crashed with KeyError."


def test_a_path_that_cannot_take_the_result_is_refused_before_any_call(world, vigil):
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        version = world.ward("1", endpoint.url)
        written = version.read_text()
        for options in (["--junit", "quiz.jsonl/x"], ["--markdown", version], ["--junit", "x", "--markdown", "x"]):
            result = vigil("audit", version, *options)
            assert (result.code, "cannot be written" in result.err) == (2, True)
        assert vigil("audit", "--junit", version).code == 2
    assert (endpoint.requests, version.read_text()) == ([], written)


MARKUP = [
    "|",
    "\\",
    "`",
    "``",
    " ",
    "\n",
    "*",
    "_",
    "~~",
    "<b>",
    "]]>",
    "&amp;",
    "[a](b)",
    "@",
    "#",
    "1",
    "a",
    ".",
    ":",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(MARKUP) | st.characters(), max_size=12).map("".join))
@example("@octocat #12 GH-7 www.example.org https://example.org a@example.org :tada: $x$ ![a](b) <!-- \x00\x1b\ud800")
def test_any_name_stays_text(name):
    name = f"x {name}"
    shown = " ".join("".join(each if each.isprintable() else " " for each in name).split())
    result = PipelineResult(
        name,
        ReportedCheck("Verdict", "failure", "fail", name),
        (ReportedCheck(name, "failure", "fail", name),),
        (name,),
    )
    (suite,) = JUnitXml.fromstring(junit(result).encode())
    assert [(case.name, case.result[0].message) for case in suite][1] == (shown, f"fail: {shown}")

    text = markdown(result)
    table = ["Check", "Found", "Outcome", shown, shown, "fail"]
    assert lines(text) == [f"vigil: {shown}", f"Result: fail. {shown}", *table, shown]
    spans = [child for token in GITHUB.parse(text) for child in token.children or ()]
    assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    # GitHub makes these of any text outside code.
    assert not any(re.search(r"[@#$]|:\w+:|GH-\d", span.content) for span in spans if span.type == "text")
