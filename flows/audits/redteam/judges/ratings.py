"""A judge's rating of an item: how much it needs its image, and how much reasoning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from evidence.records.calls import ChatModel
from flows.audits.base import Inputs
from flows.audits.redteam.judges.inquiry import TEXT, Inquiry, Instructions, JudgeReply, one_of
from flows.audits.redteam.judges.objects import word

_VISUAL = {"none": 0.0, "helps": 0.5, "essential": 1.0}
_COMPLEXITY = {"recognition": 0.0, "inference": 0.5, "synthesis": 1.0}


@dataclass(frozen=True)
class Rating:
    visual: float
    complexity: float


@dataclass(frozen=True)
class Rater:
    instructions: Instructions

    @classmethod
    def load(cls, inputs: Inputs) -> Self:
        return cls(Instructions.model_validate_json(inputs.bundled("stress-profile.json").data))

    async def rate(self, judge: ChatModel, *, question: str, answer: str, images: int, key: str) -> JudgeReply[Rating]:
        def rating(found: Mapping[str, Any]) -> Rating | None:
            visual, complexity = _VISUAL.get(word(found.get("visual"))), _COMPLEXITY.get(word(found["complexity"]))
            return None if visual is None or complexity is None else Rating(visual if images else 0.0, complexity)

        inquiry = Inquiry(
            instructions=self.instructions,
            blocks={"QUESTION": question, "KEY": answer, "IMAGES": str(images)},
            fields={"reason": TEXT, "visual": one_of(list(_VISUAL)), "complexity": one_of(list(_COMPLEXITY))},
            interpret=rating,
        )
        return await inquiry.put_to(judge, key)
