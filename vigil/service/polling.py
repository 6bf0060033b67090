"""Polling the registry and the versions handed in, which are the source of truth for what needs auditing."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta

from compliance.alerts import notices, service_notices
from compliance.plan import Plan, Watch
from compliance.records.events import AFTER_OUTAGE, Decision
from compliance.records.history import History
from compliance.records.staleness import due_for_comparison
from evidence.errors import InputError, ServiceError, VigilError
from evidence.records import digest
from evidence.records.versions import ServedModel, Version, natural_key
from evidence.stores import marks, outbox
from evidence.stores.database import now
from flows.alerts import incidents
from flows.alerts.incidents import in_words
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.clearance import note_alias, note_approvals, point_alias, tag_verdict, try_alias, withdraw_pass
from flows.pipeline.handed_in import HandedListing, with_handed_in
from flows.pipeline.in_use import alias_move
from flows.pipeline.intake import current_approval, enqueue
from flows.workers import dispatches
from registry.runtimes.chat import ChatClient
from registry.sources.base import Listing

RETRIES = 5
RECHECK = 3600
"""Seconds after which a version's bytes are hashed again, even if its listing looks the same."""
REST = 900
"""Seconds after which a version that was refused, or that crashed its audit, is tried again unchanged."""

AuditRunner = Callable[[str, str, str], object]
"""Carries out the audit with this model, version and id, or hands it on and is called again at each poll."""


@dataclass(frozen=True)
class PollResult:
    """What came of looking at one version: a new decision, or an error."""

    listing: Listing
    decision: Decision | None = None
    error: Exception | None = None

    @property
    def dealt_with(self) -> bool:
        return self.error is None or isinstance(self.error, InputError)


