"""Audits from a team's own packages."""

import io
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skops.io
from cryptography import x509
from sklearn.linear_model import LogisticRegression

import vigil.audits
from compliance.records.bundle import unpack
from compliance.records.change_control.amendments import differences
from compliance.records.change_control.loosening import loosenings
from compliance.verify import verify
from evidence.errors import InputError, ModelError
from flows.audits.base import TabularContext
from flows.audits.plugins.finding import offers
from flows.audits.plugins.proxies import with_proxy
from tests.support.endpoint import Raw, serving
from tests.support.packages import installed, on_path
from tests.support.portal import logged_in
from tests.support.processes import ROOT
from tests.support.world import Interrupted, StopAfter, outcomes, patient, quiz_plan
from vigil.plans.approve import check_plan
from vigil.portal.app import create_app

PAGE = (ROOT / "docs/own-audits.md").read_text()
END, SEEN = "pass  # the end", 'slot.seen("right" if exchange.reply.text == "B" else "wrong", '
UNASKED = "    for slot in exam.slots:\n        yield slot.seen('right')\n        continue"
SECRET = "Jane Roe, born 1961"


def own_plan(url="http://127.0.0.1:9/v1", name="own", **changes):
    """The default address is only ever checked, and never called."""
    return quiz_plan(url, **{"audits": {name: {}}, "criteria": [{"metric": "own.wrong", "at_most": 0.3}]} | changes)


@pytest.fixture
def ward(world):
    """A world whose plan names the audit of ward-checks 1.0, and whose endpoint is always right."""
    with serving(lambda _: "B") as world.endpoint:
        with installed(world.folder):
            world.approve(own_plan(world.endpoint.url))
        yield world


@pytest.fixture
def unnoticed(ward, monkeypatch):
    """Edits pass for the approved code, as does a fault that comes from the data or from a library."""
    code = ward.installation.history("ward").approvals[-1].plan.plugins["own"].package.code
    monkeypatch.setattr("flows.audits.plugins.finding.digest", lambda _: code)


def decided(world, version="1"):
    """As far as the decision, with all that is stored of it as text."""
    with pytest.raises(Interrupted):
        world.audit(world.ward(version, world.endpoint.url), StopAfter("Decide"))
    decision = world.installation.history("ward").decisions[-1]
    data = world.installation.kept(decision.evidence, "the bundle")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = [archive.read(name).decode() for name in archive.namelist()]
    stored = "".join([*files, decision.model_dump_json(), *(alert.body for alert in world.alerts())])
    return decision, unpack(data).measurements["own"], stored


def refusal(world, plan):
    with pytest.raises(InputError) as refused:
        check_plan(world.write("plan.yaml", plan))
    return str(refused.value)


def test_the_example_from_pip_to_a_dossier_that_verifies_without_it(world):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", world.folder / "packages", ROOT / "examples/stability"], check=True)
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"lactate": random.uniform(0, 4, 300).round(3), "insured": random.integers(0, 2, 300)})
    table = rows.assign(sex=["F", "M"] * 150, sepsis=(rows.lactate > 2).astype(int))
    table.to_csv(world.folder / "test.csv", index=False)
    plan = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    plan += "model: sepsis\nintended_use: Flags sepsis.\nframeworks: [eu-ai-act]\n"
    plan += "data: {test: test.csv, label: sepsis, positive: 1, threshold: 0.5, subgroups: [sex]}\n"

    def version(number, weight):
        """It flags where lactate + weight × insured exceeds 2.0005."""
        model = LogisticRegression().fit(rows, table.sepsis)
        model.coef_, model.intercept_ = np.array([[1.0, weight]]), np.array([-2.0005])
        path = world.register("sepsis", number, artifact="model.skops")
        skops.io.dump(model, path.with_name("model.skops"))
        return path

    with on_path(world.folder / "packages"):
        approval = world.approve(plan)
        with pytest.raises(Interrupted):
            world.audit(version("1", 0.0), StopAfter("Decide"))
        unfair = world.audit(version("2", 1.0))
    fair = world.installation.history("sepsis").decisions[0]
    assert (fair.verdict, fair.assessment.metrics["stability.swap_flips"].value) == ("pass", 0)
    assert (unfair.verdict, outcomes(unfair)[1:3]) == ("fail", ["fail", "fail"])
    risk, rounded = (lactate + rows.insured > 2.0005 for lactate in (rows.lactate, rows.lactate.round(1)))
    found = {name: estimate.value for name, estimate in unfair.assessment.metrics.items()}
    assert found["stability.swap_flips"] == pytest.approx(rows.lactate.between(1.0005, 2.0005).mean())
    assert found["stability.rounding_flips"] == pytest.approx((risk != rounded).mean()) != 0

    assert str(approval.plan.plugins["stability"].package) == "vigil-stability 1.0.0"
    assert "is not vigil's own: it comes from the package vigil-stability 1.0.0" in world.pages(unfair)[0]
    trust = x509.load_pem_x509_certificates((world.installation.settings.keys / "ca.pem").read_bytes())
    checked = verify(world.pdf(unfair), trust, world.evidence(unfair))
    cited = {kind for each in checked.dossier.clauses for clause in each.clauses for kind in clause.evidence}
    assert (checked.problems, "performance" in cited, "stability" in cited) == ((), True, False)
    assert "vigil_stability" not in sys.modules


