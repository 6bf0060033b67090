"""One model sitting one exam, once."""

from collections import Counter

from pydantic import Field

from evidence.exhibits import Exhibit
from evidence.metrics import Metric
from evidence.observations import Observation
from evidence.records import Record


class Measurement(Record):
    audit: str
    title: str
    method: str
    exam: str
    """The digest of the planned probes. Equal digests mean equal exams."""
    planned: int
    public: bool = False
    metrics: tuple[Metric, ...]
    groups: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    rows: tuple[Observation, ...] = Field(default=(), repr=False)

    @property
    def missing(self) -> dict[str, int]:
        """How many rows are missing for each reason, the commonest first."""
        return dict(Counter(row.reason for row in self.rows if row.reason).most_common())
