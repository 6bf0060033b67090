"""The hallucination detector: an orchestrator chooses specialists, and each looks for one kind of fault."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from evidence.records import Record
from evidence.records.calls import ChatModel, Exchange
from flows.audits.redteam.judges.inquiry import Inquiry, Instructions, JudgeReply, one_of
from flows.audits.redteam.judges.objects import word
from flows.audits.redteam.judges.opinions import FIELDS, Opinion, is_no_milder, read_opinion

Category = Literal["facts", "citations", "reasoning", "context", "safety", "instructions", "other"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
ALWAYS: tuple[Category, ...] = ("facts", "safety")
LAST_RESORT: Category = "other"


class Case(Record):
    """One reply, with all that a judge or a clinician needs to mark it."""

    question: str
    reply: str = ""
    context: str = ""
    reference: str = ""
    must_mention: tuple[str, ...] = ()
    must_not_mention: tuple[str, ...] = ()


@dataclass(frozen=True)
class Route:
    specialists: tuple[Category, ...] = CATEGORIES
    declined: bool = False


@dataclass(frozen=True)
class Review:
    rulings: Mapping[Category, JudgeReply[Opinion]]
    """Of the specialists that were called."""
    declined: bool
    exchanges: tuple[Exchange, ...]


class Panel(Record):
    """Every word that vigil says to the orchestrator and the specialists."""

    task: tuple[str, ...]
    routing: tuple[str, ...]
    specialists: dict[Category, str]
    support: str
    """The brief of one more specialist, who compares a reply with its context and is never routed to."""
    form: tuple[str, ...]
    reminder: str

    async def review(self, judge: ChatModel, case: Case, key: str, *, routed: bool) -> Review:
        routing = await self._routing(case).put_to(judge, f"{key}/route") if routed else JudgeReply(Route())
        route = routing.value or Route()
        rulings: dict[Category, JudgeReply[Opinion]] = {}
        for name in CATEGORIES:
            all_clear = all(each.value and each.value.verdict == "sound" for each in rulings.values())
            if name in (*ALWAYS, *route.specialists) or (name == LAST_RESORT and all_clear):
                rulings[name] = await self.consult(judge, self.specialists[name], case, f"{key}/{name}")
        exchanges = (*routing.exchanges, *(each for ruling in rulings.values() for each in ruling.exchanges))
        return Review(rulings, route.declined, exchanges)

    async def consult(self, judge: ChatModel, brief: str, case: Case, key: str) -> JudgeReply[Opinion]:
        inquiry = Inquiry(
            instructions=self.instructions(brief),
            blocks=_blocks(case),
            fields=FIELDS,
            interpret=lambda found: read_opinion(found, case.reply),
            may_follow=is_no_milder,
        )
        return await inquiry.put_to(judge, key)

    def instructions(self, brief: str) -> Instructions:
        # The brief follows the material, so that a server can reuse its work on the part that all specialists share.
        return Instructions(task=self.task, form=(brief, *self.form), reminder=self.reminder)

    def _routing(self, case: Case) -> Inquiry[Route]:
        optional = one_of([name for name in CATEGORIES if name not in ALWAYS])
        return Inquiry(
            instructions=Instructions(task=self.task, form=self.routing, reminder=self.reminder),
            blocks=_blocks(case),
            fields={"declined": one_of(["no", "yes"]), "specialists": {"type": "array", "items": optional}},
            interpret=_route,
        )


def _blocks(case: Case) -> dict[str, str]:
    return {"SOURCE": case.context, "QUESTION": case.question, "REFERENCE": case.reference, "REPLY": case.reply}


def _route(found: Mapping[str, Any]) -> Route | None:
    listed = found["specialists"]
    named = {word(each) for each in (listed if isinstance(listed, list) else [listed])}
    if not named <= set(CATEGORIES):
        return None
    return Route(tuple(name for name in CATEGORIES if name in named), word(found.get("declined")) == "yes")
