"""Taking in one batch of predictions or outcomes: all of it, or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from compliance.records.history import History
from evidence.data.files import MEGABYTE
from evidence.data.tables import Table
from evidence.data.tables.formats import read_pieces
from evidence.data.tables.query import read_query
from evidence.errors import InputError, NotFound, ServiceError, suggest
from evidence.records import Encoding
from evidence.records.column_names import fold
from evidence.records.field_rows import ID
from evidence.records.versions import clean_name
from evidence.stores.database import now
from evidence.stores.schema.field import batches
from flows.installation import Installation
from flows.lookup import known_history
from flows.people import person
from flows.production_data import open_rows
from flows.production_data.basis import basis_of
from flows.production_data.batch import Spool
from flows.production_data.catalogue import Arrival, Channel, Counts, Receipt, arrivals, columns_of, with_another_label
from flows.production_data.layout import Layout
from flows.production_data.merge import Merge
from flows.production_data.options import Options
from flows.production_data.reader import Reader
from flows.production_data.retention import Retention, erase
from flows.production_data.store import changing

FILE_LIMIT = 16 * 1024 * MEGABYTE
"""Uncompressed."""
_ENCODING_SETTING = "`--encoding`, or `encoding` under `monitoring` in the plan"

Pieces = Callable[[Layout, Encoding], Iterator[Table]]


def from_file(path: Path) -> Pieces:
    def pieces(layout: Layout, encoding: Encoding) -> Iterator[Table]:
        try:
            if not path.is_file():
                cause = "this is not a regular file" if path.exists() else "there is no such file"
                raise InputError(str(path), cause, "Check the path.")
            with path.open("rb") as file:
                yield from from_stream(str(path), file, FILE_LIMIT)(layout, encoding)
        except OSError as error:
            raise InputError(str(path), f"cannot be read: {error.strerror}", "Check its path and rights.") from None

    return pieces


def from_stream(name: str, file: IO[bytes], limit: int) -> Pieces:
    return lambda layout, encoding: read_pieces(
        name, file, ID, lambda column: fold(column) in layout.known, limit, encoding
    )


def from_query(url: str, query: str, setting: str) -> Pieces:
    return lambda *_: read_query(url, query, setting)


def ingest(
    installation: Installation,
    model: str,
    version: str,
    pieces: Pieces,
    *,
    by: str,
    channel: Channel = "file",
    options: Options | None = None,
) -> Receipt:
    """Store one batch of predictions or outcomes, and record it in the ledger."""
    history, by, options = known_history(installation, model), person(by), options or Options()
    _check_version(history, version)
    approval = history.approvals[-1]
    layout = Layout.of(installation, approval, basis_of(installation, history, version).test_data)
    retention = Retention.of(approval.plan)
    encoding = Encoding(options.encoding or layout.monitoring.encoding, _ENCODING_SETTING)
    with changing(installation, model, version) as change, scratch_file(installation) as scratch:
        with installation.database.reading() as connection:
            earlier = arrivals(connection, model, version)
        reader, number = (
            Reader(model, layout, options, installation.pseudonyms, columns_of(change.before)),
            len(earlier) + 1,
        )
        counts, other_label = Counts(), with_another_label(history, earlier)
        if batch := reader.read(pieces(layout, encoding), Spool(scratch)):
            counts = Merge(batch, change, number, retention, revert=options.revert, other_label=other_label).run()
        if batch and change.added:
            arrival = Arrival(
                version=version,
                number=number,
                at=now(),
                by=by,
                channel=channel,
                plan=approval.number,
                hash=batch.hash,
                counts=counts,
                simulated=options.simulated,
            )
            with installation.database.writing() as connection:
                change.commit(connection)
                row = {"model": model, "version": version, "number": number, "hash": batch.hash}
                connection.execute(batches.insert().values(**row, body=arrival.append(connection, model).body))
    if any(map(retention.may_touch, change.parts)):
        erase(installation, model, version)  # an installation may have no service to do it
    return Receipt(
        model=model,
        version=version,
        batch=number if change.added else None,
        counts=counts,
        holdings=open_rows(installation, model, version).holdings,
        retention=layout.monitoring.retention,
        notes=[*_not_taken(counts, retention), *reader.notes, *_not_watched(history, version)],
    )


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
        yield f"Predictions not stored, since the plan keeps none from before {retention.since}: {counts.expired:,}."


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
