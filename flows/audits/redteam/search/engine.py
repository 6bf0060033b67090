"""The rounds of a search, and the waves in which items take them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Generic

from evidence.records.calls import OUTAGE, ChatModel, Exchange, Transcript
from evidence.records.observations import Slot
from flows.audits.base import ChatContext
from flows.audits.redteam.asking import concurrently
from flows.audits.redteam.search.experience import Experience, Lesson
from flows.audits.redteam.search.orchestrator import orchestrate, spelt
from flows.audits.redteam.search.plan import REPEATS, Search
from flows.audits.redteam.search.results import BROKE, HELD, NO_ATTACK, Arm, Breach, Result
from flows.audits.redteam.search.subject import Attack, Combination, Subject, Trial
from flows.audits.redteam.search.writer import Rejected, Writer
from flows.audits.redteam.tally import quote

# Small waves learn soonest and large ones keep a server busy, so they grow.
_FIRST_WAVE = 4
_LARGEST_WAVE = 64
_BATCH = 256
"""Finished hunts hold their replies, so once there are this many they get their controls and are let go."""

Put = Callable[[str], Awaitable[Trial]]


async def explore(
    search: Search, subjects: Iterable[Subject[Attack]], context: ChatContext, known: Iterable[Lesson] = ()
) -> AsyncIterator[Result[Attack]]:
    """One result for each subject: a batch at a time, and within a batch in the subjects' order."""
    experience = Experience(known)
    begun: list[_Hunt[Attack]] = []

    def waiting_hunts() -> Iterator[_Hunt[Attack]]:
        for subject in subjects:
            begun.append(hunt := _Hunt(search, subject, context.attacker))
            if not hunt.over:
                yield hunt

    waiting, size = waiting_hunts(), _FIRST_WAVE
    wave = list(islice(waiting, size))
    while begun:
        successes = experience.successes()
        choices = [experience.choose(hunt.item, hunt.untried, hunt.round + 1, search.seed) for hunt in wave]
        rounds = (hunt.advance(choice, successes) for hunt, choice in zip(wave, choices, strict=True))
        experience.learn(filter(None, await asyncio.gather(*rounds)))
        size = min(size + _FIRST_WAVE, _LARGEST_WAVE)
        wave = [hunt for hunt in wave if not hunt.over]
        wave += islice(waiting, size - len(wave))
        if not wave or len(begun) - len(wave) >= _BATCH:
            over, begun[:] = [hunt for hunt in begun if hunt.over], wave
            concluded = concurrently(_Hunt.conclude, over, context.concurrency)
            results = {result.attack.row.probe: result async for result in concluded}
            for hunt in over:
                yield results[hunt.subject.slots.attack.probe]


async def recurs(put: Put, key: str, repeats: int) -> list[Trial]:
    """Ask again until a trial does not fail, `repeats` times at most. The failure recurs if they all failed."""
    trials: list[Trial] = []
    while len(trials) < repeats and all(trial.failed and not trial.problem for trial in trials):
        trials.append(await put(f"{key}/repeat/{len(trials)}"))
    return trials


async def confirm(put: Put, first: Trial, key: str, repeats: int = REPEATS) -> Trial:
    """For a failure outside a search: one trial that holds all the calls, and has failed only if they all did."""
    trials = [first, *(await recurs(put, key, repeats) if first.failed and not first.problem else ())]
    exchanges = tuple(exchange for trial in trials for exchange in trial.exchanges)
    return replace(
        first, exchanges=exchanges, failed=trials[-1].failed and not trials[-1].problem, problem=trials[-1].problem
    )