def test_without_its_package_an_audit_is_invalid_and_its_plan_can_still_be_read(world):
    markup = "<img src=x onerror=alert(1)>"
    with serving(lambda _: "B") as endpoint:
        with installed(world.folder, ("Own quiz", markup), ("Wrong answers", f"Wrong {markup}")):
            world.approve(own_plan(endpoint.url))
        with installed(world.folder, package="usurper"):
            decision = world.audit(world.ward("1", endpoint.url))
    assert (decision.verdict, endpoint.requests) == ("invalid", [])
    assert "the audit from ward-checks 1.0 is not installed" in world.pages(decision)[0]
    assert f"{markup} (from ward-checks)" in " ".join(world.pages(decision))
    client = logged_in(create_app(world.installation), "viewer")
    for address in ("/models/ward/plans/1", f"/audits/{decision.audit}"):
        page = client.get(address).text
        assert ("Wrong &lt;img" in page, "ward-checks 1.0" in page, markup in page) == (True, True, False)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        (END, f"raise KeyError({SECRET!r})", "raised KeyError in `run`"),
        (END, "raise SystemExit(0)", "raised SystemExit in `run`"),
        (END, f"import evidence.errors as e; raise e.ModelError({SECRET!r})", "raised ModelError in `run`"),
        ("    names =", f"    int({SECRET!r})\n    names =", "raised ValueError in `prepare`"),
        ("class Settings", f"open({SECRET!r})\nclass Settings", "raised FileNotFoundError in its import"),
        ("questions: int = 20", "asked: int = 20", "raised ValidationError in reading the approved settings"),
        ('failures=("wrong",)', 'failures=("right",)', "no longer defines the metrics that were approved"),
        (END, "yield slot.seen('right')", "did not plan, or one row twice"),
        ("yield slot.seen", f"yield slot.model_copy(update=dict(condition={SECRET!r})).seen", "did not plan"),
        (SEEN, f"slot.seen({SECRET!r}, ", "not one of its `OUTCOMES`"),
        (SEEN, "slot.seen(value=1.0, ", "not one of its `OUTCOMES`"),
        ("transcript=transcript.digest", f"transcript={SECRET!r}", "names a transcript"),
        (END, f"yield {SECRET!r}", "yielded something other"),
        ("in exam.slots:", "in exam.slots[:10]:", "10 of 20 observations are missing"),
        ("    for slot in exam.slots:", UNASKED, "never called the model"),
    ],
)
def test_a_fault_is_never_a_pass_and_its_text_is_not_stored(ward, unnoticed, old, new, why):
    with installed(ward.folder, (old, new)):
        decision, _, stored = decided(ward)
    assert decision.verdict == "invalid"
    assert why in decision.assessment.invalid["own"]
    assert SECRET not in stored


@pytest.mark.parametrize(
    ("silent", "marked", "verdict"), [({3}, (), "invalid"), (range(1, 9), (0,), "invalid"), ({3}, (3,), "pass")]
)
def test_an_audit_that_takes_silence_for_an_answer_is_invalid(world, silent, marked, verdict):
    hopeful = (SEEN, f"slot.missing('none') if exam.slots.index(slot) in {marked} else slot.seen('right', ")
    refusing = serving(lambda request: Raw(400) if patient(request) in silent else "B")
    with refusing as world.endpoint, installed(world.folder, hopeful):
        world.approve(own_plan(world.endpoint.url, max_error_rate=0.05))
        decision, *_ = decided(world)
    assert decision.verdict == verdict
    assert verdict == "pass" or "too few rows as missing" in decision.assessment.invalid["own"]


