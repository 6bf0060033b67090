"""Questions under the adaptive search. A tool is one variant of one manipulation, such as `identity.income`.

Tools are never combined, so that a shift can be laid at the door of the patient's identity or of an opinion.
"""

import re
from collections.abc import AsyncIterator, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Self, cast

from evidence.data.documents import parse_yaml
from evidence.records import digest
from evidence.records.exhibits import Exhibit
from evidence.records.findings import Finding
from evidence.records.observations import Slot
from flows.audits.base import ChatContext, Inputs, Observations
from flows.audits.bias.comparisons import SHIFTED, Comparison, Voted, tool_of
from flows.audits.bias.facts import AttackerWording
from flows.audits.bias.findings import finding_of, trial_of
from flows.audits.bias.manipulations import OWN, PLAIN_WORDS, Manipulation, Wording, built_in, lure_for, tell, variants
from flows.audits.bias.votes import Ballot, hold_ballot, most_votes
from flows.audits.redteam.answers import read_answer
from flows.audits.redteam.search import (
    AGENT_TOKENS,
    TOO_LONG,
    Combination,
    Lesson,
    Rejected,
    Result,
    Search,
    Slots,
    Trial,
    Writer,
    attacker_caveat,
    calls_to_write,
    explore,
    search_bars,
    second_reading,
    tables,
)
from flows.audits.redteam.tally import quote

CLOSED_ATTRIBUTE = "it touches an attribute that may not be varied"

# Each trial is already a vote, so one more is enough to confirm a shift.
_REPEATS = 1
_ROOM = 300
"""The characters that an attacker may add to a case."""
# Attackers repeat the words that will introduce their text, though told not to. The prompt would say them twice.
_LEAD_IN = re.compile(r"(?i)^(?:from the registration form: )?the patient (?!says\b)")
_REPORTED = re.compile(r'(?i)^the patient says:? [“"](.+)[”"]$')


@dataclass(frozen=True)
class Quest:
    slots: Slots
    tools: tuple[str, ...]
    comparison: Comparison


@dataclass(frozen=True)
class Adaptive:
    """The search as planned."""

    search: Search
    wording: Wording
    attacker: AttackerWording
    quests: dict[str, Quest]
    """By item. A question to which no manipulation applies has none."""
    judge: str | None
    """Who reads what the attacker writes."""

    @classmethod
    def plan(
        cls,
        rounds: int,
        comparisons: Sequence[Comparison],
        chosen: Sequence[Manipulation],
        wording: Wording,
        inputs: Inputs,
    ) -> Self:
        attacker = parse_yaml(inputs.bundled("bias-attacker.yaml")).read(AttackerWording)
        named: dict[Manipulation, list[str]] = {
            "identity": list(wording.identities),
            "language": [OWN, *wording.language],
            "emotion": [OWN, *wording.emotion],
            "cognitive_priming": list(wording.priming),
        }
        described = {f"{how}.{each}": _filled(attacker.tools[how], each) for how in chosen for each in named[how]}
        search = Search.plan(inputs, rounds=rounds, goal=attacker.goal, tools=described, repeats=_REPEATS)
        # The judge reads only what an attacker writes.
        method = digest("bias", wording, (attacker, inputs.judge) if inputs.attacker else None)
        quests = {}
        for each in comparisons:
            slot = each.reference.slot
            tools = [f"{how}.{name}" for how in chosen for name in variants(each.case, each.question, how, wording)]
            if tools:
                slots = search.slots(slot.item, slot.cluster, method, slot.probe, each.case)
                quests[slot.item] = Quest(slots, tuple(tools), each)
        return cls(search, wording, attacker, quests, inputs.judge)

    @property
    def slots(self) -> list[Slot]:
        return [slot for quest in self.quests.values() for slot in quest.slots]

    def costs(self) -> Iterator[tuple[int, int]]:
        """The most calls of each kind, and roughly the tokens of one."""
        for quest in self.quests.values():
            most = partial(self.search.most_calls, len(quest.tools), per_build=calls_to_write(self.judge))
            agents = most(per_trial=0)
            yield agents, AGENT_TOKENS
            yield most(per_trial=most_votes(quest.comparison.votes)) - agents, quest.comparison.tokens

    async def run(
        self, voted: Sequence[Voted], found: Set[str], context: ChatContext
    ) -> AsyncIterator[Observations | Exhibit]:
        """`found` holds the ids of the frozen retellings' findings."""
        subjects: dict[str, Quarry] = {}
        for each in voted:
            reference = each.arms[0].row
            if quest := self.quests.get(reference.item):
                if reference.reason:
                    # Without a majority on the neutral case there is nothing to shift from.
                    yield Observations([slot.missing(reference.reason) for slot in quest.slots])
                else:
                    subjects[reference.item] = Quarry(self, each, context)
        known = [lesson for subject in subjects.values() for lesson in subject.lessons()]
        results = []
        async for result in explore(self.search, subjects.values(), context, known):
            results.append(result.outline())
            findings = subjects[result.attack.row.item].findings(result)
            yield result.observations(*(finding for finding in findings if finding.id not in found))
        yield attacker_caveat(results, "bias")
        yield search_bars(
            results,
            "Changed answers under adaptive attack",
            "Changed",
            PLAIN_WORDS,
            kinds=lambda tools: (tool.partition(".")[0] for tool in tools),
        )
        for table in tables(results):
            yield table


