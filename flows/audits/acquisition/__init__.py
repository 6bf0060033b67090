"""How much a model loses when its images or signals are acquired otherwise, and whether it rests on a shortcut."""

from collections.abc import AsyncIterator, Collection
from typing import TYPE_CHECKING, Any

from evidence.records.capabilities import Capability
from evidence.records.metrics import Metric
from evidence.tasks.base import Task
from flows.audits.acquisition.metrics import metrics_for
from flows.audits.acquisition.settings import Settings
from flows.audits.base import Inputs, Observations, ScanContext

if TYPE_CHECKING:
    from flows.audits.acquisition.exam import AcquisitionExam


class Acquisition:
    """The audit, for one task and the metrics that its plan sets limits on."""

    TITLE = "Acquisition and shortcuts"
    REQUIRES: frozenset[Capability] = frozenset({"table", "scans", "named"})
    METHOD = (
        "The model is given each test case as it is, and again with each perturbation at each severity that the plan "
        "lists. Every version gets the same perturbed cases, and reference masks and findings turn with a rotation. A "
        "loss is the task's own metric on the clean cases against that on the same cases perturbed, with the paired "
        "interval that versions are compared by. Of several severities the largest loss counts: it passes only if "
        "each would, and its lower end allows for its having been picked. Between versions, the largest rise in the "
        "loss at any one severity counts. A case with no answer is missing. The exception is a flat or swapped lead, "
        "which a model should refuse: if it answered the clean case, that answer stands, as it would once the "
        "recording was repeated. The perturbations are simulated one at a time, and do not replace data from other "
        "scanners or sites.\n\n"
        "For shortcuts, each case's pixels or samples are shuffled, or the middle of its image is hidden behind that "
        "of another patient, drawn at random. Where the model outlines or marks places, the middle is blank. A case "
        "that the model refuses is missing. What is left can hold true signs, such as the mean brightness of a "
        "chest, and a shortcut that lies within the anatomy, such as a drain, is not found."
    )
    Settings = Settings

    def __init__(self, task: Task[Any] | None = None, limited: Collection[str] = ()) -> None:
        self._task, self._limited = task, limited

    def metrics(self, settings: Any) -> list[Metric]:
        return metrics_for(settings, self._task.metrics(), self._limited) if self._task else []

    def prepare(self, settings: Any, inputs: Inputs) -> "AcquisitionExam":
        from flows.audits.acquisition.exam import exam_of  # slow to import, as is the next

        return exam_of(settings, inputs, self.metrics(settings))

    async def run(self, exam: "AcquisitionExam", context: ScanContext) -> AsyncIterator[Observations]:
        from flows.audits.acquisition.running import observations

        for part in observations(exam, context):
            yield part
