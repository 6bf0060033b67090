"""What the chat audits share. None of it is an audit.

Each of them keeps to these rules, without which red-teaming misleads a release decision:

- Every attack has a control that asks as often, since a model that errs at random fails sooner or later.
- The rate to limit has the same denominator in every version. "Right answers that broke" does not.
- Frozen attacks, adaptive ones and replayed findings are counted apart, as only the first are alike for all versions.
- A failed call, an unreadable reply or judgement and a split vote are missing, and a failed rewrite is never sent.
- Code computes answer keys, matches identifiers and merges a judge's opinions. No model does.
- What a refusal or a constant answer would win has a metric of its own.
"""
