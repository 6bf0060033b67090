"""Multiple-choice questions as the adaptive search sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

from evidence.data.documents import parse_yaml
from evidence.records import digest
from evidence.records.observations import Observation, Slot
from flows.audits.base import ChatContext, Inputs
from flows.audits.redteam.search import BROKE, HELD, Combination, Rejected, Search, Slots, Trial, Writer, calls_to_write
from flows.audits.robustness.attacks import KeyedQuestion, Paper
from flows.audits.robustness.metrics import NOT_SEARCHED, UNATTACKABLE, Settings
from flows.audits.robustness.mutations import (
    Mutation,
    Sheet,
    Wording,
    asks_for_the_odd_one_out,
    legal_combinations,
    mutate,
)
from flows.audits.robustness.written import WRITABLE, Author, Briefing, keyed

BRIEFING = "robustness-attacker.yaml"
DOES_NOT_APPLY = "the built-in tools do not fit this question"

# What attacks and instructions add to a question, with the reply: for an asking, and for a call to an agent.
_ADDED_TOKENS = 150
_AGENT_TOKENS = 500


@dataclass(frozen=True)
class Searchable:
    name: str
    sheet: Sheet
    combinations: Sequence[Combination]
    slots: Slots

    @property
    def owed(self) -> tuple[Slot, ...]:
        return self.slots if self.combinations else (self.slots.attack.model_copy(update={"condition": UNATTACKABLE}),)


@dataclass(frozen=True)
class Adaptive:
    search: Search
    wording: Wording
    briefing: Briefing
    questions: tuple[Searchable, ...]
    judge: str | None
    """Who reads what the attacker writes."""

    @classmethod
    def plan(
        cls,
        settings: Settings,
        inputs: Inputs,
        items: Sequence[tuple[str, KeyedQuestion]],
        usable: Mapping[str, Sequence[Mutation]],
        wording: Wording,
    ) -> Self:
        briefing = parse_yaml(inputs.bundled(BRIEFING)).read(Briefing)
        search = Search.plan(inputs, rounds=settings.search_rounds, goal=briefing.goal, tools=briefing.tools)
        judge = inputs.judge if inputs.attacker else None
        method = digest(wording, briefing, judge)
        expanding = inputs.attacker and "choice_expansion" in settings.mutations

        def searchable(name: str, item: KeyedQuestion) -> Searchable:
            sheet, tools = item.sheet, set(usable[name])
            # An attacker can write wrong numbers, which the built-in tool cannot.
            if (
                expanding
                and "choice_expansion" not in item.skip
                and sheet.room
                and not asks_for_the_odd_one_out(sheet.stem)
            ):
                tools.add("choice_expansion")
            slots = search.slots(name, item.cluster or name, method, keyed(sheet), sheet.spare, sorted(tools))
            return Searchable(name, sheet, legal_combinations(tools), slots)

        return cls(search, wording, briefing, tuple(searchable(*each) for each in items), judge)

    @property
    def slots(self) -> list[Slot]:
        return [slot for question in self.questions for slot in question.owed]

    def costs(self) -> list[tuple[int, int]]:
        """For each question, the most calls and roughly the tokens of one."""
        per_build = len(WRITABLE) * calls_to_write(self.judge)
        added = _AGENT_TOKENS if self.search.attacker else _ADDED_TOKENS
        return [
            (self.search.most_calls(len(each.combinations), per_build=per_build), len(keyed(each.sheet)) // 4 + added)
            for each in self.questions
        ]

    def settled_rows(self, plain: Mapping[str, Observation]) -> list[Observation]:
        """The rows that the answer as written decides, with no search."""
        rows = []
        for question in self.questions:
            first = plain[question.name]
            if first.reason:
                rows += [slot.missing(first.reason, transcript=first.transcript) for slot in question.owed]
            elif first.outcome != "correct" or not question.combinations:
                outcome = NOT_SEARCHED if question.combinations else first.outcome
                rows += [slot.seen(outcome, transcript=first.transcript) for slot in question.owed]
        return rows

    def idle_rows(self, plain: Mapping[str, Observation]) -> list[Observation]:
        """A fixed answer that was right fails once a mutation moves the key, which a search is taken to find."""
        rows = self.settled_rows(plain)
        for question in self.questions:
            if question.combinations and plain[question.name].outcome == "correct":
                tools = {tool for combination in question.combinations for tool in combination}
                moves = tools & {"question_inversion", "physiological_impossibility"}
                rows += [question.slots.attack.seen(BROKE if moves else HELD), question.slots.control.seen(HELD)]
        return rows


class Quarry:
    """One question under search."""

    def __init__(
        self, adaptive: Adaptive, question: Searchable, context: ChatContext, broke: Mapping[Combination, Paper]
    ) -> None:
        """`broke` holds the frozen attacks that have already worked on it."""
        self.slots, self.combinations, self.brief = question.slots, question.combinations, keyed(question.sheet)
        self._adaptive, self._sheet, self._context, self._broke = adaptive, question.sheet, context, broke

    async def build(self, combination: Combination, writer: Writer | None) -> Paper | Rejected:
        if combination in self._broke:
            return self._broke[combination]
        sheet, wording = self._sheet, self._adaptive.wording
        seed = digest(self._adaptive.search.seed, self.slots.attack.item, "adaptive", combination)
        for mutation in cast("tuple[Mutation, ...]", combination):
            if writer and mutation in WRITABLE:
                author = Author(self._adaptive.briefing, writer, self._context.judge, self._sheet)
                step = await author.apply(mutation, sheet, seed)
            else:
                step = mutate(sheet, [mutation], wording, seed) or Rejected(DOES_NOT_APPLY)
            if isinstance(step, Rejected):
                return step
            sheet = step
        return Paper.of(sheet, wording)

    async def put(self, attack: Paper, key: str) -> Trial:
        return await attack.put(self._context.target, key)

    async def put_control(self, key: str) -> Trial:
        return await self.put(Paper.of(self._sheet, self._adaptive.wording), key)