def test_a_tabular_models_error_is_counted_even_if_the_audit_swallows_it():
    def crash(_):
        raise ModelError("It crashed.")

    context, model = with_proxy(
        TabularContext(target=SimpleNamespace(features=(), calls=0, risks=crash), threshold=0.5)
    )
    with suppress(ModelError):
        context.target.risks(pd.DataFrame({"age": [1, 2, 3]}))
    assert (model.asked, model.unanswered) == (3, 3)


def test_questions_from_another_file_are_other_probes(world):
    probes, reading = set(), ("    names =", "    inputs.file('questions.txt')\n    names =")
    with serving(lambda _: "B") as world.endpoint, installed(world.folder, reading):
        for version in "12":
            world.write("questions.txt", f"edition {version}")
            world.approve(own_plan(world.endpoint.url))
            probes |= {row.probe for row in decided(world, version)[1].rows}
    assert len(probes) == 40


def test_a_packages_data_files_count_as_its_code(world):
    with installed(world.folder):
        module = Path(sys.path[0], "ward_checks.py")
        (package := module.with_suffix("")).mkdir()
        module.rename(package / "__init__.py")
        codes = set()
        for text in ("strict", "lenient"):
            (package / "rubric.txt").write_text(text)
            codes.add(offers()["own"][0].load()[1].code)
            del sys.modules["ward_checks"]
    assert len(codes) == 2


def test_a_score_needs_its_value_and_a_new_package_after_a_fail_is_a_loosening(world):
    scored = ('"proportion"', '"brier"'), ("probe=name", "probe=name, truth=True")
    with serving(lambda _: "B") as world.endpoint:
        with installed(world.folder, *scored, ("transcript=transcript.digest", "value=0.1")):
            world.approve(own_plan(world.endpoint.url))
            assert decided(world)[0].assessment.metrics["own.wrong"].value == pytest.approx(0.81)
        with installed(world.folder, *scored, version="2.0"):
            assert decided(world, "2")[0].verdict == "invalid"
            world.approve(own_plan(world.endpoint.url))
            assert "without the `value`" in decided(world, "3")[0].assessment.invalid["own"]
    history = world.installation.history("ward")
    found = [each.what.split(" went")[0] for each in loosenings(history.approvals, history.decisions)]
    assert found == [f"Plugins: Own: Package: {key}" for key in ("Version", "Code")]


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_code_that_changed_after_approval_judges_nothing_until_it_is_approved(ward, version, capsys):
    chatty = (END, "print('done'); assert context.judge is None")
    with installed(ward.folder, chatty, version=version):
        decision, *_ = decided(ward)
        assert (decision.verdict, ward.endpoint.requests) == ("invalid", [])
        assert "is not the code that was approved" in decision.assessment.invalid["own"]
        ward.approve(own_plan(ward.endpoint.url))
        assert decided(ward, "2")[0].verdict == "pass"
    assert capsys.readouterr().out == ""


def test_another_version_of_the_same_code_is_declared_and_never_paired_with_the_old(ward):
    found = []
    for number, version in enumerate(["1.0", "1.1"]):
        with installed(ward.folder, version=version):
            decision, measurement, stored = decided(ward, str(number))
        assert (decision.verdict, "Patient" in stored) == ("pass", False)
        found.append(measurement)
    assert [each.caveats[1:] for each in found] == [
        (),
        ("The plan was approved with ward-checks 1.0, but version 1.1 was installed.",),
    ]
    assert len({row.probe for each in found for row in each.rows}) == 40

    with installed(ward.folder, version="1.1"):
        ward.approve(own_plan(ward.endpoint.url))
    old, new = ward.installation.history("ward").approvals
    assert [(each.what, each.after) for each in differences(old, new)] == [("plugins.own.package.version", "1.1")]
    assert old.digest != new.digest


def test_a_package_that_no_plan_names_is_never_imported(world):
    broken = ("class Settings", "raise SystemExit\nclass Settings")
    with installed(world.folder, broken), installed(world.folder, broken, package="rival", audit="robustness"):
        (garbled := next(world.folder.glob("*/ward_checks-1.0.dist-info")).with_name("garbled-1.dist-info")).mkdir()
        (garbled / "entry_points.txt").write_text("[vigil.audits]\nno equals sign\n")
        checked = check_plan(world.write("plan.yaml", quiz_plan("http://127.0.0.1:9/v1")))
        assert "Did you mean `own`?" in refusal(world, own_plan(name="owm"))
    assert (list(checked.plan.audits), checked.plan.plugins) == (["robustness"], {})
    assert "`robustness` is vigil's own audit. The one from rival 1.0 is never run." in checked.warnings
    assert "plugins" not in checked.plan.model_dump_json(), "so the digests of earlier plans stand"


