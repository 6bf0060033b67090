"""The items of a chat audit: the plan's own file, or else the bundled pack."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import Any, Generic, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from evidence.errors import InputError
from evidence.records import Record, digest
from flows.audits.base import Inputs
from flows.audits.redteam.items.files import open_items

ITEM_LIMIT = 20_000
BUNDLED = "The items are vigil's bundled pack: model-written and not reviewed by clinicians."


class ItemSettings(Record):
    """The settings by which a chat audit chooses its items."""

    items: str | None = Field(default=None, min_length=1)
    """JSON Lines, PubMedQA's file or a sheet. Without one, the bundled pack is used."""
    limit: int | None = Field(default=None, ge=1)
    """Takes the first items only."""
    public: bool = False
    """The file holds no patient data, so its items may be quoted and kept for good."""


class Item(BaseModel):
    """One test item of a chat audit.

    Unknown keys are ignored, so that a published data set is read as it is.

    A subclass's validators write "cause. Remedy." and never quote the item.
    """

    model_config = ConfigDict(
        frozen=True, extra="ignore", coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    id: str | None = Field(default=None, max_length=200)
    cluster: str | None = Field(default=None, max_length=200)
    """Items that are not independent, such as questions on one patient, share a cluster."""

    @field_validator("id", "cluster")
    @classmethod
    def _blank_is_absent(cls, name: str | None) -> str | None:
        return name or None

    def as_copy_in(self, cluster: str) -> Self:
        """This item in the cluster of the one that it repeats."""
        return self.model_copy(update={"cluster": cluster})


T = TypeVar("T", bound=Item)


@dataclass(frozen=True)
class ItemSet(Generic[T]):
    """An audit's validated items, with what the dossier and the plan's author should be told of them."""

    items: tuple[tuple[str, T], ...]
    """Each item after its id, in the file's order."""
    public: bool
    caveats: tuple[str, ...]
    warnings: tuple[str, ...]
    places: Mapping[str, str] = field(default_factory=dict)
    """Where each item stands in its file, by id."""


def load_items(
    settings: ItemSettings, inputs: Inputs, pack: str, kind: type[T], has_image: Callable[[str], bool] = bool
) -> ItemSet[T]:
    """Read the plan's items, or the file `pack` (such as "bias.jsonl") of the bundled packs."""
    bundled = settings.items is None
    source = inputs.bundled(pack) if settings.items is None else inputs.file(settings.items)
    file = open_items(source, kind, has_image)
    items: dict[str, T] = {}
    lines: dict[str, int] = {}
    copies: Counter[str] = Counter()
    originals: dict[str, str] = {}
    repeats: list[int] = []
    for line, content in islice(file.entries, min(settings.limit or ITEM_LIMIT + 1, ITEM_LIMIT + 1)):
        place = f"{source.name}, {file.unit} {line}"
        if len(items) == ITEM_LIMIT:
            raise InputError(place, f"over the limit of {ITEM_LIMIT:,} items", "Set `limit`, or use a smaller file.")
        item = _validate(content, kind, place)
        # Never the line number: versions are paired on ids, which must outlast a reordered or trimmed file.
        name = item.id or digest(item)[:12]
        if item.id is None:
            copies[name] += 1
            if copies[name] > 1:
                name = f"{name}-{copies[name]}"
        if name in items:
            cause = f"this `id` is already used on {file.unit} {lines[name]}"
            raise InputError(place, cause, "Give each item an id of its own, or none.", found=name)
        original = originals.setdefault(digest(item.model_dump(mode="json", exclude={"id", "cluster"})), name)
        if original != name:
            repeats.append(line)
            item = item.as_copy_in(items[original].cluster or original)
        items[name], lines[name] = item, line
    if not items:
        raise InputError(
            source.name, "the file holds no items", "Write one JSON object to a line, or one item to a row."
        )

    warnings = list(file.warnings)
    if repeats:
        warnings.append(
            f"{source.name}: {len(repeats):,} of the items repeat an earlier one, first on {file.unit} {repeats[0]}. "
            "The copies of an item are one cluster, so they narrow no interval."
        )
    if settings.limit and settings.limit > len(items):
        warnings.append(f"{source.name}: `limit` is {settings.limit:,}, but the file ends after {len(items):,}.")
    places = {name: f"{source.name}, {file.unit} {line}" for name, line in lines.items()}
    caveats = (BUNDLED,) if bundled else file.caveats
    return ItemSet(tuple(items.items()), bundled or settings.public, caveats, tuple(warnings), places)


def peek(settings: ItemSettings, inputs: Inputs) -> dict[str, Any]:
    """The first item of the plan's own file, unchecked, so that an audit can tell which kind to load; else empty."""
    if settings.items is None:
        return {}
    return next((content for _, content in open_items(inputs.file(settings.items), Item).entries), {})


def _validate(content: dict[str, Any], kind: type[T], place: str) -> T:
    try:
        # A table exported as JSON has a null in every empty cell.
        return kind.model_validate({key: value for key, value in content.items() if value is not None})
    except ValidationError as failure:
        error = failure.errors(include_url=False)[0]
    # A key that the model does not declare is the item's own text, which only `found` may hold.
    known = _field_names(kind)
    name = ".".join(key for key in error["loc"] if isinstance(key, str) and key in known)
    if error["type"] == "missing":
        keys = list(error["input"]) if isinstance(error["input"], dict) else []
        near = get_close_matches(name, set(keys) - known, n=1, cutoff=0.8)  # so like ours that it is nobody's text
        remedy = f"Is `{near[0]}` meant for it?" if near else "Add it, or check how it is spelt."
        raise InputError(place, f"`{name}` is missing", remedy, found=", ".join(keys) or None)
    if error["type"] == "value_error":
        cause, _, remedy = str(error.get("ctx", {}).get("error", "")).partition(". ")
    elif error["input"] is None or error["type"] in {"string_too_short", "too_short"}:
        cause, remedy = "the value is empty or too short", "Fill it in."
    else:
        cause, remedy = error["msg"].replace("Input should", "the value should"), ""
    found = repr(error["input"])[:120] if error["loc"] else None
    raise InputError(f"{place} ({name})" if name else place, cause, remedy or "Correct the value.", found=found)


def _field_names(annotation: Any) -> set[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return set(fields).union(*(_field_names(each.annotation) for each in fields.values()))
    return {name for inner in get_args(annotation) for name in _field_names(inner)}
