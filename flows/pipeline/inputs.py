"""The files that exams are built from: read from disk when a plan is checked, and from frozen copies ever after."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib.resources import files
from os.path import realpath
from pathlib import Path

import pandas as pd

from compliance.plan import Plan
from compliance.records.differences import shown
from compliance.records.encodings import as_approved, declared_encoding
from compliance.records.events import Approval
from evidence.data.case_files import Copies, Files, OnDisk
from evidence.data.cohorts import Cohort, read_cohort
from evidence.data.expected import NAME as EXPECTED
from evidence.data.expected import Expected, read_expected
from evidence.data.files import read_file, read_unchanged
from evidence.errors import InputError, IntegrityError
from evidence.records import LazyFile, Source, digest, sha256
from evidence.records.data_spec import LISTING, TABLE_LIMIT, THUMBNAILS, DataSpec
from evidence.records.versions import Predictions, Version
from evidence.tasks import task_of
from evidence.tasks.detection import DetectionSpec
from flows.installation import Installation


def repeated_columns(plan: Plan) -> dict[str, str]:
    """The columns that `performance.repeated` names, by key. The audit refuses settings of another shape."""
    given = ((plan.audits or {}).get("performance") or {}).get("repeated")
    named = given.items() if isinstance(given, dict) else ()
    return {key: name for key, name in named if key in {"unit", "time", "event_time"} and isinstance(name, str)}


class PlanInputs(ABC):
    """The `Inputs` of a plan's audits."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.seed, self.tools = plan.seed, plan.tools
        self.judge = digest(plan.agents.judge) if plan.agents.judge else None
        self.attacker = digest(plan.agents.attacker) if plan.agents.attacker else None

    @abstractmethod
    def file(self, path: str) -> Source: ...

    @abstractmethod
    def lazy_file(self, path: str, within: Sequence[str]) -> LazyFile: ...

    @abstractmethod
    def bundled(self, name: str) -> Source: ...

    @abstractmethod
    def training_thumbnails(self) -> bytes | None:
        """Of the files that the training table names, if it names any."""

    @abstractmethod
    def _with_files(self, table: Source) -> Cohort:
        """The test data, where their table names a file for each case."""

    @property
    def data(self) -> DataSpec:
        assert self.plan.data, "only tabular audits ask for data"
        return self.plan.data

    @cached_property
    def test(self) -> Cohort:
        """The test data as audits get them, with stand-ins for the subgroup labels that few patients hold."""
        return self.test_as_written.with_safe_labels(repeated_columns(self.plan).get("unit"))

    @cached_property
    def test_as_written(self) -> Cohort:
        table = self.file(self.data.test)
        return self._with_files(table) if self.data.names_files else self._read_test(table)

    def _read_test(self, table: Source, files: Files | None = None) -> Cohort:
        findings = self.file(self.data.findings) if isinstance(self.data, DetectionSpec) else None
        return read_cohort(table, self.data, files=files, findings=findings)

    @property
    def train(self) -> Cohort:
        assert self.training, "an audit that asks for training data says so in REQUIRES"
        return self.training

    @cached_property
    def training(self) -> Cohort | None:
        source = self._training_file()
        return read_cohort(source, self.data, like=self.test) if source else None

    def _training_file(self) -> Source | None:
        return self.file(self.data.train) if self.data.train else None


class UnapprovedInputs(PlanInputs):
    """Notes each file that is asked for, so that approval freezes exactly the bytes that were checked.

    Its `plan` has the `data` section written out.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.read: dict[str, Source] = {}
        self.hashed: dict[str, LazyFile] = {}
        if plan.data:
            # An event's time gives the label away, so it must not reach a model as one more column.
            aside = dict.fromkeys([*plan.data.not_features, *repeated_columns(plan).values()])
            self.plan = plan.model_copy(update={"data": plan.data.model_copy(update={"not_features": tuple(aside)})})
            self.plan = plan.model_copy(update={"data": task_of(self.data).completed(lambda: self.test.targets)})

    @abstractmethod
    def _source(self, path: str) -> Source: ...

    def file(self, path: str) -> Source:
        if f"file:{path}" not in self.read:
            self.read[f"file:{path}"] = replace(self._source(path), encoding=declared_encoding(self.plan))
        return self.read[f"file:{path}"]

    def bundled(self, name: str) -> Source:
        return self.read.setdefault(f"bundled:{name}", bundled_file(name))


def bundled_file(name: str) -> Source:
    return Source(f"the bundled {name}", (files("flows.audits") / "packs" / name).read_bytes())


class DraftInputs(UnapprovedInputs):
    """The files of a plan on disk, whose paths start at `folder`."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder
        super().__init__(plan)

    def _source(self, path: str) -> Source:
        return read_file(self._folder / path, TABLE_LIMIT)

    def lazy_file(self, path: str, within: Sequence[str]) -> LazyFile:
        if (key := lazy_key(path)) not in self.hashed:
            real = Path(realpath(self._folder / path))
            if not any(real.is_relative_to(realpath(self._folder / folder)) for folder in within):
                cause = "the path, or a link on it, does not stay within the item file's folder"
                raise InputError(path, cause, "Move the image there, or list its folder under `image_folders`.")
            source = read_file(real, TABLE_LIMIT)
            hashed = sha256(source.data)
            self.hashed[key] = LazyFile(source.name, hashed, partial(read_unchanged, real, hashed, TABLE_LIMIT))
        return self.hashed[key]

    def training_thumbnails(self) -> bytes | None:
        from evidence.data.training_files import take_thumbnails  # slow to import

        assert self.data.train, "only a plan with training data is asked"
        taken = take_thumbnails(self.file(self.data.train), self.data, (self._folder / self.data.train).parent)
        if taken:
            self.read[f"file:{THUMBNAILS}"] = Source(THUMBNAILS, taken)
        return taken

    def _with_files(self, table: Source) -> Cohort:
        found = OnDisk((self._folder / self.data.test).parent)
        test = self._read_test(table, found)
        self.read[f"file:{LISTING}"] = Source(LISTING, found.listing)
        return test


