"""The record of a version that went into use: what changed, how it was tested, who approved it, and what followed."""

from collections.abc import Iterator

from compliance.gate import wording
from compliance.plan.modifications import objection
from compliance.records.events import AliasSeen, Decision, Use
from compliance.records.history import History
from compliance.records.signatures import failed_before
from compliance.reports.documents import cells
from compliance.reports.documents.cells import absent, cut, latest, noted, outcome, sentence, strong
from compliance.reports.documents.content import (
    Block,
    Cell,
    Content,
    Draft,
    Heading,
    Text,
    ToWrite,
    code,
    day,
    facts,
    moment,
    section,
)
from compliance.reports.documents.device import data_facts
from flows.installation import Installation
from flows.plan_metrics import metrics_of
from vigil.documents import results
from vigil.documents.change import (
    Change,
    caveats,
    headline,
    how_it_began,
    lead,
    listing,
    present_use,
    read_change,
    reservations,
    troubles_since,
)
from vigil.documents.reservations import earlier_failures

KIND, TITLE = "change-record", "Record of an implemented change"

_ALL = "the ledger"

Blocks = Iterator[Block | str]


def subjects(history: History) -> list[str]:
    return list(dict.fromkeys(each.version for each in reversed(history.deployments)))[::-1]


def draft(installation: Installation, history: History, version: str) -> Draft:
    change = read_change(installation, history.model, version)
    history, starts = change.history, change.starts
    dossiers = [results.dossier_of(installation, history, each) for each in change.audits]
    tested = [
        b for e, d in zip(change.audits, dossiers, strict=True) for b in _tested(change, e, results.of(history, e, d))
    ]
    troubles, plan = list(troubles_since(change)), change.plan
    findings = list(dict.fromkeys(words for each in dossiers if each for words in each.findings))
    first_of_all = list(reservations(change, findings))
    makers = [
        section("Summary for labelling", *_labelling(change, first_of_all)),
        section("Summary for the next submission", *_submission(change, first_of_all)),
    ]
    plain = change.in_use and change.audit and not change.predicted_earlier
    content = Content(
        kind=KIND,
        title=TITLE,
        model=history.model,
        subject=f"Version {version}",
        author=cells.author_of(plan),
        headline=headline(change),
        tone="alarm" if change.uncleared or troubles else "neutral" if plain else "warning",
        lead=" ".join([*lead(change), *troubles]),
        facts=facts(
            ("What changed", cut(said, 300) if (said := change.audit and change.audit.version.change) else None),
            ("Against the plan's list", listing(change)),
            ("Verdict at go-live", outcome(first.verdict) if (first := starts[0].audit) else absent("None")),
            ("Went into use", how_it_began(starts[0])),
            ("Now", present_use(change)),
        ).rows,
        caveats=tuple(dict.fromkeys([*findings, *caveats(change), *results.caveats(dossiers)])),
        sections=(
            section("The change", *_the_change(change)),
            section("Results", *(tested or ["No audit of what went into use has been made, so there are no results."])),
            section("Other attempts, and root causes", *_attempts(change)),
            section("Approval and use", *_approval(change), *_use(change)),
            *(makers if plan.role == "manufacturer" else ()),
        ),
    )
    return Draft(content)


def _the_change(change: Change) -> Blocks:
    audit, plan, listed, fingerprint = change.audit, change.plan, change.modification, change.starts[-1].fingerprint
    named = ", ".join(filter(None, (plan.title, plan.revision and f"revision {plan.revision}")))
    components = audit.version.components if audit else {}
    threshold = plan.threshold_of(audit.version) if audit else None
    yield facts(
        ("As its makers describe it", audit.version.change if audit else None),
        ("Against the plan's list", listing(change)),
        *([(f"Modification {listed.id}", noted(listed.description, listed.rationale))] if listed else []),
        *([("Plan", noted(f"Plan {audit.plan}", named))] if audit else []),
        *([("Threshold", f"{threshold:g}")] if threshold is not None else []),
        *([("Components", "\n".join(f"{name}: {each}" for name, each in components.items()))] if components else []),
        ("Fingerprint", code(fingerprint) if fingerprint else absent("Unknown: vigil had not seen its contents")),
    )
    declared = audit.assessment.declaration if audit else None
    if barred := objection(declared):
        yield barred
    if plan.role == "deployer" or (declared and declared.standing == "original"):
        return
    if listed:
        yield ToWrite(what="the analysis that it was made as the protocol says. vigil cannot see how it was made.")
    else:
        yield ToWrite(what="whether this is a change to a marketed device that takes a new submission, and why.")


def _tested(change: Change, audit: Decision, blocks: Blocks) -> Blocks:
    counted_then = any(each.audit == audit for each in change.starts)
    when = "which counted when it went into use" if counted_then else "which did not count when it went into use"
    yield Heading(text=f"Audit {audit.audit} of {day(audit.at)}, {when}")
    yield from blocks


def _related(change: Change) -> list[Decision]:
    """Every audit of this version, and the failures of the same model under other numbers."""
    ours = change.history.attempts.get(change.version, [])
    related = {each.audit for audit in change.audits for each in (*ours, *failed_before(change.history, audit))}
    prints = {each.fingerprint for each in change.starts}
    return [
        each
        for each in change.history.decisions
        if each.audit in related or each in ours or (each.fingerprint in prints and each.verdict == "fail")
    ]


