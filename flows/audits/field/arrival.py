"""How far back one must go for days whose outcomes have arrived."""

from datetime import timedelta

import numpy as np

from evidence.intervals import wilson
from evidence.records import field_rows
from evidence.records.field_rows import FieldRows
from flows.audits.field.chunks import day_number, days_of
from flows.audits.field.scope import WEEKS, Scope


def settled_lag(rows: FieldRows, scope: Scope) -> int:
    """The shortest wait after which a window is about as complete as any. It reads whether, not what, outcomes are."""
    last, reach = scope.judged[1], 7 * WEEKS + scope.window
    made, lacking = np.zeros((2, reach))
    for batch in rows.read([field_rows.TIME, field_rows.OUTCOME], last - timedelta(reach - 1), last):
        age = day_number(last) - days_of(batch)
        made += np.bincount(age, minlength=reach)
        lacking += np.bincount(age, batch[field_rows.OUTCOME].is_null().to_numpy(zero_copy_only=False), reach)
    windows = (np.convolve(each, np.ones(scope.window), "valid") for each in (lacking, made))
    shares = np.array([wilson(some, of).high if of else 1.0 for some, of in zip(*windows, strict=True)])
    return scope.lag + int(np.argmax(shares <= 2 * shares.min()))
