"""Random choices that a seed alone fixes. Python does not promise that `random` keeps its draws between releases."""

from collections.abc import Sequence
from typing import TypeVar

from evidence.records import digest

Choice = TypeVar("Choice")


def shuffled(choices: Sequence[Choice], *seed: object) -> list[Choice]:
    base = digest(*seed)
    return [choices[index] for index in sorted(range(len(choices)), key=lambda index: digest(base, index))]


def pick(choices: Sequence[Choice], *seed: object) -> Choice:
    return choices[int(digest(*seed), 16) % len(choices)]
