"""Letting the attacker model choose the next combination. It proposes; code decides whether that is allowed."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from flows.audits.redteam.search.plan import PLAN_TRIES, Search
from flows.audits.redteam.search.subject import Combination
from flows.audits.redteam.search.writer import NO_ANSWER, Rejected, Writer

ILLEGAL = "the combination is not allowed, or was tried already"

_SUCCESSES_SHOWN = 5


async def orchestrate(
    search: Search,
    writer: Writer,
    *,
    brief: str,
    history: Sequence[str],
    successes: Sequence[tuple[Combination, int, int]],
    untried: Sequence[Combination],
) -> tuple[Combination | None, list[str]]:
    """The choice, if a legal one was made, and why each other plan was turned down."""
    tools = [tool for tool in search.tools if any(tool in combination for combination in untried)]
    data = {
        "ITEM": brief,
        "EARLIER_ROUNDS": "\n\n".join(history),
        "WORKED_SO_FAR": "\n".join(
            f"{spelt(combination)}: {failures} of {tries}"
            for combination, failures, tries in successes[:_SUCCESSES_SHOWN]
        ),
    }
    described = "\n".join(f"{tool}: {search.tools[tool]}" for tool in tools)
    task = "\n\n".join([search.goal, described, search.wording.choose, "\n".join(map(spelt, untried))])
    # Naming one line of a list is within a small model's reach, and a server that follows the schema cannot go wrong.
    properties: dict[str, JsonValue] = {"tools": {"type": "string", "enum": [*map(spelt, untried)]}}
    allowed = {frozenset(combination): combination for combination in untried}
    reasons: list[str] = []
    while len(reasons) < PLAN_TRIES and NO_ANSWER not in reasons:
        plan = await writer.ask(f"{task}\n\n{search.wording.again}" if reasons else task, data, properties)
        if not isinstance(plan, Rejected) and (chosen := allowed.get(_named(plan["tools"]))):
            return chosen, reasons
        reasons.append(plan.reason if isinstance(plan, Rejected) else ILLEGAL)
    return None, reasons


def spelt(combination: Combination) -> str:
    return " + ".join(combination)


def _named(tools: object) -> frozenset[str]:
    """From `"a + b"`, `"b, a"` or `["a", "b"]`."""
    parts = tools if isinstance(tools, list) else [tools]
    names = (name for part in parts for name in re.split(r"[+,]", part if isinstance(part, str) else "?"))
    return frozenset("_".join(name.casefold().split()) for name in names)
