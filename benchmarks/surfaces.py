"""Dice, surface Dice and HD95 on volumes of 256 cubed, beside MONAI's, in CPU time.

    python -m benchmarks.surfaces [VOLUMES]

MONAI runs in a virtual environment of its own: MONAI_PYTHON names its interpreter, or else one is made.
"""

import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks._shared import printed_by, report, rival_python
from evidence.tasks.masks import Mask
from evidence.tasks.segmentation import Segmentation, SegmentationSpec

SIDE, SPACING, TOLERANCE = 256, (1.5, 0.8, 0.8), 2.0
RIVAL = ("monai==1.6.2", "torch==2.13.0", "scipy")
Pair = tuple[np.ndarray, np.ndarray]


def organs(count: int) -> Iterable[Pair]:
    """Lumpy ellipsoids, from a nodule to a liver. Every other prediction also has an island in a far corner."""
    random, axes = np.random.default_rng(0), np.ogrid[:SIDE, :SIDE, :SIDE]

    def lump(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
        waves = (3 * np.sin(axes[(axis + 1) % 3] / 9 + random.uniform(0, 6)) for axis in range(3))
        parts = zip(axes, centre, radii, waves, strict=True)
        return sum((((at - middle + wave) / radius) ** 2).astype(np.float32) for at, middle, radius, wave in parts) < 1

    for index, size in enumerate(np.linspace(10, 90, count)):
        centre, radii = random.uniform(115, 140, 3), size * random.uniform(0.8, 1.2, 3)
        reference, predicted = lump(centre, radii), lump(centre + random.normal(0, 2, 3), radii)
        predicted[10:16, 10:16, 10:16] = index % 2
        yield reference, predicted


def ours(pair: Pair, spacing: tuple[float, ...], tolerance: float) -> list[float]:
    spec = SegmentationSpec(task="segmentation", test="", id="id", label="mask", classes={"x": 1}, tolerance=tolerance)
    scores = Segmentation(spec).score(Mask(pair[0].view(np.uint8), spacing), pair[1].view(np.uint8))
    return [scores[f"{name}.x"] for name in ("dice", "surface_dice", "hd95")]


def save(path: Path, pair: Pair, spacing: tuple[float, ...], tolerance: float) -> None:
    np.savez_compressed(path, reference=pair[0], predicted=pair[1], spacing=spacing, tolerance=tolerance)


def theirs(folder: Path) -> tuple[str, float, list[list[float]]]:
    """For the pairs that were saved in the folder, in the order of their names."""
    python, script = rival_python("MONAI_PYTHON", RIVAL, folder), Path(__file__).with_name("_monai.py")
    return tuple(printed_by(python, script, *sorted(folder.glob("*.npz")), folder=folder))


def main(count: int = 100) -> None:
    ours((np.ones((2, 2, 2), bool),) * 2, SPACING, TOLERANCE)  # so that neither side's imports are timed
    found, seconds = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        for index, pair in enumerate(organs(count)):
            save(Path(folder, f"{index:04}.npz"), pair, SPACING, TOLERANCE)
            start = time.process_time()
            found.append(ours(pair, SPACING, TOLERANCE))
            seconds += time.process_time() - start
        version, their_seconds, their_found = theirs(Path(folder))
    print(f"vigil {seconds:.1f} s, MONAI {version} {their_seconds:.1f} s")
    print(f"The figures differ by at most {np.abs(np.subtract(found, their_found)).max():.1g}")
    report(f"Speed on {count} volumes of {SIDE} cubed, against MONAI's", their_seconds / seconds, at_least=1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
