"""Taking a version in: does the plan allow it, and has it been audited already?"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from compliance.plan import Plan
from compliance.records.encodings import declared_encoding
from compliance.records.events import COMPARED_AGAIN, Approval, Decision
from compliance.records.history import History
from compliance.records.staleness import ROLLBACK, is_stale, successor
from compliance.records.standing import as_counted
from evidence.data.files import read_file
from evidence.errors import InputError, suggest
from evidence.records.data_spec import TABLE_LIMIT
from evidence.records.versions import Version
from evidence.stores.database import now
from flows.audits.catalogue import needs_the_model
from flows.installation import Installation
from flows.names import new_id
from flows.people import stated_reason
from flows.pipeline import runs
from flows.pipeline.in_use import with_alias
from flows.pipeline.runs import IN_REGISTRY, Run
from registry.sources.base import Submission
from registry.sources.versions.version_file import read_version_file


@contextmanager
def fetch(installation: Installation, origin: str) -> Iterator[Submission]:
    """The version in a file, or at `models:/<model>/<version>` in the registry."""
    if not origin.startswith(IN_REGISTRY):
        yield installation.as_recorded(read_version_file(Path(origin)))
        return
    model, _, version = origin.removeprefix(IN_REGISTRY).rpartition("/")
    listings = {listing.version: listing for listing in installation.registry.versions(model)} if model else {}
    if version not in listings:
        remedy = suggest(version, listings) if listings else f"Write it as {IN_REGISTRY}<model>/<version>."
        raise InputError(origin, "the registry has no such version", remedy)
    with installation.fetch(listings[version]) as submission:
        yield submission


def current_approval(history: History, place: str) -> Approval:
    if not history.approvals:
        remedy = "Approve one with `vigil plan approve PLAN --by NAME`; `vigil init` writes a starting plan."
        raise InputError(place, f"there is no approved plan for the model `{history.model}`", remedy)
    return history.approvals[-1]


def enqueue(
    installation: Installation,
    submission: Submission,
    history: History,
    *,
    again: bool = False,
    reason: str | None = None,
    compare: bool = True,
    also: Callable[[Connection, str], None] = lambda *_: None,
) -> str:
    """The id of the audit that answers for these bytes: one under way, a finished one, or a new one.

    With `compare`, a verdict that the baselines have overtaken answers for nothing.
    `also` is given a new audit's id, in the transaction that starts it.
    """
    version, reason = submission.version, stated_reason(reason)
    approval = current_approval(history, submission.origin)
    answer = _answered(history, version)
    if answer and compare and not again and _owes_comparison(with_alias(installation, history), answer):
        again, reason = True, COMPARED_AGAIN
    superseded = answer.audit if answer and again else None

    def existing(connection: Connection, history: History) -> str | None:
        finished = _answered(history, version)
        unfinished = _unfinished(runs.under_way(connection, model=version.model), history, version)
        return unfinished or (finished.audit if finished and finished.audit != superseded else None)

    with installation.database.reading() as connection:
        if audit := existing(connection, history):
            return audit
    check_allowed(approval.plan, version, submission.origin)
    keep_files(installation, submission)
    version = with_thumbnails(installation, submission, approval)
    with installation.database.writing() as connection:
        # Asked again under the writer's lock, since another watcher may have got here first.
        if audit := existing(connection, History.read(connection, version.model)):
            return audit
        audit = new_id()
        run = Run(audit=audit, at=now(), version=version, origin=submission.origin, plan=approval.number, reason=reason)
        runs.start(connection, run)
        also(connection, audit)
    return audit


def keep_files(installation: Installation, submission: Submission) -> None:
    """Copy a version's files, so that the bytes audited are the bytes hashed, and a baseline can be measured again."""
    for expected, file in submission.files.items():
        if installation.keep(file if isinstance(file, bytes) else file.read_bytes()) != expected:
            cause, remedy = "a file changed while it was read", "Try again once it is fully written."
            raise InputError(submission.origin, cause, remedy, found=str(file))  # a mask may be named after its patient


def with_thumbnails(installation: Installation, submission: Submission, approval: Approval) -> Version:
    """The version, with those of its own training files. Only now is it known both which they are and where."""
    version, spec = submission.version, approval.plan.data
    table = submission.files.get(version.train or "")
    if not (spec and spec.input and isinstance(table, Path)) or version.train == approval.files.get(
        f"file:{spec.train}"
    ):
        return version
    from evidence.data.training_files import take_thumbnails  # slow to import

    source = replace(read_file(table, TABLE_LIMIT), encoding=declared_encoding(approval.plan))
    taken = take_thumbnails(source, spec, table.parent)
    return version.model_copy(update={"thumbnails": installation.keep(taken) if taken else None})


