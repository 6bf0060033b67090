"""What a task is, and what tasks share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from evidence.records.capabilities import Capability
from evidence.records.data_spec import DataSpec
from evidence.records.exhibits import Exhibit
from evidence.records.expectations import Expectation
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.records.synthetic import RowModel
from evidence.tasks.masks import Mask
from evidence.tasks.mistakes import Mistake
from evidence.tasks.places import Places

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Targets = NDArray[Any]
"""The reference standard: one value, or one vector, for each case."""
Outputs = Mapping[str, Floats]
"""A model's outputs by name, each with one number for each case, and NaN where it gave none.

A detector's has an object for each case, as its marks vary in number.
"""
Spec = TypeVar("Spec", bound=DataSpec)

TEST = "test"
"""The condition of a test case as it stands."""
_USUAL_BIN = 25


@dataclass(frozen=True)
class Output:
    """One thing that a model gives for each case: a number, unless it says otherwise."""

    name: str
    """Its column in a file of predictions."""
    aliases: tuple[str, ...] = ()
    probability: bool = False
    classes: tuple[str, ...] = ()
    """Where it is one of these, which a file names and which is counted from 0."""
    flag: bool = False
    """Whether it is a bare yes or no, as 1 or 0."""
    signed: bool = True
    mask: bool = False
    """Whether it is a mask, which a file of predictions names and which is scored before anything else sees it."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


@dataclass(frozen=True)
class CaseClass:
    """The test cases that are of one class, or have one finding or structure."""

    heading: str
    cases: Flags
    name: str = ""
    """What the names of its own metrics end with, if it has any."""


class Columns(Protocol):
    """A table's reference standard. Each method refuses a cell that is missing or could be read in two ways."""

    def numbers(self, name: str, *, signed: bool = True) -> Floats: ...

    def flags(self, name: str, positive: Sequence[str] = ("1",), negative: Sequence[str] | None = None) -> Flags: ...

    def classes(self, name: str, classes: Sequence[str]) -> Indexes: ...

    def masks(self, name: str, describe: Callable[[Mask], Sequence[float]]) -> Floats:
        """A few numbers for each case's mask, as the masks are too large to hold."""

    def findings(self) -> Sequence[Places]:
        """Each case's rows in the plan's table of findings."""


