"""Taking in one batch of predictions, outcomes or events: all of it, or nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from compliance.records.history import History
from evidence.data.files import MEGABYTE
from evidence.data.tables import Table
from evidence.data.tables.formats import read_pieces
from evidence.data.tables.query import read_query
from evidence.errors import InputError, NotFound, ServiceError, suggest
from evidence.records import Encoding, digest
from evidence.records.column_names import fold
from evidence.records.versions import clean_name
from evidence.stores.database import now
from evidence.stores.schema.field import batches
from flows.installation import Installation
from flows.lookup import known_history
from flows.people import person
from flows.production_data import open_rows
from flows.production_data.basis import basis_of
from flows.production_data.batch import Batch, Spool
from flows.production_data.catalogue import Arrival, Channel, Counts, Receipt, arrivals, columns_of, with_another_label
from flows.production_data.event_rows import EventRows
from flows.production_data.events import EventBatch, EventReader, store_events
from flows.production_data.fhir.export import Export, Opener, is_resource
from flows.production_data.fhir.reader import FhirReader
from flows.production_data.layout import Layout
from flows.production_data.merge import Merge
from flows.production_data.named_files import with_measurements
from flows.production_data.options import Options
from flows.production_data.reader import Reader
from flows.production_data.retention import Retention, erase
from flows.production_data.store import changing
from flows.production_data.task_merge import TaskMerge
from flows.production_data.task_reader import TaskReader
from flows.uploads import reopened

FILE_LIMIT = 16 * 1024 * MEGABYTE
"""Uncompressed."""
_ENCODING_SETTING = "`--encoding`, or `encoding` under `monitoring` in the plan"


@dataclass(frozen=True)
class Reading:
    """What a source of rows is asked for."""

    anchor: str
    """A column by which the header is known."""
    wanted: set[str]
    """The folded names of the columns that are read."""
    encoding: Encoding


Pieces = Callable[[Reading], Iterator[Table]]


def from_file(path: Path) -> Pieces | Export:
    """A table, a file of FHIR resources, or the folder of a FHIR export."""
    name, opener = str(path), partial(_opened, path)
    with suppress(InputError, OSError):  # which is raised again when it is read
        if path.is_dir():
            files = (each for each in path.rglob("*") if each.is_file())
            return Export(name, {f"{name}/{each.relative_to(path)}": partial(_opened, each) for each in files})
        with opener() as file:
            if is_resource(name, file):
                return Export(name, {name: opener})
    return from_opened(name, opener)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if not path.is_file():
            cause = "this is not a regular file" if path.exists() else "there is no such file"
            raise InputError(str(path), cause, "Check the path.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(str(path), f"cannot be read: {error.strerror}", "Check its path and rights.") from None


def from_stream(name: str, file: IO[bytes], limit: int) -> Pieces | Export:
    if is_resource(name, file):  # it may be read twice at once
        return Export(name, {name: partial(reopened, file)}, limit)
    return from_opened(name, lambda: nullcontext(file), limit)


def from_opened(name: str, opener: Opener, limit: int = FILE_LIMIT) -> Pieces:
    def pieces(reading: Reading) -> Iterator[Table]:
        with opener() as file:
            yield from read_pieces(
                name, file, reading.anchor, lambda column: fold(column) in reading.wanted, limit, reading.encoding
            )

    return pieces


def from_query(url: str, query: str, setting: str) -> Pieces:
    return lambda *_: read_query(url, query, setting)


def ingest(
    installation: Installation,
    model: str,
    version: str,
    pieces: Pieces | Export,
    *,
    by: str,
    channel: Channel = "file",
    options: Options | None = None,
    folder: Path | None = None,
) -> Receipt:
    """Store one batch of predictions, outcomes or events, and record it in the ledger.

    The files that it names are read only if there is a `folder` for their paths to start at.
    """
    history, by, options = known_history(installation, model), person(by), options or Options()
    _check_version(history, version)
    approval = history.approvals[-1]
    layout = Layout.of(installation, approval, basis_of(installation, history, version))
    retention = Retention.of(approval.plan)
    encoding = Encoding(options.encoding or layout.monitoring.encoding, _ENCODING_SETTING)
    with changing(installation, model, version) as change, scratch_file(installation) as scratch:
        with installation.database.reading() as connection:
            earlier = arrivals(connection, model, version)
        read_by, merged_by = (TaskReader, TaskMerge) if layout.task else (Reader, Merge)
        reader = read_by(model, layout, options, installation.pseudonyms, columns_of(change.before))
        number = len(earlier) + 1
        counts, other_label = Counts(), with_another_label(history, earlier)
        if isinstance(pieces, Export):
            resources = FhirReader(pieces, reader, retention, encoding)
            batch, events = reader.read(resources.scores(), Spool(scratch)), resources.events
        else:
            batch, events = _read(pieces, reader, encoding, Spool(scratch), folder)
        if batch:
            counts = merged_by(batch, change, number, retention, revert=options.revert, other_label=other_label).run()
        counts = Counts(**Counter(dict(counts)) + Counter(dict(store_events(events, change, number, retention))))
        said = {each.complete for each in earlier if each.plan == approval.number}
        if is_new := bool(change.added or events.complete not in {None, *said}):
            hashed = batch.hash if batch and not events.counts else digest(batch and batch.hash, events.hash)
            arrival = Arrival(
                version=version,
                number=number,
                at=now(),
                by=by,
                channel=channel,
                plan=approval.number,
                hash=hashed,
                counts=counts,
                simulated=options.simulated,
                complete=events.complete,
            )
            with installation.database.writing() as connection:
                change.commit(connection)
                row = {"model": model, "version": version, "number": number, "hash": hashed}
                connection.execute(batches.insert().values(**row, body=arrival.append(connection, model).body))
    if any(map(retention.may_touch, [*change.parts, *change.events])):
        erase(installation, model, version)  # an installation may have no service to do it
    rows = open_rows(installation, model, version)
    return Receipt(
        model=model,
        version=version,
        batch=number if is_new else None,
        counts=counts,
        holdings=rows.holdings,
        by_events=layout.monitoring.horizon is not None,
        complete_until=rows.complete_until if isinstance(rows, EventRows) else None,
        retention=layout.monitoring.retention,
        notes=[*_not_taken(counts, retention), *reader.notes, *events.notes, *_not_watched(history, version)],
    )


def _read(
    pieces: Pieces, reader: Reader, encoding: Encoding, spool: Spool, folder: Path | None
) -> tuple[Batch | None, EventBatch]:
    plan, options = reader.layout.monitoring, reader.options
    if options.events:
        of_events = EventReader(reader.model, plan, options, reader.pseudonyms)
        return None, of_events.read(pieces(Reading(of_events.columns[0], set(map(fold, of_events.columns)), encoding)))
    if options.through:
        raise InputError("--through", "it says how far events are complete", "Add `--events`, or give a FHIR export.")
    tables = pieces(Reading(plan.unit, reader.layout.known, encoding))
    return reader.read(with_measurements(tables, reader.layout, folder), spool), EventBatch()


@contextmanager
def scratch_file(installation: Installation) -> Iterator[IO[bytes]]:
    """A temporary file for a batch.

    It is in the home, since it holds patient data and the system's temporary folder may be memory.
    """
    try:
        with TemporaryFile(dir=installation.settings.home) as file:
            yield file
    except OSError as error:
        raise ServiceError(
            f"Cannot write to {installation.settings.home}: {error.strerror}.\nMake room there."
        ) from None


def _not_taken(counts: Counts, retention: Retention) -> Iterator[str]:
    if counts.held_back:
        yield (
            f"Outcomes not taken, since they would undo an event or a correction, as an old export does: "
            f"{counts.held_back:,}. If what is stored is wrong, send just the right outcomes with `--revert`."
        )
    if counts.expired:
        yield f"Rows not stored, since the plan keeps none from before {retention.since}: {counts.expired:,}."
    if counts.other_types:
        yield f"Events not stored, since `monitoring.events` does not name their type: {counts.other_types:,}."


def _not_watched(history: History, version: str) -> Iterator[str]:
    if history.approvals[-1].plan.monitoring and version not in (in_use := history.in_use_since()):
        others = f" In use: {', '.join(in_use)}." if in_use else ""
        yield (
            f"Version {version} is not recorded as in use, so no schedule audits these rows.{others} "
            "`vigil release` records it."
        )


def _check_version(history: History, version: str) -> None:
    """A mistyped version would gather rows that nobody monitors."""
    known = dict.fromkeys([*history.attempts, *(use.version for use in history.uses)])
    place = f"{history.model} version {version}"
    if version not in known and not history.approvals[-1].plan.monitors_only:
        remedy = suggest(version, known) if known else "Audit it first, with `vigil audit`."
        raise NotFound(place, "it has been neither audited nor released", remedy)
    try:
        clean_name(version)
    except ValueError:
        raise InputError(place, "this is not a version's name", "Give 1 to 200 printable characters.") from None
