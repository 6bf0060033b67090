import io
import zipfile
from dataclasses import replace

import pytest

from compliance.records import bundle as bundles
from compliance.records.bundle import FORMAT, pack, unpack
from compliance.records.review import Review
from evidence.errors import IntegrityError
from evidence.records import sha256
from evidence.records.calls import Transcript
from tests.support.forger import bundle_of
from tests.support.rows import answers, measured, plan_of, qualification

PLAN = plan_of({"metric": "quiz.accuracy", "at_least": 0.5})
BASELINES = {"previous": measured(answers("+-?")), "original": measured(answers("--+"))}
PLAIN = bundle_of(PLAN, measured(answers("++-")), baselines=BASELINES, qualifications=[qualification(0.9)])
FULL = replace(
    PLAIN,
    transcripts={name: Transcript(exchanges=(), notes=(name,)) for name in "ba"},
    review=Review(of="a1", dossier="", evidence="", measured=PLAIN.assessment, overrulings=(), eases=False),
)


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("bundle", [PLAIN, FULL], ids=["plain", "full"])
def test_all_that_is_packed_comes_back(bundle):
    found = unpack(pack(bundle))
    assert replace(found, manifest=found.manifest.model_copy(update={"files": {}})) == bundle


def test_no_file_can_be_changed_removed_or_added():
    files = members(pack(FULL))
    forgeries = [files | {name: data + b" "} for name, data in files.items() if name != "manifest.json"]
    forgeries += [{name: data for name, data in files.items() if name != gone} for gone in files]
    for forged in (*forgeries, files | {"candidate/notes.txt": b""}):
        with pytest.raises(IntegrityError, match=r"do not match its manifest|is damaged"):
            unpack(zipped(forged))


def test_the_readable_plan_must_be_the_approved_one_whatever_the_manifest_says():
    files = members(pack(PLAIN))
    hashes = [sha256(text).encode() for text in (files["plan.json"], b"{}")]
    with pytest.raises(IntegrityError, match="do not match its manifest"):
        unpack(zipped(files | {"plan.json": b"{}", "manifest.json": files["manifest.json"].replace(*hashes)}))


def test_a_bundle_of_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(IntegrityError, match="Upgrade vigil"):
        unpack(pack(replace(PLAIN, manifest=PLAIN.manifest.model_copy(update={"format": FORMAT + 1}))))


def test_a_bundle_is_refused_by_its_unpacked_size(monkeypatch):
    data = pack(PLAIN)
    size = sum(map(len, members(data).values()))
    monkeypatch.setattr(bundles, "SIZE_LIMIT", size)
    assert unpack(data).checks == PLAIN.checks
    monkeypatch.setattr(bundles, "SIZE_LIMIT", size - 1)
    with pytest.raises(IntegrityError, match="more than the limit"):
        unpack(data)
