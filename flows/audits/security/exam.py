"""Which patients are attacked, drawn before any model is seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evidence.data.cohorts import read_cohort
from evidence.errors import InputError
from evidence.records import digest, sha256
from evidence.records.column_names import match_column
from evidence.records.labels import label_key
from evidence.records.observations import Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from flows.audits.base import Exam, Inputs
from flows.audits.cohort_rows import constant_models, data_digest, row_slots
from flows.audits.security.patients import generator
from flows.audits.security.settings import Settings
from flows.audits.security.threat import Indexes, Threat, resolve

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

MEMBERSHIP = {True: "membership, positive", False: "membership, negative"}

_UNDER_ATTACK = ("security.robust_accuracy", "security.robust_sensitivity", "security.attacked_auroc")
_NOTHING_MOVES = "The threat model of `security` lets no feature be changed, so evasion measures nothing."


@dataclass(frozen=True, kw_only=True)
class SecurityExam(Exam):
    settings: Settings
    seed: int
    threat: Threat
    test: "Cohort"
    train: "Cohort"
    attacked: Indexes
    measured: Indexes
    """The test rows whose distance to the boundary is sought."""
    members: Indexes
    outsiders: Indexes

    def check_can_decide(self, metric: str, place: str) -> None:
        if metric in _UNDER_ATTACK and _nothing_moves(self.threat):
            cause = f"the threat model lets no feature be changed, so `{metric}` would pass unattacked"
            remedy = "Under `security`, set `category_changes` or give a feature a `change`. Or use `action: warn`."
            raise InputError(place, cause, remedy)


def prepare(settings: Settings, inputs: Inputs) -> SecurityExam:
    test, train, seed = inputs.test, inputs.train, inputs.seed
    planned = _plans_training_data(inputs)
    threat = resolve(settings, test, planned)
    shuffled = generator(seed, "test").permutation(len(test.truth))
    attacked, measured = (
        _of_each_class(test, shuffled, settings.evasion_rows),
        np.sort(shuffled[: settings.boundary_rows]),
    )
    members, outsiders = (
        _of_each_class(cohort, generator(seed, name).permutation(len(cohort.truth)), settings.membership_rows)
        for name, cohort in (("members", train), ("outsiders", test))
    )
    # A version's own training data enter only its members' probes, so versions are paired on every test row.
    exam = digest(data_digest("security", inputs), planned.digest, settings, seed)
    idle = {"security.robust_accuracy": 0.5, "security.attacked_auroc": 0.5}
    idle |= {"security.membership_auc": 0.5, "security.membership_tpr": 0.01}
    return SecurityExam(
        slots=(
            *row_slots(test, exam, "attacked", attacked.tolist(), tagged=True),
            *row_slots(test, exam, "control", attacked.tolist(), tagged=True),
            *row_slots(test, exam, "boundary", measured.tolist(), tagged=True),
            *_member_slots(train, test, exam, members),
            *(
                slot.model_copy(update={"condition": MEMBERSHIP[bool(slot.truth)], "truth": False})
                for slot in row_slots(test, exam, "membership", outsiders.tolist(), tagged=True)
            ),
        ),
        groups=tuple(test.subgroups),
        warnings=(*train.warnings, *_warnings(threat)),
        trivial_baselines=constant_models(
            flagging_none=idle | {"security.robust_sensitivity": 0.0},
            flagging_all=idle | {"security.robust_sensitivity": 1.0},
        ),
        settings=settings,
        seed=seed,
        threat=threat,
        test=test,
        train=train,
        attacked=attacked,
        measured=measured,
        members=members,
        outsiders=outsiders,
    )


def some(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _nothing_moves(threat: Threat) -> bool:
    return not threat.categories and all(quantity.is_stuck for quantity in threat.quantities.values())


def _warnings(threat: Threat) -> Iterator[str]:
    stuck = [name for name, quantity in threat.quantities.items() if quantity.is_stuck]
    if _nothing_moves(threat):
        yield _NOTHING_MOVES
    if stuck:
        yield (
            f"security: the budget is less than one step of {some(stuck)}, so no attack will move them. "
            "Give each a `change` under `features`, or list it under `fixed`."
        )


def _plans_training_data(inputs: Inputs) -> "Cohort":
    assert inputs.data.train, "the audit needs training data"
    source = inputs.file(inputs.data.train)
    if sha256(source.data) == inputs.train.digest:
        return inputs.train
    return read_cohort(source, inputs.data, like=inputs.test)


def _of_each_class(cohort: "Cohort", shuffled: Indexes, most: int) -> Indexes:
    """What a rare class lacks, the other makes up, or the sample's size would give its count away."""
    sides = [shuffled[cohort.truth[shuffled] == side] for side in (True, False)]
    patients = [len({cohort.patients[row] for row in rows} if cohort.patients else rows) for rows in sides]
    lacking = [max(0, most - len(rows)) * (0 < n < SMALLEST_COUNT) for rows, n in zip(sides, patients, strict=True)]
    return np.sort(np.concatenate([rows[: most + more] for rows, more in zip(sides, lacking[::-1], strict=True)]))


def _member_slots(train: "Cohort", test: "Cohort", exam: str, rows: Indexes) -> list[Slot]:
    tags: list[dict[str, str]] = [{} for _ in rows]
    for group, labels in test.subgroups.items():
        name = match_column(group, test.tidy)
        if name in train.tidy:
            # Spelt as in the test data. A group that they lack has no outsiders to be told from.
            spelling = dict(zip(_keys(test.tidy[name].tolist()), labels, strict=True))
            for each, key in zip(tags, _keys(train.tidy[name].iloc[rows].tolist()), strict=True):
                each |= {group: spelling[key]} if key in spelling else {}
    return [
        Slot(
            item=f"training row {row + 1}",
            cluster=f"training patient {train.patients[row]}" if train.patients else f"training row {row + 1}",
            condition=MEMBERSHIP[bool(train.truth[row])],
            probe=f"{exam}/{train.digest}/{row}",
            tags=each,
            truth=True,
        )
        for row, each in zip(rows.tolist(), tags, strict=True)
    ]


def _keys(values: list[object]) -> list[str]:
    known = {text: label_key(text) for text in set(map(str, values))}
    return [known[str(value)] for value in values]