def _attempts(change: Change) -> Blocks:
    history, related = change.history, _related(change)
    others = [each for each in related if each not in change.audits]
    if not others:
        yield "This version has no other audit, and the same model has failed under no other number."
    rows = [_attempt(change, each) for each in others]
    yield from latest({"Version": 10, "Audit": 24, "Result": 50, "Verdict": 16}, rows, rest=_ALL)
    causes = [
        (noted(signed.name, moment(signed.at), "signed"), signed.audit, signed.statement or "")
        for each in related
        for signed in history.signatures.get(each.audit, ())
        if signed.subject == "root cause"
    ]
    causes += [
        (noted(cause.by, moment(cause.at), "by name alone"), cause.audit, cause.statement)
        for each in related
        if (cause := history.root_causes.get(each.audit))
    ]
    yield from latest({"Recorded by": 28, "Audit": 22, "Root cause": 50}, causes, rest=_ALL)
    if not causes and any(each.verdict == "fail" for each in related):
        yield ToWrite(what="the root cause of the failure. None is recorded in vigil.")
    if set_aside := _not_implemented(change):
        yield Heading(text="Versions that did not pass, between the last go-live and this one")
        rows = [_attempt(change, each) for each in set_aside]
        yield from latest({"Version": 10, "Audit": 24, "Result": 50, "Verdict": 16}, rows, rest=_ALL)


def _not_implemented(change: Change) -> list[Decision]:
    """A change that failed is most often tried again under the next number, with other bytes."""
    history, until, related = change.history, change.starts[0].position, _related(change)
    since = max((e.start for e in history.deployments if e.start < until), default=0)
    used = {each.version for each in history.deployments if each.start <= until}
    return [
        each
        for each in history.decisions
        if since < history.entries[each.audit].position < until
        and each.verdict != "pass"
        and each.version.version not in used
        and each not in related
    ]


def _attempt(change: Change, audit: Decision) -> tuple[Cell, ...]:
    history = change.history
    late = history.entries[audit.audit].position > change.starts[0].position
    return (
        strong(audit.version.version),
        noted(day(audit.at), audit.audit, f"plan {audit.plan}{', after go-live' if late else ''}"),
        noted(
            wording.verdict_reason(audit.assessment, metrics_of(history.plan_of(audit))),
            audit.reason and f"Reason for the audit: {audit.reason}",
        ),
        outcome(audit.verdict, f"after {audit.review.after}" if audit.review else None),
    )


def _approval(change: Change) -> Blocks:
    history = change.history
    signed = [each for audit in _related(change) for each in history.signatures.get(audit.audit, ())]
    needs = "a pass and an officer's signed approval" if change.plan.release.signature else "a pass, and no signature"
    if not change.plan.monitors_only:
        yield f"To clear a version, the plan asks for {needs}.{'' if signed else ' None of its dossiers is signed.'}"
    yield from cells.signatures(sorted(signed, key=lambda each: each.at), rest=_ALL)
    yield ToWrite(what="the reference to this change's review and approval in the quality system.")


def _use(change: Change) -> Blocks:
    def then(move: Use | AliasSeen) -> Cell:
        start = next((each for each in change.starts if each.event == move), None)
        if start is None:
            return ""
        if start.unaudited_by_plan:
            return absent("Not audited")
        return Text(text="Not cleared", note=sentence(start.obstacle), style="fail") if start.obstacle else "Cleared"

    yield Heading(text="Use")
    rows = [(moment(each.at), each.describe(), then(each)) for each in change.moves]
    yield from latest({"When": 26, "What": 46, "At that time": 28}, rows, rest=_ALL)
    if looks := change.history.looks(change.version):
        last = looks[-1]
        yield (
            f"Monitoring audits of its production data: {cells.tally(each.verdict for each in looks)}. "
            f"The latest is audit {last.audit}, whose verdict is {last.verdict}."
        )
    else:
        yield "No production data of this version have been audited."


def _labelling(change: Change, first_of_all: list[str]) -> Blocks:
    plan, audit = change.plan, change.audit
    yield " ".join(first_of_all)
    yield facts(
        ("Version", f"{change.version}, recorded as in use on {day(change.starts[0].event.at)}"),
        ("The change", audit.version.change if audit else None),
        ("Inputs", plan.device.inputs),
        ("Output", plan.device.output),
        ("Training data, as planned", plan.device.training_data),
        *data_facts(plan).rows,
    )
    if audit:
        yield from results.performance(change.history, audit)
    planned = {"roll-out": plan.update.rollout, "notice to users": plan.update.user_notice}
    yield facts(*((f"Planned {name}", text) for name, text in planned.items() if text))
    yield ToWrite(
        what="the data that this version was trained on, how it was rolled out, how users were told, and any new UDI."
    )


def _submission(change: Change, first_of_all: list[str]) -> Blocks:
    history, audit = change.history, change.audit
    said = [f"Version {change.version} of {history.model} was recorded as in use on {day(change.starts[0].event.at)}."]
    if audit:
        deciding = [each for each in audit.assessment.rulings if each.criterion.decides]
        after = f" after {audit.review.after} (as measured: {audit.review.measured})" if audit.review else ""
        compared = [f"the {role} version ({version})" for role, version in results.compared(audit).items()]
        said += [
            f"Its makers describe the change as: “{audit.version.change}”" if audit.version.change else "",
            f"It {audit.assessment.declaration.words}." if audit.assessment.declaration else "",
            f"Under plan {audit.plan}, audit {audit.audit} of {day(audit.at)} gave the verdict {audit.verdict}{after}.",
            f"Its deciding criteria came out as: {cells.tally(each.outcome.replace('_', ' ') for each in deciding)}.",
            f"It was compared with {' and '.join(compared) or 'no other version'}.",
            *earlier_failures(history, audit),
        ]
    yield " ".join(filter(None, [said[0], *first_of_all, *said[1:]]))
    yield ToWrite(what="the submission that authorised the plan, and the effect of this and earlier changes together.")
