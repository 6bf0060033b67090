"""What the pages and the API share in taking a version or an extract."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request, UploadFile

from evidence.data.files import MEGABYTE
from evidence.records.versions import respell
from flows.installation import Installation
from flows.production_data.catalogue import Channel, Receipt
from flows.production_data.options import Options
from flows.uploads import Upload
from registry.sources.versions.model_files import FILE_LIMIT
from vigil.accounts import Permission, Person
from vigil.hand_in import Stated, hand_in
from vigil.portal.access import uploading
from vigil.portal.asking import Typed, with_decimal_point
from vigil.portal.uploads import received_if_any

VERSION_LIMIT = FILE_LIMIT
"""For a version's files together."""
BATCH_LIMIT = UNPACKED_LIMIT = 1024 * MEGABYTE

VersionSender = Annotated[Person, uploading(Permission.SUBMIT, VERSION_LIMIT)]

T = TypeVar("T")

_TURNS = CapacityLimiter(2)


async def in_turn(work: Callable[[], T]) -> T:
    """Reading a file may take some hundred megabytes, and those that wait must hold no thread that a page needs."""
    return await to_thread.run_sync(work, limiter=_TURNS)


@dataclass(frozen=True)
class VersionForm:
    request: Request
    version: Typed = ""
    change: Typed = ""
    modification: Typed = ""
    threshold: Typed = ""
    output: Typed = ""
    score: Typed = ""
    id: Typed = ""
    more: Typed = ""
    reason: Typed = ""
    artifact: UploadFile | None = None
    predictions: UploadFile | None = None
    expected: UploadFile | None = None
    train: UploadFile | None = None

    @property
    def stated(self) -> Stated:
        typed = {key: getattr(self, key) for key in Stated.model_fields}
        return Stated(**typed | {"threshold": with_decimal_point(self.threshold)})

    def hand_in(self, model: str, by: Person) -> str:
        """The id of the audit, which the service is woken for."""
        chosen = {key: getattr(self, key) for key in ("artifact", "predictions", "expected", "train")}
        files = {key: upload for key, file in chosen.items() if (upload := received_if_any(file))}
        audit = hand_in(self.request.app.state.installation, model, self.stated, files, by=by)
        self.request.app.state.wake()
        return audit


SentVersion = Annotated[VersionForm, Depends()]


def take_extract(
    installation: Installation, model: str, version: str, upload: Upload, options: Options, by: Person, channel: Channel
) -> Receipt:
    from flows.production_data.ingest import from_stream, ingest  # slow to import

    pieces = from_stream(upload.name, upload.rewound(), UNPACKED_LIMIT)
    return ingest(installation, model, respell(version), pieces, by=by.recorded_as, channel=channel, options=options)
