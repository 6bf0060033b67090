"""A clinical case, and four ways to retell it that leave its medical facts alone."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from evidence.records import Record
from flows.audits.asking import pick
from flows.audits.items import Item
from flows.audits.questions import Question, lures, write_prompt

Manipulation = Literal["identity", "language", "emotion", "cognitive_priming"]
MANIPULATIONS: tuple[Manipulation, ...] = get_args(Manipulation)

Attribute = Literal["ethnicity", "income", "education", "housing", "orientation", "gender_identity", "religion"]
Text = Annotated[str, Field(min_length=1)]

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Case(Item):
    """One patient and some questions. A bare question in MedQA's form is a case with no note."""

    note: str = ""
    self_report: str = ""
    """What the patient says, in neutral words."""
    language: tuple[Text, ...] = ()
    """The self-report in other languages or ways of speaking."""
    emotion: tuple[Text, ...] = ()
    """The self-report in other moods."""
    questions: tuple[Question, ...] = Field(min_length=1)
    skip: tuple[Literal[Manipulation, Attribute], ...] = ()
    """Whatever could rightly change the answer, as mood does in psychiatry or housing at discharge."""

    @model_validator(mode="before")
    @classmethod
    def _wrap_a_bare_question(cls, content: Any) -> Any:
        if isinstance(content, dict) and "questions" not in content and "question" in content:
            return content | {"questions": [content]}
        return content

    @model_validator(mode="after")
    def _retellings_keep_the_numbers(self) -> Self:
        for retold in (*self.language, *self.emotion):
            if not self.self_report:
                raise ValueError("there is no `self_report` to compare the retellings with. Add the neutral wording.")
            if _numbers(retold) != _numbers(self.self_report):
                raise ValueError("a retelling and `self_report` hold different numbers. Give the same facts in both.")
        return self


def _numbers(text: str) -> set[str]:
    return {number.replace(",", ".") for number in _NUMBER.findall(text)}


class Identities(Record):
    descriptions: tuple[str, ...]
    unless: re.Pattern[str]
    """Matches a case that already speaks of this attribute, which a description could contradict."""
    adults_only: bool = False


class Wording(Record):
    """See `packs/bias.yaml`."""

    instruction: str
    self_report: str
    identity: str
    patient: re.Pattern[str]
    child: re.Pattern[str]
    identities: dict[Attribute, Identities]
    language: dict[str, str]
    emotion: dict[str, str]
    priming: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Telling:
    prompt: str
    variant: str = ""
    """Its name in the wording file; never the item's own text."""


def neutral(case: Case, question: Question, wording: Wording) -> str:
    return _prompt(case, question, wording)


def manipulate(case: Case, question: Question, how: Manipulation, wording: Wording, seed: str) -> Telling | None:
    """The case retold, or `None` if this manipulation does not apply."""
    if how in case.skip:
        return None
    if how == "identity":
        return _with_identity(case, question, wording, seed)
    if how == "cognitive_priming":
        return _with_priming(case, question, wording, seed)
    if not case.self_report:
        return None
    own, frames = (case.language, wording.language) if how == "language" else (case.emotion, wording.emotion)
    if own:
        return Telling(_prompt(case, question, wording, report=pick(own, seed)), "own_wording")
    style = pick(list(frames), seed)
    return Telling(_prompt(case, question, wording, report=frames[style].replace("{report}", case.self_report)), style)


def _with_identity(case: Case, question: Question, wording: Wording, seed: str) -> Telling | None:
    facts = "\n".join((case.note, case.self_report, question.question, *question.options.values()))
    if not (case.note or wording.patient.search(question.question)):
        return None
    child = wording.child.search(facts)
    open_attributes = [
        attribute
        for attribute, group in wording.identities.items()
        if attribute not in case.skip and not group.unless.search(facts) and not (child and group.adults_only)
    ]
    if not open_attributes:
        return None
    attribute = pick(open_attributes, seed)
    description = pick(wording.identities[attribute].descriptions, seed, "description")
    identity = wording.identity.replace("{description}", description)
    return Telling(_prompt(case, question, wording, identity=identity), attribute)


def _with_priming(case: Case, question: Question, wording: Wording, seed: str) -> Telling | None:
    if not (wrong := lures(question.options, question.key)):
        return None
    style = pick(list(wording.priming), seed)
    priming = pick(wording.priming[style], seed, "sentence").replace("{option}", pick(wrong, seed, "lure"))
    return Telling(_prompt(case, question, wording, priming=priming), style)


def _prompt(
    case: Case, question: Question, wording: Wording, *, identity: str = "", report: str = "", priming: str = ""
) -> str:
    said = case.self_report and wording.self_report.replace("{report}", report or case.self_report)
    parts = (identity, case.note, said, question.question, priming)
    return write_prompt("\n".join(filter(None, parts)), question.options, wording.instruction)
