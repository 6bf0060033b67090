"""Getting the baselines' observations, and comparing a version again once its baselines have changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from compliance.estimators.catalogue import ESTIMATORS
from compliance.gate.sameness import check_sameness
from compliance.gate.verdict import Baseline, is_usable
from compliance.plan import Plan, Role
from compliance.records import baselines
from compliance.records.baselines import Choice
from compliance.records.bundle import Bundle, unpack
from compliance.records.differences import contradiction
from compliance.records.events import COMPARED_AGAIN, Approval, Decision
from compliance.records.history import History
from compliance.records.standing import as_counted, is_routine
from compliance.records.version_order import Identity
from evidence.errors import InputError, IntegrityError
from evidence.records.data_spec import DataSpec
from evidence.records.measurements import Measurement
from evidence.records.observations import ADDED_SINCE, Observation
from evidence.records.versions import Version
from evidence.stores.database import now
from flows.audits.catalogue import needs_the_model
from flows.installation import Installation
from flows.names import new_id
from flows.pipeline import runs
from flows.pipeline.file_units import are_in_other_units
from flows.pipeline.in_use import with_alias
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.intake import check_allowed, keep_files
from flows.pipeline.measure import Evaluation
from flows.pipeline.runs import Run
from flows.pipeline.transcripts import Material, audit_material, read_bundle
from flows.production_data.basis import basis_of, task_in_use
from registry.runtimes.feeding import goes_as_tidied
from registry.sources.base import Listing

_FED_AS_LEARNED_SINCE = 3
"""The edition of `ESTIMATORS` with which models began to get their inputs as they learned them."""


def gather_baselines(
    installation: Installation, history: History, run: Run, candidate: Mapping[str, Measurement]
) -> dict[Role, Baseline]:
    """The baselines that the plan's relative criteria need, with their observations."""
    approval = history.approval(run.plan)
    plan = approval.plan
    relative = {criterion.metric.partition(".")[0] for criterion in plan.criteria if criterion.no_worse_than}
    if not relative:
        return {}
    wanted = [measurement for name, measurement in candidate.items() if name in relative]
    listings = installation.listings(plan.model)
    history = with_alias(installation, history)
    routine = is_routine(history, run.version.version, run.audit, run.reason)
    candidate_identity = run.version.version, run.version.fingerprint
    gathered: dict[Role, Baseline] = {}
    known: dict[tuple[str, str | None, str | None], Baseline] = {}  # both roles often fall to one version
    for role, choice in baselines.choose(plan, history, run.version, routine=routine).items():
        identity = (choice.version, choice.decision.audit if choice.decision else None, choice.problem)
        if identity not in known:
            known[identity] = _baseline(installation, history, approval, choice, wanted, listings, candidate_identity)
        gathered[role] = known[identity].model_copy(update={"chosen_as": choice.chosen_as})
    return gathered


def as_in_use(installation: Installation, history: History, version: Version) -> tuple[float | None, DataSpec | None]:
    """The threshold and the keys of `data` with which a tabular version is being used, if it is."""
    running = any(each.version == version.version and each.end is None for each in history.deployments)
    if not running or (plan := history.approvals[-1].plan).data is None:
        return None, None
    basis = basis_of(installation, history, version.version)
    if basis.version.fingerprint != version.fingerprint:
        return None, None
    overruled = basis.data and plan.monitoring and plan.monitoring.data and task_in_use(plan, basis)
    return basis.threshold, overruled.spec if overruled and type(overruled.spec) is type(basis.data) else basis.data


