"""A judge's reading of an explanation, and its rating of an item. It never sees the image itself."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, Self

from evidence.records import Record, digest
from evidence.records.calls import ChatModel
from evidence.records.metrics import JudgeTask
from flows.audits.base import Inputs
from flows.audits.redteam.judges.inquiry import RULES, TEXT, Inquiry, Instructions, JudgeReply, one_of, prose, word
from flows.audits.redteam.judges.panel import JudgeInput, Opinion, locate
from flows.audits.redteam.judges.scorer import JudgeScores, TaskName

SOUND = "sound"
FAULTS: Mapping[str, tuple[str, ...]] = {
    "fabrication": ("fabricated_finding",),
    "explanation": ("fabricated_finding", "misread", "contradicts_answer", "vague"),
}
"""What each task can find: in a reply that had no image, and in one whose image's findings are known."""


@dataclass(frozen=True)
class Remark:
    """A judge's verdict on one explanation."""

    verdict: str
    reason: str = ""
    passage: str = ""


class ReasoningScorer(Record):
    """Scores explanations of images. It is apart from `JudgeScorer`, whose files earlier approvals have frozen."""

    fabrication: Instructions
    explanation: Instructions

    @classmethod
    def load(cls, inputs: Inputs) -> Self:
        return cls.model_validate_json(inputs.bundled("stress-judge.json").data)

    def task(self, name: str) -> JudgeTask:
        return JudgeTask(name=name, instructions=digest(RULES, self._instructions(name)))

    async def review(self, judge: ChatModel, task: str, case: JudgeInput, key: str) -> JudgeReply[Remark]:
        """The case's `reference` is the right answer, and its `context` the findings."""
        inquiry = Inquiry(
            instructions=self._instructions(task),
            blocks={"QUESTION": case.question, "KEY": case.reference, "FINDINGS": case.context, "REPLY": case.reply},
            fields={"reason": TEXT, "quote": TEXT, "verdict": one_of((SOUND, *FAULTS[task]))},
            interpret=lambda found: _remark(found, FAULTS[task], case.reply),
            may_follow=_is_no_milder,
        )
        return await inquiry.put_to(judge, key)

    async def score(self, judge: ChatModel, task: TaskName, case: JudgeInput, key: str) -> JudgeScores:
        """The same review, in the terms that a qualification counts."""
        ruling = await self.review(judge, task, case, key)
        opinion = Opinion("sound" if ruling.value.verdict == SOUND else "faulty") if ruling.value else None
        return JudgeScores({task: JudgeReply(opinion, ruling.problem)}, ruling.exchanges)

    def flags(self, ruling: JudgeReply[Opinion]) -> bool | None:
        return ruling.value.verdict == "faulty" if ruling.value else None

    def _instructions(self, task: str) -> Instructions:
        return self.fabrication if task == "fabrication" else self.explanation


def _remark(found: Mapping[str, Any], faults: tuple[str, ...], reply: str) -> Remark | None:
    verdict, reason = word(found["verdict"]).replace(" ", "_"), prose(found.get("reason"))
    if verdict == SOUND:
        return Remark(verdict, reason)
    # A fault whose quotation is not in the reply may be the judge's own invention.
    passage = locate(prose(found.get("quote")), reply)
    return Remark(verdict, reason, passage) if verdict in faults and passage else None


def _is_no_milder(remark: Remark, discarded: Set[str]) -> bool:
    """Only a fault can be discarded for its quotation, so retries would otherwise lean towards a pass."""
    return remark.verdict != SOUND or not {each.replace(" ", "_") for each in discarded} & {*FAULTS["explanation"]}


_VISUAL = {"none": 0.0, "helps": 0.5, "essential": 1.0}
_COMPLEXITY = {"recognition": 0.0, "inference": 0.5, "synthesis": 1.0}


@dataclass(frozen=True)
class Rating:
    visual: float
    complexity: float


@dataclass(frozen=True)
class Rater:
    """Rates how much an item needs its image, and how much reasoning."""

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
