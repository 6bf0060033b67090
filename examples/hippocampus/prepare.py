"""Outline the hippocampus with an atlas, and again with an update that mirrors some scans.

    python prepare.py Task04_Hippocampus/labelsTr OUT

The data: task 4 of the Medical Segmentation Decathlon (Antonelli et al., 2022), traced at Vanderbilt University Medical
Center, CC BY-SA 4.0.
"""

import argparse
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import yaml
from scipy.ndimage import zoom

ATLAS_SHAPE = (36, 50, 36)
VERSIONS = {"1": ("An atlas of every fourth case", None), "2": ("A new loader, which mirrors one scan in five", 5)}


def resized(volume: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return zoom(volume, np.divide(shape, volume.shape), order=0, mode="nearest")


def main(source: Path, out: Path) -> None:
    paths = sorted(source.resolve().glob("hippocampus_*.nii.gz"))
    train, test = paths[::4], [path for index, path in enumerate(paths) if index % 4]
    votes = np.array([resized(nibabel.load(path).get_fdata(), ATLAS_SHAPE) for path in train])
    atlas = np.argmax([(votes == value).sum(axis=0) for value in range(3)], axis=0).astype(np.uint8)
    cases = pd.DataFrame({"case": [path.name.partition(".")[0] for path in test]})
    out.mkdir(parents=True, exist_ok=True)
    cases.assign(mask=test).to_csv(out / "cases.csv", index=False)
    shutil.copyfile(Path(__file__).with_name("plan.yaml"), out / "plan.yaml")
    for version, (change, every) in VERSIONS.items():
        folder = out / "registry" / "hippocampus" / version
        (folder / "masks").mkdir(parents=True, exist_ok=True)
        for index, path in enumerate(test):
            scan = nibabel.load(path)  # of which only the grid is used
            mask = resized(atlas[:, ::-1] if every and index % every == 0 else atlas, scan.shape)
            nibabel.save(nibabel.Nifti1Image(mask, scan.affine), folder / "masks" / path.name)
        cases.assign(prediction=[f"masks/{path.name}" for path in test]).to_csv(folder / "masks.csv", index=False)
        facts = {"model": "hippocampus", "version": version, "predictions": "masks.csv", "change": change}
        (folder / "version.yaml").write_text(yaml.safe_dump(facts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="the folder of reference masks")
    parser.add_argument("out", type=Path, help="the folder for the table, the plan and the registry")
    main(**vars(parser.parse_args()))
