"""What the feed says of itself: how much came each day, and from which of the vendor's versions."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from evidence import field_rows
from evidence.observations import Observation
from flows.audits.field.chunks import by_value, day_number, days_of, text
from flows.audits.field.scope import Scope, cell

_VERSIONS = 50


class Feed:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.daily = np.zeros(scope.window, np.int64)
        self._versions: dict[str, tuple[int, int, int]] = {}

    def passing(self, batches: Iterable[pa.RecordBatch], *, counted: bool = True) -> Iterator[pa.RecordBatch]:
        """Take note of each batch on its way."""
        for batch in filter(len, batches):
            days = days_of(batch)
            if counted:
                day = days - day_number(self._scope.recent[0])
                self.daily += np.bincount(day[day >= 0], minlength=len(self.daily))
            if field_rows.VERSION in batch.schema.names:
                for name, rows in by_value(text(batch[field_rows.VERSION])):
                    if name in self._versions or len(self._versions) < _VERSIONS:
                        first, last, count = self._versions.get(name, (days[rows[0]], days[rows[0]], 0))
                        seen = days[rows]
                        self._versions[name] = min(first, seen.min()), max(last, seen.max()), count + len(rows)
            yield batch

    def cells(self) -> Iterator[Observation]:
        scope = self._scope
        yield cell("volume", {"daily": self.daily, "silence": (scope.silence,), "unfinished": (scope.unfinished,)})
        for name, (first, last, count) in sorted(self._versions.items(), key=lambda each: (each[1], each[0])):
            if count >= 10:  # a column of ids, named by mistake, must not reach the vault
                yield cell("version", {"days": (first, last), "rows": (count,)}, item=name[:200])
