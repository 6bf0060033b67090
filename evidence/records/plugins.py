"""What an approved plan keeps of an audit from another package, so that reading or judging it needs no package."""

from evidence.records import Record
from evidence.records.metrics import Metric


class Package(Record):
    """The installed distribution that a plug-in comes from."""

    name: str
    version: str
    code: str
    """The SHA-256 of its files, since a team's own package often changes under one version number."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Plugin(Record):
    """A plug-in audit as it was approved."""

    package: Package
    title: str
    method: str
    metrics: tuple[Metric, ...]
    """A criterion means what these say, whatever a later version of the package defines."""
