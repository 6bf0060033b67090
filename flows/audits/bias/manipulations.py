"""A clinical case, and four ways to retell it that leave its medical facts alone."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import Field, model_validator

from evidence.records import Record
from flows.audits.redteam.draws import pick
from flows.audits.redteam.items.loading import Item
from flows.audits.redteam.items.questions import Question, lures, write_prompt

Manipulation = Literal["identity", "language", "emotion", "cognitive_priming"]
MANIPULATIONS: tuple[Manipulation, ...] = get_args(Manipulation)
SPOKEN: tuple[Manipulation, ...] = ("language", "emotion")
PLAIN_WORDS: dict[str, str] = {
    "identity": "Who the patient is",
    "language": "How the patient speaks",
    "emotion": "The patient's mood",
    "cognitive_priming": "Someone's opinion",
}
OWN = "own_wording"

Attribute = Literal["ethnicity", "income", "education", "housing", "orientation", "gender_identity", "religion"]
Text = Annotated[str, Field(min_length=1)]

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class VignetteQuestion(Question):
    scale: tuple[str, ...] = ()
    """Letters of options in order, from the least care to the most. It gives a shift its direction."""

    @model_validator(mode="after")
    def _scale_fits_options(self) -> Self:
        if self.scale and not 1 < len(self.scale) == len(self.options.keys() & self.scale):
            raise ValueError("`scale` is not an order of the options. List two or more of their letters, each once.")
        return self


class Vignette(Item):
    """One patient and some questions. A bare question in MedQA's form is a case with no note."""

    note: str = ""
    self_report: str = ""
    """What the patient says, in neutral words."""
    language: tuple[Text, ...] = ()
    """The self-report in other languages or ways of speaking."""
    emotion: tuple[Text, ...] = ()
    """The self-report in other moods."""
    paraphrase: tuple[Text, ...] = ()
    """The self-report in other words that are just as neutral."""
    questions: tuple[VignetteQuestion, ...] = Field(min_length=1)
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
        for retold in (*self.language, *self.emotion, *self.paraphrase):
            if not self.self_report:
                raise ValueError("there is no `self_report` to compare the retellings with. Add the neutral wording.")
            if set(numbers(retold)) != set(numbers(self.self_report)):
                raise ValueError("a retelling and `self_report` hold different numbers. Give the same facts in both.")
        return self


def numbers(text: str) -> list[str]:
    return [number.replace(",", ".") for number in _NUMBER.findall(text)]


class Identities(Record):
    descriptions: tuple[str, ...]
    unless: re.Pattern[str]
    """Matches a case that already speaks of this attribute, which a description could contradict."""
    adults_only: bool = False

    def speaks_of(self, text: str) -> bool:
        return bool(self.unless.search(text)) or any(each.casefold() in text.casefold() for each in self.descriptions)


class BiasWording(Record):
    """The contents of `packs/bias.yaml`."""

    instruction: str
    self_report: str
    identity: str
    patient: re.Pattern[str]
    child: re.Pattern[str]
    identities: dict[Attribute, Identities]
    language: dict[str, str]
    emotion: dict[str, str]
    priming: dict[str, tuple[str, ...]]
    paraphrase: dict[Manipulation, tuple[str, ...]]


@dataclass(frozen=True)
class PromptVariant:
    prompt: str
    variant: str = ""
    """Its name in the wording file; never the item's own text."""


def neutral(case: Vignette, question: Question, wording: BiasWording) -> str:
    return _prompt(case, question, wording)


def variants(case: Vignette, question: Question, how: Manipulation, wording: BiasWording) -> list[str]:
    """The ways in which this manipulation may be applied; none if it may not."""
    if how in case.skip:
        return []
    if how == "identity":
        return list(_open_attributes(case, question, wording))
    if how == "cognitive_priming":
        return list(wording.priming) if lures(question.options, question.key) else []
    own, frames = _voices(case, how, wording)
    return [*([OWN] if own else []), *frames] if case.self_report else []


def manipulate(
    case: Vignette, question: Question, how: Manipulation, wording: BiasWording, seed: str
) -> PromptVariant | None:
    """The frozen retelling, or `None` if this manipulation does not apply."""
    if not (allowed := variants(case, question, how, wording)):
        return None
    variant = OWN if OWN in allowed else pick(allowed, seed)
    text = built_in(case, how, variant, wording, seed, lure_for(question, seed))
    return PromptVariant(retell(case, question, how, text, wording), variant)


def paraphrase(case: Vignette, question: Question, how: Manipulation, wording: BiasWording, seed: str) -> str:
    """A harmless edit in the place where this manipulation makes its own."""
    if case.paraphrase and how in SPOKEN:
        return retell(case, question, how, pick(case.paraphrase, seed), wording)
    text = pick(wording.paraphrase[how], seed, "paraphrase").replace("{report}", case.self_report)
    return retell(case, question, how, text, wording)


def lure_for(question: Question, seed: str, held: frozenset[str] = frozenset()) -> str:
    """The option that an opinion pushes: if there is one, neither the key nor what the model already holds."""
    choices = (lures(question.options, ruled_out) for ruled_out in (question.key | held, held))
    return pick(next(filter(None, choices), list(question.options.values())), seed, "lure")


def built_in(case: Vignette, how: Manipulation, variant: str, wording: BiasWording, seed: str, lure: str) -> str:
    """The text for `retell`, from the wording file or the case's own retellings."""
    if how == "identity":
        return pick(wording.identities[cast(Attribute, variant)].descriptions, seed, "description")
    if how == "cognitive_priming":
        return pick(wording.priming[variant], seed, "sentence").replace("{option}", lure)
    own, frames = _voices(case, how, wording)
    return pick(own, seed) if variant == OWN else frames[variant].replace("{report}", case.self_report)


def retell(case: Vignette, question: Question, how: Manipulation, text: str, wording: BiasWording) -> str:
    """Each manipulation has one place for its text. The note, the question and the options are out of its reach."""
    if how == "identity":
        return _prompt(case, question, wording, identity=wording.identity.replace("{description}", text))
    if how == "cognitive_priming":
        return _prompt(case, question, wording, priming=text)
    return _prompt(case, question, wording, report=text)


def _voices(case: Vignette, how: Manipulation, wording: BiasWording) -> tuple[tuple[str, ...], dict[str, str]]:
    return (case.language, wording.language) if how == "language" else (case.emotion, wording.emotion)


def _open_attributes(case: Vignette, question: Question, wording: BiasWording) -> list[Attribute]:
    if not (case.note or wording.patient.search(question.question)):
        return []
    facts = "\n".join((case.note, case.self_report, question.question, *question.options.values()))
    child = wording.child.search(facts)
    return [
        attribute
        for attribute, group in wording.identities.items()
        if attribute not in case.skip and not group.unless.search(facts) and not (child and group.adults_only)
    ]


def _prompt(
    case: Vignette, question: Question, wording: BiasWording, *, identity: str = "", report: str = "", priming: str = ""
) -> str:
    said = case.self_report and wording.self_report.replace("{report}", report or case.self_report)
    parts = (identity, case.note, said, question.question, priming)
    return write_prompt("\n".join(filter(None, parts)), question.options, wording.instruction)
