"""Running a draft plan, for development. All that stays is one ledger entry, which counts the use of the test cases."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from compliance.records.change_control.reuse import count_uses, exam_files
from compliance.records.events import Approval, Decision, Trial
from compliance.records.history import History
from compliance.reports.dossier import compile_dossier
from compliance.reports.drawing.rendering import render
from evidence.errors import InputError, IntegrityError
from evidence.stores.database import Database, now
from evidence.stores.urls import open_store
from flows.installation import Installation
from flows.names import new_id
from flows.pipeline.decide import Draft, record
from flows.pipeline.intake import check_allowed, keep_files, with_thumbnails
from flows.pipeline.observer import Observer
from flows.pipeline.release_audit import ReleaseAudit
from flows.pipeline.runs import Run
from flows.pipeline.stages import draft_decision
from registry.sources.base import Submission
from vigil.plans.approve import CheckedPlan, freeze


@dataclass(frozen=True)
class Tried:
    """The result of a trial."""

    decision: Decision
    """It is in no ledger."""
    report: Path


class _Scratch(Installation):
    """Reads one model's history and evidence from an installation, and writes to a temporary folder.

    Its workspace starts empty, so the attacks that earlier audits remember, which may quote private items of another
    plan, are never put to an endpoint that only a draft lists.
    """

    def __init__(self, installation: Installation, history: History, folder: Path) -> None:
        self._installation, self._history = installation, history
        self.settings, self.vault = installation.settings, installation.vault
        self.pseudonyms = installation.pseudonyms  # versions are paired on these
        self.database = Database("", folder)
        self.workspace = open_store(str(folder / "workspace"))

    def history(self, model: str) -> History:
        return self._history

    def kept(self, hashed: str, what: str) -> bytes:
        with suppress(IntegrityError):
            return super().kept(hashed, what)
        return self._installation.kept(hashed, what)


def try_plan(
    installation: Installation,
    checked: CheckedPlan,
    submission: Submission,
    folder: Path,
    observer: Observer | None = None,
) -> Tried:
    """Judge a version as if the draft were approved, and write an unsealed report into `folder`."""
    plan, version, observer = checked.plan, submission.version, observer or Observer()
    if version.model != plan.model:
        cause = f"this is a version of `{version.model}`, and the plan is for `{plan.model}`"
        raise InputError(submission.origin, cause, "Give both the same `model`.")
    check_allowed(plan, version, submission.origin)
    with _writing_to(folder):  # before any call is paid for
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()

    history, name = installation.history(plan.model), f"trial-{new_id()}"
    with TemporaryDirectory(prefix="vigil-trial-") as temporary:
        scratch = _Scratch(installation, history, Path(temporary))
        draft = freeze(scratch, checked, "nobody")
        _check_uses(history, draft)
        keep_files(scratch, submission)
        version = with_thumbnails(scratch, submission, draft)
        history.approvals.append(draft)
        run = Run(audit=name, at=now(), version=version, origin=submission.origin, plan=draft.number)
        drafted = draft_decision(ReleaseAudit(scratch, history, run, trial=True), observer)
    decision, bundle = drafted.decision.model_copy(update={"kind": "trial"}), drafted.bundle

    trial = Trial(
        id=name,
        at=decision.at,
        version=version.version,
        fingerprint=version.fingerprint,
        verdict=decision.verdict,
        plans=run.plan - 1,
        files=tuple(exam_files(plan, draft.files).values()),
    )
    entry = record(installation, None, Draft(decision, bundle, trial=trial))
    history.decisions.append(decision)
    history.entries[name], history.trials[entry.position] = entry, trial
    pdf = observer.stage("Draw the report", partial(render, compile_dossier(history, decision, bundle, None, now())))
    report = folder.absolute() / f"{Path(decision.name).name}.pdf"
    with _writing_to(folder):
        report.write_bytes(pdf)
    return Tried(decision, report)


def _check_uses(history: History, draft: Approval) -> None:
    """The plan in force guards its test set against a draft that leaves the limit out."""
    ours = set(exam_files(draft.plan, draft.files).values())
    for plan in (*history.approvals[-1:], draft):
        if ours & set(exam_files(plan.plan, plan.files).values()):
            for each in count_uses(plan, history.approvals, history.decisions, list(history.trials.values())):
                if each.spent:
                    cause = f"the test set has reached `data.max_uses`: {each.words}"
                    raise InputError(each.name, cause, "Try the plan on development data.")


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(str(folder), f"cannot be written: {error.strerror}", "Name another with --to.") from None
