"""Running a draft plan, for development. All that stays is one ledger entry, which counts the use of the test cases."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from compliance.change_control.reuse import count_uses, exam_files
from compliance.dossier import compile_dossier
from compliance.drawing.rendering import render
from compliance.events import Approval, Decision, Trial
from compliance.history import History
from evidence.errors import InputError, IntegrityError
from evidence.stores.database import Database, now
from evidence.stores.objects import open_store
from flows.steps.audit.conduct import examine
from flows.steps.audit.decide import draft_decision
from flows.steps.audit.intake import check_allowed, keep_files
from flows.steps.audit.observer import Observer
from flows.steps.audit.runs import Run
from flows.steps.names import new_id
from flows.steps.plans.approve import CheckedPlan, freeze
from flows.steps.site import Site
from registry.base import Submission


@dataclass(frozen=True)
class Tried:
    decision: Decision
    """It is in no ledger."""
    report: Path


class _Scratch(Site):
    """Reads one model's history and evidence from a site, and writes to a temporary folder.

    Its workspace starts empty, so the attacks that earlier audits remember, which may quote private items of another
    plan, are never put to an endpoint that only a draft lists.
    """

    def __init__(self, site: Site, history: History, folder: Path) -> None:
        self._site, self._history = site, history
        self.settings, self.vault = site.settings, site.vault
        self.pseudonyms = site.pseudonyms  # versions are paired on these
        self.database = Database("", folder)
        self.workspace = open_store(str(folder / "workspace"))

    def history(self, model: str) -> History:
        return self._history

    def kept(self, hashed: str, what: str) -> bytes:
        with suppress(IntegrityError):
            return super().kept(hashed, what)
        return self._site.kept(hashed, what)


def try_plan(
    site: Site, checked: CheckedPlan, submission: Submission, folder: Path, observer: Observer | None = None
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

    history, name = site.history(plan.model), f"trial-{new_id()}"
    with TemporaryDirectory(prefix="vigil-trial-") as temporary:
        scratch = _Scratch(site, history, Path(temporary))
        draft = freeze(scratch, checked, "nobody")
        _check_uses(history, draft)
        keep_files(scratch, submission)
        history.approvals.append(draft)
        run = Run(audit=name, at=now(), version=version, origin=submission.origin, plan=draft.number)
        drafted, bundle = draft_decision(scratch, examine(scratch, history, run, observer))
    decision = drafted.model_copy(update={"kind": "trial"})

    trial = Trial(
        id=name,
        at=decision.at,
        version=version.version,
        fingerprint=version.fingerprint,
        verdict=decision.verdict,
        plans=run.plan - 1,
        files=tuple(exam_files(plan, draft.files).values()),
    )
    with site.database.writing() as connection:
        entry = trial.append(connection, plan.model, subject=name)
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
