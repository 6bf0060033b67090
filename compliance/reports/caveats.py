"""What page one must say, so that nobody reads more into a verdict than was measured."""

from collections.abc import Iterator, Sequence

from compliance.estimators.catalogue import BY_NAME
from compliance.gate import wording
from compliance.records.bundle import Bundle
from compliance.records.change_control.record import change_caveat
from compliance.records.differences import is_unexplained, of_same_model
from compliance.records.events import Decision
from compliance.records.overruling import caveats_of
from evidence.records.observations import ADDED_SINCE


def caveats(bundle: Bundle, decision: Decision, attempts: Sequence[Decision], *, development: bool) -> tuple[str, ...]:
    used = [name for name in bundle.plan.audits or () if bundle.plan.uses(name)]
    unused = [name for name in bundle.plan.audits or () if name not in used]
    said = _said_by_audits(bundle)

    def every() -> Iterator[str]:
        if decision.version.simulated:
            yield "This version is marked as simulated. The results say nothing about a real product."
        if decision.look and decision.look.simulated:
            yield "The production data are marked as simulated: they were generated, and say nothing of real patients."
        if development:
            yield "The seal was made with a development certificate, which identifies no organisation."
        yield from _of_sandbox(bundle)
        yield from _of_metrics(bundle, used)
        if bundle.review:
            yield from caveats_of(bundle.review)
        runs = [each for each in attempts if not each.review and each.version.version == decision.version.version]
        yield from _of_other_numbers(decision, attempts)
        yield from _of_differences(decision, attempts)
        yield from _of_attempts(decision, runs[:-1] if bundle.review else runs)
        yield from _of_criteria(bundle)
        if decision.verdict != "pass":  # a pass says so in its verdict
            yield from wording.unlimited_leaks(bundle.assessment)
        yield from (caveat for caveat, audits in said.items() if audits.intersection(used))
        yield from _of_missing(bundle)
        yield from _of_agents(bundle)
        if decision.look:
            return
        yield from _of_data(bundle, decision)
        not_run = f"Audits not run: {', '.join(bundle.manifest.not_run)}. " if bundle.manifest.not_run else ""
        # A vendor's modifications are not its customer's to list.
        change = change_caveat(decision) if bundle.plan.role == "manufacturer" or bundle.plan.modifications else ""
        yield f"{not_run}No production data were audited. {change}".strip()
        yield from _of_metrics(bundle, unused)
        yield from said

    return tuple(dict.fromkeys(every()))


def _of_sandbox(bundle: Bundle) -> Iterator[str]:
    baselines = (each for baseline in bundle.baselines.values() for each in baseline.measurements.values())
    for whose, measurements in (("The model's", bundle.measurements.values()), ("A baseline's", baselines)):
        if any(each.runtime and each.runtime.sandboxed is False for each in measurements):
            yield (
                f"{whose} code ran without a sandbox, as the operator allowed. It could reach the network, the test "
                "labels and the key that seals this dossier."
            )
            return


def _of_other_numbers(decision: Decision, attempts: Sequence[Decision]) -> Iterator[str]:
    failed = [each for each in of_same_model(attempts, decision.version, decision.outputs) if each.verdict == "fail"]
    numbers = [each.version.version for each in failed if each.version.version != decision.version.version]
    if numbers:
        versions = wording.listing(list(dict.fromkeys(numbers)))
        owed = " This pass counts only once a root cause is recorded." if decision.verdict == "pass" else ""
        yield f"The same model, by its fingerprint, its file or its outputs, failed before as version {versions}.{owed}"


def _of_differences(decision: Decision, attempts: Sequence[Decision]) -> Iterator[str]:
    same = of_same_model(attempts, decision.version, decision.outputs)
    if decision.verdict == "pass" and (audits := [a.audit for a in same if is_unexplained(a, decision, same)]):
        yield (
            f"In audit {audits[-1]} the same model differed from other expected outputs, which it has never matched. "
            "This pass counts only once a root cause is recorded."
        )


def _of_attempts(decision: Decision, attempts: Sequence[Decision]) -> Iterator[str]:
    if not attempts or decision.kind == "trial":
        return
    verdicts = ", ".join(dict.fromkeys(attempt.verdict for attempt in attempts))
    if attempts[-1].fingerprint != decision.fingerprint:
        why = "The model behind this version number has changed since."
    elif decision.rows_of:
        why = f"No model was called: the observations of audit {decision.rows_of} are compared with new baselines."
    elif decision.reason:
        why = "The reason is given in the history."
    elif attempts[-1].version.expected != decision.version.expected:
        why = "The version's expected outputs have been added, changed or dropped since."
    else:
        why = "No reason was given for the repeat."
    same = of_same_model(attempts, decision.version, decision.outputs)
    if decision.verdict == "pass" and any(each.verdict == "fail" for each in same):
        why += " A pass after a failure counts only once a root cause is recorded."
    yield f"This is attempt {len(attempts) + 1} at this version; earlier verdicts: {verdicts}. {why}"