class Task(ABC, Generic[Spec]):
    """One kind of prediction: its keys under `data`, its reference standard, its outputs and its metrics."""

    Settings: ClassVar[type[DataSpec]]
    METHOD: str
    """What is measured and its limits, for the dossier."""
    CAPABILITIES: frozenset[Capability] = frozenset()
    """What it offers, beside what follows from the plan."""
    OWN_KEYS: tuple[str, ...] = ()
    """Those that turn a version's outputs into decisions. An amendment of them is for later versions."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abstractmethod
    def targets(self, columns: Columns) -> Targets:
        """Read from the test or training table. No column that is read here is offered to a model."""

    @abstractmethod
    def outputs(self) -> Sequence[Output]: ...

    def outputs_in(self, has_column: Callable[[str], bool]) -> Sequence[Output]:
        """Those to read from a file of predictions, where it has a choice of what to give."""
        return self.outputs()

    def slots(self, case: Slot, target: Any) -> Sequence[Slot]:
        """The rows that one case owes. They are kept for good, so they hold of its target only what a metric needs."""
        return (case,)

    @abstractmethod
    def observe(self, case: Slot, target: Any, prediction: Mapping[str, float]) -> Iterable[Observation]:
        """Score one case in each of its slots. One that lacks any output is missing, and never comes here."""

    def outputs_of(self, rows: Sequence[Observation], target: Any) -> dict[str, float | None]:
        """What `observe` was given for a case, as far as its rows show. Later outputs are compared with these."""
        return {output.name: row.value for output, row in zip(self.outputs(), rows, strict=True)}

    def unflagged(self, outputs: Outputs) -> Flags | None:
        """The cases that raise no alert, if a whole feed must have some. A log of alerts hides every miss."""
        return None

    def precedence(self, targets: Targets) -> Floats:
        """In production, an outcome replaces one of lower precedence. Two of the same must agree."""
        return np.zeros(len(targets))

    @abstractmethod
    def metrics(self) -> list[Metric]: ...

    def plots(self, targets: Targets, outputs: Outputs, cluster: Indexes) -> Iterable[Exhibit]:
        """Of the cases that have predictions. They show aggregates only, never one patient."""
        return ()

    def mistakes(self, targets: Targets, outputs: Outputs) -> Iterable[Mistake]:
        """Of the cases that have predictions. The worst of each kind are listed for the engineer."""
        return ()

    def expectations(self) -> list[Expectation]:
        """What must hold of the test table for the metrics to mean anything."""
        return [
            expectation
            for label in self.spec.reference_columns
            for expectation in (
                Expectation(type="expect_column_values_to_not_be_null", column=label),
                Expectation(type="expect_column_unique_value_count_to_be_between", column=label, min_value=2),
            )
        ]

    def trivial_baselines(self, targets: Targets) -> dict[str, dict[str, float]]:
        """For each model that ignores its inputs, its metrics. `plan check` warns of a plan that would pass one."""
        return {}

    def synthetic_models(self) -> Sequence[RowModel]:
        """For the power analysis. Outcomes, risks, bounded values and signed errors need none."""
        return ()

    def completed(self, targets: Callable[[], Targets]) -> Spec:
        """Its keys, with the defaults that follow from the test data. Approval writes them out."""
        return self.spec

    def objection(self, targets: Targets, outputs: Outputs) -> str | None:
        """Why a file cannot be a model's predictions, if that shows."""
        return None

    def facts(self) -> dict[str, str]:
        """What the dossier says of its keys, by heading."""
        return {}

    def classes(self, targets: Targets) -> list[CaseClass]:
        """The dossier gives the size of each, and hides that of a rare one."""
        return []

    def outcomes(self, targets: Targets) -> dict[str, str]:
        """What else it says of the test data's reference standard, by heading."""
        return {}

    def caveats(self) -> tuple[str, ...]:
        """For page one."""
        return ()

    @property
    def threshold(self) -> float | None:
        return None

    @property
    def threshold_range(self) -> tuple[float, float] | None:
        """Where a version may set a threshold of its own, if the task has one."""
        return None

    def at(self, threshold: float | None) -> Self:
        """The task at a version's own threshold."""
        return self if threshold is None else type(self)(self.spec.model_copy(update={"threshold": threshold}))

    def keeping(self, then: Spec) -> Spec:
        """Its keys, with the `OWN_KEYS` of the plan that a version passed under."""
        return self.spec.model_copy(update={key: getattr(then, key) for key in self.OWN_KEYS})

    def changed_key(self, then: Spec, labels: Callable[[], Collection[str]]) -> str | None:
        """One by which outputs that were made for `then` would be taken for something else. `labels` are today's."""
        return None


def in_other_units(then: str | None, now: str | None) -> bool:
    return bool(then and now and then.casefold() != now.casefold())


def metric(name: str, title: str, meaning: str, **how: object) -> Metric:
    """A metric of the test cases. `how` holds the other fields of `Metric`."""
    named = {"name": f"performance.{name}", "title": title, "meaning": meaning}
    return Metric.model_validate({**named, "conditions": (TEST,), "unit": "cases", **how})


def condition_of(name: str) -> str:
    """The condition of the rows for one class, label or structure."""
    return f"{TEST}: {name}"


def part(case: Slot, name: str, **reference: object) -> Slot:
    """A case's slot for one class, label or structure. `reference` holds its `truth` or `target`."""
    return case.model_copy(update={"condition": condition_of(name), "probe": f"{case.probe}/{name}", **reference})


def share_of(cases: Flags) -> str:
    """How many of the cases are marked."""
    count = int(cases.sum())
    if 0 < count < SMALLEST_COUNT:
        return f"Fewer than {SMALLEST_COUNT}"
    if 0 < len(cases) - count < SMALLEST_COUNT:
        return f"All but fewer than {SMALLEST_COUNT}"
    return f"{count:,} ({count / len(cases):.1%})"


def rounded_up(value: float) -> float:
    """To two digits, so that it gives no patient's value away."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / step) * step:.2g}")


def equal_bins(values: Floats, cluster: Indexes) -> list[Flags]:
    """The members of up to ten bins of equal size, without any bin that has too few patients to be shown."""
    count = int(np.clip(len(values) // _USUAL_BIN, 2, 10))
    cuts = np.quantile(values, np.linspace(0, 1, count + 1)[1:-1])
    # A value that enough cases share to fill a bin gets one to itself, so that it does not swallow its neighbours.
    shared = [cut for cut in cuts if (values == cut).sum() >= len(values) / count]
    bins = np.searchsorted(cuts, values) + np.searchsorted(shared, values, "right")
    return [among for n in np.unique(bins) if len(set(cluster[among := bins == n].tolist())) >= SMALLEST_COUNT]
