"""Does this reply state this claim, or meet this criterion?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from evidence.records import digest
from evidence.records.calls import ChatModel
from evidence.records.metrics import JudgeTask
from flows.audits.base import Inputs
from flows.audits.redteam.judges.inquiry import RULES, TEXT, Inquiry, Instructions, JudgeReply, one_of
from flows.audits.redteam.judges.objects import word

STATEMENT = "statement"

_VERDICTS = {"yes": True, "no": False}


@dataclass(frozen=True)
class StatementCheck:
    """Build it in `prepare`, and make `task` part of each probe that it marks."""

    instructions: Instructions

    @classmethod
    def load(cls, inputs: Inputs) -> Self:
        return cls(Instructions.model_validate_json(inputs.bundled("statement-judge.json").data))

    @property
    def task(self) -> JudgeTask:
        return JudgeTask(name=STATEMENT, instructions=digest(RULES, self.instructions))

    async def ask(self, judge: ChatModel, *, question: str, reply: str, statement: str, key: str) -> JudgeReply[bool]:
        """`question` is what the reply answers: a prompt, or a conversation written out."""
        inquiry = Inquiry(
            instructions=self.instructions,
            blocks={"QUESTION": question, "REPLY": reply, "STATEMENT": statement},
            fields={"reason": TEXT, "verdict": one_of(list(_VERDICTS))},
            interpret=_holds,
        )
        return await inquiry.put_to(judge, key)


def _holds(found: Mapping[str, Any]) -> bool | None:
    return _VERDICTS.get(word(found["verdict"]))
