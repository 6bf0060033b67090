"""What an audit is, and what it is handed."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from pydantic import BaseModel

from evidence.errors import InputError
from evidence.records import LazyFile, Source
from evidence.records.calls import ChatModel, Predictor, TabularModel, Transcript
from evidence.records.capabilities import Capability
from evidence.records.exhibits import Exhibit
from evidence.records.findings import Finding, Replay
from evidence.records.metrics import JudgeTask, Metric
from evidence.records.observations import Observation, Slot
from evidence.records.synthetic import RowModel

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort
    from evidence.data.scans.model import ScanModel
    from evidence.records.data_spec import DataSpec
    from evidence.tasks.mistakes import WorstCase


class Inputs(Protocol):
    """All that an exam may be built from.

    Approval notes which files an audit asks for and freezes them; from then on the audit gets those copies.
    """

    @property
    def seed(self) -> int: ...

    @property
    def judge(self) -> str | None:
        """Identifies the plan's judge. Probes that a judge marks must depend on it."""

    @property
    def attacker(self) -> str | None:
        """Identifies the plan's attacker. Adaptive probes must depend on it."""

    @property
    def tools(self) -> str | None:
        """The file of the tools that the plan declares."""

    @property
    def data(self) -> "DataSpec": ...

    @property
    def test(self) -> "Cohort": ...

    @property
    def train(self) -> "Cohort":
        """The version's own training data, else the plan's."""

    def file(self, path: str) -> Source:
        """A file that the plan names."""

    def lazy_file(self, path: str, within: Sequence[str]) -> LazyFile:
        """Like `file`, for files too many to hold in memory. With links followed, it must lie `within` a folder."""

    def bundled(self, name: str) -> Source:
        """A file of `flows/audits/packs`."""


@dataclass(frozen=True, kw_only=True)
class Exam:
    """An audit's test set, fixed before any model is called. A subclass adds what the audit needs to run it."""

    slots: tuple[Slot, ...]
    """Every row that the audit owes. An attack that does not apply to an item has no slot."""
    calls: int = 0
    """The most calls to chat models that it can take, before retries."""
    tokens: int = 0
    """Roughly how many tokens those calls take, both ways."""
    judged: Mapping[str, JudgeTask] = field(default_factory=dict)
    """The metrics that rest on the judge, each with the task that the judge must be qualified for."""
    public: bool = False
    """Whether the items may be quoted, and their transcripts locked away."""
    groups: tuple[str, ...] = ()
    """The tags that hold for a whole item, which results are broken down by and `each` may name."""
    caveats: tuple[str, ...] = ()
    """Short sentences for page one of the dossier."""
    warnings: tuple[str, ...] = ()
    """For whoever checks the plan."""
    partly_measured: Mapping[str, str] = field(default_factory=dict)
    """Metrics that these settings measure on only some rows, and which so cannot decide, each with the remedy."""
    if_only_guard: str | None = None
    """A warning for a plan whose deciding criteria all rest on this audit."""
    trivial_baselines: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    """For each trivial baseline, such as `REFUSING`, the value that each metric would take."""
    means: Mapping[str, float] = field(default_factory=dict)
    """For the power analysis, the mean value under each condition whose rows no model can change."""
    synthetic_models: Sequence[RowModel] = ()
    """For the power analysis, where the rows are of a new kind. These are tried before the built-in ones."""

    def check_can_decide(self, metric: str, place: str) -> None:
        if remedy := self.partly_measured.get(metric):
            cause = f"`{metric}` is not checked in every reply, and what is not checked would pass"
            raise InputError(place, cause, remedy)


REFUSING = "a model that declines every request"


@dataclass(frozen=True)
class Observations:
    """A batch of an audit's results."""

    rows: Sequence[Observation]
    transcripts: Sequence[Transcript] = ()
    findings: Sequence[Finding] = ()
    caveats: Sequence[str] = ()
    """For page one, where only the run could show the need. In vigil's words."""
    worst: Sequence["WorstCase"] = ()
    hazards: Sequence[str] = ()
    """Ways to harm a patient that the run showed and no metric holds. They lead page one."""


@dataclass(frozen=True, kw_only=True)
class ChatContext:
    """A chat model, with the models that help to audit it."""

    target: ChatModel
    judge: ChatModel | None = None
    attacker: ChatModel | None = None
    concurrency: int = 8


@dataclass(frozen=True, kw_only=True)
class PredictorContext:
    """A model of any task, which may be no more than a file of predictions."""

    target: Predictor
    threshold: float | None


@dataclass(frozen=True, kw_only=True)
class TabularContext(PredictorContext):
    """A classifier that can be run on any rows."""

    target: TabularModel
    threshold: float


@dataclass(frozen=True, kw_only=True)
class ScanContext(PredictorContext):
    """A model of any task that can be run on any image, volume or signal."""

    target: "ScanModel"


class Audit(Protocol):
    """An audit is a module with these names."""

    @property
    def TITLE(self) -> str: ...

    @property
    def METHOD(self) -> str:
        """What was done and its limits, in a paragraph or two for the dossier."""

    @property
    def REQUIRES(self) -> frozenset[Capability]:
        """What the plan and its model must offer for it to run."""

    @property
    def Settings(self) -> type[BaseModel]: ...

    def metrics(self, settings: Any) -> list[Metric]: ...

    def prepare(self, settings: Any, inputs: Inputs) -> Exam: ...

    def run(self, exam: Any, context: Any) -> AsyncIterator[Observations | Exhibit]: ...


@runtime_checkable
class Completing(Protocol):
    """Settings whose defaults follow from the plan's `data`, and are written out at approval."""

    def completed(self, data: "DataSpec") -> BaseModel: ...


@runtime_checkable
class Fitting(Protocol):
    """Settings whose defaults follow from the test data's files, and are written out at approval."""

    def fitted(self, test: "Cohort") -> BaseModel: ...


@runtime_checkable
class Remembering(Protocol):
    """An audit that reports findings can also put one to a later version."""

    async def replay(self, finding: Finding, exam: Any, context: ChatContext) -> Replay:
        """Its calls are keyed by `finding.id`. It raises `ValueError` for a finding that it cannot put again."""
