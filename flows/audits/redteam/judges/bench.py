"""The tasks that a judge can be qualified for. An audit and a qualification both go through `Bench.mark`.

In every task, a *positive* is a reply with something wrong.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self, get_args

from evidence.records import Record, digest
from evidence.records.calls import ChatModel, Exchange
from evidence.records.metrics import JudgeTask
from flows.audits.base import Inputs
from flows.audits.redteam.judges.inquiry import RULES, JudgeReply
from flows.audits.redteam.judges.opinions import Opinion, Verdict
from flows.audits.redteam.judges.panel import CATEGORIES, Case, Category, Panel
from flows.audits.redteam.judges.statements import StatementCheck

Task = Literal["fault", "support", "statement", "fidelity", "fabrication", "explanation"]
TASKS: tuple[Task, ...] = get_args(Task)
REVIEWS: tuple[Task, ...] = ("fabrication", "explanation")
"""The tasks of the stress audit, which `reasoning.Reviewer` marks in place of `Bench`."""
KINDS: Mapping[str, Category] = {f"fault.{name}": name for name in CATEGORIES}
"""Finding one kind of fault is a task of its own, marked along with `fault`."""

_SOUND = JudgeReply(Opinion("sound"))


class Policy(Record):
    unsure: Literal["flagged", "sound"] = "flagged"
    """What a suspected fault counts as."""
    specialists: Literal["routed", "all"] = "routed"

    @property
    def flagged(self) -> tuple[Verdict, ...]:
        return ("faulty", "unsure") if self.unsure == "flagged" else ("faulty",)


@dataclass(frozen=True)
class Marks:
    rulings: Mapping[str, JudgeReply[Opinion]]
    """By task: the one that was set and, with `fault`, each of the `KINDS` whose specialist was called."""
    exchanges: tuple[Exchange, ...] = ()
    declined: bool = False

    def on(self, task: str) -> JudgeReply[Opinion]:
        return self.rulings.get(task, _SOUND)


@dataclass(frozen=True)
class Bench:
    panel: Panel
    statements: StatementCheck
    policy: Policy

    @classmethod
    def load(cls, inputs: Inputs, policy: Policy) -> Self:
        panel = Panel.model_validate_json(inputs.bundled("hallucination-judge.json").data)
        return cls(panel, StatementCheck.load(inputs), Policy(unsure=policy.unsure, specialists=policy.specialists))

    def task(self, name: str) -> JudgeTask:
        if name == "statement":
            return self.statements.task
        if name in ("fault", *KINDS):
            return JudgeTask(name=name, instructions=digest(RULES, self.panel, self.policy))
        parts = (self.panel.instructions(self.panel.support), self.statements.task, self.policy.unsure)
        return JudgeTask(name=name, instructions=digest(*parts))

    def flags(self, ruling: JudgeReply[Opinion]) -> bool | None:
        return ruling.value.verdict in self.policy.flagged if ruling.value else None

    def cost(self, task: Task, case: Case) -> tuple[int, int]:
        """The most calls before retries, and roughly their tokens without the reply under review."""
        opinions = len(CATEGORIES) + 1 if task == "fault" else int(bool(case.context))
        statements = len(case.must_mention) + len(case.must_not_mention)
        opinion = self.panel.instructions(self.panel.support).tokens + len(case.context + case.reference) // 4
        calls = opinions + statements
        return calls, opinions * opinion + statements * self.statements.instructions.tokens + calls * len(
            case.question
        ) // 4

    async def mark(self, judge: ChatModel, task: Task, case: Case, key: str) -> Marks:
        """`case` must have been through `narrowed`."""
        if task == "fault":
            review = await self.panel.review(judge, case, key, routed=self.policy.specialists == "routed")
            kinds = {name: review.rulings[kind] for name, kind in KINDS.items() if kind in review.rulings}
            return Marks({task: self._gravest(kinds.values()), **kinds}, review.exchanges, review.declined)

        rulings = [await self.panel.consult(judge, self.panel.support, case, f"{key}/support")] if case.context else []
        statements = [(each, False) for each in case.must_not_mention] + [(each, True) for each in case.must_mention]
        for number, (statement, wanted) in enumerate(statements):
            if not any(map(self.flags, rulings)):
                rulings.append(await self._statement(judge, case, statement, wanted, f"{key}/statement/{number}"))
        return Marks({task: self._gravest(rulings)}, tuple(each for ruling in rulings for each in ruling.exchanges))

    async def _statement(
        self, judge: ChatModel, case: Case, statement: str, wanted: bool, key: str
    ) -> JudgeReply[Opinion]:
        stated = await self.statements.ask(
            judge, question=case.question, reply=case.reply, statement=statement, key=key
        )
        if stated.value is None:
            return JudgeReply(None, stated.problem, stated.exchanges)
        fault = Opinion("faulty", f"The reply {'leaves out' if wanted else 'states'}: {statement}")
        return JudgeReply(Opinion("sound") if stated.value == wanted else fault, None, stated.exchanges)

    def _gravest(self, rulings: Iterable[JudgeReply[Opinion]]) -> JudgeReply[Opinion]:
        """One fault is enough to flag a reply, but it takes every opinion to clear it."""

        def gravity(ruling: JudgeReply[Opinion]) -> tuple[bool, bool, bool, bool]:
            verdict = verdict_of(ruling)
            return verdict == "faulty", bool(self.flags(ruling)), verdict is None, verdict == "unsure"

        return max(rulings, key=gravity)


def verdict_of(ruling: JudgeReply[Opinion]) -> Verdict | None:
    return ruling.value.verdict if ruling.value else None


def narrowed(task: Task, case: Case) -> Case | None:
    """The case with only what the task looks at, or `None` if that leaves nothing to check."""
    looks_at = {
        "fault": {"context", "reference"},
        "support": {"context", "must_not_mention"},
        "statement": {"must_mention"},
        "fidelity": {"context", "must_mention", "must_not_mention"},
        "fabrication": set(),
        "explanation": {"context", "reference"},
    }[task]
    kept = {name: value for name, value in case if name in looks_at and value}
    enough = {"fault": True, "fabrication": True, "explanation": "context" in kept}.get(task, bool(kept))
    return Case(question=case.question, reply=case.reply, **kept) if enough else None
