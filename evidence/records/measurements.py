"""One run of one audit on one version."""

from collections import Counter
from collections.abc import Iterable

from pydantic import Field

from evidence.records import Record, digest
from evidence.records.calls import Role, Usage
from evidence.records.exhibits import Exhibit
from evidence.records.metrics import JudgeTask, Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import labelled_like


class Runtime(Record):
    """How a model's file was run."""

    sandboxed: bool | None = None
    """None if it brings no code."""
    python: str | None = None
    packages: dict[str, str] = Field(default_factory=dict)
    """These two are of its own environment, if it has one."""


class Measurement(Record):
    """The results of one audit of one version, with the definitions of its metrics."""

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
    hazards: tuple[str, ...] = Field(default=(), exclude_if=lambda hazards: not hazards)
    """Ways to harm a patient that the run showed and no metric holds."""
    rounded: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """The metrics that are published only rounded, as their exact figures would give a rare class's count away."""
    exhibits: tuple[Exhibit, ...] = ()
    judged: dict[str, JudgeTask] = Field(default_factory=dict)
    usage: dict[Role, Usage] = Field(default_factory=dict)
    faults: tuple[str, ...] = ()
    """What went wrong with the run as a whole, such as another model answering midway."""
    runtime: Runtime | None = Field(default=None, exclude_if=lambda runtime: runtime is None)
    rows: tuple[Observation, ...] = Field(default=(), repr=False)

    @property
    def missing(self) -> dict[str, int]:
        """How many rows are missing for each reason, the commonest first."""
        return dict(Counter(row.reason for row in self.rows if row.reason).most_common())

    def as_baseline_of(self, candidate: "Measurement") -> "Measurement":
        """With the candidate's subgroup labels, so that no rare one is carried from an old bundle into a new one."""
        if self.public or not self.groups:
            return self
        rows = labelled_like(self.rows, candidate.rows, self.groups)
        return self.model_copy(update={"rows": tuple(rows), "exam": exam_digest(rows)})


def exam_digest(slots: Iterable[Slot]) -> str:
    """The hash of the planned part of each row, so it can be taken before a run and checked after it."""
    return digest([(s.item, s.cluster, s.condition, s.attempt, s.probe, s.tags, s.truth, *s.target) for s in slots])
