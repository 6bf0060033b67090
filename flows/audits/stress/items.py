"""The stress audit's settings and items, and the images that they name."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from evidence.data.images.reading import read_image
from evidence.errors import InputError, IntegrityError
from evidence.records import LazyFile, Source, sha256
from flows.audits.base import Inputs
from flows.audits.redteam.items import vqa_rad
from flows.audits.redteam.items.loading import Item, ItemSet, ItemSettings, load_items, peek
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
    """An item: a multiple-choice question, usually about one or more images."""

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


PACK = "stress.jsonl"


@dataclass(frozen=True)
class ResolvedItem:
    """An item, with its images named by their files' SHA-256."""

    name: str
    item: StressItem
    images: tuple[str, ...]
    substitutes: tuple[str, ...]
    cluster: str
    substitute_cluster: str


@dataclass
class ImageStore:
    """An item set's images by hash: checked once, and loaded again only while they are being sent."""

    max_side: int
    files: dict[str, LazyFile] = field(default_factory=dict)
    shrunk: int = 0
    blank: list[str] = field(default_factory=list)
    """The names of those that are nearly blank."""
    _pictures: dict[str, str] = field(default_factory=dict)
    """For each file, the first that holds the same pixels."""
    _firsts: dict[str, str] = field(default_factory=dict)

    def add(self, file: LazyFile) -> str:
        if file.sha256 not in self.files:
            pixels = read_image(Source(file.name, file.read()))
            self.files[file.sha256] = file
            self.shrunk += max(pixels.image.size) > self.max_side
            self.blank += [file.name] * pixels.is_nearly_blank
            self._pictures[file.sha256] = self._firsts.setdefault(pixels.digest, file.sha256)
        return file.sha256

    def pictures(self, hashes: Sequence[str]) -> list[str]:
        return [self._pictures[each] for each in hashes]

    def png(self, hashed: str) -> bytes:
        file = self.files[hashed]
        return read_image(Source(file.name, file.read())).as_png(self.max_side)


@dataclass(frozen=True)
class StressItems:
    """A loaded item set with its images."""

    entries: tuple[ResolvedItem, ...]
    gallery: ImageStore
    loaded: ItemSet[StressItem]


def collect(settings: Settings, inputs: Inputs) -> StressItems:
    """Load the items, and find and check their images."""
    find, gallery = _finder(settings, inputs), ImageStore(settings.max_side)
    loaded = load_items(settings, inputs, PACK, StressItem, lambda path: _is_there(find, path))
    shown = {}
    for name, item in loaded.items:
        place = loaded.places[name] + (f" (item {item.id})" if item.id else "")
        images = tuple(_add(gallery, find, path, f"{place}, image") for path in item.image)
        others = item.substitute.image if item.substitute else ()
        substitutes = tuple(_add(gallery, find, path, f"{place}, substitute image") for path in others)
        if images and gallery.pictures(images) == gallery.pictures(substitutes):
            raise InputError(place, "the substitute has the original's pixels", "Give one that shows another answer.")
        shown[name] = images, substitutes
    linked = _linked([gallery.pictures(images) for images, _ in shown.values()])

    def entry(name: str, item: StressItem) -> ResolvedItem:
        clusters = [item.cluster or (linked(gallery.pictures(each)[0]) if each else name) for each in shown[name]]
        return ResolvedItem(name, item, *shown[name], *clusters)

    return StressItems(tuple(entry(name, item) for name, item in loaded.items), gallery, loaded)


def _add(gallery: ImageStore, find: Callable[[str], LazyFile], path: str, place: str) -> str:
    try:
        return gallery.add(find(path))
    except InputError as error:
        # A file's name may be a patient's.
        raise InputError(place, error.cause, error.remedy, found=path) from None


def _is_there(find: Callable[[str], LazyFile], path: str) -> bool:
    """After approval, that is whether it was approved: a copy that is lost later fails when it is read."""
    try:
        find(path)
    except IntegrityError:
        return False
    except InputError as error:
        if error.cause != "there is no such file":
            raise
        return False
    return True


def _finder(settings: Settings, inputs: Inputs) -> Callable[[str], LazyFile]:
    def bundled(path: str) -> LazyFile:
        source = inputs.bundled(path)
        return LazyFile(source.name, sha256(source.data), lambda: source.data)

    def below(folder: str) -> Callable[[str], LazyFile]:
        # An item file may come from anyone, and must not be able to send a model the rest of the disk.
        return lambda path: inputs.lazy_file(posixpath.join(folder, _tidy(path)), (beside, *settings.image_folders))

    if settings.items is None:
        return bundled
    beside = posixpath.dirname(settings.items)
    if not vqa_rad.is_vqa_rad(peek(settings, inputs)):
        return below(beside)
    places = [below(posixpath.join(beside, folder)) for folder in vqa_rad.FOLDERS]
    return lambda path: next((find for find in places if _is_there(find, path)), places[0])(path)


def _tidy(path: str) -> str:
    tidy = posixpath.normpath(path.replace("\\", "/"))
    if "://" in path or path.startswith("data:"):
        raise InputError("", "this is an address, not a file", "Save the image beside the items, and give its path.")
    if PureWindowsPath(tidy).drive or not tidy.isprintable():
        remedy = "Put the image in that folder or below it, and give its path from there."
        raise InputError("", "the path does not stay within the item file's folder", remedy)
    return tidy


def _linked(groups: Sequence[Sequence[str]]) -> Callable[[str], str]:
    """Gives one name to all pictures that items join together, however indirectly."""
    parents: dict[str, str] = {}

    def root(picture: str) -> str:
        while picture in parents:
            picture = parents[picture]
        return picture

    for group in filter(None, groups):
        roots = sorted(set(map(root, group)))
        parents |= dict.fromkeys(roots[1:], roots[0])
    return root
