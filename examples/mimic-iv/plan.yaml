# The limits show how a plan is written. They are not clinical advice, and were never tried on MIMIC-IV itself.
model: icu-mortality
intended_use: Estimates the risk of death in hospital after an adult's first 24 hours in intensive care.
data:
  train: train.csv
  test: test.csv
  label: hospital_expire_flag
  threshold: 0.11
  patient: subject_id
  subgroups: [gender, age_band]
  categorical: [male]
  source: Tables in the layout of MIMIC-IV
  inclusion: Each admission's first ICU stay, for adults alive and in the unit at 24 hours, with a vital sign charted
audits:
  performance: {}
  sps: {}
  security:
    fixed: [age, male]
    features:                 # about what a monitor or a cuff may be off by
      heart_rate: {change: 3}
      respiratory_rate: {change: 1}
      spo2: {change: 1, max: 100}
      systolic: {change: 5}
      diastolic: {change: 5}
      temperature: {change: 0.2}
criteria:
  - {metric: performance.auroc, at_least: 0.65}
  - {metric: performance.auroc, no_worse_than: previous, margin: 0.05}
  - {metric: performance.sensitivity, at_least: 0.50}
  - {metric: security.membership_auc, at_most: 0.65}
  - {metric: security.robust_accuracy, at_least: 0.50, action: warn}
  - {metric: sps.score, at_least: 65, action: warn}
