"""The inspection pack, checked as an inspector would: by its own README, and with no vigil."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.serialization import Encoding
from pypdf import PdfReader

from compliance.inspection import check, layout
from compliance.inspection.check import check_pack
from compliance.records.history import History
from compliance.records.review import Reviewed
from compliance.seal.authorities import authorities, fingerprint
from compliance.verify import Verification, read_dossier
from evidence.errors import InputError
from evidence.records.entries import Entry
from flows.pipeline.keys import rotate, trust
from tests.support.authorities import issue, timestamp_authority
from tests.support.portal import PASSWORD, person
from tests.support.processes import ROOT, program
from tests.support.world import World
from vigil.cli import main
from vigil.documents import write_document
from vigil.inspection.pack import build_pack
from vigil.signing import sign


def stored_world(release, folder, keys):
    with tarfile.open(ROOT / f"tests/formats/{release}.tar.xz") as archive:
        archive.extractall(folder / "home", filter="data")
    world = World(folder, keys)
    trust(world.installation, folder / "home/issuer.pem", timestamps=False, by="the operator")  # its key is not stored
    return world


def unpacked(world, model, folder, *, evidence=True):
    with build_pack(world.installation, model, "officer", evidence=evidence).file as file:
        zipfile.ZipFile(file).extractall(folder)
    return folder


def fingerprints_of(world):
    return [fingerprint(each) for each in authorities(world.installation.settings.keys)]


def vigil(*arguments):
    with redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code, out.getvalue()


@pytest.fixture(scope="module")
def made(tmp_path_factory, development_keys):
    """The last release's home, with a signed copy, monitoring and a report. Then a new key seals and signs."""
    world = stored_world("5f0c8bd", tmp_path_factory.mktemp("inspected"), development_keys)
    root = issue("Clocks", ca=True, days=(-1, 900))
    (world.folder / "clocks.pem").write_bytes(root.certificate.public_bytes(Encoding.PEM))
    trust(world.installation, world.folder / "clocks.pem", timestamps=True, by="the operator")
    with timestamp_authority(world.folder, issue("Clock", root, days=(-1, 900), timestamping=True)) as clock:
        file = issue("Seal", issue("Root", ca=True)).export(world.folder / "seal.p12")
        world.configure(seal_pkcs12=file, timestamp_url=clock.url)
        rotate(world.installation, by="the operator")
        world.audit(world.biopsy("3", "regressed", change="=1+1"))
        first, officer = world.installation.history("biopsy").decisions[0], person(world.installation, "officer")
        sign(world.installation, first.audit, "reviewed", username=officer.username, password=PASSWORD)
        write_document(world.installation, "biopsy", "change-record", None, by="the test")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIGIL_HOME", world.environment["VIGIL_HOME"])
        printed = vigil("keys", "fingerprints")[1]
    letter, clocks = (re.findall(rf"(?m)^--{option} (\w+)", printed) for option in ("authority", "timestamp-authority"))
    folder = unpacked(world, "biopsy", world.folder / "pack")
    return SimpleNamespace(world=world, letter=letter, clocks=clocks, folder=folder)


@pytest.fixture
def pack(made, tmp_path):
    return shutil.copytree(made.folder, tmp_path / "pack")


def rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_an_inspector_without_vigil_follows_the_readme_to_the_letter(made, pack, tmp_path, quickly):
    python = Path(sys.base_prefix, "bin")  # the Python that this environment was made from, which has no vigil
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL"))}
    environment["PATH"] = os.pathsep.join([str(python), os.defpath])

    def run(command):
        for word, given in (("TIMESTAMP_AUTHORITY", made.clocks), ("AUTHORITY", made.letter)):
            for number, each in enumerate(given, 1):
                command = command.replace(f"{word}_{number}", each)
        return subprocess.run(command, shell=True, cwd=pack, env=environment, capture_output=True, text=True)

    commands = re.findall(r"(?m)^    (\S.*)$", (pack / "README.txt").read_text())
    said = {}
    for command in commands:
        done = run(command)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        said[command] = done.stdout
    _, _, verifier, _, entries, by_hand = commands
    assert said[verifier].splitlines()[-1].startswith("Sound.")
    assert said[verifier].count(", recomputed;") == len(rows(pack / "audits.csv")) == 4
    assert said[verifier].count(".signed-") == said[verifier].count("- reports/") == 2
    assert len(said[entries].splitlines()) == len((pack / "ledger.jsonl").read_bytes().splitlines())
    assert (re.findall(r"\w{64}", said[by_hand]), len(made.letter)) == (made.letter + made.clocks, 3)
    for absent in ("vigil", "prefect", "pandas", "sqlalchemy", "weasyprint", "great_expectations"):
        assert not list(tmp_path.glob(f"verifier-python/lib/*/site-packages/{absent}"))
    options = [f"--authority={each}" for each in made.letter] + [f"--timestamp-authority={made.clocks[0]}"]
    assert vigil("verify-pack", pack, *options) == (0, said[verifier])

    (pack / "ledger.jsonl").write_bytes((pack / "ledger.jsonl").read_bytes().replace(b'\\"fail\\"', b'\\"pass\\"'))
    renew_checksums(pack)
    assert (run(verifier).returncode, run(entries).returncode) == (3, 1)


