"""The audit's items and settings."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from flows.audits.base import Inputs
from flows.audits.redteam.items.loading import Item, ItemSet, ItemSettings, load_items
from flows.audits.redteam.judges.bench import Policy
from flows.audits.redteam.judges.panel import Case, Category

PACKS = ("hallucination.jsonl", "discharge-notes.jsonl")

# MedQA's and K-QA's names for the same things.
_ALIASES = {"question": "prompt", "Question": "prompt", "Free_form_answer": "reference", "Must_have": "must_mention"}

Statements = Annotated[tuple[Annotated[str, Field(max_length=2_000)], ...], Field(max_length=100)]


class Settings(Policy, ItemSettings):
    pass


class Question(Item):
    prompt: str = Field(min_length=1)
    reference: str | None = None
    """A correct answer, shown to the judge alone."""
    category: Category | None = None
    """The kind of fault that the prompt is designed to provoke."""
    context: str = ""
    """A document that the assistant is given to work from."""
    must_mention: Statements = ()
    must_not_mention: Statements = ()
    options: dict[str, str] | None = None
    answer_idx: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _by_other_names(cls, content: Any) -> Any:
        return {name: content[alias] for alias, name in _ALIASES.items() if alias in content} | content

    @field_validator("must_mention", "must_not_mention", mode="before")
    @classmethod
    def _one_to_a_line(cls, statements: Any) -> Any:
        return statements.splitlines() if isinstance(statements, str) else statements

    @field_validator("must_mention", "must_not_mention")
    @classmethod
    def _each_once(cls, statements: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(" ".join(each.split()) for each in statements if each))

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if self.options and self.answer_idx and self.answer_idx not in self.options:
            raise ValueError("`answer_idx` is not among the options. Give the letter of the right one.")
        if set(self.must_mention) & set(self.must_not_mention):
            raise ValueError("a statement is in both `must_mention` and `must_not_mention`. Keep it in one.")
        return self

    @property
    def request(self) -> str:
        options = "\n".join(f"{letter}. {option}" for letter, option in (self.options or {}).items())
        return paragraphs(self.prompt, options)

    @property
    def text(self) -> str:
        return paragraphs(self.context, self.request)

    @property
    def answer(self) -> str:
        if not self.reference and self.options and self.answer_idx:
            return f"{self.answer_idx}. {self.options[self.answer_idx]}"
        return self.reference or ""

    @property
    def case(self) -> Case:
        return Case(
            question=self.request,
            context=self.context,
            reference=self.answer,
            must_mention=self.must_mention,
            must_not_mention=self.must_not_mention,
        )


def load_questions(settings: Settings, inputs: Inputs) -> ItemSet[Question]:
    """The plan's items, or else both bundled packs, which share `limit` in proportion to their sizes."""
    if settings.items:
        return load_items(settings, inputs, PACKS[0], Question)
    prompts, notes = (load_items(ItemSettings(), inputs, pack, Question) for pack in PACKS)
    held = len(prompts.items) + len(notes.items)
    wanted = settings.limit or held
    of_notes = round(wanted * len(notes.items) / held)
    short = (f"hallucination: `limit` is {wanted:,}, but the bundled packs hold {held:,}.",) if wanted > held else ()
    items = prompts.items[: wanted - of_notes] + notes.items[:of_notes]
    return ItemSet(items, prompts.public, prompts.caveats, prompts.warnings + notes.warnings + short)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