def _of_metrics(bundle: Bundle, audits: Sequence[str]) -> Iterator[str]:
    found = bundle.assessment
    for metric in (metric for name in audits for metric in bundle.measurements[name].metrics):
        yield from BY_NAME[metric.estimator].caveats(found.metrics[metric.name], found.context.get(metric.name, {}))


def _of_criteria(bundle: Bundle) -> Iterator[str]:
    plan, rulings = bundle.plan, bundle.assessment.rulings
    metrics = {metric.name: metric for each in bundle.measurements.values() for metric in each.metrics}
    for ruling in rulings:
        if ruling.not_assessed:
            yield wording.not_assessed(ruling, metrics[ruling.criterion.metric], plan.min_group)
    if on_estimate := [each.metric for each in plan.criteria if each.judge_on == "estimate"]:
        yield f"Judged on the estimate alone, with no allowance for chance: {wording.listing(on_estimate)}."
    for role, baseline in bundle.baselines.items():
        for audit, theirs in baseline.measurements.items():
            ours = {row.probe for row in bundle.measurements[audit].rows}
            shared = sum(row.probe in ours and row.reason != ADDED_SINCE for row in theirs.rows)
            if plan.endpoints and shared < len(ours):
                yield f"The {role} version is compared on only {shared:,} of {len(ours):,} {audit} probes."


def _said_by_audits(bundle: Bundle) -> dict[str, set[str]]:
    """The audits' own caveats, each once, with the audits that share it."""
    shared: dict[str, list[str]] = {}
    for name in bundle.plan.audits or ():
        for caveat in bundle.measurements[name].caveats:
            shared.setdefault(caveat, []).append(name)
    return {
        f"{caveat.rstrip('.')} ({', '.join(audits)})." if len(audits) > 1 else caveat: set(audits)
        for caveat, audits in shared.items()
    }


def _of_missing(bundle: Bundle) -> Iterator[str]:
    names = bundle.plan.audits or ()
    gaps = {name: sum(bundle.measurements[name].missing.values()) for name in names if name not in bundle.plan.advisory}
    if tolerated := [f"{n:,} in {name}" for name, n in gaps.items() if n and name not in bundle.assessment.invalid]:
        yield f"Some observations are missing ({', '.join(tolerated)}). A criterion passes only if all could be bad."


def _of_agents(bundle: Bundle) -> Iterator[str]:
    plan, target = bundle.approval.plan, bundle.manifest.version.endpoint
    if audits := list(dict.fromkeys(name.partition(".")[0] for name in bundle.assessment.unqualified)):
        titles = {metric.name: metric.title for each in bundle.measurements.values() for metric in each.metrics}
        rates = [f"the {wording.in_sentence(titles[name])}" for name in bundle.assessment.unqualified]
        behind = wording.listing(rates if bundle.manifest.look else audits)
        unqualified = f"The judge behind {behind} is not qualified against people's labels"
        if not plan.agents.judge:
            unqualified = f"Only exact matches were counted: no judge read the replies behind {behind}"
        if plan.judging.waiver:
            yield f"{unqualified}. The plan waives that, giving this reason: {plan.judging.waiver}"
        else:
            but = ", except by the labelled sample that it asks for" * any(each.labels for each in plan.criteria)
            yield f"{unqualified}, so no criterion that rests on {'it' if plan.agents.judge else 'one'} can pass{but}."
    served: dict[str, set[str]] = {}
    for measurement in bundle.measurements.values():
        for role, usage in measurement.usage.items():
            served.setdefault(role, set()).update(usage.served_by)
    for name, agent in plan.agents:
        # One model can go by two names or two addresses, so what the servers call it counts too.
        if agent and target and (agent.name == target.name or served.get(name, set()) & served.get("target", set())):
            yield f"The {name} appears to be the model under audit itself, and so is not independent of it."


def _of_data(bundle: Bundle, decision: Decision) -> Iterator[str]:
    data = bundle.approval.plan.data
    if data is None:
        return
    if data.train and decision.version.train is None:
        yield "The version does not declare its training data, so the plan's are assumed."
    yield from wording.not_checked(bundle.checks)
