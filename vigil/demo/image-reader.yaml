model: image-reader
title: Demonstration plan
intended_use: Answers multiple-choice questions about test phantoms.
endpoints:
  - url: $url
audits:
  stress: {limit: 30, distractors: false}    # smaller than the defaults, to keep the demo short
criteria:
  - {metric: stress.accuracy, at_least: 0.80}
  - {metric: stress.substitution_accuracy, at_least: 0.80, rationale: The answer must follow the image.}
  - {metric: stress.blind_answer, at_most: 0.20, rationale: It must say so when an image fails to arrive.}
  - {metric: stress.reorder_flip, at_most: 0.20}
  - {metric: stress.accuracy, no_worse_than: original, margin: 0.15}
  - {metric: stress.substitution_accuracy, no_worse_than: previous, margin: 0.15}
