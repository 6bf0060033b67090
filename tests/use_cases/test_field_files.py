"""Feeds that name images, signals and masks: vigil keeps a few numbers of each, and never the file."""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import wfdb
from PIL import Image

from compliance.gate.quality import recompute
from compliance.records.bundle import unpack
from evidence.data.scans.features import features_of
from evidence.data.scans.scan import Scan
from evidence.errors import InputError
from flows.pipeline.transcripts import read_bundle
from flows.production_data.ingest import from_file, ingest
from tests.support import scans
from tests.support.field import START, day, look
from tests.support.task_feeds import judged, plan
from tests.support.world import outcomes

DRIFT = {"metric": "field.drift", "at_most": 0.25}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr("flows.pipeline.decide.run_rules", recompute)


def send(world, frame, **options):
    frame.to_csv(path := world.folder / "rows.csv", index=False)
    options = {"folder": world.folder} | options
    return ingest(world.installation, "vendor", "1", from_file(path), by="the test", **options)


def rows_of(files, first_day, days=30):
    """A binary model's predictions for these files."""
    when = pd.Timestamp(day(first_day)) + pd.to_timedelta(np.linspace(0, days, len(files), endpoint=False), "D")
    return pd.DataFrame({"id": [f"{first_day}-{n}" for n in range(len(files))], "time": when.floor("s")}).assign(
        image=files, score=np.random.default_rng(first_day).random(len(files))
    )


def pictures(folder, images):
    folder.mkdir()
    for n, image in enumerate(images):
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{n}.png")
    return [f"{folder.name}/{n}.png" for n in range(len(images))]


def hospital(*criteria):
    monitoring = {"input": "image", "reference": {"since": START, "until": day(29)}, "one_row_per_patient": True}
    return plan("regression") | {"monitoring": monitoring | {"criteria": list(criteria)}}


def drifted(decision, key="field.drift"):
    return {name for each in decision.look.signals if each.key == key for name in each.names}


def test_an_images_features_are_those_of_its_pixels_and_a_slope_is_no_noise():
    slope, noise = np.tile(np.arange(200.0), (100, 1)), np.random.default_rng(0).normal(0, 3, (100, 200))
    clean, noisy = (features_of(Scan("image", each.astype(np.float32), (0.5, 2.0))) for each in (slope, slope + noise))
    expected = {"size": 20_000, "spacing": 1, "intensity": 99.5, "contrast": slope.std(), "noise": 0}
    assert clean == pytest.approx({f"input_{name}": value for name, value in expected.items()}, rel=1e-5)
    assert noisy["input_noise"] == pytest.approx(3 * np.sqrt(1.5 * 2 / np.pi), rel=0.03), "the mean of a half-normal"
    assert features_of(Scan("array", np.full(3, np.nan, np.float32))) == {"input_size": 3}


def test_darker_radiographs_drift_from_the_test_files_and_others_do_not(world, real_data):
    data = np.load(real_data / "pneumonia-mnist" / "pneumoniamnist.npz")
    order = np.random.default_rng(0).permutation(len(data["train_images"]))[:900]
    images, labels = data["train_images"][order], data["train_labels"][order, 0]
    cases = pd.DataFrame({"study": range(300), "image": pictures(world.folder / "test", images[:300])})
    cases.assign(pneumonia=labels[:300]).to_csv(world.folder / "cases.csv", index=False)
    content = hospital(DRIFT) | {"data": {"test": "cases.csv", "id": "study", "input": "image", "label": "pneumonia"}}
    watched = world.approve(content | {"monitoring": {"criteria": [DRIFT]}}).plan.monitoring.features
    assert watched == ("input_intensity", "input_contrast", "input_noise", "input_size")

    send(world, rows_of(pictures(world.folder / "march", images[300:600]), 0))
    send(world, rows_of(pictures(world.folder / "april", images[600:] * 0.85), 30))
    for folder in ("test", "march", "april"):
        shutil.rmtree(world.folder / folder)
    assert look(world, "vendor", day(29)).verdict == "pass"
    darker = look(world, "vendor", day(59))
    assert (darker.verdict, "input_intensity" in drifted(darker)) == ("fail", True)
    bundle = unpack(read_bundle(world.installation, world.installation.history("vendor"), darker))
    meanings = dict(bundle.measurements["field"].exhibits[-1].rows)
    assert (tuple(meanings), meanings["input_intensity"]) == (watched, "The mean of an image's values.")
    stored = (world.installation.workspace.get(key) for key in world.installation.workspace.keys("field/"))
    assert not any(b"april" in each or b"PNG" in each for each in stored)


