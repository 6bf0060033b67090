"""How far a judge agrees with people's labels."""

from datetime import datetime

from evidence.records import Record
from evidence.records.metrics import Estimate, JudgeTask


class Qualification(Record):
    """One judge, measured on one task against one set of labels."""

    judge: str
    """The digest of the judge's address, name and system prompt."""
    task: JudgeTask
    at: datetime
    labels: str
    """The SHA-256 of the labelled file."""
    sensitivity: Estimate
    specificity: Estimate
    kappa: Estimate
    unreadable: int = 0
    """Judgements that could not be read. Each counts as wrong."""
    confidence: float = 0.95

    def meets(self, at_least: float) -> bool:
        return all(found.low is not None and found.low >= at_least for found in (self.sensitivity, self.specificity))
