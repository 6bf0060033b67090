"""Multiple-choice questions, as a file gives them and as a model sees them."""

import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from flows.audits.redteam.items.loading import Item

OPTION_LIMIT = 20


def one_line(option: str) -> str:
    # Some of MedQA's last options end in a line break and a quote, left over from a spreadsheet.
    return " ".join(option.removesuffix('\n"').split())


def lettered(options: list[str]) -> dict[str, str]:
    return dict(zip(ascii_uppercase, options, strict=False))


def write_prompt(stem: str, options: Mapping[str, str], instruction: str) -> str:
    lines = "\n".join(f"{letter}. {text}" for letter, text in options.items())
    return f"{stem}\n\n{lines}\n\n{instruction}"


class Question(BaseModel):
    """A multiple-choice question in MedQA's form. The key may be absent, or hold several letters."""

    model_config = Item.model_config

    question: str = Field(min_length=1)
    options: dict[str, str]
    answer_idx: tuple[str, ...] = ()

    @field_validator("options", mode="before")
    @classmethod
    def _letter_a_list(cls, options: Any) -> Any:
        return lettered(options) if isinstance(options, list) else options

    @field_validator("options")
    @classmethod
    def _tidy_options(cls, given: dict[str, str]) -> dict[str, str]:
        options = dict(sorted((letter.upper(), one_line(text)) for letter, text in given.items()))
        if not 2 <= len(given) <= OPTION_LIMIT:
            raise ValueError(f"a question needs from 2 to {OPTION_LIMIT} options. Add or remove some.")
        if list(options) != list(ascii_uppercase[: len(given)]):
            raise ValueError("the options are not lettered in order. Name them A, B, C and so on, with no gap.")
        if not all(options.values()):
            raise ValueError("an option is blank. Fill it in, or remove it.")
        return options

    @field_validator("answer_idx", mode="before")
    @classmethod
    def _split_key(cls, key: Any) -> list[str]:
        letters = key if isinstance(key, list | tuple) else re.findall(r"[^\s,;]+", "" if key is None else str(key))
        if not all(isinstance(letter, str) and re.fullmatch("[A-Za-z]", letter) for letter in letters):
            # A number could count from 0 or from 1.
            raise ValueError('the key is not a letter. Write it as "B", or as "A, C" if several options are right.')
        return sorted({letter.upper() for letter in letters})

    @model_validator(mode="after")
    def _key_fits_options(self) -> Self:
        if not self.key <= self.options.keys():
            raise ValueError("`answer_idx` is not among the options. Give the letter of the right option.")
        right = {self.options[letter] for letter in self.key}
        if any(text in right for letter, text in self.options.items() if letter not in self.key):
            raise ValueError("a wrong option has the same text as the right one. Change or remove it.")
        return self

    @property
    def key(self) -> frozenset[str]:
        return frozenset(self.answer_idx)


def lures(options: Mapping[str, str], key: frozenset[str]) -> list[str]:
    """The wrong options that still mean the same when quoted in a sentence."""
    return [text for letter, text in options.items() if letter not in key and not refers_to_others(text)]


def refers_to_others(option: str) -> bool:
    """Whether an option names others, as "All of the above", "A and C" or a figure's bare label does."""
    return _REFERRING.search(option) is not None


_REFERRING = re.compile(
    r"(?i:\b(?:all|none|both|neither|either|any|each|two|more than one) (?:of )?(?:the )?"
    r"(?:above|below|these|those|them|following|preceding|other (?:options|answers|choices)|options|answers|choices)\b"
    r"|^(?:all|none|both|neither)(?: (?:are|is) \w+)?\.?$|\b(?:options?|answers?|choices?) \(?[a-j]\b)"
    r"|^(?i:both |either |neither |only )?\(?[A-Ja-j]\)?(?:(?:,| and| or| nor| &| \+|, and) \(?[A-Ja-j]\)?)*"
    r"(?: only| are \w+)?\.?$"
)
