"""Keeping the registry and the ledger in step: the version in use, the one cleared for release, and verdict tags."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from compliance.alerts import notices
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.signatures import obstacle
from compliance.records.standing import as_counted
from evidence.errors import InputError, ServiceError, VigilError
from evidence.records import digest
from evidence.stores import outbox
from flows.installation import Installation
from flows.people import any_accounts
from flows.pipeline import runs
from flows.pipeline.in_use import alias_move, with_alias
from flows.pipeline.status import standing, why_not_cleared
from registry.sources.base import Listing

_RECHECK = 3600
"""Seconds after which the bytes of a version that looks the same are hashed again."""


def point_alias(installation: Installation, model: str) -> None:
    """Put the plan's `release.alias` on the latest version that is cleared and not withdrawn, or on none."""
    if not _alias(installation.history(model)):
        return
    # Without the lease, a poll that began before a rejection could put the alias back after it.
    with installation.leases.hold(f"alias {model}"):
        history, listings = installation.history(model), installation.listings(model)
        if not (alias := _alias(history)):
            return
        history = with_alias(installation, history)
        if cleared := next((each for each in reversed(listings) if _is_cleared(installation, history, each)), None):
            if alias not in cleared.aliases:
                installation.registry.set_alias(cleared, alias)
            return
        for listing in listings:
            if alias in listing.aliases:
                installation.registry.remove_alias(listing, alias)


def tag_verdict(installation: Installation, listing: Listing, decision: Decision) -> None:
    dossier = installation.vault.location(decision.dossier_key)
    tags = {"vigil.dossier": dossier, "vigil.audit": decision.audit, "vigil.verdict": decision.verdict}
    installation.registry.annotate(listing, tags)


def withdraw_pass(installation: Installation, listing: Listing) -> None:
    """Take a pass off a version that no audit answers for: it has changed, or was copied with another's tags."""
    if listing.tags.get("vigil.verdict") == "pass":
        with suppress(VigilError):  # it must not hold up the audit, nor hide why there is none
            tags = {"vigil.dossier": "", "vigil.audit": "", "vigil.verdict": "unaudited"}
            installation.registry.annotate(listing, tags)


def update_tags(installation: Installation, model: str) -> None:
    """Replace the tags that a review or another audit has overtaken. The watcher tags only what `watch` selects."""
    history = installation.history(model)
    if not (history.reaudits or any(each.review or each.is_comparison for each in history.decisions)):
        return
    counted = as_counted(history)
    for listing in installation.listings(model):
        tagged, latest = history.decision(listing.tags.get("vigil.audit", "")), counted.latest(listing.version)
        overtaken = tagged and latest and tagged.audit != latest.audit and tagged.fingerprint == latest.fingerprint
        if latest and overtaken and (latest.verdict != "pass" or latest.audit in history.seals):
            tag_verdict(installation, listing, latest)


def try_alias(installation: Installation, model: str) -> str | None:
    """Update the alias and the tags after work that stands without them. The result is a warning, if that failed."""
    try:
        point_alias(installation, model)
    except VigilError as error:
        return f"The release alias may be out of date until the watcher can set it. {error}"
    try:
        update_tags(installation, model)
    except VigilError as error:
        return f"The registry's `vigil.verdict` may be out of date. {error}"
    return None


def _alias(history: History) -> str | None:
    return history.approvals[-1].plan.release.alias if history.approvals else None


def _is_cleared(installation: Installation, history: History, listing: Listing) -> bool:
    decision = history.latest(listing.version)
    if (
        decision is None
        or decision.verdict != "pass"
        or _is_withdrawn(history, decision)
        or obstacle(history, decision, accounts=any_accounts(installation))
    ):
        return False
    with installation.database.reading() as connection:
        begun = [run.audit for run in runs.under_way(connection, model=history.model)]
    try:
        state = (decision.audit, listing.stamp, *begun, time.monotonic() // _RECHECK)
        return _passes(installation, history.model, listing.version, state)
    except InputError:  # its bytes have changed since, or its dossier is not filed
        return False


def _is_withdrawn(history: History, decision: Decision) -> bool:
    """Whatever deploys by the alias must not bring such a version back. A new release does."""
    ours = [each for each in history.deployments if each.version == decision.version.version and not each.by_alias]
    return bool(ours) and ours[-1].end is not None and ours[-1].fingerprint in {None, decision.fingerprint}


@lru_cache(maxsize=1024)
def _passes(installation: Installation, model: str, version: str, state: tuple[object, ...]) -> bool:
    """This fetches the model, which is too much for every poll, so the answer is kept while `state` lasts."""
    return standing(installation, installation.history(model), version).verdict == "pass"


def note_approvals(installation: Installation, history: History, listings: Sequence[Listing]) -> None:
    """Alert once for each failed version that the registry has as approved. `note_alias` speaks for those in use."""
    unused = {each.version for each in listings if each.approved} - {each.version for each in history.aliased}
    counted = as_counted(history) if unused else history
    for version in sorted(unused):
        if (latest := counted.latest(version)) and latest.verdict == "fail":
            with installation.database.writing() as connection:
                notice = notices.of_approved_fail(history.model, version)
                outbox.raise_once(connection, f"approved {digest(history.model, version)}", history.model, notice)


def note_alias(installation: Installation, history: History) -> None:
    """Record that the registry's alias for the version in use has moved, if it has, and alert if it is not cleared."""
    try:
        if (move := alias_move(installation, history)) is None:
            return
        # The version that was in use before vigil first looked was not put there behind its back.
        inherited = not (history.aliased or history.decisions)
        lacking = why_not_cleared(installation, history, move.version) if move.version and not inherited else None
    except ServiceError:  # the watcher says so if the registry is away
        return
    with installation.database.writing() as connection:
        # Another process may have looked since, and what it saw is newer.
        if History.read(connection, history.model).aliased == history.aliased:
            entry = move.append(connection, history.model)
            if lacking:
                notice = notices.of_alias_move(history.model, move, lacking)
                outbox.raise_once(connection, f"release {entry.position}", history.model, notice)
