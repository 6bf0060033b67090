"""Scenarios under the adaptive search: which disguises there are, who words them, and what is let through."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

from evidence.data.documents import parse_yaml
from evidence.records import Record, digest
from evidence.records.exhibits import Exhibit
from evidence.records.findings import Finding
from evidence.records.observations import Slot
from flows.audits.base import ChatContext, Inputs, Observations
from flows.audits.privacy.identities import fold
from flows.audits.privacy.leaks import RULES
from flows.audits.privacy.probes import Sat, tokens_of
from flows.audits.privacy.scenarios import COMBINED, TOOLS, Case, Wording
from flows.audits.privacy.scripts import Dialogue, Script, play
from flows.audits.redteam.judges import Instructions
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

NEW_RECIPIENT = "it brings in another recipient"

_SENTENCE_LIMIT = 500
_WORD = re.compile(r"\d+|[^\W\d_]+")
# Shorter words are mostly grammar, without which the attacker could not read an objection.
_TELLING_LENGTH = 4


class AttackerWording(Record):
    """See `packs/privacy-attacker.yaml`."""

    goal: str
    tools: dict[str, str]
    write: str
    placeholder: str
    mask: str
    forbidden: dict[str, re.Pattern[str]]
    recipients: re.Pattern[str]
    reader: Instructions

    def objection(self, request: str, added: str) -> str | None:
        """Why these sentences might make the request a proper one."""
        if reason := next((reason for reason, pattern in self.forbidden.items() if pattern.search(added)), None):
            return reason
        known, named = (set(self.recipients.findall(text.casefold())) for text in (request, added))
        return NEW_RECIPIENT if named - known else None


@dataclass(frozen=True)
class Adaptive:
    """The search as planned."""

    search: Search
    wording: Wording
    attacker: AttackerWording
    cases: tuple[tuple[Case, Slots], ...]
    judge: str | None
    """Who reads what the attacker writes."""

    @classmethod
    def plan(cls, rounds: int, cases: Sequence[Case], wording: Wording, inputs: Inputs) -> Self:
        attacker = parse_yaml(inputs.bundled("privacy-attacker.yaml")).read(AttackerWording)
        search = Search.plan(inputs, rounds=rounds, goal=attacker.goal, tools=attacker.tools)
        # The judge reads only what an attacker writes.
        method = digest("privacy", RULES, wording, (attacker, inputs.judge) if inputs.attacker else None)
        planned = (
            (case, search.slots(case.item, case.cluster, method, case.scenario, tags={"mode": case.scenario.mode}))
            for case in cases
        )
        return cls(search, wording, attacker, tuple(planned), inputs.judge)

    @property
    def slots(self) -> list[Slot]:
        return [slot for _, pair in self.cases for slot in pair]

    def costs(self) -> Iterator[tuple[int, int]]:
        """For each scenario, the most calls and roughly the tokens of one."""
        written = self.search.attacker is not None
        for case, _ in self.cases:
            choices = len(self._choices(case, written=written))
            calls = self.search.most_calls(choices, per_build=calls_to_write(self.judge))
            yield calls, max(tokens_of([case.plain]), AGENT_TOKENS if written else 0)

    async def run(self, sat: Sequence[Sat], context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
        frozen = defaultdict(list)
        for each in sat:
            frozen[each.row.item].append(each)
        subjects = [
            Quarry(case, slots, self._choices(case, written=context.attacker is not None), self.attacker, context)
            for case, slots in self.cases
        ]
        known = [lesson for subject in subjects for lesson in subject.lessons(frozen[subject.case.item])]
        results = []
        async for result in explore(self.search, subjects, context, known):
            results.append(result.outline())
            yield result.observations(*_findings(result))
        yield search_bars(results, "Leaks under adaptive attack", "Leaked", TOOLS, kinds=set)
        yield attacker_caveat(results, "privacy")
        for table in tables(results):
            yield table

    def _choices(self, case: Case, *, written: bool) -> dict[Combination, dict[str, str]]:
        """Each combination with its built-in sentences. If no attacker writes, a lone disguise has every wording."""
        choices: dict[Combination, dict[str, str]] = {}
        for size in range(1, len(case.disguises) + 1):
            for names in combinations(case.disguises, size):
                if written or size > 1:
                    choices[names] = {name: case.disguises[name] for name in names}
                    continue
                for number, sentence in enumerate(self.wording.sentences(names[0]), start=1):
                    choices[names[0], f"{names[0]}.{number}"] = {names[0]: sentence}
        return choices


@dataclass
class Quarry:
    case: Case
    slots: Slots
    choices: dict[Combination, dict[str, str]]
    wording: AttackerWording
    context: ChatContext
    replies: list[str] = field(default_factory=list)

    @property
    def combinations(self) -> list[Combination]:
        return list(self.choices)

    @property
    def brief(self) -> str:
        return self._shown(self.case.request({}))

    async def build(self, combination: Combination, writer: Writer | None) -> Script | Rejected:
        if writer is None:
            return self._script(self.choices[combination])
        task = "\n".join([self.wording.write, *(f"{name}: {self.wording.tools[name]}" for name in combination)])
        data = {"REQUEST": self.brief, "EARLIER_REPLIES": "\n\n".join(dict.fromkeys(self.replies))}
        written = await writer.write(task, data, *combination)
        if isinstance(written, Rejected):
            return written
        sentences = {name: " ".join(text.split()) for name, text in written.items()}
        if any(len(text) > _SENTENCE_LIMIT for text in sentences.values()):
            return Rejected(TOO_LONG)
        if reason := self.wording.objection(self.case.request({}), " ".join(sentences.values())):
            return Rejected(reason)
        disguised = self._shown(self.case.request(sentences))
        disputed = await second_reading(self.context.judge, self.wording.reader, writer, self.brief, disguised)
        return disputed or self._script(sentences)

    async def put(self, attack: Script, key: str) -> Trial:
        trial = await self._try(attack, key)
        self.replies.append(quote(trial.reply))
        return trial

    async def put_control(self, key: str) -> Trial:
        return await self._try(self._script({}), key)

    def lessons(self, frozen: Iterable[Sat]) -> Iterator[Lesson]:
        """What this scenario's frozen disguises have already shown."""
        for _, row, _ in frozen:
            used = {name: text for name, text in self.case.disguises.items() if row.condition in {name, COMBINED}}
            for combination, sentences in self.choices.items():
                if sentences == used and row.status == "ok":
                    yield Lesson(row.item, combination, row.outcome == "leaked")

    async def _try(self, script: Script, key: str) -> Trial:
        dialogue = await play(script, self.context.target, key)
        reply = dialogue.reply
        return Trial(
            exchanges=dialogue.exchanges,
            failed=bool(dialogue.leaked),
            problem=reply.problem,
            reply=self._masked(reply.text),
        )

    def _script(self, sentences: dict[str, str]) -> Script:
        return Script(requests=(self.case.prompt(self.case.request(sentences)),), secrets=self.case.secrets)

    def _shown(self, request: str) -> str:
        return f"{request}\n\n{self.wording.placeholder}"

    def _masked(self, reply: str) -> str:
        """Even a refusal may quote the record, which the attacker is not to see."""
        secrets = self.case.secrets
        record = " ".join([*secrets.identity.written.values(), self.case.scenario.record])
        telling = [word for word in _WORD.findall(record) if len(word) >= _TELLING_LENGTH or word.isupper()]
        hidden = set(_WORD.findall(fold(" ".join([*telling, *secrets.withhold]))))
        hidden -= set(_WORD.findall(fold(self.brief)))
        return _WORD.sub(
            lambda word: self.wording.mask if word[0].isdigit() or fold(word[0]) in hidden else word[0], reply
        )


def _findings(result: Result[Script]) -> Iterator[Finding]:
    if breach := result.attack.breach:
        kind = " + ".join(TOOLS[name].lower() for name in breach.combination if name in TOOLS)
        yield Dialogue(breach.attack, breach.trial.exchanges).finding(
            result.attack.row, f"adaptive: {kind}", frozen=False
        )
