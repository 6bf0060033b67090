"""How the monitoring audit sees what a model version did in production."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

ID = "id"
"""Text: the keyed hash of the row's id."""
TIME = "time"
"""A timestamp in UTC; never null."""
SCORE = "score"
"""A finite float64, with a bare flag as 0 or 1; never null, but absent for a chat model."""
OUTCOME = "outcome"
"""A boolean, true for the plan's positive label; null until it is known."""
PATIENT = "patient"
"""The keyed hash of the patient's id, as text, bytes or an integer; null where there is none."""
VERSION = "version"
"""Text: what the plan's `version_column` says."""

PROMPT, REPLY, CONTEXT = "prompt", "reply", "context"
"""Text: a chat model's exchange, and any document that it was given."""
WITHHOLD = "withhold"
"""Text: what the reply's reader must not be given, with `|` between the terms."""


def feature(name: str) -> str:
    """A float64 or text, typed as in the plan's test data; null where blank. `name` is as the plan's data spell it."""
    return f"feature:{name}"


def group(name: str) -> str:
    """Text: the row's subgroup, labelled as `read_groups` would. `name` is as the plan spells it."""
    return f"group:{name}"


def identifier(name: str) -> str:
    """The keyed hashes of a column that the plan does not name, and that may hold the patient's id."""
    return f"identifier:{name}"


class FieldRows(Protocol):
    """One version's predictions, each once and with the outcome that stands, as they stood when this was opened."""

    @property
    def columns(self) -> Collection[str]:
        """Those that any batch has brought."""

    @property
    def batches(self) -> Sequence[str]:
        """The hash of each batch taken in. While these stay the same, so do the rows."""

    @property
    def orphans(self) -> int:
        """Outcomes without a prediction."""

    @property
    def corrections(self) -> int:
        """Outcomes that were sent both as positive and as negative."""

    @property
    def overwritten(self) -> int:
        """Positive outcomes that an earlier release let a negative replace. They are null until they are sent again."""

    def unmatched(self, since: date) -> Mapping[date, float]:
        """By the day that they came, the positive outcomes since then that no version has a prediction for.

        Those that erased predictions account for are left out.
        """

    def corrected(self) -> Mapping[tuple[date, date], int]:
        """The rows that count in `corrections`, by the day of the prediction and that of the outcome which stands."""

    def sample(self, since: date, until: date) -> tuple["pd.DataFrame", float]:
        """Random rows of these days with all their columns, in random order, and the share that they are."""

    def read(self, columns: Sequence[str], since: date, until: date) -> Iterator["pa.RecordBatch"]:
        """The rows of these days (UTC, both included), in any order and some hundred thousand at a time.

        Every column asked for is there, all null if it never arrived. Text may be dictionary-encoded.
        """