@pytest.mark.parametrize(
    ("old", "new", "lack"),
    [
        ("def prepare", "def make", "lacks the function `prepare`"),
        (', extra="forbid"', "", 'lacks `Settings`, as a pydantic model with `extra="forbid"`'),
        ('"chat"', '"text"', "lacks `KIND`"),
        ("class Settings", "NEEDS = ('judge',)\nclass Settings", "lacks `NEEDS`"),
        ("class Settings", "import absent\nclass Settings", "raised ModuleNotFoundError in its import"),
        ("int = 20", "int = 20\n    def model_post_init(self, _): raise SystemExit(0)", "raised SystemExit in reading"),
        ("own.wrong", "robustness.accuracy", "is not named like `own.lower_case`"),
        ('"proportion"', '"sps.score"', "uses an estimator other than proportion, auroc, brier"),
        ('"proportion"', '"auroc"', 'must have `better="higher"`'),
        ('"proportion"', '"brier"', "without the `truth`"),
        ('failures=("wrong",)', 'failures=("Wrong",)', "needs `failures` from among its `OUTCOMES`"),
        ('"proportion"', '"mean", maximum=None', "needs a `minimum` below its `maximum`"),
        ("**words", "maximum=9, **words", "sets `maximum`"),
        ('conditions=("asked",)', 'conditions=("asked", "other")', "plans no slot under a condition"),
        ("probe=name", "probe='one'", "two slots with one `probe`"),
        ("item=name", "item='one'", "differ in `cluster`"),
        ("probe=name", "probe=name, tags={'name': name}", "`tags` are not those that `groups` names"),
    ],
)
def test_a_malformed_audit_is_refused_with_its_package_and_its_lack(world, old, new, lack):
    with installed(world.folder, (old, new)):
        message = refusal(world, own_plan())
    assert "the audit from ward-checks 1.0 " in message
    assert lack in message


@pytest.mark.parametrize(("value", "verdict", "mean"), [(2, "pass", 2), (5, "fail", 5), (6, "invalid", None)])
def test_an_audit_can_be_judged_on_a_plain_mean_within_its_range(world, value, verdict, mean):
    edits = ('"proportion"', '"mean", minimum=1, maximum=5'), (SEEN, f"slot.seen(value={value}, ")
    with serving(lambda _: "B") as world.endpoint, installed(world.folder, *edits):
        world.approve(own_plan(world.endpoint.url, criteria=[{"metric": "own.wrong", "at_most": 3}]))
        decision, _, _ = decided(world)
    assert (decision.verdict, decision.assessment.metrics["own.wrong"].value) == (verdict, mean)


def test_a_name_leads_to_one_audit_and_only_approval_records_it(world):
    with installed(world.folder), installed(world.folder, package="rival"):
        assert "`own` is offered by rival 1.0 and ward-checks 1.0" in refusal(world, own_plan())
    for name in ("field", "signature", "Own-Quiz"):
        with installed(world.folder, audit=name):
            assert "a word of vigil's own or not a plain name" in refusal(world, own_plan(name=name))
    with installed(world.folder):
        recorded = world.approve(own_plan()).plan.model_dump(mode="json")["plugins"]
        assert "approval writes this key" in refusal(world, own_plan(plugins=recorded))


def test_a_tabular_audit_gets_copies_and_may_tag_only_declared_subgroups(world):
    tabular = ('"chat"', '"tabular"'), ("    names =", "    inputs.test.columns.iloc[:, 0] = 0.0\n    names =")
    plan = own_plan(endpoints=[], data={"test": "test.csv", "label": "malignant", "positive": 1, "threshold": 0.5})
    tagged = ("probe=name", "probe=name, tags={'name': name}"), ("Exam(", "Exam(groups=('name',), ")
    with installed(world.folder, *tabular, *tagged):
        assert "not one of the plan's `data.subgroups`" in refusal(world, plan)
    with installed(world.folder, *tabular):
        checked = check_plan(world.write("plan.yaml", plan))
    assert checked.test.columns.iloc[:, 0].min() > 0


def test_the_public_names_are_those_that_the_manual_promises():
    promised = re.findall(r"(?m)^\| `(\w+)`", PAGE.partition("## What `vigil.audits` exports")[2].partition("\n## ")[0])
    assert sorted(promised) == sorted(vigil.audits.__all__) == [
        *("ChatContext", "Exam", "InputError", "Inputs", "Message", "Metric"),
        *("Observation", "Slot", "Table", "TabularContext", "Transcript"),
    ]  # fmt: skip
