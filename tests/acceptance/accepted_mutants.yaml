# The mutants that no test should kill, by subject and reason. None can change a verdict, an interval or "sound".
gate:
  - why: Only a criterion with a margin looks at which way is better.
    mutants:
      - "judge: criterion.limit( [metric.better → None] ))"
      - "outcome_of: criterion.limit( [metric.better → None] ))"
  - why: These act only within the 1e-12 that is allowed for rounding.
    mutants:
      - "outcome_of: sign = [1 → 2] if metric.better"
      - "outcome_of: else - [1 → 2] limit ="
      - "outcome_of: )) [>= → >] limit:"
      - "outcome_of: )) [< → <=] limit else"
  - why: Any fine rounding, and any very low default, give the same order.
    mutants:
      - "standing: ), [9 → 10] )"
      - "standing: =- [1000000000.0 → 1000000001.0] ),"
  - why: Rows are paired by their probes anyway, and these comparisons are never shown under a name.
    mutants:
      - "judge: group is [not → ] None and"
      - "judge: compare( [label → None] , as_independent"
      - "judge: compare( [label → None] , weeks"
  - why: No estimator needs the metric to tell whether a row is lacking.
    mutants:
      - "_compare: .is_incomplete( [metric → None] , select"
  - why: One row is not many, as none is.
    mutants:
      - "_rows_in: : return [0 → 1] if counted"
      - "_rows_in: .n or [0 → 1] return len"

statistics:
  - why: The bisection ends within 1e-15 of the same point.
    mutants:
      - "tango: ** 2 [> → >=] z *"
      - "tango: range( [50 → 51] ):"
  - why: NumPy's default gives the same numbers.
    mutants:
      - "_placements: , scores [, 'left' → ] ) +"
      - "bootstrap: batch.astype( [float → None] ))"
      - "bootstrap: divide= ['ignore' → None] ):"
      - "bootstrap: ='ignore' [, divide='ignore' → ] ):"
      - "_draw: clusters) [, dtype=np.int32 → ] ) yield"
  - why: The sums are exact, so the order of ties is free.
    mutants:
      - "resampled_auroc: kind= ['stable' → None] ) negatives"
      - "resampled_auroc: truth] [, kind='stable' → ] ) negatives"
      - "resampled_auroc: kind= ['stable' → None] ) positives"
      - "resampled_auroc: truth] [, kind='stable' → ] ) positives"
  - why: These cost time or memory, and give the same draws.
    mutants:
      - "bootstrap: (( [1 → 2] , clusters"
      - "resamples: if clusters [> → >=] _KEPT_CLUSTERS:"
      - "resamples: batches = [_kept.pop((clusters, seed, count), None) → None] while sum"
      - "resamples: _kept.pop( [(clusters, seed, count) → None] , None"
      - "resamples: )) [+ → -] clusters >"
      - "resamples: + clusters [> → >=] _KEPT_CLUSTERS:"
      - "_draw: max( [1 → 2] , 250000"
      - "_draw: 1, [250000 → 250001] // clusters"
      - "_draw: dtype= [np.uint8 → None] )"
      - "_draw: draws] [, dtype=np.uint8 → ] )"
  - why: With no events the formula gives exactly 0 as well.
    mutants:
      - "wilson: > 0 [ → or True] else 0.0"
      - "wilson: if events [> → >=] 0 else"

estimators:
  - why: Giving a row the name that it has changes nothing.
    mutants:
      - "Estimators.compare: == twin.item [ → and False] else row.model_copy"
  - why: Paired rows are equally many.
    mutants:
      - "Estimators.compare: strict= [True → None] )]"
      - "Estimators.compare: strict= [True → False] )]"
      - "Estimators.compare: , ours [, strict=True → ] )]"
  - why: Any risk outside 0 to 1 ranks, and is clipped, alike.
    mutants:
      - "scores: initial= [1 → 2] ) +"
      - "scores: ) + [1 → 2] , np.fmin.reduce"
      - "scores: ) - [1 → 2] ) return"
  - why: NumPy infers the same type from any values.
    mutants:
      - "numbered: dtype= [np.intp → None] )"
      - "numbered: names] [, dtype=np.intp → ] )"

verify:
  - why: No field's name starts with an X.
    mutants:
      - "_unsupported: place.lstrip( ['/' → 'XX/XX'] )}"
      - "_unsupported: place.lstrip( ['/' → 'XX/XX'] )}"
  - why: In any other mode the sides are compared exactly, and no more leniently.
    mutants:
      - "_unsupported: mode= ['json' → None] ) for"
      - "_unsupported: mode= ['json' → None] ) for"
      - "_unsupported: mode= ['json' → 'XXjsonXX'] ) for"
      - "_unsupported: mode= ['json' → 'XXjsonXX'] ) for"
  - why: Both sides are records of one type, so where one has a list the other has too.
    mutants:
      - "_differences: list) [and → or] isinstance("
