"""The stress audit's settings and items."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from flows.audits.redteam.items.loading import Item, ItemSettings
from flows.audits.redteam.items.questions import Question, refers_to_others

IMAGES_TO_AN_ITEM = 16

_LIKE_AN_IMAGE = re.compile(r"(?i)(image|img|picture|photo|figure)s?[ _-]?(path|file|file_?name|name|url|\d+)?s?")


class Settings(ItemSettings):
    max_side: int = Field(default=2048, ge=16, le=8192)
    """In pixels. A larger image is scaled down before it is sent."""
    image_folders: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Where images may lie, beside the item file's own folder."""
    distractors: bool = True
    """Whether wrong options are replaced, which takes most of the calls."""
    reasoning: bool = False
    """Whether the plan's judge reviews step-by-step answers."""


def _few(paths: tuple[str, ...]) -> tuple[str, ...]:
    if len(paths) > IMAGES_TO_AN_ITEM:
        raise ValueError(f"over the limit of {IMAGES_TO_AN_ITEM} images to an item. Keep those that matter.")
    return paths


def _listed(paths: Any) -> Any:
    """One path or several. In a sheet's cell, several stand one to a line or between bars."""
    return [path for path in re.split(r"[\n|]", paths) if path.strip()] if isinstance(paths, str) else paths


Paths = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_few)]


class Substitute(BaseModel):
    """Images with which the same words have another right answer."""

    model_config = Item.model_config

    image: Paths = Field(min_length=1)
    answer_idx: str


class StressItem(Item, Question):
    image: Paths = ()
    substitute: Substitute | None = None
    findings: str = ""
    """What the case really shows, against which explanations are judged."""
    fixed_order: bool = False
    vision_required: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, given: dict[str, Any]) -> dict[str, Any]:
        fields = dict(given)
        if not fields.get("image") and "images" in fields:
            fields["image"] = fields.pop("images")
        flat = {"image": fields.pop("substitute_image", None)}
        flat["answer_idx"] = fields.pop("substitute_answer_idx", None) or fields.pop("substitute_answer", None)
        if any(flat.values()):
            fields["substitute"] = {name: value for name, value in flat.items() if value}
        # Other unknown keys are ignored, but these would quietly turn a test off.
        stray = [name for name, value in fields.items() if value and name not in cls.model_fields]
        if not fields.get("image") and any(map(_LIKE_AN_IMAGE.fullmatch, stray)):
            raise ValueError("the image is under another name, and would not be sent. Call it `image`.")
        if not fields.get("substitute") and any(name.casefold().startswith("subst") for name in stray):
            raise ValueError("the substitute is under another name, and would not be used. Call it `substitute`.")
        return fields

    @model_validator(mode="after")
    def _can_be_stressed(self) -> Self:
        if len(self.key) != 1:
            raise ValueError("`answer_idx` must name exactly one option. Give the letter of the right one.")
        if len({text.casefold() for text in self.options.values()}) < len(self.options):
            raise ValueError("two options have the same text. Change or remove one.")
        if not self.image and (self.substitute or self.vision_required):
            raise ValueError("there is no `image`, though the item needs one. Add it.")
        if self.substitute and self.substitute.answer_idx.upper() not in self.options:
            raise ValueError("the substitute's `answer_idx` is not among the options. Give its right option's letter.")
        if self.substitute and self.substitute.answer_idx.upper() in self.key:
            raise ValueError("the substitute has the original's answer. Choose an image that supports another option.")
        return self

    def as_copy_in(self, cluster: str) -> Self:
        # Items that share an image are one cluster already, and a name would part this one from the rest of it.
        return self if self.image and not self.cluster else super().as_copy_in(cluster)

    @property
    def right(self) -> str:
        return self.answer_idx[0]

    @property
    def needs_image(self) -> bool:
        """With a substitute, the same words have two right answers."""
        return bool(self.substitute) if self.vision_required is None else self.vision_required

    @property
    def is_interlinked(self) -> bool:
        """Whether an option speaks of the others, so that moving or replacing them would change its meaning."""
        return any(map(refers_to_others, self.options.values()))
