"""MONAI's figures for pairs of masks. This runs in MONAI's own environment, on a `.npz` file for each pair."""

import json
import sys
import time

import monai
import numpy as np
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_surface_dice

torch.set_num_threads(1)
figures, seconds = [], 0.0
for path in sys.argv[1:]:
    pair = np.load(path)
    ours, theirs = (torch.from_numpy(pair[name])[None, None] for name in ("predicted", "reference"))
    how = {"include_background": True, "spacing": pair["spacing"].tolist()}
    start = time.process_time()
    dice = compute_dice(ours, theirs, ignore_empty=False)
    surface = compute_surface_dice(ours, theirs, [float(pair["tolerance"])], **how)
    distance = compute_hausdorff_distance(ours, theirs, percentile=95, **how)
    seconds += time.process_time() - start
    figures.append([dice.item(), surface.item(), distance.item()])
print(json.dumps([monai.__version__, seconds, figures]))