def lazy_key(path: str) -> str:
    """Keys stay in the ledger for good, and an image is often named after its patient."""
    return f"bulky:{digest(path)[:32]}"


def _with_hashes(test: Cohort) -> pd.DataFrame:
    """A file may have changed under its name."""
    files = zip(*filter(None, (test.inputs, test.masks)), strict=True)
    return test.columns.assign(**{LISTING: [digest([each.hashes for each in case]) for case in files]})


class ApprovedInputs(PlanInputs):
    """The copies that approval made. `kept` is given a copy's SHA-256 and what it is, and returns its bytes."""

    def __init__(self, approval: Approval, kept: Callable[[str, str], bytes]) -> None:
        super().__init__(approval.plan)
        self._approval, self._kept = approval, kept

    def file(self, path: str) -> Source:
        return as_approved(self._approval, self._copy(f"file:{path}", path))

    def lazy_file(self, path: str, within: Sequence[str]) -> LazyFile:
        def read() -> bytes:
            return self._copy(lazy_key(path), "one of the plan's images").data

        return LazyFile(path, self._approval.files.get(lazy_key(path)) or sha256(read()), read)

    def bundled(self, name: str) -> Source:
        return self._copy(f"bundled:{name}", f"the bundled {name}")

    def copies(self, listing: str | None) -> Files:
        """The files that a table names, by the hash of their listing if it names any."""

        def kept(hashed: str) -> bytes:
            return self._kept(hashed, "a case's file")

        return Copies(kept(listing) if listing else b"{}", kept)

    def training_thumbnails(self) -> bytes | None:
        hashed = self._approval.files.get(f"file:{THUMBNAILS}")
        return self._kept(hashed, THUMBNAILS) if hashed else None

    def _with_files(self, table: Source) -> Cohort:
        return self._read_test(table, self.copies(self._approval.files[f"file:{LISTING}"]))

    def _copy(self, key: str, name: str) -> Source:
        try:
            return Source(name, self._kept(self._approval.files[key], name))
        except (KeyError, IntegrityError):
            raise IntegrityError(f"The approved copy of {name} is gone or changed.\nApprove the plan again.") from None


class FrozenInputs(ApprovedInputs):
    """With a version's own tables."""

    def __init__(self, installation: Installation, approval: Approval, version: Version) -> None:
        super().__init__(approval, installation.kept)
        self._installation, self._version = installation, version

    @cached_property
    def expected(self) -> Expected | None:
        """The makers' own outputs, if the version brings any that are for these test data."""
        if (stated := self._version.expected) is None:
            return None
        source, history = self.version_file(stated.sha256, EXPECTED), self._installation.history(self.plan.model)
        matched = next((each for each in history.decisions if shown(each) and each.version.expected == stated), None)
        if matched is None or matched.test_data == self.test.digest:
            return self._read_expected(source, stated)
        # They were made for a table since amended, in which an id or a position may have been another patient's.
        approval = history.approval(matched.plan)
        then = FrozenInputs(self._installation, approval, self._version)
        with suppress(InputError, IntegrityError):
            expected = then._read_expected(source, stated)
            if self.data.names_files:
                return expected.carried_over(_with_hashes(then.test), _with_hashes(self.test))
            return expected.carried_over(read_cohort(then.file(then.data.test), self.data).columns, self.test.columns)
        return None

    def _read_expected(self, source: Source, stated: Predictions) -> Expected:
        masks = (self.copies(stated.files), self.test) if self.data.names_files else None
        return read_expected(source, stated, self.file(self.data.test), self.data, masks)

    def version_file(self, hashed: str, name: str) -> Source:
        """A table that came with the version. It has the test table's encoding, or the one it was first read in."""
        source = Source(name, self._kept(hashed, name))
        history = self._installation.history(self.plan.model)
        for decision in history.decisions:
            version, approval = decision.version, history.approval(decision.plan)
            if approval.format == 1 and hashed in (version.train, version.predictions and version.predictions.sha256):
                return as_approved(approval, source)
        return replace(source, encoding=self.file(self.data.test).encoding)

    def training_thumbnails(self) -> bytes | None:
        if self._version.train in (None, self._approval.files.get(f"file:{self.data.train}")):
            return super().training_thumbnails()
        return self._kept(hashed, THUMBNAILS) if (hashed := self._version.thumbnails) else None

    def _training_file(self) -> Source | None:
        if self._version.train is None:
            return super()._training_file()
        return self.version_file(self._version.train, f"the training table of version {self._version.version}")
