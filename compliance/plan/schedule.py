"""A plan's `schedule`: what vigil does for the versions in use without being asked."""

from pydantic import Field

from compliance.plan.monitoring import Days
from evidence.records import Record


class Schedule(Record):
    reaudit: Days | None = Field(default=None, ge=1, le=3650)
    """How long after its last audit a version in use is audited again."""
    probe: bool = False
    """Whether each endpoint in use is checked daily for a change behind its name."""
    report: Days | None = Field(default=None, ge=1, le=3650)
    """The length of the periods that are reported on."""
