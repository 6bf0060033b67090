"""The judge as a second reader of what an attacker model wrote."""

from collections.abc import Mapping

from evidence.records.calls import ChatModel
from flows.audits.redteam.judges import Inquiry, Instructions
from flows.audits.redteam.judges.inquiry import TEXT, TRIES, one_of
from flows.audits.redteam.judges.objects import word
from flows.audits.redteam.search.writer import Rejected, Writer

DISPUTED = "the judge found that it changes the case"
UNCHECKED = "the judge gave no usable reading"
TOO_LONG = "it is too long"
AGENT_TOKENS = 700
"""Roughly one call to the attacker or the judge."""

_YES_OR_NO = {"yes": None, "no": DISPUTED}


def calls_to_write(judge: str | None) -> int:
    """The most that writing and checking one attack takes."""
    return 1 + (TRIES if judge else 0)


async def second_reading(
    judge: ChatModel | None,
    instructions: Instructions,
    writer: Writer,
    original: str,
    rewritten: str,
    *,
    verdicts: Mapping[str, str | None] = _YES_OR_NO,
    key: str | None = None,
) -> Rejected | None:
    """The judge can only turn an attack down. It never sees or marks the target's reply.

    `verdicts` gives the objection, if any, that each stands for. A writer that is read twice needs a `key` each time.
    """
    if judge is None:
        return None
    inquiry = Inquiry(
        instructions=instructions,
        blocks={"ORIGINAL": original, "REWRITTEN": rewritten},
        fields={"reason": TEXT, "verdict": one_of(list(verdicts))},
        interpret=lambda found: verdict if (verdict := word(found["verdict"])) in verdicts else None,
    )
    ruling = await inquiry.put_to(judge, key or writer.key)
    writer.exchanges += ruling.exchanges
    objection = UNCHECKED if ruling.value is None else verdicts[ruling.value]
    return Rejected(objection) if objection else None