def check_deployed(
    installation: Installation, history: History, version: Version, measurements: Mapping[str, Measurement]
) -> None:
    """Refuse a version that is said to be changed, while its address still gives the risks of the one before."""
    ours, attempts = measurements.get("performance"), history.attempts.get(version.version, ())
    if not (ours and version.endpoint) or version.expected or any(each.verdict != "invalid" for each in attempts):
        return
    there = (each for each in reversed(history.decisions) if each.version.endpoint == version.endpoint)
    if (last := next((each for each in there if each.verdict != "invalid"), None)) is None:
        return
    before = last.version
    is_changed = version.change not in {None, before.change} or version.components != before.components
    if not is_changed or version.threshold != before.threshold:
        return
    with suppress(IntegrityError):
        theirs = unpack(read_bundle(installation, history, last), transcripts=False).measurements.get(ours.audit)
        risks = {row.probe: row.value for row in _seen(theirs)} if theirs else {}
        alike = [risks[row.probe] == row.value for row in _seen(ours) if row.probe in risks]
        if alike and all(alike):
            raise InputError(
                f"{version.model} version {version.version}",
                f"it states a change, but its address gives the very risks of version {before.version}",
                "Deploy it there first. If its risks are meant to be the same, give it `expected`.",
            )


def _baseline(
    installation: Installation,
    history: History,
    approval: Approval,
    choice: Choice,
    wanted: Sequence[Measurement],
    listings: Sequence[Listing],
    candidate: Identity,
) -> Baseline:
    baseline = Baseline(
        version=choice.version, fingerprint=choice.fingerprint, chosen_as=choice.chosen_as, problem=choice.problem
    )
    if choice.problem:
        return baseline
    try:
        tabular = approval.plan.has("table")
        version = choice.decision.version if choice.decision else _registered(installation, choice, listings, tabular)
        baseline = baseline.model_copy(update={"fingerprint": version.fingerprint})
        found: dict[str, Measurement] = {}
        version, keys = _as_last_submitted(history, version), None
        if choice.decision:
            _check_meaning(history, choice.decision, FrozenInputs(installation, approval, version))
            _check_units(installation, history, choice.decision, approval)
            # It keeps the threshold that it is used or passed at, even one that it took from a plan since amended.
            passed_under = history.plan_of(choice.decision)
            in_use_at, in_use_with = as_in_use(installation, history, version)
            threshold = passed_under.threshold_of(version) if in_use_at is None else in_use_at
            keys = in_use_with or passed_under.data
            version = version.model_copy(update={"threshold": threshold})
            stored = _bundles(installation, history, choice.decision)
            bundles = (each for each in stored if each.manifest.threshold == threshold and _decides_by(each.plan, keys))
            found = _closest(_fed_as_now(bundles, FrozenInputs(installation, approval, version)), wanted)
        # A baseline behind an endpoint is never asked again: its address may by now serve another model.
        whole = {name: each.exam for name, each in found.items() if _is_whole(approval.plan, each)}
        stale = [ours.audit for ours in wanted if whole.get(ours.audit) != ours.exam]
        if version.endpoint and not found and choice.decision and contradiction(history, choice.decision):
            raise InputError(version.version, "it differed from its makers' outputs", "")
        if version.predictions:
            stale = [name for name in stale if not needs_the_model(name, approval.plan)]
        if tabular and stale and not version.endpoint:
            found |= measure_again(installation, approval, version, keys, stale)
        elif choice.identity != candidate:  # an endpoint's own past is only searched for a change
            found |= {ours.audit: _covering(found[ours.audit], ours) for ours in wanted if ours.audit in found}
    except (InputError, IntegrityError) as error:
        cause = error.cause if isinstance(error, InputError) else str(error).partition("\n")[0].rstrip(".")
        return baseline.model_copy(update={"problem": f"version {choice.version} cannot be compared with ({cause})"})
    measurements = {name: measurement.model_copy(update={"exhibits": ()}) for name, measurement in found.items()}
    return baseline.model_copy(update={"measurements": measurements})


def _check_meaning(history: History, chosen: Decision, inputs: FrozenInputs) -> None:
    """Refuse a baseline whose outputs were made to predict something else. It would look bad, and any version pass."""
    if (task := inputs.plan.task) is None:
        return

    def changed(decision: Decision) -> str | None:
        if (then := history.plan_of(decision).data) is None:
            return None
        is_akin = isinstance(then, type(task.spec)) or isinstance(task.spec, type(then))
        return task.changed_key(then, lambda: inputs.test.labels) if is_akin else "task"

    if all(keys := list(map(changed, _passes(history, chosen)))):
        cause = f"its outputs were made for another `data.{keys[-1]}`; if they hold for this one, audit it again"
        raise InputError(chosen.version.version, cause, "")


