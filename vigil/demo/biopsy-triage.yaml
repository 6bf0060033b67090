model: biopsy-triage
title: Demonstration plan
intended_use: Ranks breast fine-needle aspirates so that a pathologist reviews the likely cancers first.
manufacturer: The vigil demo
device:
  model: Logistic regression on standardised features.
  inputs: Thirty measurements of the cell nuclei in a digitised aspirate.
  output: The probability that the mass is malignant.
  training_data: The other cases of the test data's source.
data:
  train: train.csv
  test: test.csv
  label: malignant
  positive: 1
  threshold: 0.5
  patient: patient
  subgroups: [texture]
  source: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian and Street, as shipped with scikit-learn.
  sequestration: A stratified 40% of the cases, set aside before any training.
audits: {performance: {}, sps: {}, security: {}}
criteria:
  - {metric: performance.auroc, at_least: 0.90, rationale: The order of review is the model's purpose.}
  - {metric: performance.sensitivity, at_least: 0.80, rationale: A missed cancer waits at the back of the queue.}
  - {metric: performance.specificity, at_least: 0.80, each: texture, rationale: False flags delay the true ones.}
  - {metric: performance.sensitivity, no_worse_than: previous, margin: 0.10}
  - {metric: performance.sensitivity, no_worse_than: original, margin: 0.10}
  - {metric: security.membership_auc, at_most: 0.70, rationale: The model must not give away whom it learned from.}
  - {metric: sps.score, at_least: 65, action: warn}
monitoring:
  window: 28 days
  outcomes_within: 7 days
  owner: The head of pathology
  criteria:
    - {metric: field.drift, at_most: 0.5, rationale: The demo's field rows are generated from the test cases.}
    - {metric: field.sensitivity, at_least: 0.80, rationale: As before release.}
    - {metric: field.auroc, at_least: 0.90, rationale: As before release.}
