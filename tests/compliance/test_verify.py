import io
import zipfile
from dataclasses import replace

import pytest

from compliance.records.bundle import pack, unpack
from compliance.records.withholding import as_published
from compliance.reports.drawing import rendering
from compliance.seal.certificates import load_sealer
from compliance.seal.sealing import seal, sign
from compliance.verify import verify
from evidence.errors import IntegrityError
from evidence.records import sha256
from evidence.records.measurements import exam_digest
from flows.pipeline.keys import sealer_of
from tests.support.dossiers import pages_of

pytestmark = pytest.mark.usefixtures("abridged")


@pytest.mark.parametrize("which", ["good", "bad", "chat"])
def test_a_filed_dossier_is_sound_and_its_bundle_packs_to_the_same_bytes(filed, which):
    decision = getattr(filed, which)
    evidence = filed.world.evidence(decision)
    result = verify(filed.world.pdf(decision), filed.trust, evidence)
    assert (result.problems, result.dossier.verdict) == ((), decision.verdict)
    assert pack(unpack(evidence)) == evidence


def test_the_attached_data_give_the_same_pages_again(filed):
    """Tests of abridged dossiers rest on this."""
    assert pages_of(rendering.render(filed.dossier(filed.bad))) == filed.world.pages(filed.bad)


def test_any_change_to_the_file_but_a_trusted_signature_is_rejected(filed, tmp_path):
    pdf, stranger = filed.world.pdf(filed.bad), load_sealer(tmp_path)
    middle = len(pdf) // 2
    damaged = {
        "a changed byte": pdf[:middle] + bytes([pdf[middle] ^ 1]) + pdf[middle + 1 :],
        "appended bytes": pdf + b"\n% approved\n",
        "cut short": pdf[:-100],
        "a stranger's signature": sign(pdf, stranger, "Review"),
        "a stranger's seal": seal(rendering.render(filed.dossier(filed.bad)), stranger),
        "no PDF": b"hello",
    }
    assert [name for name, data in damaged.items() if not verify(data, filed.trust).problems] == []
    assert verify(sign(pdf, sealer_of(filed.world.installation), "Review"), filed.trust).problems == ()


def edited(evidence, name, edit):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(evidence)) as old, zipfile.ZipFile(buffer, "w") as new:
        for member in old.namelist():
            new.writestr(member, edit(old.read(member)) if member == name else old.read(member))
    return buffer.getvalue()


def test_transcripts_that_are_left_out_are_still_checked(filed):
    evidence = filed.world.evidence(filed.chat)
    whole = unpack(evidence)
    assert whole.transcripts
    assert unpack(evidence, transcripts=False) == replace(whole, transcripts={})
    with pytest.raises(IntegrityError, match="do not match its manifest"):
        unpack(edited(evidence, "transcripts.jsonl", lambda data: data + b"\n"), transcripts=False)


def test_an_edited_or_another_bundle_is_rejected(filed):
    rows = "candidate/performance.observations.jsonl"
    forged = edited(filed.world.evidence(filed.bad), rows, lambda data: data.replace(b"cleared", b"flagged", 1))
    for evidence in (forged, filed.world.evidence(filed.good), b""):
        (problem,) = verify(filed.world.pdf(filed.bad), filed.trust, evidence).problems
        assert "not the one that the dossier names" in problem
    with pytest.raises(IntegrityError, match="do not match its manifest"):
        unpack(forged)
    with pytest.raises(IntegrityError, match="Upgrade vigil"):
        unpack(edited(forged, "manifest.json", lambda data: data.replace(b'"format": ', b'"format": 9', 1)))


def forge(filed, bundle, **changes):
    """What someone holding the seal's key could issue: every hash agrees, and the seal is good."""
    evidence, assessment = pack(bundle), as_published(bundle)
    stated = {"evidence": sha256(evidence), "assessment": assessment, "verdict": assessment.verdict}
    pdf = rendering.render(filed.dossier(filed.bad).model_copy(update=stated | changes))
    return verify(seal(pdf, sealer_of(filed.world.installation)), filed.trust, evidence).problems


def test_a_validly_sealed_pass_over_failing_observations_is_rejected(filed):
    bundle = replace(filed.world.bundle(filed.bad), assessment=filed.world.bundle(filed.good).assessment)
    assert "The dossier says pass, but its observations give fail." in forge(filed, bundle)


def test_a_verdict_that_its_own_criteria_contradict_is_rejected(filed):
    assert (
        "does not follow from the dossier's own criteria"
        in forge(filed, filed.world.bundle(filed.bad), verdict="pass")[0]
    )


def test_one_flattered_metric_is_rejected_although_no_criterion_uses_it(filed):
    bundle = filed.world.bundle(filed.bad)
    metrics = dict(bundle.assessment.metrics)
    metrics["sps.fgsm"] = metrics["sps.fgsm"].model_copy(update={"value": 0.9})
    problems = forge(filed, replace(bundle, assessment=bundle.assessment.model_copy(update={"metrics": metrics})))
    assert problems[0].endswith("metrics/sps.fgsm/value.")


def test_dropping_the_failing_rows_is_caught_by_the_quality_checks(filed):
    bundle = filed.world.bundle(filed.bad)
    performance = bundle.measurements["performance"]
    kept = tuple(row for row in performance.rows if not (row.truth and row.outcome == "cleared"))
    thinned = performance.model_copy(update={"rows": kept, "exam": exam_digest(kept)})
    problems = forge(filed, replace(bundle, measurements={**bundle.measurements, "performance": thinned}))
    assert "The dossier says fail, but its observations give invalid." in problems


def test_a_page_that_disagrees_with_the_attached_data_is_rejected(filed, monkeypatch):
    honest = rendering.to_html
    monkeypatch.setattr(rendering, "to_html", lambda *a, **k: honest(*a, **k).replace("Verdict: fail", "Verdict: pass"))
    assert forge(filed, filed.world.bundle(filed.bad)) == (
        "Page one does not show the verdict of the attached data, fail.",
    )