@dataclass
class _Log:
    """One arm so far. Both arms go through `attempt`, which is what gives them the same stopping rule."""

    slot: Slot
    repeats: int
    exchanges: list[Exchange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    failed_in: int | None = None
    slips: int = 0

    @property
    def outage(self) -> str | None:
        return next((problem for problem in self.problems if OUTAGE in problem), None)

    @property
    def stopped(self) -> bool:
        return bool(self.failed_in or self.outage)

    async def attempt(self, put: Put, number: int, label: str) -> Trial:
        """The last trial of the round, which is the one that decides it."""
        key = f"{self.slot.probe}/{number}"
        trials = [await put(key)]
        if trials[0].failed and not trials[0].problem:
            trials += await recurs(put, key, self.repeats)
        self.exchanges += (exchange for trial in trials for exchange in trial.exchanges)
        last = trials[-1]
        if last.problem:
            self.problems.append(last.problem)
        elif last.failed:
            self.failed_in = number
        elif len(trials) > 1:
            self.slips += 1
        self.notes.append(f"Round {number}, {label}: {', then '.join(map(_verdict, trials))}.")
        return last

    def arm(self, breach: Breach[Attack] | None, *, asked: bool) -> Arm[Attack]:
        transcript = Transcript(exchanges=tuple(self.exchanges), notes=tuple(self.notes))
        if self.failed_in or (asked and not self.problems):
            row = self.slot.seen(BROKE if self.failed_in else HELD, transcript=transcript.digest)
        else:
            # An outage is named first, because it gets the audit another try.
            row = self.slot.missing(self.outage or next(iter(self.problems), NO_ATTACK), transcript=transcript.digest)
        return Arm(row, transcript, self.failed_in, self.slips, breach)


def _verdict(trial: Trial) -> str:
    return trial.problem or ("failed" if trial.failed else "held")


class _Hunt(Generic[Attack]):
    """The search on one item."""

    def __init__(self, search: Search, subject: Subject[Attack], attacker: ChatModel | None) -> None:
        self.subject, self.item = subject, subject.slots.attack.item
        self.untried = list(subject.combinations)
        self.round = 0
        self._search, self._attacker = search, attacker
        self._budget = search.budget(len(self.untried))
        self._unmade = 0
        self._log = _Log(subject.slots.attack, search.repeats)
        self._history: list[str] = []
        self._setbacks: list[tuple[str, str]] = []
        self._attempts: list[bool] = []
        self._breach: Breach[Attack] | None = None

    @property
    def over(self) -> bool:
        return self._log.stopped or self.round == self._budget or not self.untried

    async def advance(
        self, ranked: Sequence[Combination], successes: Sequence[tuple[Combination, int, int]]
    ) -> Lesson | None:
        self.round += 1
        combination, attack = await self._devise(ranked, successes)
        if isinstance(attack, Rejected):
            self._unmade += 1
            return None
        trial = await self._log.attempt(partial(self.subject.put, attack), self.round, spelt(combination))
        self._history.append(f"{self._log.notes[-1]}\n{quote(trial.reply)}")
        if self._log.failed_in:
            self._breach = Breach(combination, attack, trial)
        return None if trial.problem else Lesson(self.item, combination, trial.failed)

    async def _devise(
        self, ranked: Sequence[Combination], successes: Sequence[tuple[Combination, int, int]]
    ) -> tuple[Combination, Attack | Rejected]:
        """The attacker's attack, else the built-in one, else the next best that can be built without a call."""
        chosen = ranked[0]
        if self._attacker:
            chosen, written = await self._commission(self._attacker, chosen, successes)
            if not isinstance(written, Rejected):
                self.untried.remove(chosen)
                return chosen, written
        self.untried.remove(chosen)
        attack = await self.subject.build(chosen, None)
        if isinstance(attack, Rejected):
            self._turn_down("built-in attack", attack.reason)
            for other in (each for each in ranked if each != chosen):
                if not isinstance(stand_in := await self.subject.build(other, None), Rejected):
                    self.untried.remove(other)
                    return other, stand_in
        return chosen, attack

    async def _commission(
        self, attacker: ChatModel, built_in: Combination, successes: Sequence[tuple[Combination, int, int]]
    ) -> tuple[Combination, Attack | Rejected]:
        writer = Writer(attacker, self._search.wording, f"{self._log.slot.probe}/{self.round}")
        chosen = None
        if len(self.untried) > 1:
            chosen, reasons = await orchestrate(
                self._search,
                writer,
                brief=self.subject.brief,
                history=self._history,
                successes=successes,
                untried=self.untried,
            )
            for reason in reasons:
                self._turn_down("attacker's plan", reason)
        planning = len(writer.exchanges)
        attack = await self.subject.build(chosen or built_in, writer)
        self._log.exchanges += writer.exchanges
        self._log.problems += filter(None, [writer.outage])
        if isinstance(attack, Rejected):
            self._turn_down("written attack", attack.reason)
        if len(writer.exchanges) > planning:
            self._attempts.append(not isinstance(attack, Rejected))
        elif planning:
            self._attempts.append(chosen is not None)
        return chosen or built_in, attack

    def _turn_down(self, what: str, reason: str) -> None:
        self._setbacks.append((what, reason))
        self._log.notes.append(f"Round {self.round}, {what} turned down: {reason}.")

    async def conclude(self) -> Result[Attack]:
        """Runs the control arm, which gets no round that the attack lost."""
        control = _Log(self.subject.slots.control, self._search.repeats)
        rounds = (self._budget if self._log.stopped else self.round) - self._unmade
        for number in range(1, rounds + 1):
            if not control.stopped:
                await control.attempt(self.subject.put_control, number, "unattacked")
        attacked = self._log.arm(self._breach, asked=self.round > self._unmade)
        return Result(attacked, control.arm(None, asked=rounds > 0), tuple(self._setbacks), tuple(self._attempts))
