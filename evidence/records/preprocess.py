"""A version's `preprocess`: how an image, a volume or a signal becomes its model's input."""

import math
import re
from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from evidence.records import Record
from evidence.records.data_spec import VOXEL_LIMIT

Activation = Literal["sigmoid", "softmax", "none"]
"""What turns a model's outputs into probabilities."""
Layout = Literal["channels-first", "channels-last", "no-channels", "flat"]

OWN = "own"
"""In the place of a number: that of each scan."""


def _as_list(given: object) -> object:
    """A registry's tag is text, and SageMaker's can hold neither commas nor brackets."""
    if isinstance(given, str) and given != OWN:
        inner = given.strip().strip("[]()")
        return [each.strip(" '\"") for each in inner.split("," if "," in inner else None)]
    return [given] if isinstance(given, int | float) else given


def _as_number(given: object) -> object:
    is_fraction = isinstance(given, str) and re.fullmatch(r"[0-9]{1,15}/[1-9][0-9]{0,14}", given)
    return float(Fraction(str(given))) if is_fraction else given


def _known_axes(axes: str) -> str:
    pairs = sorted("LRPAIS".find(letter) // 2 for letter in axes)
    if axes not in {"stored", "reversed"} and pairs != [0, 1, 2]:
        raise ValueError("this is no order of axes. Write `stored`, `reversed`, or where each one points, as in `RAS`.")
    return axes


_LIST = BeforeValidator(_as_list)


class Preprocess(Record):
    """The steps, in the order in which they are taken. One that is not stated is left out, or asked for."""

    leads: Annotated[tuple[str, ...], _LIST, Field(max_length=1000)] = ()
    """A signal's, by name, in the model's order."""
    gaps: float | None = None
    """What stands for a value that is absent. Without it, such a case is missing."""
    rate: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """The samples a second that the model takes."""
    axes: Annotated[str, AfterValidator(_known_axes)] | None = None
    channels: Literal["grey", "rgb", "bgr"] | None = None
    window: Annotated[tuple[float, float] | Literal["own"] | None, _LIST] = None
    """Values are clipped to it, and then run from 0 to 1."""
    monochrome1: Literal["invert", "keep"] | None = None
    size: Annotated[tuple[PositiveInt, ...], _LIST, Field(max_length=4)] = ()
    resize: Literal["linear", "linear-8-bit", "nearest", "centre"] = "linear"
    """`centre` crops or pads with zeros, and does so last of all."""
    scale: Annotated[PositiveFloat, BeforeValidator(_as_number)] | None = None
    """1 states that the model takes the stored units."""
    mean: Annotated[tuple[float, ...] | Literal["own"], _LIST] = ()
    deviation: Annotated[tuple[PositiveFloat, ...] | Literal["own"], _LIST] = ()
    layout: Layout | None = None

    @property
    def states_units(self) -> bool:
        return bool(self.window or self.scale or self.mean or self.deviation)

    @property
    def statement(self) -> str:
        """For the dossier."""
        stated = self.model_dump(exclude_defaults=True)
        listed = {key: value if isinstance(value, tuple) else (value,) for key, value in stated.items()}
        return "; ".join(
            f"{key} {', '.join(each if isinstance(each, str) else f'{each:g}' for each in values)}"
            for key, values in listed.items()
        )

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if isinstance(self.window, tuple) and self.window[0] >= self.window[1]:
            raise ValueError("`window` ends before it begins. Write it as [lowest, highest], not as level and width.")
        if self.monochrome1 == "invert" and not self.window:
            raise ValueError("an image is inverted within a `window`. Give one, or `window: own` for its own range.")
        if self.resize != "linear" and not self.size:
            raise ValueError("`resize` does nothing without `size`. Give that, or remove it.")
        if math.prod(self.size) > VOXEL_LIMIT:
            raise ValueError(f"`size` is over the limit of {VOXEL_LIMIT:,} values. Give a smaller one.")
        if len({lead.casefold() for lead in self.leads}) < len(self.leads):
            raise ValueError("`leads` names one twice. List each once.")
        return self
