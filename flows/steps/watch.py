"""Polling the registry, which is the source of truth for what needs auditing."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from compliance import notices
from compliance.history import Decision, History
from compliance.plan import Plan, Watch
from evidence import outbox
from evidence.database import now
from evidence.errors import InputError, ServiceError, VigilError
from evidence.records import digest
from evidence.versions import ServedModel, Version, natural_key
from flows.steps.intake import admit, current_approval
from flows.steps.site import Site
from registry.base import Listing
from registry.chat import ChatClient

RETRIES = 5
RECHECK = 3600
"""Seconds after which a version's bytes are hashed again, even if its listing looks the same."""

_AFTER_OUTAGE = "Tried again automatically: an outage made the last attempt invalid."

Conductor = Callable[[str, str, str], None]
"""Carries out the audit with this model, version and id."""


@dataclass(frozen=True)
class Sighting:
    """What came of looking at one version."""

    listing: Listing
    decision: Decision | None = None
    error: Exception | None = None

    @property
    def dealt_with(self) -> bool:
        return self.error is None or isinstance(self.error, InputError)


class Watcher:
    def __init__(self, site: Site, conductor: Conductor, *, patient: bool = False) -> None:
        """A patient watcher gives a bad version one more poll, since it may be half registered."""
        self._site, self._conductor, self._patient = site, conductor, patient
        self._settled: dict[tuple[str, str], tuple[str, float]] = {}
        self._troubled: set[str] = set()

    def poll(self) -> Iterator[Sighting]:
        """Deal with every version, oldest first, yielding each new decision and each new problem."""
        histories: dict[str, History] = {}
        held_up: set[str] = set()
        for listing in self._site.registry.versions():
            if listing.model in held_up:
                continue
            try:
                history = histories.get(listing.model) or self._site.history(listing.model)
                histories[listing.model] = history
                sighting = Sighting(listing, self._attend(listing, history))
            except Exception as error:  # one version's trouble must not stop the watch over other models
                sighting = Sighting(listing, error=error)
            if isinstance(sighting.error, ServiceError):
                held_up.add(listing.model)  # it will pass, and the versions after it need this one as a baseline
            if sighting.decision or sighting.error:
                histories.pop(listing.model, None)
                if sighting.decision or self._raise_alert(sighting) or not sighting.dealt_with:
                    yield sighting

    def _attend(self, listing: Listing, history: History) -> Decision | None:
        plan = current_approval(history, f"{listing.model} version {listing.version}").plan
        if not _is_candidate(listing, plan.watch):
            return None
        earlier = history.latest(listing.version)
        retry = _retry_is_due(history.attempts.get(listing.version, ()))
        stamp, until = self._settled.get((listing.model, listing.version), (None, 0.0))
        is_news = False
        if retry or stamp != listing.stamp or time.monotonic() > until:
            with self._site.registry.fetch(listing) as submission:
                same = earlier is not None and earlier.fingerprint == submission.version.fingerprint
                again = retry and same and _is_back(plan, submission.version)
                audit = admit(self._site, submission, history, again=again, reason=_AFTER_OUTAGE if again else None)
            if is_news := audit not in history.seals:
                self._conductor(listing.model, listing.version, audit)
                history = self._site.history(listing.model)
            self._settled[listing.model, listing.version] = (listing.stamp, time.monotonic() + RECHECK)
        decision = history.latest(listing.version)
        if decision and decision.audit in history.seals:
            write_back(self._site, listing, decision)
        return decision if is_news else None

    def _raise_alert(self, sighting: Sighting) -> bool:
        listing, error = sighting.listing, sighting.error
        problem = str(error) if isinstance(error, VigilError) else f"The audit crashed ({type(error).__name__})."
        cause = error.cause if isinstance(error, InputError) else type(error).__name__
        key = f"unaudited {digest(listing.model, listing.version, cause)}"
        first_sight = key not in self._troubled
        self._troubled.add(key)
        if self._patient and first_sight:
            return False
        # If it is the database that is away, the error is still reported by the caller.
        with suppress(ServiceError), self._site.database.writing() as connection:
            notice = notices.of_unaudited(listing.model, listing.version, problem)
            return outbox.raise_once(connection, key, listing.model, notice)
        return False


def write_back(site: Site, listing: Listing, decision: Decision) -> None:
    dossier = site.vault.location(decision.dossier_key)
    tags = {"vigil.dossier": dossier, "vigil.audit": decision.audit, "vigil.verdict": decision.verdict}
    site.registry.annotate(listing, tags)


def _is_candidate(listing: Listing, watch: Watch) -> bool:
    if watch.from_version and natural_key(listing.version) < natural_key(watch.from_version):
        return False
    if watch.alias and watch.alias not in listing.aliases:
        return False
    if isinstance(watch.tag, str):
        name, equals, value = (part.strip() for part in watch.tag.partition("="))
        return listing.tags.get(name) == value if equals else name in listing.tags
    return all(listing.tags.get(name) == value for name, value in (watch.tag or {}).items())


def _retry_is_due(attempts: Sequence[Decision]) -> bool:
    """At once after the first outage; then after 10 minutes, 20, 40 and 80."""
    outages = next((n for n, attempt in enumerate(reversed(attempts)) if not attempt.outage), len(attempts))
    if not 0 < outages <= RETRIES:
        return False
    return outages == 1 or now() >= attempts[-1].at + timedelta(minutes=5 * 2 ** (outages - 1))


def _is_back(plan: Plan, version: Version) -> bool:
    """One trivial call to each model, so that a long outage does not fill the ledger with invalid audits."""

    async def answers(model: ServedModel) -> bool:
        if (endpoint := plan.endpoint(model.url)) is None:
            return False
        async with ChatClient(model, endpoint) as client:
            return await client.is_reachable()

    models = dict.fromkeys((version.endpoint, plan.agents.judge, plan.agents.attacker))
    return all(asyncio.run(answers(model)) for model in models if model)
