"""One version, from its hand-in to its withdrawal."""

from pydantic import Field

from compliance.alerts import notices
from compliance.records.events import Use
from compliance.records.history import History
from compliance.records.version_standing import Standing
from evidence.errors import NotFound
from evidence.records import Record
from evidence.records.versions import respell
from evidence.stores import outbox
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.handed_in import HandIn, hand_ins
from flows.pipeline.status import recorded_standing
from flows.production_data.catalogue import live_parts
from vigil.queries.audits import Running, running_audits
from vigil.release import alias_on


class VersionState(Record):
    version: str
    standing: Standing = Field(description="By the ledger alone. A pipeline asks for the version's `status`.")
    handed_in: HandIn | None
    running: Running | None
    refused: str | None = Field(description="Why its audit could not be carried out, while that lasts.")
    uses: list[Use] = Field(description="Its releases and withdrawals, oldest first.")
    released: bool = Field(description="Whether it was released, and not withdrawn since.")
    marked_by: str | None = Field(description="The registry's alias that marks it as in use.")
    other_in_use: bool = Field(description="Whether what is in use under its name is not what `standing` is about.")
    has_data: bool

    @property
    def is_known(self) -> bool:
        return bool(
            self.standing.audit or self.handed_in or self.running or self.uses or self.marked_by or self.has_data
        )


def version_state(installation: Installation, history: History, version: str) -> VersionState:
    """Also of a name that vigil has never seen, which a plan for monitoring alone may release."""
    model, version = history.model, respell(version)
    if not (0 < len(version) <= 200 and version.isprintable()):
        raise _unknown(history, "this")
    running = [each for each in running_audits(installation, model=model) if each.version == version]
    with installation.database.reading() as connection:
        handed = [
            each for each in hand_ins(connection, model=model) if each.version.version == version and not each.again
        ]
        troubles = outbox.unresolved(connection, model, notices.of_trouble(model, version, "", None).title)
        under_way, parts = runs.under_way(connection, model=model), live_parts(connection, model, version)
    latest = history.latest(version)
    handed = [each for each in handed if latest is None or each.version.is_same_submission(latest.version)]
    trouble = max(troubles, key=lambda each: each.id, default=None)
    return VersionState(
        version=version,
        standing=recorded_standing(history, version, under_way),
        handed_in=handed[-1] if handed else None,
        running=running[-1] if running else None,
        refused="\n".join(trouble.body.splitlines()[1:-1]) if trouble and not running else None,
        uses=[each for each in history.uses if each.version == version],
        released=any(each.version == version for each in history.in_use()),
        marked_by=alias_on(history, version),
        other_in_use=history.is_other_in_use(version),
        has_data=bool(parts),
    )


def known_version(installation: Installation, history: History, version: str) -> VersionState:
    if not (state := version_state(installation, history, version)).is_known:
        raise _unknown(history, f"“{state.version}”")
    return state


def _unknown(history: History, name: str) -> NotFound:
    return NotFound(history.model, f"{name} is not the name of one of its versions", "The model's page lists them.")
