"""The planning assumptions and the results of a power analysis. Kept apart, so that reading them loads no scipy."""

from pydantic import Field

from evidence.records import Record


class PlanningAssumptions(Record):
    """What a power analysis takes to be true of the models and of production data."""

    flips: float = Field(default=0.10, ge=0, le=0.5)
    """The share of items that an equally good version newly gets right, and the share that it newly gets wrong."""
    correlation: float = Field(default=0.90, ge=0, lt=1)
    """Of two versions' scores, within a class."""
    alike: float = Field(default=0.50, ge=0, le=1)
    """The intracluster correlation: that of two results in one cluster, such as a patient's visits."""
    power: float = Field(default=0.80, ge=0.5, le=0.999)
    """The power that the sample size is to give."""
    rows: int | None = Field(default=None, ge=1, le=1_000_000_000)
    """In one monitoring window, where the user gave it."""
    prevalence: float | None = Field(default=None, ge=0.0001, le=0.9999)
    """The share of those that have the outcome, likewise."""
    window: str = ""
    """All that is assumed of a monitoring window, in words."""
    expected: dict[str, float] = Field(default_factory=dict)
    """True values that the user gave, by metric."""
    measured: dict[str, float] = Field(default_factory=dict)
    measured_on: str | None = None


class CriterionPower(Record):
    """One criterion's power, false-pass rate and required sample size."""

    metric: str
    demand: str
    decides: bool
    assuming: str = ""
    """The planning assumptions in words, or why there is no figure."""
    items: int | None = None
    unit: str = "items"
    unchanged: float | None = None
    """The power: how often a model that is as good as before passes."""
    worse: float | None = None
    """The false-pass rate: how often a model passes that is worse by the margin, or a hair beyond the limit."""
    needed: int | None = None
    """The sample size that gives the wanted power. Absent, beside the other figures, where none would."""
    exact: bool = False
    scalable: bool = True
    """Whether the sample size is the user's to choose. A published method may fix it."""

    @property
    def lax(self) -> bool:
        """Whether the false-pass rate is clearly above the one half that a bare estimate gives."""
        return self.worse is not None and self.worse > 0.6

    @property
    def note(self) -> str:
        return f"Not worked out: {self.assuming}." if self.unchanged is None else f"Assumes {self.assuming}."

    @property
    def cells(self) -> tuple[str, str, str, str]:
        """The sample size, the power, the false-pass rate and the size needed, in words."""
        if self.unchanged is None or self.worse is None:
            return "", "not known", "not known", "not known"
        about, otherwise = "" if self.exact else "about ", "no number would do" if self.scalable else "fixed by method"
        power, false_pass = (percent(each, exact=self.exact) for each in (self.unchanged, self.worse))
        return f"{self.items:,} {self.unit}", power, false_pass, f"{about}{self.needed:,}" if self.needed else otherwise


def percent(rate: float, *, exact: bool = False) -> str:
    if not 0.01 <= rate <= 0.99:
        return "over 99%" if rate > 0.99 else "under 1%"
    return f"{rate:.1%}" if exact else f"about {rate:.0%}"
