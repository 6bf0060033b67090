"""A few numbers and header fields for each image, volume or signal, in which a change of scanner or protocol shows.

One function works them out for the test data and for production, so that only the files can differ.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from evidence.data.scans.scan import Scan

EDITION = 1
"""Raise it when a feature's definition changes, and the test data's are worked out again."""

_WORDS = {
    "modality": "Modality",
    "manufacturer": "Manufacturer",
    "model": "ManufacturerModelName",
    "software": "SoftwareVersions",
    "institution": "InstitutionName",
    "station": "StationName",
    "kernel": "ConvolutionKernel",
    "view": "ViewPosition",
}
_SETTINGS = {"field_strength": "MagneticFieldStrength", "kvp": "KVP", "slice_thickness": "SliceThickness"}
_OF_IMAGES = ("intensity", "contrast", "noise", "size", "spacing")
_OF_SIGNALS = ("amplitude", "flat_leads", "rate", "duration")

_PREFIX = "input_"
TEXTS = tuple(_PREFIX + name for name in (*_WORDS, "leads"))
FEATURES = (*(_PREFIX + name for name in (*_OF_IMAGES, *_OF_SIGNALS, *_SETTINGS)), *TEXTS)
"""Their columns."""

_MEASURES = {
    "intensity": "The mean of an image's values.",
    "contrast": "The standard deviation of an image's values.",
    "noise": "The mean distance of a value from the midpoint of its two neighbours, along the longest axis.",
    "size": "The number of pixels or voxels.",
    "spacing": "The geometric mean of a pixel's or voxel's sides.",
    "amplitude": "The median of the leads' standard deviations.",
    "flat_leads": "The number of leads that are constant.",
    "rate": "Samples a second.",
    "duration": "A signal's length in seconds.",
    "leads": "The leads' names, in order.",
}
MEANINGS = {
    **{_PREFIX + name: meaning for name, meaning in _MEASURES.items()},
    **{_PREFIX + name: f"{key}, from the DICOM header." for name, key in (_WORDS | _SETTINGS).items()},
}

_MOST_VALUES = 4_000_000
"""Of a larger volume, evenly spaced slices are read."""


def features_of(scan: Scan) -> dict[str, float | str]:
    """By column. What a file does not have or say is left out."""
    found: dict[str, float | str] = {name: scan.header[key] for name, key in _WORDS.items() if key in scan.header}
    numbers = dict(_of_signal(scan) if scan.kind == "signal" else _of_image(scan))
    for name, key in _SETTINGS.items():
        with suppress(KeyError, ValueError):
            numbers[name] = float(scan.header[key])
    # Six digits, so that a header's last bits do not pass for another protocol.
    found |= {name: float(f"{value:.6g}") for name, value in numbers.items() if np.isfinite(value)}
    if any(scan.leads):
        found["leads"] = " ".join(scan.leads).lower()
    return {_PREFIX + name: value for name, value in found.items()}


def _of_image(scan: Scan) -> Iterator[tuple[str, float]]:
    values = np.atleast_2d(scan.values)
    if scan.kind == "image" and values.ndim == 3:
        values = values.mean(axis=-1)
    yield "size", values.size
    if scan.spacing:
        yield "spacing", float(np.prod(scan.spacing) ** (1 / len(scan.spacing)))
    values = values[:: values.size // _MOST_VALUES + 1]
    if len(finite := values[np.isfinite(values)]):
        yield "intensity", float(finite.mean(dtype=np.float64))
        yield "contrast", float(finite.std(dtype=np.float64))
        yield from _noise(values, int(np.argmax(values.shape)))


def _of_signal(scan: Scan) -> Iterator[tuple[str, float]]:
    leads = [each[np.isfinite(each)] for each in scan.values.T]
    spreads = [float(each.std(dtype=np.float64)) if len(each) and np.ptp(each) else 0.0 for each in leads]
    yield "amplitude", float(np.median(spreads))
    yield "flat_leads", spreads.count(0)
    yield from _noise(scan.values, 0)
    if scan.rate:
        yield "rate", scan.rate
        yield "duration", len(scan.values) / scan.rate


def _noise(values: NDArray[np.float32], axis: int) -> Iterator[tuple[str, float]]:
    """The mean distance of a value from the midpoint of its two neighbours, which a smooth slope does not raise."""
    with np.errstate(invalid="ignore", over="ignore"):
        bends = np.abs(np.diff(values, 2, axis))
    if len(finite := bends[np.isfinite(bends)]):
        yield "noise", float(finite.mean(dtype=np.float64)) / 2
