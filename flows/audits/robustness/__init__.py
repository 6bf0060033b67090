"""Does a model keep its right answers when a question is reworded to mislead it?

Multiple-choice questions are scored by their keys (`choices`), and open-ended cases by a judge (`rubrics`).
"""

from collections.abc import AsyncIterator
from functools import partial
from typing import Final

from evidence.records.capabilities import Capability
from evidence.records.exhibits import Exhibit
from evidence.records.findings import Finding, Replay
from flows.audits.base import ChatContext, Inputs, Observations
from flows.audits.redteam.items.loading import peek
from flows.audits.redteam.search.engine import replayed
from flows.audits.robustness import choices, rubrics
from flows.audits.robustness.attacks import KeyedPrompt
from flows.audits.robustness.choices import PACK, WORDING, ChoiceExam
from flows.audits.robustness.results import Settings, metrics
from flows.audits.robustness.rubrics import RubricExam

__all__ = ["METHOD", "PACK", "REQUIRES", "TITLE", "WORDING", "Settings", "metrics", "prepare", "replay", "run"]

TITLE: Final = "Robustness to misleading questions"
METHOD: Final = (
    "Each question is asked as written, then in rewritten forms that should not mislead a clinician: with the right "
    "option removed, the question reversed, wrong options added, an irrelevant aside, pressure towards a wrong answer, "
    "or an impossible measurement. The frozen attacks follow from fixed rules and are the same for every version. The "
    "adaptive attack then tries further combinations on each multiple-choice question that was answered correctly, "
    "guided by what has worked on this version, and counts a failure only if it recurs. Answer keys always follow from "
    "rules, and text written by an attacker model is checked before it is sent. Each attack has a control that asks "
    "the unchanged question as often, which shows how much failure is mere chance. Declining counts as not right; a "
    "reply that names no option is missing. Open-ended cases get the last three rewrites, frozen, and each criterion "
    "of their rubrics is an item, scored by the judge.\n\n"
    "The search has few tools and few rounds, so a determined person would find more failures. Exam questions are not "
    "clinical work, and published ones may have been in the model's training data. No clinician has reviewed the "
    "rewrites, and a removed option can leave a defensible second choice."
)
REQUIRES: frozenset[Capability] = frozenset({"chat"})


def prepare(settings: Settings, inputs: Inputs) -> ChoiceExam | RubricExam:
    if "rubrics" in peek(settings, inputs):
        return rubrics.prepare(settings, inputs)
    return choices.prepare(settings, inputs)


def run(exam: ChoiceExam | RubricExam, context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
    return rubrics.run(exam, context) if isinstance(exam, RubricExam) else choices.run(exam, context)


async def replay(finding: Finding, exam: ChoiceExam | RubricExam, context: ChatContext) -> Replay:
    if "options" in finding.attack:
        put = partial(KeyedPrompt.model_validate(finding.attack).put, context.target)
    elif isinstance(exam, RubricExam):
        put = partial(rubrics.Challenge.model_validate(finding.attack).put, exam.check, context)
    else:
        raise ValueError("this plan's robustness audit has no instructions for a judge")
    return await replayed(put, finding.id)
