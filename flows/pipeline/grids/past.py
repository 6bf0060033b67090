"""The versions and test sets of a model's past that can be set beside one audit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

from compliance.estimators.samples import Rows
from compliance.plan import Plan
from compliance.records.bundle import Bundle, unpack
from compliance.records.change_control.reuse import exam_files
from compliance.records.differences import contradiction
from compliance.records.events import Approval, Decision
from compliance.records.grids import CaseSet
from compliance.records.history import History
from evidence.errors import InputError, IntegrityError
from evidence.records import digest
from evidence.records.data_spec import DataSpec
from evidence.records.measurements import Measurement
from evidence.records.versions import Version
from flows.installation import Installation
from flows.pipeline.compare import as_in_use
from flows.pipeline.grids.overlap import cases_of, patients_of
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.transcripts import read_bundle

MOST_SETS = MOST_VERSIONS = 4


@dataclass(frozen=True)
class Entrant:
    """A version, with how it makes decisions."""

    version: Version
    threshold: float | None
    keys: DataSpec | None
    approval: Approval
    """One that it was audited under."""

    def key(self, plan: Plan) -> str:
        own = [getattr(self.keys, name) for name in plan.task.OWN_KEYS] if plan.task else []
        return digest(self.version.version, self.version.fingerprint, self.threshold, own)


@dataclass(frozen=True)
class Sitting:
    """A test set, with its latest audit. Every cell takes its items and clusters from that one's rows."""

    cases: CaseSet
    approval: Approval
    measured: Measurement

    @property
    def rows(self) -> Rows:
        return self.measured.rows


def set_of(approval: Approval) -> str:
    """A digest of its test files."""
    findings = approval.files.get(f"file:{getattr(approval.plan.data, 'findings', '')}")
    return digest(sorted(exam_files(approval.plan, approval.files).values()), findings)


class Past:
    """As one audit of a bundle sees it. `stored` gives an earlier audit's bundle, unless that is lost."""

    def __init__(self, installation: Installation, history: History, bundle: Bundle, audit: str) -> None:
        self._installation, self._history, self._bundle = installation, history, bundle
        self._plan, self._audit, self._measured = bundle.plan, audit, bundle.measurements[audit]
        self.stored = cache(self._read)

    @cached_property
    def decisions(self) -> list[Decision]:
        """The earlier audits whose results can be set beside this one's, oldest first."""
        history, asks_the_same = self._history, cache(self._asks_the_same)
        valid = (each for each in history.decisions if self._audit not in each.assessment.invalid and not each.review)
        return [each for each in valid if asks_the_same(each.plan) and not contradiction(history, each)]

    def _asks_the_same(self, number: int) -> bool:
        then, now = self._history.approval(number).plan, self._plan
        if self._audit not in (then.audits or ()) or type(then.data) is not type(now.data):
            return False
        if not (now.task and then.data):
            return True
        windows = [((each.audits or {})[self._audit] or {}).get("repeated") for each in (then, now)]
        before, after = (each.get("window") if isinstance(each, dict) else None for each in windows)
        inputs = FrozenInputs(self._installation, self._bundle.approval, self._bundle.manifest.version)
        return before == after and not now.task.changed_key(then.data, lambda: inputs.test.labels)

    def _read(self, audit: str) -> Bundle | None:
        with suppress(IntegrityError):
            decision = next(each for each in self.decisions if each.audit == audit)
            return unpack(read_bundle(self._installation, self._history, decision), transcripts=False)
        return None

    @cached_property
    def sittings(self) -> list[Sitting]:
        """The latest sets, ending with this audit's."""
        now, first, latest = self._bundle.approval, dict[str, int](), dict[str, Decision]()
        for decision in self.decisions:
            key = set_of(self._history.approval(decision.plan))
            first.setdefault(key, decision.plan)
            latest.pop(key, None)
            latest[key] = decision
        latest.pop(ours := set_of(now), None)
        found = [
            Sitting(CaseSet(key=key, plan=first[key]), stored.approval, stored.measurements[self._audit])
            for key, decision in list(latest.items())[1 - MOST_SETS :]
            if (stored := self.stored(decision.audit))
        ]
        present = Sitting(CaseSet(key=ours, plan=first.get(ours, now.number)), now, self._measured)
        return self._with_patients([*found, present]) if found else []

    def _with_patients(self, sittings: Sequence[Sitting]) -> list[Sitting]:
        pseudonyms, tables = self._installation.pseudonyms, {}
        for each in sittings if self._plan.data else ():
            with suppress(InputError, IntegrityError):
                inputs = FrozenInputs(self._installation, each.approval, self._bundle.manifest.version)
                tables[each.cases.key] = inputs.test_as_written
        cases = cases_of(tables, pseudonyms) if tables else {}

        def identified(each: Sitting) -> Sitting:
            known = cases.get(each.cases.key, {})
            patients = patients_of(each.rows, lambda r: known.get(r.item) if self._plan.data else r.probe, pseudonyms)
            return replace(each, cases=each.cases.model_copy(update={"patients": patients}))

        return list(map(identified, sittings))

    def others(self) -> tuple[list[Entrant], int | None]:
        """The latest versions first audited before the candidate, and which is its previous one."""
        ours, baseline = self._bundle.manifest.version, self._bundle.baselines.get("previous")
        standing: dict[tuple[str, str | None], Decision] = {}
        for each in self.decisions:
            identity = each.version.version, each.fingerprint
            if identity not in standing or each.verdict == "pass" or standing[identity].verdict != "pass":
                standing[identity] = each
        order, own = [*standing], (ours.version, ours.fingerprint)
        earlier = order[: order.index(own)] if own in standing else order
        chosen = (baseline.version, baseline.fingerprint) if baseline else None
        if chosen not in standing or chosen == own:
            passed = [each for each in earlier if standing[each].verdict == "pass"]
            chosen = next(reversed(passed or earlier), None)
        recent = [each for each in earlier if each != chosen][2 - MOST_VERSIONS :]
        shown = [each for each in order if each == chosen or each in recent]
        return [self._entrant(standing[each]) for each in shown], shown.index(chosen) if chosen else None

    def _entrant(self, decision: Decision) -> Entrant:
        """As a baseline is, it is held to the threshold that it is used or passed at."""
        approval, version = self._history.approval(decision.plan), decision.version
        threshold, keys = as_in_use(self._installation, self._history, version)
        threshold = approval.plan.threshold_of(version) if threshold is None else threshold
        return Entrant(version, threshold, keys or approval.plan.data, approval)
