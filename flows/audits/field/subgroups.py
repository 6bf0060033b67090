"""Which subgroups cannot be seen whole: those that have left the feed, and those whose labels have gone blank.

A chat audit is invalid if a criterion needs such a group or column.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

from evidence.data.tables.roles import NOT_RECORDED
from evidence.intervals import Interval, wilson
from evidence.records import field_rows
from evidence.records.field_reasons import UNSEEN_GROUP
from evidence.records.field_rows import FieldRows
from evidence.records.observations import Observation
from flows.audits.field.labels import Labels
from flows.audits.field.reference import Reference
from flows.audits.field.scope import Days, Scope, Subgroup, cell
from flows.audits.field.tallies import Tally

EXPECTED = 30
"""A group has vanished if its earlier share leads one to expect this many patients, and under a tenth of them came."""

Tallies = Mapping[Subgroup | None, Tally]


def people(tallies: Tallies, *, less: Tallies | None = None) -> dict[Subgroup | None, int]:
    """How many patients each subgroup has, less those of a later period."""
    later = people(less) if less else {}
    return {subgroup: max(0, tally.people - later.get(subgroup, 0)) for subgroup, tally in tallies.items()}


def vanished(recent: Tallies, earlier: Iterable[Mapping[Subgroup | None, int]]) -> dict[Subgroup, int]:
    """The subgroups that have left the feed, each with the number of patients expected from earlier periods."""
    seen, found = people(recent), {}
    for before in earlier:
        for subgroup in filter(None, before):
            expected = round(min(1, before[subgroup] / max(1, before[None])) * seen.get(None, 0))
            if expected >= EXPECTED and seen.get(subgroup, 0) < expected / 10 and subgroup[1] != NOT_RECORDED:
                found[subgroup] = expected
    return found


def lacks_labels(column: str, tallies: Tallies, reference: Tallies) -> bool:
    """Whether blanks are labels that were lost. As many as the reference had are a group like any other."""
    now, usual = _blanks(column, tallies), _blanks(column, reference)
    return bool(now and now.value and (usual is None or now.value == 1 or now.low > usual.high))


def blank_share(column: str, tallies: Tallies) -> float:
    return found.value if (found := _blanks(column, tallies)) else 0.0


def is_mostly_blank(column: str, tallies: Tallies, reference: Tallies) -> bool:
    return lacks_labels(column, tallies, reference) and blank_share(column, tallies) > 0.5


def unseen(rows: FieldRows, scope: Scope, columns: tuple[str, ...]) -> Iterator[Observation]:
    """A cell for each column of a chat feed that hides a group, since its sample cannot show that."""

    def tallies(days: Days) -> Tallies:
        read = [field_rows.TIME, field_rows.OUTCOME, field_rows.PATIENT, *map(field_rows.group, columns)]
        return Reference(rows.read(read, *days), scope, {}).tallies

    if columns:
        scope = replace(scope, subgroups=columns, names=Labels(rows, scope, None).names)
        recent, earlier = tallies(scope.recent), tallies((scope.followed[0], scope.recent[0] - timedelta(1)))
        gone = {column for column, _ in vanished(recent, [people(earlier)])}
        for column in columns:
            if is_mostly_blank(column, recent, {}):
                yield cell(UNSEEN_GROUP, f"`{column}` is blank in most rows", item=column)
            elif column in gone:
                yield cell(UNSEEN_GROUP, f"a group of `{column}` has vanished from the feed", item=column)


def _blanks(column: str, tallies: Tallies) -> Interval | None:
    whole, blank = (tallies.get(each, Tally()) for each in (None, (column, NOT_RECORDED)))
    repeats = whole.repeats()
    return wilson(blank.table.sum() / repeats, whole.table.sum() / repeats, 0.999) if whole.table.any() else None
