"""What a plan's chances assume, and what they come to. Kept apart, so that reading a proposal loads no scipy."""

from pydantic import Field

from evidence.records import Record


class Assumptions(Record):
    flips: float = Field(default=0.10, ge=0, le=0.5)
    """The share of items that an equally good version newly gets right, and the share that it newly gets wrong."""
    correlation: float = Field(default=0.90, ge=0, lt=1)
    """Of two versions' scores, within a class."""
    alike: float = Field(default=0.50, ge=0, le=1)
    """The correlation of two results in one cluster, such as a patient's visits."""
    power: float = Field(default=0.80, ge=0.5, le=0.999)
    """The chance of passing an unchanged model that the items needed are to give."""
    rows: int | None = Field(default=None, ge=1, le=1_000_000_000)
    """In one window of real use, where the user gave it."""
    prevalence: float | None = Field(default=None, ge=0.0001, le=0.9999)
    """The share of those that have the outcome, likewise."""
    window: str = ""
    """All that is assumed of real use, in words."""
    expected: dict[str, float] = Field(default_factory=dict)
    """True values that the user gave, by metric."""
    measured: dict[str, float] = Field(default_factory=dict)
    measured_on: str | None = None


class Chance(Record):
    metric: str
    demand: str
    decides: bool
    assuming: str = ""
    """Or why there is no figure."""
    items: int | None = None
    unit: str = "items"
    unchanged: float | None = None
    worse: float | None = None
    """For a model that is worse by the margin, or a hair beyond the limit. Any worse still passes less often."""
    needed: int | None = None
    """Absent, beside the other figures, where no number would do."""
    exact: bool = False

    @property
    def lax(self) -> bool:
        """Whether a worse model passes clearly more often than the even chance that a bare estimate gives it."""
        return self.worse is not None and self.worse > 0.6

    @property
    def note(self) -> str:
        return f"Not worked out: {self.assuming}." if self.unchanged is None else f"Assumes {self.assuming}."

    @property
    def cells(self) -> tuple[str, str, str, str]:
        """The items, the two chances and the items needed, in words."""
        if self.unchanged is None or self.worse is None:
            return "", "not known", "not known", "not known"
        about, both = "" if self.exact else "about ", (self.unchanged, self.worse)
        needed = f"{about}{self.needed:,}" if self.needed else "no number would do"
        unchanged, worse = (percent(each, exact=self.exact) for each in both)
        return f"{self.items:,} {self.unit}", unchanged, worse, needed


def percent(chance: float, *, exact: bool = False) -> str:
    if not 0.01 <= chance <= 0.99:
        return "over 99%" if chance > 0.99 else "under 1%"
    return f"{chance:.1%}" if exact else f"about {chance:.0%}"