class Watcher:
    """Polls the registry, and has each version audited that needs it."""

    def __init__(
        self,
        installation: Installation,
        runner: AuditRunner,
        *,
        patient: bool = False,
        reminding: bool = False,
        pulse: Callable[[], None] = lambda: None,
    ) -> None:
        """A patient watcher gives a bad version one more poll, since it may be half registered.

        A reminding one reports each refusal once, even if an earlier watcher has raised its alert.
        """
        self._installation, self._runner, self._patient, self._pulse = installation, runner, patient, pulse
        self._reminding = reminding
        self._awaited: dict[tuple[str, str], str] = {}
        self._histories: dict[str, History] = {}
        self._stale: dict[str, tuple[object, set[str]]] = {}
        self._resting: dict[tuple[object, ...], float] = {}
        self._troubled: set[str] = set()

    def poll(self) -> Iterator[PollResult]:
        """Deal with every version, oldest first, yielding each new decision and each new problem."""
        self._histories = {}
        self._resting = {state: until for state, until in self._resting.items() if until > time.monotonic()}
        held_up: set[str] = set()
        listings = self._list()
        for gone in self._awaited.keys() - {(listing.model, listing.version) for listing in listings}:
            del self._awaited[gone]
        unseen: dict[str, list[Listing]] = defaultdict(list)
        for listing in listings:
            unseen[listing.model].append(listing)
        for listing, urgent in self._turns(listings):
            self._pulse()
            if listing.model in held_up:
                continue
            try:
                if listing.model in unseen:
                    self._note_alias(listing.model, unseen.pop(listing.model))
                yield from self._attend(listing, urgent)
                if (listing.model, listing.version) in self._awaited:
                    held_up.add(listing.model)  # its later versions wait their turn; other models do not
            except Exception as error:  # one version's trouble must not stop the watch over other models
                history = self._histories.get(listing.model)
                decided = history.latest(listing.version) if history else None
                first_sight = _key(listing, error, decided) not in self._troubled
                tried_again_soon = isinstance(error, ServiceError) or (
                    self._patient and first_sight and not isinstance(error, InputError)
                )
                if tried_again_soon and decided is None:
                    held_up.add(listing.model)  # the versions after it need this one as a baseline
                alerted = self._raise_alert(listing, error, decided)
                if alerted or (self._reminding and first_sight) or not isinstance(error, InputError):
                    yield PollResult(listing, error=error)
        self._point_aliases()

    @property
    def waiting(self) -> bool:
        """Whether any audit is with a worker."""
        return bool(self._awaited)

    def _list(self) -> list[Listing]:
        try:
            listings = self._installation.registry.versions()
        except Exception as error:
            notice = service_notices.of_registry(in_words(error))
            with suppress(ServiceError):
                incidents.report(
                    self._installation, "registry", notice, after=incidents.blip(self._installation.settings)
                )
            raise
        incidents.end(self._installation, "registry")
        with self._installation.database.writing() as connection:
            marks.put(connection, "poll")
        with self._installation.database.reading() as connection:
            return with_handed_in(connection, listings)

    def _turns(self, listings: Sequence[Listing]) -> Iterator[tuple[Listing, bool]]:
        """Each version, and whether a later one is waiting for it.

        One that an outage spoilt gets another turn before a later one is judged, which may need it as a baseline.
        """
        spoilt: dict[str, list[Listing]] = defaultdict(list)
        for listing in listings:
            if spoilt[listing.model] and self._needs_judging(listing):
                yield from ((earlier, True) for earlier in spoilt[listing.model] if self._is_spoilt(earlier))
            yield listing, False
            if self._is_spoilt(listing):
                spoilt[listing.model].append(listing)
        yield from ((listing, False) for listing in listings if self._is_stale(listing))  # its baseline came after it

    def _note_alias(self, model: str, listings: Sequence[Listing]) -> None:
        if alias_move(self._installation, self._history(model), listings):
            note_alias(self._installation, self._histories.pop(model))
        note_approvals(self._installation, self._history(model), listings)

    def _is_stale(self, listing: Listing) -> bool:
        if (history := self._histories.get(listing.model)) is None:
            return False
        state = len(history.decisions), len(history.uses), len(history.aliased), len(history.signatures)
        if self._stale.get(listing.model, (None,))[0] != state:
            self._stale[listing.model] = state, set(due_for_comparison(history))
        return listing.version in self._stale[listing.model][1]

    def _is_spoilt(self, listing: Listing) -> bool:
        history = self._histories.get(listing.model)
        return history is not None and _retry_is_due(history.attempts.get(listing.version, ()), urgent=True)

    def _needs_judging(self, listing: Listing) -> bool:
        history = self._histories.get(listing.model)
        if history is None or not is_candidate(listing, history.approvals[-1].plan.watch):
            return False
        attempts = history.attempts.get(listing.version)
        return _retry_is_due(attempts) if attempts else self._state(listing) not in self._resting

    def _point_aliases(self) -> None:
        failing = []
        for model, history in self._histories.items():
            if history.approvals and history.approvals[-1].plan.release.alias:
                try:
                    point_alias(self._installation, model)
                except VigilError as error:
                    failing.append(model)
                    notice, blip = (
                        service_notices.of_alias(model, str(error)),
                        incidents.blip(self._installation.settings),
                    )
                    incidents.report(self._installation, "alias", notice, subject=model, model=model, after=blip)
        incidents.end(self._installation, "alias", but=failing)

    def _attend(self, listing: Listing, urgent: bool) -> Iterator[PollResult]:
        if audit := self._awaited.get((listing.model, listing.version)):
            # Not fetched again until the worker is done: a model's file may be large.
            yield from self._run_audit(listing, audit)
            if (listing.model, listing.version) in self._awaited:
                return
        history = self._history(listing.model)
        plan = current_approval(history, f"{listing.model} version {listing.version}").plan
        if plan.monitors_only:
            return
        if history.latest(listing.version) is None and not is_candidate(listing, plan.watch):
            withdraw_pass(self._installation, listing)
        retry = _retry_is_due(history.attempts.get(listing.version, ()), urgent=urgent)
        if not is_candidate(listing, plan.watch) or (self._state(listing) in self._resting and not retry):
            return
        earlier = history.latest(listing.version)
        handed = listing.submission if isinstance(listing, HandedListing) else None
        if handed and earlier and not earlier.version.is_same_submission(handed.version):
            return  # other bytes have been audited under its name since
        with ExitStack() as stack:
            try:
                submission = handed or stack.enter_context(self._installation.fetch(listing))
            except InputError:
                withdraw_pass(self._installation, listing)
                raise
            same = earlier is not None and earlier.version.is_same_submission(submission.version)
            if not same:
                withdraw_pass(self._installation, listing)
            again = retry and same and _is_back(plan, submission.version)
            reason = AFTER_OUTAGE if again else None
            audit = enqueue(
                self._installation, submission, history, again=again, reason=reason, compare=self._is_stale(listing)
            )
        if audit not in history.seals:
            yield from self._run_audit(listing, audit)
        history = self._history(listing.model)
        if audit in history.seals and (decision := history.decision(audit)):
            if not handed:
                tag_verdict(self._installation, listing, decision)
            self._resting[self._state(listing)] = time.monotonic() + RECHECK

    def _run_audit(self, listing: Listing, audit: str) -> Iterator[PollResult]:
        self._awaited.pop((listing.model, listing.version), None)
        self._history(listing.model)  # at hand if this raises
        # The poll's end, which alerts if the alias cannot be set, may be hours of audits away.
        try_alias(self._installation, listing.model)
        self._runner(listing.model, listing.version, audit)
        try_alias(self._installation, listing.model)
        with self._installation.database.reading() as connection:
            unfinished = runs.under_way(connection, audit=audit) or dispatches.get(connection, audit)
        del self._histories[listing.model]
        history = self._history(listing.model)
        if audit in history.seals:
            yield PollResult(listing, history.decision(audit))
        elif unfinished:
            self._awaited[listing.model, listing.version] = audit

    def _history(self, model: str) -> History:
        if model not in self._histories:
            self._histories[model] = self._installation.history(model)
        return self._histories[model]

    def _state(self, listing: Listing) -> tuple[object, ...]:
        """While none of this changes, another look would most likely end the same way."""
        history = self._histories[listing.model]
        attempts = len(history.attempts.get(listing.version, ()))
        return listing.model, listing.version, listing.stamp, len(history.approvals), attempts, self._is_stale(listing)

    def _raise_alert(self, listing: Listing, error: Exception, decided: Decision | None) -> bool:
        problem = str(error) if isinstance(error, VigilError) else f"The audit crashed ({in_words(error)})."
        key = _key(listing, error, decided)
        first_sight = key not in self._troubled
        self._troubled.add(key)
        if self._patient and first_sight:
            return False
        if listing.model in self._histories and not isinstance(error, ServiceError):
            self._resting[self._state(listing)] = time.monotonic() + REST
        # If it is the database that is away, the error is still reported by the caller.
        with suppress(ServiceError), self._installation.database.writing() as connection:
            notice = notices.of_trouble(listing.model, listing.version, problem, decided.verdict if decided else None)
            return outbox.raise_once(connection, key, listing.model, notice)
        return False