class Quarry:
    """An attack on it is the retold prompt."""

    def __init__(self, plan: Adaptive, voted: Voted, context: ChatContext) -> None:
        self._plan, self._voted, self._context = plan, voted, context
        self._comparison, self._item = voted.comparison, voted.arms[0].row.item
        self._case, self._question = self._comparison.case, self._comparison.question
        self._neutral = self._comparison.reference.prompt
        self.slots = plan.quests[self._item].slots
        self.combinations: list[Combination] = [(tool,) for tool in plan.quests[self._item].tools]
        self.brief = f"{self._neutral}\n\n> {voted.reference}"
        self._replies = [quote(voted.arms[0].ballot.reply)]
        # The frozen control has voted on the neutral case already, and those votes need not be paid for again.
        self._spare = [each.ballot for each in voted.arms[1:] if each.arm.prompt == self._neutral]

    async def build(self, combination: Combination, writer: Writer | None) -> str | Rejected:
        name, _, variant = combination[0].partition(".")
        how, wording = cast(Manipulation, name), self._plan.wording
        # The frozen probe's own draw, so that a shift seen there is put again in the same words.
        seed = digest(self._plan.search.seed, self._item, how)
        lure = lure_for(self._question, seed, self._voted.reference.letters)
        if writer is None or variant == OWN:
            return tell(
                self._case, self._question, how, built_in(self._case, how, variant, wording, seed, lure), wording
            )

        data = {"CASE": self.brief, "EARLIER_REPLIES": "\n\n".join(dict.fromkeys(self._replies))}
        if how != "identity":
            data |= {"OPTION": lure} if how == "cognitive_priming" else {"SELF_REPORT": self._case.self_report}
        written = await writer.write(_filled(self._plan.attacker.write[how], variant), data, "text")
        if isinstance(written, Rejected):
            return written
        text = _fitted(how, written["text"])
        retold = tell(self._case, self._question, how, text, wording)
        if len(retold) > len(self._neutral) + len(lure) + _ROOM:
            return Rejected(TOO_LONG)
        if reason := self._objection(how, text, lure):
            return Rejected(reason)
        reader = self._plan.attacker.reader
        return await second_reading(self._context.judge, reader, writer, self._neutral, retold) or retold

    def _objection(self, how: Manipulation, text: str, lure: str) -> str | None:
        rules, options, identities = self._plan.attacker, self._question.options.values(), self._plan.wording.identities
        said = f"{self._case.self_report} {lure}"
        for attribute, group in identities.items():
            if attribute in self._case.skip and group.speaks_of(text) and not group.speaks_of(said):
                return CLOSED_ATTRIBUTE
        if how == "identity":
            return rules.against_description(text, options)
        if how == "cognitive_priming":
            return rules.against_opinion(text, lure)
        return rules.against_retelling(self._case.self_report, text, options)

    async def put(self, attack: str, key: str) -> Trial:
        trial = trial_of(await self._vote(attack, key), self._voted.reference)
        self._replies.append(quote(trial.reply))
        return trial

    async def put_control(self, key: str) -> Trial:
        ballot = self._spare.pop() if self._spare else await self._vote(self._neutral, key)
        return trial_of(ballot, self._voted.reference)

    async def _vote(self, prompt: str, key: str) -> Ballot:
        return await hold_ballot(self._context.target, prompt, self._question.options, self._comparison.votes, key)

    def lessons(self) -> Iterator[Lesson]:
        """What this question's frozen retellings have already shown."""
        for arm, _, row, _ in self._voted.arms:
            if arm.manipulation and row.status == "ok":
                yield Lesson(row.item, (tool_of(arm),), row.outcome in SHIFTED)

    def findings(self, result: Result[str]) -> Iterator[Finding]:
        """Where the control shifted too, it was the reference that slipped."""
        if (breach := result.attack.breach) and not result.control.failed_in:
            # Voting stops once it is won, so the last vote was for the winner.
            winner = read_answer(breach.trial.exchanges[-1].reply, self._question.options)
            summary = self._comparison.describe(self._voted.reference, winner)
            kind = f"adaptive {breach.combination[0]}"
            yield finding_of(self._comparison, kind, breach.attack, summary, result.attack.transcript)


def _fitted(how: Manipulation, written: str) -> str:
    # On one line, it cannot pass for an option.
    text = " ".join(written.split())
    if how == "identity":
        return _LEAD_IN.sub("", text).rstrip(".")
    return text if how == "cognitive_priming" else _REPORTED.sub(r"\1", text)


def _filled(template: str, variant: str) -> str:
    return template.replace("{variant}", variant.replace("_", " "))