def _check_units(installation: Installation, history: History, chosen: Decision, now: Approval) -> None:
    """Refuse a baseline that would get files of another bit depth or unit than it passed on, for the same reason."""
    plans = map(history.approval, {each.plan for each in _passes(history, chosen)})
    if all(are_in_other_units(installation, chosen.version, then, now) for then in plans):
        cause = "the test files' values are of another size than it was audited on; if it takes these, audit it again"
        raise InputError(chosen.version.version, cause, "")


def _passes(history: History, chosen: Decision) -> list[Decision]:
    """Those of the same bytes, or else the chosen audit alone."""
    attempts = history.attempts[chosen.version.version]
    return [each for each in attempts if each.verdict == "pass" and each.fingerprint == chosen.fingerprint] or [chosen]


def _decides_by(plan: Plan, keys: DataSpec | None) -> bool:
    return not (plan.task and type(keys) is type(plan.data)) or plan.task.keeping(keys) == plan.data


def _registered(installation: Installation, choice: Choice, listings: Sequence[Listing], tabular: bool) -> Version:
    listing = next((listing for listing in listings if listing.version == choice.version), None)
    if listing is None or not tabular:
        raise InputError(choice.version, "it was never audited", "Audit it first.")
    with installation.fetch(listing) as submission:
        if submission.version.endpoint:
            raise InputError(choice.version, "it was never audited", "Audit it first.")
        if choice.fingerprint not in {None, submission.version.fingerprint}:
            raise InputError(choice.version, "it was never audited, and the registry has other bytes now", "")
        keep_files(installation, submission)
        return submission.version


def _as_last_submitted(history: History, version: Version) -> Version:
    """With the expected outputs that it was given last, by which a file is checked if it is measured again."""
    attempts = reversed(history.attempts.get(version.version, ()))
    brought = (each.version for each in attempts if each.fingerprint == version.fingerprint and each.version.expected)
    return version.model_copy(update={"expected": next(brought, version).expected})


def _bundles(installation: Installation, history: History, chosen: Decision) -> Iterator[Bundle]:
    """The chosen audit, then the others of the same bytes, which may be of an amended test set."""
    others = [each for each in history.attempts[chosen.version.version] if each.fingerprint == chosen.fingerprint]
    for decision in (chosen, *(each for each in reversed(others) if each is not chosen)):
        if not contradiction(history, decision):
            with suppress(IntegrityError):  # a file is then measured again, and an endpoint inconclusive
                yield unpack(read_bundle(installation, history, decision), transcripts=False)


def _fed_as_now(bundles: Iterator[Bundle], inputs: FrozenInputs) -> Iterator[Bundle]:
    """Without those whose rows may differ only because an earlier release gave the model tidied cells.

    A file is then measured again. An endpoint cannot be, so its rows are kept if tidying changed nothing.
    """
    kept = lost = False
    for bundle in bundles:
        version = bundle.manifest.version
        was_run = bundle.plan.data and inputs.plan.data and not version.predictions
        is_old = was_run and bundle.manifest.estimators < _FED_AS_LEARNED_SINCE
        if is_old and (version.artifact or not goes_as_tidied(inputs.test, inputs.data)):
            lost = bool(version.endpoint)
        else:
            kept = True
            yield bundle
    if lost and not kept:
        cause = "an earlier release of vigil may have sent it other cells; audit it again while it is still served"
        raise InputError(inputs.plan.model, cause, "")


