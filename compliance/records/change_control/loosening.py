"""The amendments that made passing easier, each with the worst result that came before it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from compliance.records.change_control.amendments import Difference, differences
from compliance.records.change_control.easing import LABELS, Effect
from compliance.records.events import Approval, Decision
from evidence.records import Record
from evidence.records.metrics import Metric

_ENDINGS = {"fail": "failed", "inconclusive": "was inconclusive", "invalid": "had an invalid audit"}


class Loosening(Record):
    plan: int
    """The one that brought it."""
    what: str
    after: str | None = None
    """The result that it followed, if any version had not passed."""
    effect: Effect = "loosened"

    @property
    def heading(self) -> str:
        return LABELS[self.effect] + (f" after {self.after}" if self.after else "")


def loosenings(
    approvals: Sequence[Approval], decisions: Sequence[Decision], metrics: Mapping[str, Metric] | None = None
) -> tuple[Loosening, ...]:
    """Oldest first. One that was undone stays, since versions may have passed by it. `metrics` give their titles."""
    setbacks = [each for each in decisions if each.verdict != "pass" and not (each.look and each.look.waiting)]
    found = []
    for number, (old, new) in enumerate(pairwise(approvals), 2):
        # A pass can be overruled after its plan was amended, and the amendment did not follow from that.
        earlier = [each for each in setbacks if each.plan < number and (not each.review or each.at <= new.at)]
        for row in differences(old, new):
            if row.effect:
                what = row.for_readers(metrics or {}).words
                found.append(Loosening(plan=number, what=what, after=_worst(earlier, row), effect=row.effect))
    return tuple(found)


def _worst(setbacks: Sequence[Decision], row: Difference) -> str | None:
    """The latest of the worst. A change to the monitoring does nothing for an audit before release."""
    of_monitoring = row.what.partition(".")[0] in {"monitoring", "field"}
    if not (helped := [each for each in reversed(setbacks) if each.look or not of_monitoring]):
        return None
    worst = min(helped, key=lambda each: list(_ENDINGS).index(each.verdict))
    in_use = " in use" if worst.look else ""
    return f"version {worst.version.version} {_ENDINGS[worst.verdict]}{in_use} under plan {worst.plan}"
