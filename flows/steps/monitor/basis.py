"""The threshold and the test data that a version went into use with. Later plans are for later versions."""

from dataclasses import dataclass
from datetime import datetime

from compliance.events import Approval, Decision
from compliance.history import History
from evidence.stores.database import now
from evidence.versions import Version
from flows.steps.field_data.catalogue import arrivals, monitoring_of
from flows.steps.site import Site


@dataclass(frozen=True)
class Basis:
    version: Version
    threshold: float | None
    test_data: Approval | None
    """The latest plan that has the test data which it was released with."""
    scored: Decision | None
    """The audit whose scores of those data serve as the reference."""


def basis_of(site: Site, history: History, number: str) -> Basis:
    version = _version(history, number)
    since, attempts = _first_use(site, history, version), history.attempts.get(number, [])
    ours = [each for each in attempts if each.fingerprint == version.fingerprint]
    # The audit that its use rested on comes first.
    ours = [each for each in reversed(ours) if each.at <= since] + [each for each in ours if each.at > since]
    if ours and attempts[0].at <= since:
        released = history.approval(ours[0].plan)
    else:
        released = next((each for each in reversed(history.approvals) if each.at <= since), history.approvals[0])

    files = {each.number: _test_file(each) for each in history.approvals}
    file = next(filter(None, list(files.values())[released.number - 1 :]), None)
    plans = [each for each in files if file and files[each] == file]
    scored = next((each for each in ours if each.plan in plans and _has_scores(each)), None)
    threshold = _threshold(version, released, history.approvals[-1])
    return Basis(version, threshold, history.approval(plans[-1]) if plans else None, scored)


def _version(history: History, number: str) -> Version:
    """What was released under this number, else what was last audited. Of a vendor's model there is only the name."""
    released = next((use.fingerprint for use in history.in_use() if use.version == number), None)
    if attempts := history.attempts.get(number):
        return next((each for each in reversed(attempts) if each.fingerprint == released), attempts[-1]).version
    return Version(model=history.model, version=number)


def _first_use(site: Site, history: History, version: Version) -> datetime:
    """The first time counts, so that neither a rollback nor a second release moves what it is judged by."""
    uses = (each for each in history.uses if each.version == version.version and each.action == "release")
    times = [each.at for each in uses if each.fingerprint in {None, version.fingerprint}]
    if not times:  # an alias may be noticed late, or use not be recorded at all
        with site.database.reading() as connection:
            times = [each.at for each in arrivals(connection, version.model, version.version)]
    return min([*times, *(each.at for each in history.aliased if each.version == version.version)], default=now())


def _threshold(version: Version, released: Approval, current: Approval) -> float | None:
    """Only an amendment of `monitoring.threshold` overrides the one that a version declares."""
    then, given = (monitoring_of(each.plan).threshold for each in (released, current))
    if given is not None and (given != then or version.threshold is None):
        return given
    return released.plan.threshold_of(version)


def _test_file(approval: Approval) -> str | None:
    return approval.files[f"file:{approval.plan.data.test}"] if approval.plan.data else None


def _has_scores(decision: Decision) -> bool:
    return "performance.auroc" in decision.assessment.metrics and "performance" not in decision.assessment.invalid
