"""How far back one must go for days whose outcomes have arrived."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from evidence.intervals import wilson
from evidence.records import field_rows
from evidence.records.field_rows import FieldRows
from flows.audits.field.chunks import day_number, days_of
from flows.audits.field.scope import WEEKS, Scope

_WINDOWS = 3
"""The most that are judged for their corrections, since each is another pass over the rows."""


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


def corrected_lags(rows: FieldRows, scope: Scope) -> Iterator[int]:
    """The waits that lead back to the windows with the most corrections, the fullest first.

    A day counts for a window's length after it was corrected, or after nine in ten corrections usually have come.
    So a feed that is corrected each quarter is judged in between, and an old failure does not last for ever.
    """
    found = [
        ((scope.until - made).days, (min(came, scope.until) - made).days, count)
        for (made, came), count in rows.corrected().items()
        if made <= scope.judged[1]
    ]
    if not found:
        return
    age, delay, count = np.array(found).T
    usual = min(np.quantile(delay, 0.9, weights=count, method="inverted_cdf"), 7 * WEEKS)
    daily = np.bincount(age - scope.lag, count * (age < np.maximum(delay, usual) + scope.window), scope.window)
    for _ in range(_WINDOWS):
        start = int(np.convolve(daily, np.ones(scope.window), "valid").argmax())
        if daily.any():
            yield scope.lag + start
        daily[start : start + scope.window] = 0
