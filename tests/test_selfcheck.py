"""`vigil selfcheck`: that it passes, that it can fail, and what its report holds."""

import io
import json
import os
import re
import shutil
import sys
from base64 import urlsafe_b64encode
from contextlib import nullcontext, redirect_stdout
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from pypdf import PdfReader
from statsmodels.stats.proportion import proportion_confint

from compliance.reports.drawing import rendering
from compliance.reports.drawing.pdf import Attached, draw
from compliance.seal.authorities import authorities
from compliance.seal.certificates import load_sealer
from compliance.seal.sealing import seal
from compliance.verify import verify
from evidence.errors import InputError, ServiceError
from tests.support.pdf_tools import assert_pdf_a3b
from tests.support.portal import empty_site, logged_in
from tests.support.sabotage import AFTER_THE_AUDITS, DURING_THE_AUDITS, assert_noticed, row_of
from tests.support.world import pages_of
from vigil.cli import main
from vigil.portal.app import create_app
from vigil.selfcheck import inventory, report
from vigil.selfcheck.figures import MEASURING, READING
from vigil.selfcheck.harness import Harness, KnownAnswer, Requirement, RiskArea, check_requirement, refusal

NOWHERE = {
    "VIGIL_DATABASE_URL": "postgresql://vigil:canary@127.0.0.1:9/canary",
    "VIGIL_VAULT_URL": "s3://canary/vigil",
    "VIGIL_REGISTRY_URL": "mlflow+http://canary:canary@127.0.0.1:9",
    "VIGIL_ALERT_URLS": "json://127.0.0.1:9/canary",
    "VIGIL_TIMESTAMP_URL": "http://127.0.0.1:9/canary",
}


def vigil(home, *arguments, **variables):
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as out:
        for name, value in {"VIGIL_HOME": str(home), **variables}.items():
            patch.setenv(name, value)
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
    return ending.value.code, out.getvalue()


def selfcheck(folder, keys, **variables):
    shutil.copytree(keys, folder / "home/keys")
    code, out = vigil(folder / "home", "selfcheck", "--to", folder / "out", "--by", "<b>Q", "--json", **variables)
    said = json.loads(out)
    return SimpleNamespace(code=code, said=said, home=folder / "home", files=list(map(Path, said["files"])))


@pytest.fixture(scope="module")
def bench():
    with Harness() as bench:
        yield bench


