model: nodule-finder
title: Demonstration plan
intended_use: Flags chest radiographs that may show a nodule.
manufacturer: The vigil demo
device:
  model: Logistic regression on the mean brightness of 64 patches.
  inputs: One frontal film, 32 pixels square.
  output: The probability of a nodule.
data:
  test: films.csv
  input: film
  label: nodule
  positive: 1
  threshold: 0.5
  one_row_per_patient: true
  source: Drawn by the demo. No patient is in them.
audits:
  performance: {}
  acquisition: {contrast: [], compression: [], resolution: [], rotation: [], shuffled: false}    # to keep the demo short
criteria:
  - {metric: performance.auroc, at_least: 0.85}
  - {metric: performance.auroc, no_worse_than: previous, margin: 0.05}
  - {metric: performance.auroc, no_worse_than: original, margin: 0.05}
  - {metric: acquisition.worst.auroc, at_most: 0.05, rationale: Films differ in noise and sharpness.}
  - {metric: acquisition.hidden.auroc, at_most: 0.70, rationale: With the lungs hidden there is nothing to see.}
