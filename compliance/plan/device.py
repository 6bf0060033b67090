"""A plan's `device` section: what its authors say of the model, which vigil prints and cannot check."""

from collections.abc import Mapping
from typing import ClassVar

from compliance.plan.modifications import Prose
from evidence.records import Record


class Device(Record):
    """The test data are described under `data`, by `source` and `reference_standard`."""

    model: Prose | None = None
    """What it is, such as its architecture."""
    inputs: Prose | None = None
    output: Prose | None = None
    training_data: Prose | None = None

    HEADINGS: ClassVar[Mapping[str, str]] = {
        "model": "Model",
        "inputs": "Inputs",
        "output": "Output",
        "training_data": "Training data",
    }

    def facts(self) -> dict[str, str | None]:
        """By heading, with `None` for what is not stated."""
        return {heading: getattr(self, key) for key, heading in self.HEADINGS.items()}
