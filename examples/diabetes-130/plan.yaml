# The limits show how a plan is written. They are not clinical advice.
model: readmission
intended_use: Ranks inpatients with diabetes for a follow-up call, by their risk of readmission within 30 days.
data:
  train: train.csv
  test: test.csv
  label: readmitted
  positive: "<30"
  negative: [">30", "NO"]
  threshold: 0.11
  patient: patient_nbr
  subgroups: [race, gender, age]
  categorical: [admission_type_id, discharge_disposition_id]
  source: Diabetes 130-US Hospitals (Clore, Cios, DeShazo and Strack, 2014; CC BY 4.0), with fewer rows and columns
  period: 1999 to 2008
  inclusion: Stays that did not end in death or hospice care
audits:
  performance: {}
  sps: {}
  security: {budget: 0.25}
criteria:
  - {metric: performance.auroc, at_least: 0.63}
  - {metric: performance.auroc, no_worse_than: previous, margin: 0.02}
  - {metric: performance.sensitivity, at_least: 0.50}
  - {metric: security.membership_auc, at_most: 0.60}
  - {metric: security.robust_accuracy, at_least: 0.50, action: warn}
  - {metric: sps.score, at_least: 65, action: warn}
