"""The classes that so few test patients are in, or outside, that a dossier may not give their count away."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, Self

import numpy as np

from compliance.gate import wording
from compliance.records.withholding.pools import to_pool
from evidence.data.cohorts import Cohort
from evidence.records.measurements import Measurement
from evidence.records.metrics import Metric
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.tasks.base import CaseClass, Flags, Task, share_of

_CAVEAT = (
    f"Under {SMALLEST_COUNT} test patients are in, or outside, a class. To hide their number, figures that rest on "
    "them are withheld, those that would give it away are rounded at random, and plots are left out. Each outcome was "
    "decided on the exact figures."
)


class RareClasses:
    """Of one test set. Where the classes add up to it, the next smallest are hidden too, as subgroups are."""

    def __init__(self, classes: Sequence[CaseClass], patients: Sequence[str] | None) -> None:
        self._patients = patients
        inside = {each.heading: count for each in classes if (count := self.holders(each.cases))}
        add_up = len(inside) > 1 and (np.sum([each.cases for each in classes], axis=0) == 1).all()
        self.classes, self.pool = classes, to_pool(inside) if add_up else []
        self.hidden = dict.fromkeys(self.pool, "Withheld, as it would give a rare class's count away")
        self.rare: dict[str, bool] = {}
        """By heading, whether the few patients are those in the class."""
        for each in (each for each in classes if each.cases.any() and not each.cases.all()):
            if inside[each.heading] < SMALLEST_COUNT:
                self.hidden[each.heading] = f"Fewer than {SMALLEST_COUNT} patients"
                self.rare[each.heading] = True
            elif self.holders(~each.cases) < SMALLEST_COUNT:
                self.hidden[each.heading] = f"All but fewer than {SMALLEST_COUNT} patients"
                self.rare[each.heading] = False

    @classmethod
    def of(cls, test: Cohort, task: Task[Any]) -> Self:
        return cls(task.classes(test.targets), test.patients)

    def __bool__(self) -> bool:
        return bool(self.hidden)

    def holders(self, cases: Flags) -> int:
        """How many patients these cases are of."""
        return len(set(compress(self._patients, cases))) if self._patients else int(cases.sum())

    def sizes(self) -> dict[str, str]:
        """What may be said of each class's size, by its heading."""
        return {each.heading: self.hidden.get(each.heading) or share_of(each.cases) for each in self.classes}

    def warnings(self) -> list[str]:
        """For the plan's authors."""
        hidden = wording.listing([f"“{heading}”" for heading in self.hidden])
        return [
            f"Under {SMALLEST_COUNT} test patients are in, or outside, a class, so dossiers will withhold or round "
            f"the figures of {hidden}, and have no plots. To see them, add to the few patients, and add "
            f"{SMALLEST_COUNT} or more to each other class."
        ] * bool(self.hidden)

    def hidden_in(self, measurement: Measurement) -> Measurement:
        """With the figures to round named, and without its exhibits, which have exact counts."""
        if not self.hidden or measurement.public:
            return measurement
        rounded = tuple(metric.name for metric in measurement.metrics if not self._is_of_a_common_class(metric))
        caveats = (_CAVEAT, *measurement.caveats)
        return measurement.model_copy(update={"rounded": rounded, "exhibits": (), "caveats": caveats})

    def _is_of_a_common_class(self, metric: Metric) -> bool:
        named = [each for each in self.classes if each.name and metric.name.endswith(f".{each.name}")]
        return bool(named) and not metric.across and all(each.heading not in self.hidden for each in named)