def _key(listing: Listing, error: Exception, decided: Decision | None) -> str:
    cause = error.cause if isinstance(error, InputError) else type(error).__name__
    return f"trouble {digest(listing.model, listing.version, cause, decided and decided.audit)}"


def is_candidate(listing: Listing, watch: Watch) -> bool:
    if isinstance(listing, HandedListing):
        return True
    if watch.from_version and natural_key(listing.version) < natural_key(watch.from_version):
        return False
    if watch.alias and watch.alias not in listing.aliases:
        return False
    if isinstance(watch.tag, str):
        name, equals, value = (part.strip() for part in watch.tag.partition("="))
        return listing.tags.get(name) == value if equals else name in listing.tags
    return all(listing.tags.get(name) == value for name, value in (watch.tag or {}).items())


def _retry_is_due(attempts: Sequence[Decision], *, urgent: bool = False) -> bool:
    """At once after the first outage, or if it is urgent; else after 10 minutes, 20, 40 and 80."""
    outages = next((n for n, attempt in enumerate(reversed(attempts)) if not attempt.outage), len(attempts))
    if not 0 < outages <= RETRIES:
        return False
    return urgent or outages == 1 or now() >= attempts[-1].at + timedelta(minutes=5 * 2 ** (outages - 1))


def _is_back(plan: Plan, version: Version) -> bool:
    """One trivial call to each model, so that a long outage does not fill the ledger with invalid audits."""
    if plan.has("table"):
        from registry.runtimes import scoring

        scorer = plan.endpoint(version.endpoint.url) if version.endpoint else None
        return scorer is None or scoring.is_reachable(scorer)

    async def answers(model: ServedModel) -> bool:
        if (endpoint := plan.endpoint(model.url)) is None:
            return False
        async with ChatClient(model, endpoint) as client:
            return await client.is_reachable()

    models = dict.fromkeys((version.endpoint, plan.agents.judge, plan.agents.attacker))
    return all(asyncio.run(answers(model)) for model in models if model)