@pytest.fixture(scope="module")
def passed(bench, tmp_path_factory, development_keys):
    """The whole self-check, in an installation none of whose services is there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "Harness", lambda: nullcontext(bench))
        return selfcheck(tmp_path_factory.mktemp("passed"), development_keys, **NOWHERE)


@pytest.fixture(scope="module")
def failed(tmp_path_factory, development_keys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "areas", lambda: (READING,))
        patch.setattr("flows.audits.redteam.answers.chosen_letters", lambda *_: 1 / 0)
        return selfcheck(tmp_path_factory.mktemp("failed"), development_keys)


def test_every_check_passes_and_page_one_says_so(passed):
    rows = passed.said["rows"]
    assert [row for row in rows if row["result"] != "pass"] == []
    assert (passed.code, passed.said["result"], passed.said["format"]) == (0, "pass", 1)
    first, *rest = pages_of(passed.files[0].read_bytes())
    for words in (f"Passed: all {len(rows)} checks", "does not show", "development certificate", "<b>Q", "3 Software"):
        assert words in first
    assert all(row["requirement"] in " ".join(rest) for row in rows)
    assert not re.search(r"\b(compliant|certified|validated|safe|conforms)\b", " ".join((first, *rest)), re.IGNORECASE)


def test_it_names_the_kinds_of_store_and_neither_uses_nor_reveals_them(passed):
    configured = passed.said["installation"]["configured"]
    kinds = [configured[name] for name in ("database", "vault", "workspace", "registry")]
    assert kinds == ["Postgres", "S3", "a folder", "MLflow"]
    assert [each.name for each in passed.home.iterdir()] == ["keys"]
    pdf, data, sbom = (path.read_bytes() for path in passed.files)
    assert dict(PdfReader(io.BytesIO(pdf)).attachments) == {"validation.json": [data], "sbom.cdx.json": [sbom]}
    text = " ".join((*pages_of(pdf), data.decode(), sbom.decode()))
    for private in ("canary", "127.0.0.1", sys.prefix, str(inventory.ROOT), str(passed.home)):
        assert private not in text


def test_the_bill_of_materials_is_valid_and_holds_what_vigil_needs_and_no_more(passed):
    text = passed.files[2].read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    bom = json.loads(text)
    found = {each["name"]: each for each in bom["components"]}
    assert found["numpy"]["purl"] == f"pkg:pypi/numpy@{version('numpy')}"
    assert found["pypdf"]["licenses"][0]["license"]["id"] == "BSD-3-Clause"
    assert found["cpython"]["version"] == "{}.{}.{}".format(*sys.version_info)
    assert {"brotli", "psycopg"} <= found.keys(), "what an extra brings"
    assert not {"pytest", "ruff", "statsmodels"} & found.keys()
    assert [name for name, each in found.items() if not each.get("licenses")] == []
    needs = {each["ref"]: each.get("dependsOn", []) for each in bom["dependencies"]}
    assert re.fullmatch(r"pkg:generic/pango@1\.\d+\.\d+", pango := found["pango"]["purl"])
    assert pango in needs[found["weasyprint"]["purl"]]
    assert re.findall(r"\w+://[^/]*", text) == ["http://cyclonedx.org"]


def test_a_check_that_raises_fails_the_report_which_is_still_written_and_sealed(failed):
    assert (failed.code, failed.said["result"]) == (3, "fail")
    first, second, *_ = pages_of(failed.files[0].read_bytes())
    assert "Failed: 1 of 2 checks Do not rely on this installation" in first
    assert "not given for R2." in first
    assert "Error: ZeroDivisionError" in second
    code, out = vigil(failed.home, "verify", failed.files[0])
    assert (code, out.startswith("Sound. Validation report"), "Failed: 1 of 2 checks" in out) == (0, True, True)


def test_both_reports_are_pdf_a(passed, failed):
    assert_pdf_a3b(passed.files[0], failed.files[0])


def test_the_portal_verifies_it_and_shows_its_result(failed):
    client = logged_in(create_app(empty_site(failed.home.parent)), "officer")
    page = client.post("/verify", files={"dossier": failed.files[0].read_bytes()}).text
    assert "It is a validation report" in page
    assert re.search(r"Result of the checks.{0,200}fail", page, re.IGNORECASE | re.DOTALL)


def test_a_changed_report_is_not_sound(passed, development_keys):
    pdf, trust = passed.files[0].read_bytes(), authorities(development_keys)
    assert verify(pdf, trust).problems == ()
    assert verify(pdf[:500] + bytes([pdf[500] ^ 1]) + pdf[501:], trust).problems
    assert "no evidence bundle" in verify(pdf, trust, b"zip").problems[0]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (b'"result": "fail"', b'"result": "pass"', "The result of R2 does not follow"),
        (b'\n "result": "fail"', b'\n "result": "pass"', "The report's result does not follow"),
        (b'"report": "', b'"report": "other', "Page one does not show the id"),
        (b'"sbom": "', b'"sbom": "0', "bill of materials is not the one"),
        (b'"format": 1', b'"format": 2', "A newer vigil"),
        (b'"rows"', b'"lines"', "cannot be read"),
    ],
)
def test_a_sealed_report_that_contradicts_itself_is_not_sound(failed, development_keys, old, new, problem):
    data, sbom = (path.read_bytes() for path in failed.files[1:])
    attached = Attached("validation.json", "", data.replace(old, new)), Attached("sbom.cdx.json", "", sbom)
    pdf = draw(f"{failed.said['report']} Failed: 1 of 2 checks", None, *attached)
    assert problem in verify(seal(pdf, load_sealer(development_keys)), authorities(development_keys)).problems[0]


def test_without_pango_the_results_are_kept_as_json_and_it_is_no_pass(tmp_path, development_keys, monkeypatch, capsys):
    def missing(*_):
        raise ServiceError("The Pango library is missing.")

    monkeypatch.setattr(report, "areas", lambda: (READING,))
    monkeypatch.setattr(rendering, "draw", missing)
    found = selfcheck(tmp_path, development_keys)
    assert (found.code, [path.suffix for path in found.files if path.exists()]) == (1, [".json", ".json"])
    assert "Pango" in capsys.readouterr().err


def test_a_folder_that_cannot_be_written_is_refused_before_any_check(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report, "areas", pytest.fail)
    (tmp_path / "file").touch()
    assert vigil(tmp_path / "home", "selfcheck", "--to", tmp_path / "file")[0] == 2
    assert "cannot be written" in capsys.readouterr().err


@pytest.mark.parametrize("fault", AFTER_THE_AUDITS, ids=lambda fault: fault[0])
def test_a_fault_is_noticed(passed, bench, monkeypatch, fault):
    assert_noticed(bench, monkeypatch, *fault)


def test_every_requirement_has_a_fault_that_it_is_shown_to_notice(passed):
    tried = {"I1", "I2", *(fault[0] for fault in AFTER_THE_AUDITS + DURING_THE_AUDITS)}
    assert {row["id"] for row in passed.said["rows"]} <= tried


def install(folder, name, number, record=""):
    (info := folder / f"{name}-{number}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {number}\n")
    (info / "RECORD").write_text(record)


def test_a_package_in_a_version_that_is_not_allowed_is_noticed(bench, tmp_path, monkeypatch):
    install(tmp_path, "pypdf", "1.0")
    monkeypatch.syspath_prepend(tmp_path)
    row = row_of("I1", bench)
    assert (row.result, row.readings[0].observed) == ("fail", "pypdf>=6 (1.0)")


@pytest.mark.parametrize("change", [lambda path: path.write_text("2"), os.remove])
def test_a_changed_removed_or_added_file_is_noticed(bench, tmp_path, monkeypatch, change):
    (tmp_path / "flows/__pycache__").mkdir(parents=True)
    (tmp_path / "flows/gate.py").write_text("1")
    hashed = urlsafe_b64encode(sha256(b"1").digest()).decode().rstrip("=")
    install(tmp_path, "clinical_vigil", "1.0", f"flows/gate.py,sha256={hashed},1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(inventory, "ROOT", tmp_path.resolve())
    code = inventory.code_digest()
    (tmp_path / "flows/__pycache__/gate.pyc").touch()
    assert (row_of("I2", bench).result, inventory.code_digest()) == ("pass", code)
    change(tmp_path / "flows/gate.py")
    assert inventory.code_digest() != code
    (tmp_path / "flows/new.py").touch()
    assert row_of("I2", bench).readings[0].observed == "flows/gate.py, flows/new.py"


def test_neither_an_empty_check_nor_a_refusal_for_another_reason_passes(bench):
    def refuse():
        raise InputError("plan.yaml", "it is empty", "Fill it.")

    area = RiskArea("Area", "", ())
    assert check_requirement(area, Requirement("X1", "", ""), bench).result == "fail"
    case = KnownAnswer("A pickle", "refused", lambda _: refusal(refuse, "pickle"))
    assert (
        check_requirement(area, Requirement("X2", "", "", case), bench).readings[0].observed
        == "Error: plan.yaml: it is empty"
    )


def test_the_quoted_wilson_intervals_are_those_of_statsmodels():
    for case in MEASURING.requirements[0].cases:
        low, high = proportion_confint(*map(int, case.name.split(" of ")), method="wilson")
        assert case.expected == f"{low:z.4f} to {high:.4f}"