def _closest(bundles: Iterator[Bundle], wanted: Sequence[Measurement]) -> dict[str, Measurement]:
    found: dict[str, Measurement] = {}
    for bundle in bundles:
        for ours in wanted:
            if ours.audit in bundle.measurements and is_usable(ours.audit, bundle.checks):
                probes = {row.probe for row in ours.rows}
                stored = bundle.measurements[ours.audit].as_baseline_of(ours)
                rivals = [each for each in (found.get(ours.audit), stored) if each]
                found[ours.audit] = max(
                    rivals, key=lambda each: (each.exam == ours.exam, sum(row.probe in probes for row in _seen(each)))
                )
        if all(ours.audit in found and found[ours.audit].exam == ours.exam for ours in wanted):
            break
    return found


def _covering(baseline: Measurement, candidate: Measurement) -> Measurement:
    """With a missing row for each of the candidate's cases that it was never asked, so that none drops out."""
    asked = {row.probe for row in baseline.rows}
    lacking = [row.missing(ADDED_SINCE) for row in candidate.rows if row.probe not in asked]
    if not lacking or len(lacking) == len(candidate.rows) or baseline.exam == candidate.exam:
        return baseline
    return baseline.model_copy(update={"rows": (*baseline.rows, *lacking)})


def _seen(measurement: Measurement) -> list[Observation]:
    return [row for row in measurement.rows if row.status == "ok"]


def _is_whole(plan: Plan, measurement: Measurement) -> bool:
    return sum(measurement.missing.values()) <= plan.max_error_rate * measurement.planned


def measure_again(
    installation: Installation, approval: Approval, version: Version, keys: DataSpec | None, audits: Sequence[str]
) -> dict[str, Measurement]:
    with Evaluation(installation, approval, version) as evaluation:
        evaluation.keep(keys)
        measurements = {name: evaluation.measure(name) for name in audits}
    for check in check_sameness(evaluation.sameness):
        if check.invalidates:
            raise InputError(version.version, check.detail, "Name another baseline.")
    for measurement in measurements.values():
        if not _is_whole(approval.plan, measurement):
            raise InputError(version.version, next(iter(measurement.missing)), "Name another baseline.")
    return measurements


@dataclass(frozen=True)
class StoredObservations:
    """An earlier audit's observations, with the exchanges behind them."""

    audit: str
    material: Material

    def lend(self, evaluation: Evaluation) -> dict[str, Measurement]:
        """The measurements, for a run that takes the transcripts as its own."""
        bundle = self.material.bundle
        evaluation.threshold = bundle.manifest.threshold
        for digest, transcript in self.material.transcripts.items():
            public = digest in bundle.transcripts
            (evaluation.public_transcripts if public else evaluation.private_transcripts).add([transcript])
        return {name: bundle.measurements[name] for name in bundle.plan.audits or ()}


def stored_rows(installation: Installation, history: History, run: Run) -> StoredObservations | None:
    """The rows for a new comparison, if they were taken under the same plan and rules, and nobody has overruled any."""
    last = history.latest(run.version.version)
    if run.reason != COMPARED_AGAIN or last is None:
        return None
    if not last.version.is_same_submission(run.version) or last.plan != run.plan:
        return None
    if last.review or last.assessment.invalid or contradiction(history, last):
        return None
    try:
        material = audit_material(installation, last.audit)
    except IntegrityError:
        return None
    return (
        StoredObservations(last.rows_of or last.audit, material)
        if material.bundle.manifest.estimators == ESTIMATORS
        else None
    )


def start_comparison(installation: Installation, stale: Decision) -> None:
    """Take a version in again, unless another audit of it has begun or ended meanwhile."""
    version = stale.version
    with installation.database.writing() as connection:
        history = History.read(connection, version.model)
        busy = any(run.version.version == version.version for run in runs.under_way(connection, model=version.model))
        if busy or as_counted(history).attempts[version.version][-1].audit != stale.audit:
            return
        approval = history.approvals[-1]
        check_allowed(approval.plan, version, f"version {version.version}")
        facts = {"version": version, "origin": stale.origin, "plan": approval.number, "reason": COMPARED_AGAIN}
        runs.start(connection, Run.model_validate({"audit": new_id(), "at": now(), **facts}))