def test_a_new_scanner_is_a_new_category(world):
    world.approve(hospital({"metric": "field.new_categories", "at_most": 0.1}))
    image, random, files = scans.slices(np.zeros((1, 8, 8), np.int16))[0], np.random.default_rng(0), []
    for n in range(180):
        image.Manufacturer = "Newcomer" if n >= 120 and n % 2 else "Incumbent"
        image.PixelData = random.integers(0, 500, (8, 8), np.int16).tobytes()
        files.append(world.folder / f"{n}.dcm")
        files[-1].write_bytes(scans.saved(image))
    send(world, rows_of(files, 0, 90))
    assert outcomes(judged(world)) == ["pass"]
    decision = look(world, "vendor", day(89))
    assert (decision.verdict, drifted(decision, "field.new_categories")) == ("fail", {"input_manufacturer"})
    assert "input_leads" not in {row.item for row in judged(world).measurements["field"].rows}


def test_a_lead_that_has_come_off_shows_in_real_ecgs(world, real_data):
    record = wfdb.rdrecord(str(real_data / "wfdb" / "s0010_re"), channels=[0, 1, 2])
    found = []
    for name, signals in {"whole": record.p_signal, "loose": record.p_signal * [1, 0, 1]}.items():
        how = {"fmt": ["16"] * 3, "adc_gain": [2000] * 3, "baseline": [0] * 3, "write_dir": str(world.folder)}
        wfdb.wrsamp(name, 1000, ["mV"] * 3, record.sig_name, signals[:2000], **how)
        found.append(features_of(scans.named(world.folder, name).scan()))
    whole, loose = found
    assert whole["input_amplitude"] == pytest.approx(np.median(record.p_signal[:2000].std(axis=0)), rel=1e-4)
    assert (whole["input_rate"], whole["input_duration"], whole["input_leads"]) == (1000, 2, "i ii iii")
    assert (whole["input_flat_leads"], loose["input_flat_leads"]) == (0, 1)

    # A feed may carry the same features as columns.
    content = hospital(DRIFT)
    content["monitoring"] |= {"input": None, "features": ["input_flat_leads", "input_rate", "input_leads"]}
    world.approve(content)
    columns = pd.DataFrame([whole] * 400 + [whole, loose] * 100)
    send(world, rows_of([""] * 600, 0, 90).drop(columns="image").join(columns), folder=None)
    assert outcomes(judged(world)) == ["pass"]
    assert drifted(look(world, "vendor", day(89))) == {"input_flat_leads"}


def test_corrected_masks_are_scored_as_before_release(world, real_data):
    keys = {"task": "segmentation", "label": "corrected", "classes": {"anterior": 1, "posterior": 2}}
    limit = {"metric": "field.dice.anterior", "at_least": 0.5}
    world.approve(plan("segmentation", limit, data=keys | {"largest_distance": 20}, subgroups=[], features=[]))
    paths, dice = sorted((real_data / "hippocampus" / "labels").glob("*.nii*"))[:12], []
    for n, path in enumerate(paths):
        true = np.asanyarray((image := nibabel.load(path)).dataobj)
        shown = np.roll(true, 2, axis=1) * (n > 0)
        nibabel.save(nibabel.Nifti1Image(shown, image.affine), world.folder / f"{n}.nii.gz")
        dice.append(2 * ((true == 1) & (shown == 1)).sum() / ((true == 1).sum() + (shown == 1).sum()))
    rows = rows_of(paths, 30).assign(prediction=[f"{n}.nii.gz" for n in range(12)], corrected=paths)
    send(world, rows[["id", "time", "prediction"]])
    with pytest.raises(InputError, match="there is no column `prediction`"):
        send(world, rows[["id", "corrected"]])
    with pytest.raises(InputError, match="line 2, column `prediction`"):
        send(world, rows[["id", "corrected"]].assign(prediction=rows.prediction[::-1].to_numpy()))
    assert send(world, rows[["id", "corrected", "prediction"]]).counts.outcomes == 12
    found = judged(world).assessment.metrics
    assert (found["field.dice.anterior"].value, found["field.missed.anterior"].value) == pytest.approx(
        (np.mean(dice), 1 / 12)
    )


def test_a_damaged_file_refuses_the_batch_and_a_posted_batch_reads_no_file(world):
    world.approve(hospital(DRIFT))
    rows = rows_of(pictures(world.folder / "new", np.random.default_rng(0).integers(255, size=(4, 9, 9))), 0)
    with pytest.raises(InputError, match=r"(?s)cannot name files.*input_intensity"):
        send(world, rows, folder=None)
    damaged = world.folder / "new/2.png"
    damaged.write_bytes(damaged.read_bytes()[:60])
    with pytest.raises(InputError, match="line 4, column `image`"):
        send(world, rows)
    damaged.unlink()
    with pytest.raises(InputError, match="line 4, column `image`"):
        send(world, rows)
    assert send(world, rows.assign(image=rows.image.replace("new/2.png", ""))).counts.predictions == 4