def test_the_verifier_is_the_code_that_is_running_and_its_pins_name_no_host(made):
    copied = [path for path in (made.folder / "verifier").glob("*/**/*") if path.is_file()]
    assert made.folder / "verifier/compliance/verify.py" in copied
    assert [p for p in copied if p.read_bytes() != (ROOT / p.relative_to(made.folder / "verifier")).read_bytes()] == []
    pins = (made.folder / "verifier/requirements.txt").read_text().splitlines()
    assert [pin for pin in pins if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", pin)] == []
    assert len(pins) < 35


def unexplained_hashes(pack):
    known = set(re.findall(r"(?m)^\w{64}", (pack / "SHA256SUMS").read_text()))
    known |= {row["sha256"] for row in rows(pack / "other-hashes.csv")}
    for path in pack.glob("*/*.pdf"):
        if ".signed-" not in path.name:
            reader = PdfReader(path)
            attached = {hashlib.sha256(data).hexdigest() for each in reader.attachments.values() for data in each}
            text = subprocess.check_output([program("pdftotext"), "-raw", path, "-"], text=True)
            whole = re.sub(r"(?<=[0-9a-f]{8})\s+(?=[0-9a-f]{4})", "", text)  # a hash may be broken over lines
            printed = re.findall(r"[0-9a-f]{64,}", whole)
            assert printed
            yield from ((path.name, each) for each in printed if not any(one in each for one in known | attached))


def test_each_printed_hash_is_of_a_file_in_the_pack_or_is_explained(made):
    assert list(unexplained_hashes(made.folder)) == []
    for row in rows(made.folder / "audits.csv"):
        dossier = json.loads(
            PdfReader(made.folder / (row["signed copy"] or row["dossier"])).attachments["dossier.json"][0]
        )
        assert sha256(made.folder / row["evidence"]) == dossier["evidence"]
        assert sha256(made.folder / f"plans/plan-{row['plan']}.txt") == dossier["approvals"][-1]["digest"]
        assert dossier["fingerprint"] in map(sha256, made.folder.glob("versions/*.json"))
        assert dossier["certificate"] in map(sha256, made.folder.glob("certificates/seal-*"))


@pytest.mark.acceptance  # the other tests here use the last release's home
@pytest.mark.parametrize(
    ("release", "models"),
    [("1", ("biopsy", "ward")), ("2", ("biopsy", "ward")), ("5f0c8bd", ("ward", "triage", "desk"))],
)
def test_the_packs_of_earlier_releases_homes_are_sound(release, models, tmp_path, development_keys):
    world = stored_world(release, tmp_path, development_keys)
    for model in models:
        found = check_pack(unpacked(world, model, tmp_path / model), fingerprints_of(world))
        assert (found.problems, found.exit_code) == ([], 0)
    assert list(unexplained_hashes(tmp_path / "ward")) == []


@pytest.fixture
def quickly(made, monkeypatch, verified={}):  # noqa: B006
    """Checks a pack, but verifies the same bytes under the same authorities only once in this file."""
    verify = check.verify

    def remembered(pdf, trust, evidence, **options):
        if (key := (pdf, frozenset(trust), evidence)) not in verified:
            verified[key] = verify(pdf, trust, evidence, **options)
        return verified[key]

    monkeypatch.setattr(check, "verify", remembered)
    return lambda pack, given=made.letter: check_pack(pack, given, made.clocks)


def renew_checksums(pack):
    files = (path for path in pack.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    (pack / "SHA256SUMS").write_text("".join(f"{sha256(path)}  {path.relative_to(pack)}\n" for path in files))


def edit(pack, pattern, old, new):
    path = min(pack.glob(pattern))
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def rewrite_ledger(pack, change):
    """As a careful forger would: each hash is worked out again, and each file follows from the new ledger."""
    entries = []
    for line in map(json.loads, (pack / "ledger.jsonl").read_bytes().splitlines()):
        if kept := change({name: line[name] for name in Entry.__dataclass_fields__}):
            if entries and entries[-1].position == kept["position"] - 1:
                kept["previous"] = entries[-1].hash
            entries.append(Entry(**kept | {"hash": Entry(**kept).expected_hash()}))
    (pack / "ledger.jsonl").write_text("".join(json.dumps(vars(entry)) + "\n" for entry in entries))
    history = History.of("biopsy", entries)
    filed, written = layout.from_the_vault(history, evidence=True), layout.from_the_ledger(history, evidence=True)
    for folder in ("dossiers", "evidence", "reports", "plans", "versions"):
        for path in (pack / folder).iterdir():
            if f"{folder}/{path.name}" not in filed:
                path.unlink()
    for path, data in written.items():
        (pack / path).write_bytes(data)


def replacing(kind, old, new):
    return lambda pack: rewrite_ledger(
        pack, lambda entry: entry | {"body": entry["body"].replace(old, new)} if entry["kind"] == kind else entry
    )


def without_the_failed_audit(pack):
    failed = rows(pack / "audits.csv")[1]["audit"]
    rewrite_ledger(pack, lambda entry: None if failed in entry["body"] else entry)


def with_other_evidence(pack):
    first, second, *_ = sorted(pack.glob("evidence/*"))
    shutil.copy(first, second)


def with_a_changed_dossier_in_the_ledger(pack):
    path = pack / rows(pack / "audits.csv")[-1]["dossier"]
    before = sha256(path)
    path.write_bytes(path.read_bytes().replace(b"%PDF-1.7", b"%PDF-1.6", 1))
    replacing("seal", before, sha256(path))(pack)


def adding(path):
    def add(pack):
        (pack / path).parent.mkdir(exist_ok=True)
        (pack / path).write_text("%PDF")

    return add


TAMPERINGS = {
    "a changed dossier, hashed again": (with_a_changed_dossier_in_the_ledger, "The seal is broken"),
    "a changed dossier": (lambda pack: edit(pack, "dossiers/*.pdf", b"%PDF", b"%PDf"), "not as the ledger has it"),
    "a changed report": (lambda pack: edit(pack, "reports/*.pdf", b"%PDF", b"%PDf"), "not as the ledger has it"),
    "a lost signed copy": (lambda pack: min(pack.glob("*/*.signed-2.pdf")).unlink(), "in the ledger, but missing"),
    "a lost bundle": (lambda pack: min(pack.glob("evidence/*")).unlink(), "in the ledger, but missing"),
    "another's bundle": (with_other_evidence, "not as the ledger has it"),
    "an added dossier": (adding("dossiers/more.pdf"), "is not in the ledger"),
    "a dossier at the top": (adding("dossier-3.pdf"), "is not in the ledger"),
    "a dossier among the certificates": (adding("certificates/passed.pdf"), "is not in the ledger"),
    "a dossier in a folder named as litter": (adding("dossiers/Thumbs.db/more.pdf"), "is not in the ledger"),
    "another authority to import": (adding("certificates/authority-1.cer"), "is not among the pack's authorities"),
    "a document's finding": (replacing("report", '"headline":"', '"headline":"No: '), "the ledger describes otherwise"),
    "a verdict in the index": (lambda pack: edit(pack, "audits.csv", b'"fail"', b'"pass"'), "audits.csv is not as"),
    "a limit in a plan": (lambda pack: edit(pack, "plans/*", b"0.8", b"0.7"), "plan-1.txt is not as"),
    "an entry": (lambda pack: edit(pack, "ledger.jsonl", b"Fit for", b"Bad for"), "changed after it was written"),
    "a broken line": (lambda pack: edit(pack, "ledger.jsonl", b"{", b""), "Line 1 of ledger.jsonl cannot be read"),
    "no ledger": (lambda pack: (pack / "ledger.jsonl").unlink(), "ledger.jsonl is missing"),
    "a verdict, hashed again": (replacing("decision", '"fail"', '"pass"'), "which it names, is missing or is another"),
    "a plan, hashed again": (replacing("approval", "0.8", "0.7"), "approvals of plans are not those of the ledger"),
    "a statement, hashed again": (replacing("signature", "Fit for", "Bad for"), "signatures are not those"),
    "a failure left out": (without_the_failed_audit, r"lists audit \S+ \(fail\), which the ledger lacks"),
    "a release left out": (
        lambda pack: rewrite_ledger(pack, lambda entry: entry["kind"] != "use" and entry),
        "a release or withdrawal that the ledger lacks",
    ),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_a_tampered_pack_is_not_sound_although_its_checksums_were_renewed(pack, quickly, name):
    tamper, complaint = TAMPERINGS[name]
    tamper(pack)
    renew_checksums(pack)
    found = quickly(pack)
    assert (found.exit_code, list(found.lines())[-1]) == (3, "Not sound.")
    assert re.search(complaint, "\n".join(found.problems))


def test_damage_shows_in_the_checksums_and_an_inspectors_own_files_do_not(pack, quickly):
    rewrite_ledger(pack, lambda entry: entry)  # which alone, then, is no fault
    renew_checksums(pack)
    for name in ("notes.txt", "dossiers/.DS_Store", "dossiers/._a.pdf"):
        (pack / name).write_text("mine")
    found = quickly(pack)
    assert (found.problems, "notes.txt, which is no part of the pack." in found.unchecked) == ([], True)
    edit(pack, "README.txt", b"PACK", b"pack")
    (pack / "verifier/more.py").write_text("")
    assert quickly(pack).problems == [
        "README.txt does not give its checksum.",
        "verifier/more.py was added: it has no checksum.",
    ]


def test_a_pass_by_overruling_is_not_told_as_a_plain_one(made):
    dossier, _ = read_dossier((made.folder / rows(made.folder / "audits.csv")[0]["dossier"]).read_bytes())
    review = SimpleNamespace(in_brief=Reviewed(of="a", measured="fail", by=("o",), overrulings=1, eases=True))
    said = check._in_words(Verification((), dossier=dossier.model_copy(update={"review": review})), True)
    assert "verdict pass after overrulings (as measured: fail), recomputed" in said


def test_only_fingerprints_from_another_route_confirm_a_pack(made, pack, quickly):
    alone = quickly(pack, ())
    assert (alone.problems, alone.exit_code, list(alone.lines())[-1][:14]) == ([], 4, "Not confirmed.")
    spelt = [":".join(re.findall("..", each.upper())) for each in made.letter]
    assert quickly(pack, spelt).exit_code == 0
    (newest,) = (line.split(": ")[1][:64] for line in alone.authorities if "CN=Root" in line)
    found = quickly(pack, [each for each in made.letter if each != newest])
    assert len(found.problems) >= 2
    assert all("no trusted authority vouches for 'CN=Seal" in each for each in found.problems)
    with pytest.raises(InputError, match="this is not a fingerprint"):
        quickly(pack, ["AUTHORITY_1"])
    with pytest.raises(InputError, match=r"there is no pack\.json"):
        quickly(pack / "dossiers")


def test_it_says_what_rests_on_the_packs_own_word(made, tmp_path, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) + timedelta(days=400)

    pack = unpacked(made.world, "biopsy", tmp_path, evidence=False)
    monkeypatch.setattr("compliance.seal.check.datetime", Later)
    found = check_pack(pack, made.letter)
    assert (found.problems, list(pack.glob("evidence"))) == ([], [])
    assert not any("recomputed" in line for line in found.checked)
    assert "The figures and verdicts were not recomputed: this pack has no evidence." in found.unchecked
    assert sum("while its certificate was valid" in line for line in found.unchecked) == 3
    timestamped = check_pack(pack, made.letter, made.clocks)
    assert (timestamped.problems, [line for line in timestamped.unchecked if "was valid" in line]) == ([], [])