def _owes_comparison(history: History, answer: Decision) -> bool:
    """A replaced version's pass is not repeated, nor compared unasked: it would fail for being the older."""
    stale = is_stale(history, answer)
    if stale and answer.verdict == "pass" and (newer := successor(history, answer)):
        place = f"{history.model} version {answer.version.version}"
        raise InputError(place, f"it passed, but version {newer} has since replaced it in use", ROLLBACK.format(newer))
    return stale


def _answered(history: History, version: Version) -> Decision | None:
    latest = as_counted(history).latest(version.version)
    return latest if latest and latest.version.is_same_submission(version) else None


def _unfinished(under_way: list[Run], history: History, version: Version) -> str | None:
    for run in under_way:
        same = run.version.version == version.version and run.version.is_same_submission(version)
        if same and (run.plan == len(history.approvals) or run.audit in history.entries):
            return run.audit
    return None


def check_allowed(plan: Plan, version: Version, place: str) -> None:
    """Raise `InputError` unless the plan can audit this version."""
    if plan.monitors_only:
        remedy = "Use `vigil ingest` and `vigil monitor`, or approve a plan with `criteria` of its own."
        raise InputError(place, "the plan is only for post-market monitoring, and sets no audit before release", remedy)
    if plan.has("chat"):
        _check_chat(version, place)
    elif not version.predictions and (misfit := why_not_run(plan, version)):
        raise InputError(place, *misfit)
    elif version.endpoint and not plan.endpoints:
        remedy = "Give `artifact`, or approve a plan that lists this address under `endpoints`."
        raise InputError(place, "the plan allows its test data to go to no endpoint", remedy)
    elif version.endpoint and version.endpoint.system_prompt:
        raise InputError(f"{place} (endpoint.system_prompt)", "only a chat model has a system prompt", "Remove it.")
    elif version.predictions and (calling := [name for name in plan.audits or () if needs_the_model(name, plan)]):
        raise InputError(
            f"{place} (predictions)",
            f"a file of predictions cannot be called, which the plan's `{'` and `'.join(calling)}` must do",
            "Give the model as `artifact` or `endpoint`, or approve a plan with `audits: {performance: {}}`.",
        )
    if version.endpoint and not plan.endpoint(version.endpoint.url):
        raise InputError(
            f"{place} (endpoint.url)",
            f"the plan does not allow items to go to {version.endpoint.url}",
            f"Use one of {', '.join(each.url for each in plan.endpoints)}, or approve a plan that lists this address.",
        )
    if plan.task and version.threshold is not None:
        if plan.task.threshold_range is None:
            raise InputError(f"{place} (threshold)", f"the task `{plan.task.spec.task}` has no threshold", "Remove it.")
        low, high = plan.task.threshold_range
        if not low <= version.threshold <= high:
            allowed = f"{low:g} to {high:g}" if low < high else f"only {low:g}"
            raise InputError(
                f"{place} (threshold)",
                f"the threshold is {version.threshold:g}, and the plan allows {allowed}",
                "Use an allowed threshold, or approve a plan whose `data.threshold_range` covers it.",
            )


def why_not_run(plan: Plan, version: Version) -> tuple[str, str] | None:
    """The cause and its remedy, if vigil cannot run this model on the plan's test data."""
    if plan.data is None or plan.has("scans"):
        return None
    if version.preprocess:
        return "it has `preprocess`, which is for files, and the plan names none", "Give the plan `data.input`."
    if not plan.has("perturbable"):
        remedy = "Give the plan `data.input`, or run the model yourself and give its outputs as `predictions`."
        return f"vigil cannot run a model of the task `{plan.data.task}` on the columns of a table", remedy
    if version.activation and plan.has("probabilities"):
        return "`activation` does not apply to a binary model of a table", "Have the model give probabilities."
    return None


def _check_chat(version: Version, place: str) -> None:
    if version.endpoint is None:
        raise InputError(place, "the plan is for a chat model, and this version is not one", "Give `endpoint`.")
    if not version.endpoint.name:
        raise InputError(f"{place} (endpoint.name)", "`name` is missing", "Give the one that the endpoint knows.")
    for key in ("train", "threshold", "output", "activation", "preprocess", "expected"):
        if getattr(version, key) not in (None, ()):
            raise InputError(f"{place} ({key})", f"a chat model has no `{key}`", "Remove it.")
