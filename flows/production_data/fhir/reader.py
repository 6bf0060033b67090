"""From an export's resources to tables of scores, and to a batch of events.

A score that was amended after it was stored is refused later, by the merge, like any known id with other values.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from evidence.data.tables import Column, Table
from evidence.data.tables.table import Origin, encode
from evidence.errors import InputError
from evidence.records import Encoding
from evidence.records.field_rows import ID, OUTCOME, TIME
from evidence.records.labels import label_key
from evidence.stores.database import now
from flows.production_data.catalogue import EVENT_TYPE, WITHDRAWN_SCORE, Span
from flows.production_data.cells import hashed_ids
from flows.production_data.events import RECORD, REVISED, EventBatch, check_precision, completeness, hashed_units
from flows.production_data.fhir.export import MANIFEST, Export, Resource
from flows.production_data.fhir.paths import Expression, OfEvents, Paths
from flows.production_data.fhir.references import Directory
from flows.production_data.reader import Reader
from flows.production_data.retention import Retention
from flows.production_data.store import TEXT
from flows.production_data.times import TimeReader

_PIECE = 20_000
_VOID = {"entered-in-error", "cancelled"}
_FOR_GOOD = 2**61
"""As the time of a withdrawal that has none: later than any statement."""
_DELETED = re.compile(r"(?:.*/)?([A-Z][A-Za-z]+)/([A-Za-z0-9._-]+)")


class _Event(NamedTuple):
    line: int
    record: str
    stay: str
    type: str
    time: str
    revised: int


class FhirReader:
    """Reads one export. `events` is whole once `scores` has been read to its end."""

    def __init__(self, export: Export, reader: Reader, retention: Retention, encoding: Encoding) -> None:
        """`reader` is the one that will be given the scores."""
        model, plan, options, pseudonyms = reader.model, reader.layout.monitoring, reader.options, reader.pseudonyms
        if plan.fhir is None:
            remedy = "Give a table, or describe a FHIR export under `monitoring.fhir` in the plan."
            raise InputError(
                export.name, "this is not a regular file with a table, but a folder or FHIR resources", remedy
            )
        if options.revert:
            raise InputError("--revert", "a FHIR export carries its own corrections", "Leave it out.")
        self.events = EventBatch()
        self._export, self._model, self._plan, self._fhir = export, model, plan, plan.fhir
        self._options, self._pseudonyms, self._encoding = options, pseudonyms, encoding
        kept = retention.of_events()
        self._oldest = str(min(kept.since, kept.reference.since) if kept.reference else kept.since)
        self._paths, self._types = Paths.of(plan), plan.event_types
        columns = self._paths.columns.values()
        self._directories = {
            kind: Directory(export, encoding, kind, [each for each in columns if each.text.startswith(f"{kind}.")])
            for kind in ("Patient", "Encounter")
        }
        self._own = [each for each in columns if not each.text.startswith(("Patient.", "Encounter."))]
        self._links = {"Patient": Expression("subject", "subject"), "Encounter": Expression("encounter", "encounter")}
        self._models: set[tuple[str, ...]] = set()
        self._found: dict[str, list[_Event]] = {}
        self._withdrawn: list[tuple[str, str, int]] = []
        """The type and id of each resource that is taken back, and when."""

    def scores(self) -> Iterator[Table]:
        rows: list[tuple[Resource, dict[str, str | None]]] = []
        spellings = {kind.lower(): kind for kind in (self._fhir.scores, *self._paths.events)}
        for resource in self._export.resources(self._encoding):
            if rows and (len(rows) == _PIECE or rows[0][0].file != resource.file):
                yield self._table(rows)
                rows = []
            if (meant := spellings.get(resource.type.lower(), resource.type)) != resource.type:
                raise resource.refusal("this is not a type of FHIR resource", f"Spell it `{meant}`.")
            if resource.type == "Bundle":
                self._delete(resource)
            if resource.type in self._paths.events:
                self._add_event(resource, self._paths.events[resource.type])
            if resource.type == self._fhir.scores and (row := self._score(resource)):
                rows.append((Resource(resource.file, resource.line, {}), row))
        if rows:
            yield self._table(rows)
        self.events.frames += [*(self._of_file(*each) for each in self._found.items()), *self._withdrawals()]
        self.events.complete = self._complete()

    def _score(self, resource: Resource) -> dict[str, str | None] | None:
        if self._paths.where and self._paths.where.all(resource) in ([], [False]):
            return None
        if resource.content.get("status") in (*_VOID, "registered"):
            self._withdraw(resource)
            return None
        if not self._paths.where:
            self._models.add(tuple(sorted(map(str, self._paths.model.all(resource)))))
            if len(self._models) > 1:
                cause = f"this {resource.type} has another `method` or `code` than those before it"
                raise resource.refusal(cause, "Say which are this model's, with `monitoring.fhir.where` in the plan.")
        row: dict[str, str | None] = {}
        for path in self._own:
            kind = self._paths.references.get(path.name)
            row[path.name] = self._directories[kind].id_in(resource, path) if kind else path.text_in(resource)
        columns = self._plan.columns
        if (moment := self._time(resource, self._paths.columns[columns.time], row.get(columns.time))) is None:
            return None
        for kind, directory in self._directories.items():
            row |= directory.values_for(resource, self._links[kind])
        return row | {columns.time: moment, columns.score: self._scaled(resource, row.get(columns.score))}

    def _scaled(self, resource: Resource, score: str | None) -> str | None:
        if not (score and self._fhir.scale and re.fullmatch(r"(?i)-?\d{1,30}(\.\d+)?(e[-+]?\d{1,3})?", score)):
            return score
        if not 0 <= Decimal(score) <= self._fhir.scale:
            cause = f"this probability is not from 0 to {self._fhir.scale}"
            raise resource.refusal(cause, "Correct it, or the plan's `monitoring.fhir.scale`.", score)
        return repr(float(Decimal(score) / self._fhir.scale))

    def _time(self, resource: Resource, path: Expression, text: str | None) -> str | None:
        """None if it is too old to be kept, and so need not be exact."""
        if not text:
            remedy = "Fill it in, or give another path in the plan's `monitoring.fhir`."
            raise resource.refusal(f"this {resource.type} has no time at `{path.text}`", remedy)
        if re.match(r"\d{4}(-|$)", text) and text[:10] < self._oldest[: len(text)]:
            self.events.counts.update(("rows", "expired"))
            return None
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            raise resource.refusal("this is a partial date, without a day", "Give the day and the time.", text)
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            check_precision(_column(resource.file, [resource.line], path.name, [text]), self._plan)
            if resource.type != self._fhir.scores or not self._plan.horizon:  # else it stands for the day's end
                return f"{text}T00:00:00Z"
        return text

    def _table(self, rows: Sequence[tuple[Resource, dict[str, str | None]]]) -> Table:
        file, lines = rows[0][0].file, [resource.line for resource, _ in rows]
        columns = {name: _column(file, lines, name, [row.get(name) for _, row in rows]) for name in self._paths.columns}
        return Table(f"{self._export.name}, a file of {self._fhir.scores}", columns)

    def _add_event(self, resource: Resource, paths: OfEvents) -> None:
        codes = [name for each in paths.type.all(resource) for name in _spellings(each)]
        types = sorted(self._types.intersection(codes))
        if (types or not codes) and paths.void.all(resource) == [True]:
            self._withdraw(resource)
        elif not types:
            self.events.counts.update(("rows", "other_types"))
        elif moment := self._time(resource, paths.time, paths.time.text_in(resource)):
            assert self._plan.repeated
            record, kind = f"{resource.type}/{_id_of(resource)}", self._paths.references[self._plan.repeated.unit]
            stay = self._directories[kind].id_in(resource, self._links[kind] if kind == "Patient" else paths.encounter)
            if stay is None:
                self.events.notes[f"Some events name no {kind}, so each counts as one that had no score."] = None
            found = (_Event(resource.line, record, stay or record, each, moment, _revised(resource)) for each in types)
            self._found.setdefault(resource.file, []).extend(found)
            self.events.counts["rows"] += 1

    def _withdraw(self, resource: Resource) -> None:
        self.events.counts.update(("rows", "void"))
        if resource.content.get("status") != "registered":  # it has no result yet
            self._withdrawn.append((resource.type, _id_of(resource), _revised(resource)))

    def _delete(self, bundle: Resource) -> None:
        """An export lists what was deleted since the last one as transactions."""
        requests = Expression("entry", "entry.request.where(method = 'DELETE').url").all(bundle)
        if len(requests) < len(Expression("entry", "entry").all(bundle)):
            cause = "this Bundle does more than delete, and the resources inside one are not read"
            raise bundle.refusal(cause, "Give a bulk export, which has one resource on each line.")
        for url in requests:
            if not (match := _DELETED.fullmatch(str(url))):
                raise bundle.refusal("this deletes by a search, and not by id", "Write it as `Condition/ID`.", url)
            if match[1] in (self._fhir.scores, *self._paths.events):
                self._withdrawn.append((match[1], match[2], _revised(bundle)))
                self.events.counts["rows"] += 1

    def _of_file(self, file: str, events: Sequence[_Event]) -> pd.DataFrame:
        lines, records, stays, types, moments, revised = map(list, zip(*events, strict=True))
        times = TimeReader(self._options, now())
        times.add(_column(file, lines, "time", moments))
        keys = hashed_units(_column(file, lines, "encounter", stays), self._plan, self._model, self._pseudonyms)
        found = {ID: keys, TIME: times.moments(), EVENT_TYPE: types, RECORD: self._hashed(records), REVISED: revised}
        self.events.notes |= dict.fromkeys(sorted(times.notes))
        return pd.DataFrame(found | {OUTCOME: True})

    def _withdrawals(self) -> Iterator[pd.DataFrame]:
        """They are kept, so that it does not matter whether what they take back comes before or after them."""
        today = _milliseconds(datetime.combine(now().date(), time(), UTC))
        for kind in sorted({each[0] for each in self._withdrawn}):
            names, stamps = zip(*(each[1:] for each in self._withdrawn if each[0] == kind), strict=True)
            records = self._hashed([f"{kind}/{name}" for name in names])
            frame = pd.DataFrame({ID: records, TIME: [each or today for each in stamps], RECORD: records})
            if kind in self._paths.events:
                yield frame.assign(**{EVENT_TYPE: "", REVISED: [each or _FOR_GOOD for each in stamps], OUTCOME: False})
            if kind == self._fhir.scores:
                column = _column(self._export.name, range(len(names)), ID, names)
                ids = hashed_ids(column, self._pseudonyms, f"rows of {self._model}").to_numpy()
                yield frame.assign(**{ID: ids, RECORD: ids, EVENT_TYPE: WITHDRAWN_SCORE, REVISED: 0, OUTCOME: True})

    def _hashed(self, records: Sequence[str]) -> np.ndarray:
        return np.frombuffer(self._pseudonyms.of_many(map(str.encode, records), f"resources of {self._model}"), "<u8")

    def _complete(self) -> Span | None:
        manifest, kinds = self._export.manifest, self._paths.events
        lacking = [kind for kind in kinds if not self._export.has(kind)]
        if self._options.through and lacking:
            cause = f"it has no `{lacking[0]}`, so its events cannot be complete"
            raise InputError(self._export.name, cause, "Include them, or leave out `--through`.")
        if lacking or not kinds:
            return None
        stated, notes = completeness(self._options)
        if stated or manifest is None:
            self.events.notes |= dict.fromkeys(notes)
        if manifest is None:
            return stated
        if not stated and (manifest.error or manifest.asked("_typeFilter") or manifest.asked("_until")):
            note = "The manifest lists errors or a filter, so the events do not count as complete without `--through`."
            self.events.notes[note] = None
            return None
        try:
            asked = manifest.asked("_since")
            since = (stated and stated.since) or (_instant(asked) if asked else None)
        except ValueError:
            place = f"{self._export.name}/{MANIFEST}"
            raise InputError(place, "the request's `_since` is not a time", "Give `--since` and `--through`.") from None
        until = min(manifest.transactionTime.astimezone(UTC), stated.until if stated else now())
        return Span(since=since, until=until) if since is None or since < until else None


def _column(file: str, lines: Sequence[int], name: str, cells: Sequence[str | None]) -> Column:
    return encode(Origin(file, "line", np.array(lines, np.int64)), name, pa.array(cells, TEXT), stored=True)


def _spellings(code: object) -> Iterator[str]:
    """A coding goes by its code, and by that with its system."""
    if isinstance(code, dict):
        yield from map(label_key, (code.get("code"), f"{code.get('system')}|{code.get('code')}"))
    else:
        yield label_key(code)


def _id_of(resource: Resource) -> str:
    if not isinstance(name := resource.content.get("id"), str | int) or not str(name).isprintable() or name == "":
        raise resource.refusal(f"this {resource.type} has no `id`", "Export it with one.")
    return str(name)


def _revised(resource: Resource) -> int:
    """0 if it does not say."""
    meta = resource.content.get("meta")
    if not (isinstance(meta, dict) and (text := meta.get("lastUpdated"))):
        return 0
    try:
        return max(0, _milliseconds(_instant(str(text))))
    except (ValueError, OverflowError):
        raise resource.refusal("`meta.lastUpdated` is not a time", "Correct it.", text) from None


def _instant(text: str) -> datetime:
    found = datetime.fromisoformat(text)
    return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)


def _milliseconds(at: datetime) -> int:
    return round(at.timestamp() * 1000)
