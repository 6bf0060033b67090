"""An evidence bundle, damaged in passing or edited by someone who holds the seal's key."""

import io
import json
import zipfile
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import strategies as st

from compliance import verify as verifying
from compliance.records.bundle import unpack
from compliance.seal.authorities import load_trust
from compliance.seal.check import SealReport
from evidence.errors import IntegrityError
from evidence.records import sha256
from tests.support.garbling import fuzzed, garbled, spliced
from tests.support.world import BIOPSY_PLAN, World

BYTES = st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, b"\0" * 4, b"PK\x01\x02", b"PK\x06\x06", b"\x0e\0"])


class Filed(SimpleNamespace):
    __repr__ = object.__repr__  # or Hypothesis writes out every byte


@pytest.fixture(scope="module")
def failed(tmp_path_factory, development_keys, abridged):
    """A version that failed against the one before it."""
    world = World(tmp_path_factory.mktemp("bundles"), development_keys)
    world.approve(BIOPSY_PLAN)
    world.audit(world.biopsy("1"))
    decision = world.audit(world.biopsy("2", "regressed"))
    pdf, evidence = world.pdf(decision), world.evidence(decision)
    with zipfile.ZipFile(io.BytesIO(evidence)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    trust, (dossier, page) = load_trust([development_keys / "ca.pem"]), verifying.read_dossier(pdf)
    return Filed(
        pdf=pdf, evidence=evidence, files=files, trust=trust, dossier=dossier, page=page, bundle=unpack(evidence)
    )


def repacked(files):
    """With every hash made to agree."""
    files = dict(files)
    with suppress(ValueError, TypeError, KeyError):
        files["plan.json"] = str(json.loads(files["approval.json"])["text"]).encode()
    with suppress(ValueError, TypeError):
        manifest = json.loads(files["manifest.json"])
        hashes = {name: sha256(data) for name, data in files.items() if name != "manifest.json"}
        files["manifest.json"] = json.dumps(manifest | {"files": hashes})
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def problems_if_sealed(failed, evidence):
    """What `verify` says, had a dossier that names this bundle been sealed. Drawing one would take a second."""
    dossier = failed.dossier.model_copy(update={"evidence": sha256(evidence)})
    sealed = SealReport((), sealed=failed.pdf)
    with patch.multiple(verifying, check_seal=lambda *_, **__: sealed, read_dossier=lambda _: (dossier, failed.page)):
        return verifying.verify(b"", [], evidence).problems


def test_the_bundle_verifies_before_it_is_spoilt(failed):
    assert (failed.dossier.verdict, problems_if_sealed(failed, repacked(failed.files))) == ("fail", ())


def test_a_plan_that_is_none_is_damage(failed):
    approval = json.dumps(json.loads(failed.files["approval.json"]) | {"text": "{}"}).encode()
    (problem,) = problems_if_sealed(failed, repacked(failed.files | {"approval.json": approval}))
    assert "is damaged" in problem


@fuzzed(80, 4000, data=st.data(), tail=st.sampled_from([100, 1000, 10**9]))
def test_damaged_bytes_are_refused_or_read_as_they_were(failed, data, tail):
    """A zip's table of contents is at its end."""
    with suppress(IntegrityError):
        bundle = unpack(failed.evidence[:-tail] + spliced(data.draw, failed.evidence[-tail:], BYTES))
        assert bundle == failed.bundle


@fuzzed(8, 100, data=st.data(), which=st.sampled_from(["pdf", "evidence"]))
def test_no_change_to_either_file_verifies(failed, data, which):
    files = {"pdf": failed.pdf, "evidence": failed.evidence}
    changed = files | {which: spliced(data.draw, files[which], BYTES)}
    assert bool(verifying.verify(trust=failed.trust, **changed).problems) == (changed != files)


@fuzzed(20, 400, data=st.data())
def test_edited_evidence_verifies_only_if_it_states_the_same_results(failed, data):
    name = data.draw(st.sampled_from(sorted(name for name, content in failed.files.items() if content)))
    if name.endswith(".jsonl"):
        rows = garbled(data.draw, [json.loads(line) for line in failed.files[name].splitlines()])
        edited = {name: "".join(json.dumps(row) + "\n" for row in rows).encode()}
    else:
        edited = {name: json.dumps(garbled(data.draw, json.loads(failed.files[name]))).encode()}
    if name == "plan.json":
        approval = json.loads(failed.files["approval.json"]) | {"text": edited[name].decode()}
        edited["approval.json"] = json.dumps(approval).encode()
    evidence = repacked(failed.files | edited)
    if not problems_if_sealed(failed, evidence):
        bundle = unpack(evidence)
        assert bundle.plan == failed.bundle.plan
        assert bundle.assessment.verdict == "fail"
        assert [each.outcome for each in bundle.assessment.rulings] == ["fail", "fail"]
