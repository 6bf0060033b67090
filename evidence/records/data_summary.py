"""The size and make-up of the data that a predictive model was trained and tested on."""

from pydantic import Field

from evidence.records import Record


class DataSummary(Record):
    """Totals only. What may be said of a subgroup is settled with its results."""

    cases: int
    patients: int | None = None
    """Only where the data or the plan tell patients apart."""
    stays: int | None = None
    outcomes: dict[str, str] = Field(default_factory=dict)
    """The prevalence, or its like for the task, by heading."""
    features: tuple[str, ...] = ()
    """The columns that the model read, if vigil ran it on a table."""
    training_cases: int | None = None
    training_patients: int | None = None
