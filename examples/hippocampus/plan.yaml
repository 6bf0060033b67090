model: hippocampus
intended_use: Outlines the anterior and posterior hippocampus on cropped MRI, for a radiologist to correct. An example.
data:
  task: segmentation
  test: cases.csv
  id: case
  label: mask
  classes: {anterior: 1, posterior: 2}
  tolerance: 2              # mm
  largest_distance: 20      # mm
criteria:
  - {metric: performance.dice.anterior, at_least: 0.55}
  - {metric: performance.dice.posterior, at_least: 0.45}
  - {metric: performance.dice.anterior, no_worse_than: previous, margin: 0.07}
  - {metric: performance.dice.anterior, no_worse_than: original, margin: 0.07}
  - {metric: performance.hd95.anterior, at_most: 6}
  - {metric: performance.missed.anterior, at_most: 0.10}
