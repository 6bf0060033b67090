"""A draft, and its folder in the workspace. Until it is submitted, nothing of it is anywhere else."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, get_args

from pydantic import Field, ValidationError

from compliance.power.records import PlanningAssumptions
from evidence.data.documents import Document, parse_yaml
from evidence.errors import IntegrityError, NotFound
from evidence.records import Record, Source, sha256
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import Permission, Person
from vigil.drafts.content import value_at

Step = Literal["model", "table", "columns", "limits", "monitoring"]
STEPS: dict[Step, str] = dict(zip(get_args(Step), ("Model", "Table", "Columns", "Limits", "Monitoring"), strict=True))
TABULAR = ("binary", "multiclass", "ordinal", "multilabel", "regression", "survival")
"""The tasks whose table holds the outcomes themselves."""

_log = logging.getLogger("vigil.drafts")
_ID = re.compile(r"[0-9a-f]{16}")
_REVISION = re.compile(r"drafts/(\w+)/draft-\d+\.json")


class Suggestion(Record):
    """What the table shows of one key under `data`, and why."""

    value: str | list[str] | None
    reason: str


class Preview(Record):
    """The start of the test table. It is patient data."""

    file: str
    sha256: str
    rows: int
    columns: tuple[str, ...]
    first_rows: tuple[tuple[str, ...], ...]
    warnings: tuple[str, ...] = ()
    labels: dict[str, int] = Field(default_factory=dict, description="The rows that have each value of the outcome.")
    suggestions: dict[str, Suggestion] = Field(default_factory=dict)


class Draft(Record):
    format: int = Field(default=1, le=1)
    id: str
    revision: int = 0
    author: str
    """The only one who reads or changes it, so that no officer approves what they wrote under another's name."""
    changed_at: datetime
    model: str
    name: str = "plan.yaml"
    text: str = ""
    """The plan's YAML. It is what is checked, and what is downloaded."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each upload, by its name."""
    amends: int | None = None
    """The approved plan that it began as, whose files it may use too."""
    pending: tuple[Step, ...] = ()
    """The steps that hold blanks or examples, which the author has yet to save."""
    score: str | None = None
    """The test table's column of the vendor's scores."""
    preview: Preview | None = None
    assumed: PlanningAssumptions = PlanningAssumptions()
    proposal: str | None = None
    """Under which it was submitted, if it has not changed since."""

    @cached_property
    def document(self) -> Document:
        return parse_yaml(Source(self.name, self.text.encode()))

    def but(self, **changes: object) -> "Draft":
        return Draft.model_validate(self.model_dump() | changes)

    def get(self, key: str) -> Any:
        return value_at(self.document.content, key)

    @property
    def task(self) -> str:
        return str(self.get("data.task") or self.get("monitoring.data.task") or "binary")

    @property
    def is_chat(self) -> bool:
        has_endpoints = bool(self.get("endpoints")) or self.get("monitoring.scores") == "text"
        return has_endpoints and not self.get("data")

    @property
    def steps(self) -> tuple[Step, ...]:
        """Those that apply to it."""
        mapped = self.task in TABULAR and not self.is_chat
        tested = bool(self.get("data.test")) or "table" in self.pending
        shown = {"table": mapped, "columns": mapped and tested, "limits": tested or bool(self.get("criteria"))}
        return tuple(step for step in STEPS if shown.get(step, True))

    @property
    def is_mapped(self) -> bool:
        """Whether enough is known for a check."""
        return not {"table", "columns"}.intersection(self.pending)

    def key(self, name: str) -> str:
        return f"drafts/{self.id}/{name}"


def find(installation: Installation, person: Person, identifier: str, *, to_discard: bool = False) -> Draft:
    draft = latest(installation, identifier) if _ID.fullmatch(identifier) else None
    if draft and (draft.author == person.username or (to_discard and person.may(Permission.ADMINISTER))):
        return draft
    raise NotFound(identifier, "you have no draft with this id", "It may have been approved or discarded.")


def every_draft(installation: Installation) -> list[Draft]:
    """The last one changed comes first."""
    ids = {found[1] for key in installation.workspace.keys("drafts/") if (found := _REVISION.fullmatch(key))}
    drafts: list[Draft] = []
    for each in ids:
        try:
            drafts += filter(None, [latest(installation, each)])
        except IntegrityError as error:  # one that cannot be read keeps nobody from the others
            _log.warning("%s", error)
    return sorted(drafts, key=lambda each: each.changed_at, reverse=True)


def latest(installation: Installation, identifier: str) -> Draft | None:
    tried = None
    while (key := max(installation.workspace.keys(f"drafts/{identifier}/draft-"), default=None)) and key != tried:
        if (data := installation.workspace.get(tried := key)) is not None:  # or it was replaced since it was listed
            try:
                return Draft.model_validate_json(data)
            except ValidationError:
                raise IntegrityError(f"The workspace's {key} is damaged, or is a later release's.") from None
    return None


@contextmanager
def held(installation: Installation, person: Person, identifier: str, *, to_discard: bool = False) -> Iterator[Draft]:
    """The draft, which nothing else changes until the block ends."""
    find(installation, person, identifier, to_discard=to_discard)
    with installation.leases.hold(f"draft {identifier}"):
        yield find(installation, person, identifier, to_discard=to_discard)


def save(installation: Installation, draft: Draft, *uploads: Source) -> Draft:
    """Write it beside the last revision, so that a crash leaves one whole. Then erase what it no longer needs."""
    draft, workspace = draft.but(revision=draft.revision + 1, changed_at=now()), installation.workspace
    for upload in uploads:
        workspace.put(draft.key(f"files/{sha256(upload.data)}"), upload.data)
    workspace.put(record := draft.key(f"draft-{draft.revision:09}.json"), draft.model_dump_json().encode())
    needed = {record, *(draft.key(f"files/{hashed}") for hashed in draft.files.values())}
    for key in [*workspace.keys(draft.key("draft-")), *workspace.keys(draft.key("files/"))]:
        if key not in needed:
            workspace.delete(key)
    return draft


def uploaded(installation: Installation, draft: Draft, name: str) -> Source:
    data = installation.workspace.get(draft.key(f"files/{draft.files[name]}"))
    if data is None or sha256(data) != draft.files[name]:
        raise IntegrityError(f"The workspace's copy of {name} is gone or changed.\nUpload it again.")
    return Source(name, data)


def erase(installation: Installation, draft: Draft) -> None:
    """The record goes last, so that whatever a crash leaves is still listed."""
    for key in sorted(installation.workspace.keys(draft.key("")), key=lambda key: bool(_REVISION.fullmatch(key))):
        installation.workspace.delete(key)
