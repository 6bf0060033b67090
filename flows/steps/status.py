"""The verdict that stands for a version now: what `vigil status`, a release and the registry's tags go by."""

from pathlib import Path

from compliance.events import Decision
from compliance.history import History
from compliance.signatures import obstacle
from compliance.standing import CHANGED, as_counted
from evidence.documents import SIZE_LIMIT, parse_yaml
from evidence.errors import InputError
from evidence.files import read_file
from evidence.versions import respell
from flows.steps.accounts import any_accounts
from flows.steps.audit import runs
from flows.steps.audit.intake import IN_REGISTRY
from flows.steps.site import Site
from registry.versions.version_file import read_version_file


def standing(site: Site, history: History, version: str) -> Decision:
    """The decision on a version's latest bytes. A verdict on bytes since replaced is none, nor is an uncleared pass."""
    place = f"{history.model} version {version}"
    remedy = "Audit it with `vigil audit` or `vigil watch --once`."
    decision = history.latest(version)
    if decision is None:
        if history.approvals[-1].plan.monitors_only:
            remedy = "Its plan only monitors real use. Add `criteria` to have versions audited before release."
        raise InputError(place, "it has not been audited", remedy)
    if _has_changed(site, history, decision):
        raise InputError(place, "it has changed since it was audited", remedy)
    if decision.verdict == "pass" and decision.audit not in history.seals:
        raise InputError(place, "its dossier has not been filed yet", remedy)
    if why := obstacle(history, decision, accounts=any_accounts(site)):
        signing = f"An officer signs audit {decision.audit}, in the portal or with `vigil sign`."
        raise InputError(place, why, "`vigil serve` or `vigil due` audits it again." if why == CHANGED else signing)
    # A fail that was overruled to something milder stays a fail until a second person has signed.
    return as_counted(history).attempts[version][-1]


def _has_changed(site: Site, history: History, decision: Decision) -> bool:
    version = decision.version.version
    with site.database.reading() as connection:
        later = [run.version for run in runs.under_way(connection, model=history.model) if run.at >= decision.at]
    if any(each.version == version and each.fingerprint != decision.fingerprint for each in later):
        return True
    for listing in site.listings(history.model):
        if listing.version == version:
            with site.registry.fetch(listing) as submission:
                return submission.version.fingerprint != decision.fingerprint
    origin = Path(decision.origin)
    if decision.origin.startswith(IN_REGISTRY) or not origin.exists():
        return False
    try:
        named = parse_yaml(read_file(origin, SIZE_LIMIT)).content
        # Pipelines write each new version over one file, which then says nothing about this one.
        if isinstance(named, dict) and respell(str(named.get("version") or version)) != version:
            return False
        there = read_version_file(origin).version
    except InputError:
        return True
    return there.model == history.model and there.fingerprint != decision.fingerprint
