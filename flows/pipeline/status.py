"""A version's standing now, with the registry asked too: what `vigil status`, a release and the alias go by."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.version_standing import Standing, standing_of
from evidence.data.documents import SIZE_LIMIT, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError
from evidence.records.versions import Version, respell
from flows.installation import Installation
from flows.people import any_accounts
from flows.pipeline import runs
from flows.pipeline.in_use import with_alias
from flows.pipeline.runs import HANDED_IN, IN_REGISTRY, Run
from registry.sources.versions.version_file import read_version_file


def present_standing(installation: Installation, history: History, version: str) -> Standing:
    """This fetches the version, to see that it is still the one that was audited."""
    if (decision := history.latest(version)) is None:
        return standing_of(history, version)
    if _has_changed(installation, history, decision):
        return standing_of(history, version, changed=True)
    return standing_of(with_alias(installation, history), version, accounts=any_accounts(installation))


def recorded_standing(history: History, version: str, under_way: Iterable[Run]) -> Standing:
    """For pages, which cannot wait for the registry. They learn of other bytes once those have been taken in."""
    decision = history.latest(version)
    return standing_of(history, version, changed=decision is not None and _is_replaced(decision, under_way))


def standing(installation: Installation, history: History, version: str) -> Decision:
    """The decision on a version's latest bytes. A verdict on bytes since replaced is none, nor is an uncleared pass."""
    found = present_standing(installation, history, version)
    if found.state in {"cleared", "no pass"} and (decision := history.decision(found.audit or "")):
        return decision
    raise InputError(f"{history.model} version {version}", found.reason or "", found.remedy or "")


def why_not_cleared(installation: Installation, history: History, version: str) -> str | None:
    """What stands against putting a version into use."""
    if history.approvals[-1].plan.monitors_only and history.latest(version) is None:
        return None
    try:
        return present_standing(installation, history, version).reason
    except InputError as error:  # what has its number now cannot be read
        return error.cause


def present_fingerprint(installation: Installation, history: History, version: str) -> str | None:
    """The fingerprint of what stands under this number now, if vigil can tell."""
    with suppress(InputError):
        return present.fingerprint if (present := _present(installation, history, version)) else None
    return None


def _is_replaced(decision: Decision, under_way: Iterable[Run]) -> bool:
    audited, later = decision.version, (run.version for run in under_way if run.at >= decision.at)
    return any(each.version == audited.version and not each.is_same_submission(audited) for each in later)


def _has_changed(installation: Installation, history: History, decision: Decision) -> bool:
    with installation.database.reading() as connection:
        if _is_replaced(decision, runs.under_way(connection, model=history.model)):
            return True
    present = _present(installation, history, decision.version.version)
    return present is None or not present.is_same_submission(decision.version)


def _present(installation: Installation, history: History, version: str) -> Version | None:
    """By the registry, else by the file that was audited, else by the last audit."""
    for listing in installation.listings(history.model):
        if listing.version == version:
            with installation.fetch(listing) as submission:
                return submission.version
    if (decision := history.latest(version)) is None:
        return None
    origin = Path(decision.origin)
    if decision.origin.startswith((IN_REGISTRY, HANDED_IN)) or not origin.exists():
        return decision.version
    try:
        named = parse_yaml(read_file(origin, SIZE_LIMIT)).content
        # Pipelines write each new version over one file, which then says nothing about this one.
        if isinstance(named, dict) and respell(str(named.get("version") or version)) != version:
            return decision.version
        there = installation.as_recorded(read_version_file(origin)).version
    except InputError:
        return None
    return there if there.model == history.model else decision.version
