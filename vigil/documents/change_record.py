"""The record of a version that went into use: what changed, how it was tested, who approved it, and what followed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from compliance.gate import wording
from compliance.plan import Plan
from compliance.plan.modifications import Modification, objection
from compliance.records.events import AliasSeen, Decision, Use
from compliance.records.go_live import GoLive, go_lives
from compliance.records.history import History
from compliance.records.signatures import failed_before
from compliance.records.version_standing import Standing, standing_of
from compliance.reports.documents import cells
from compliance.reports.documents.cells import absent, counted, cut, latest, noted, outcome, sentence, strong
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
from evidence.stores import ledger
from flows.installation import Installation
from vigil.accounts.events import AccountChange
from vigil.documents import results
from vigil.plans.metrics import metrics_of

KIND, TITLE = "change-record", "Record of an implemented change"

_ALL = "the ledger"

Blocks = Iterator[Block | str]


@dataclass(frozen=True)
class Change:
    """One version, as the ledger knows it."""

    history: History
    version: str
    starts: Sequence[GoLive]
    standing: Standing
    """Now."""

    @cached_property
    def audits(self) -> list[Decision]:
        """What counted at each go-live or, where nothing did, the last audit of those bytes since."""
        found = [start.audit or self._audited_since(start) for start in self.starts]
        return list({each.audit: each for each in found if each}.values())

    def _audited_since(self, start: GoLive) -> Decision | None:
        attempts = reversed(self.history.attempts.get(self.version, ()))
        return next((each for each in attempts if each.fingerprint == start.fingerprint), None)

    @property
    def audit(self) -> Decision | None:
        """That of the bytes which went into use last."""
        return self.starts[-1].audit or self._audited_since(self.starts[-1])

    @property
    def plan(self) -> Plan:
        if self.audit:
            return self.history.plan_of(self.audit)
        return self.history.approval(sum(at < self.starts[-1].position for at in self.history.approval_positions)).plan

    @property
    def modification(self) -> Modification | None:
        declared = self.audit.assessment.declaration if self.audit else None
        name = declared.modification if declared and declared.standing == "listed" else None
        return next((each for each in self.plan.modifications if each.id == name), None)

    @property
    def uncleared(self) -> list[GoLive]:
        return [each for each in self.starts if each.obstacle and not each.unaudited_by_plan]

    @property
    def moves(self) -> list[Use | AliasSeen]:
        """Its releases and withdrawals, and the alias's moves to it and away."""
        aliased = self.history.aliased
        before = [None, *(each.version for each in aliased)]
        moved = [each for each, was in zip(aliased, before, strict=False) if self.version in {each.version, was}]
        used = [each for each in self.history.uses if each.version == self.version]
        every: list[Use | AliasSeen] = [*used, *moved]
        return sorted(every, key=lambda each: each.at)

    @property
    def in_use(self) -> bool:
        return self.version in self.history.in_use_since()

    @property
    def withdrawn(self) -> bool:
        return any(isinstance(each, Use) and each.action == "withdraw" for each in self.moves)


def subjects(history: History) -> list[str]:
    return list(dict.fromkeys(each.version for each in reversed(history.deployments)))[::-1]


def draft(installation: Installation, history: History, version: str) -> Draft:
    with installation.database.reading() as connection:
        entries = list(ledger.entries(connection, model=history.model))
        accounts_from = min((e.position for e in ledger.entries(connection, kind=AccountChange.KIND)), default=None)
    history = History.of(history.model, entries)
    starts = list(go_lives(history, entries, version, accounts_from))
    now = standing_of(history, version, accounts=accounts_from is not None, baselines=False)
    change = Change(history, version, starts, now)
    dossiers = [results.dossier_of(installation, history, each) for each in change.audits]
    tested = [
        b for e, d in zip(change.audits, dossiers, strict=True) for b in _tested(change, e, results.of(history, e, d))
    ]
    troubles, plan = list(_troubles_since(change)), change.plan
    makers = [
        section("Summary for labelling", *_labelling(change)),
        section("Summary for the next submission", *_submission(change)),
    ]
    content = Content(
        kind=KIND,
        title=TITLE,
        model=history.model,
        subject=f"Version {version}",
        author=cells.author_of(plan),
        headline=_headline(change),
        tone="alarm" if change.uncleared or troubles else "neutral" if change.in_use and change.audit else "warning",
        lead=" ".join([*_lead(change), *troubles]),
        facts=facts(
            ("What changed", cut(said, 300) if (said := change.audit and change.audit.version.change) else None),
            ("Against the plan's list", _listing(change)),
            ("Verdict at go-live", outcome(first.verdict) if (first := starts[0].audit) else absent("None")),
            ("Went into use", _went(starts[0])),
            ("Now", _now(change)),
        ).rows,
        caveats=tuple(dict.fromkeys([*_caveats(change), *results.caveats(dossiers)])),
        sections=(
            section("The change", *_the_change(change)),
            section("Results", *(tested or ["No audit of what went into use has been made, so there are no results."])),
            section("Other attempts, and root causes", *_attempts(change)),
            section("Approval and use", *_approval(change), *_use(change)),
            *(makers if plan.role == "manufacturer" else ()),
        ),
    )
    return Draft(content)


def _headline(change: Change) -> str:
    if change.uncleared:
        began = f"Went {'into' if change.uncleared[0] is change.starts[0] else 'back into'} use without being cleared"
    elif any(each.unaudited_by_plan for each in change.starts):
        began = "Went into use without an audit"
    else:
        began = "Cleared before it went into use"
    if change.in_use:
        return f"{began}; once withdrawn, and in use now" if change.withdrawn else began
    return f"{began}; since withdrawn" if change.withdrawn else f"{began}; no longer in use"


def _lead(change: Change) -> Iterator[str]:
    for start in change.uncleared[:3]:
        yield f"When it went into use on {day(start.event.at)}, {start.obstacle}."
    if any(each.unaudited_by_plan for each in change.starts):
        yield "Its plan was for monitoring alone, and asked for none."
    elif not change.uncleared and (audit := change.starts[0].audit):
        after = f", after {audit.review.after}" if audit.review else ""
        yield f"It met the deciding criteria of plan {audit.plan} in audit {audit.audit}{after}."


def _troubles_since(change: Change) -> Iterator[str]:
    reason = change.standing.reason
    if reason and change.standing.audit and reason != change.starts[-1].obstacle:
        yield f"It is not cleared now: {reason}."
    looks = change.history.looks(change.version)
    if failed := sum(each.verdict == "fail" for each in looks):
        stopped = ", and a stop rule was met" if any(each.assessment.stops for each in looks) else ""
        yield f"In use, {failed:,} of {counted(len(looks), 'monitoring audits')} failed{stopped}."


def _caveats(change: Change) -> Iterator[str]:
    first = change.starts[0].event
    if any(isinstance(each.event, AliasSeen) for each in change.starts):
        yield "The day of a move of the registry's alias is that on which vigil saw it. Use may have begun earlier."
    looks = (each.look for each in change.history.looks(change.version) if each.look and each.look.predictions)
    if early := next((each.window for each in looks if each.window.until < first.at.date()), None):
        yield f"It made predictions from {early}, before its use was recorded."
    if len({each.fingerprint for each in change.starts}) > 1:
        yield "Different contents went into use under this number. The description and summaries are of the last."
    if change.audit and not change.starts[-1].audit:
        yield "The results are of an audit that did not count when it went into use."


def _listing(change: Change) -> str:
    if change.audit is None:
        return "Not checked, as it was not audited"
    if (declared := change.audit.assessment.declaration) is None:
        return "Not checked, as the plan lists no modifications"
    return f"This version {declared.words}"


def _went(start: GoLive) -> str:
    how = f"recorded by {start.event.by}" if isinstance(start.event, Use) else "as seen from the registry's alias"
    return f"{moment(start.event.at)}, {how}"


def _now(change: Change) -> str:
    if change.in_use:
        others = [each for each in change.history.in_use_since() if each != change.version]
        return "Recorded as in use" + (f", beside version {wording.listing(others)}" if others else "")
    last = change.moves[-1]
    if isinstance(last, AliasSeen):
        return f"Out of use since the alias was seen to have moved, on {day(last.at)}"
    return f"Withdrawn by {last.by} on {day(last.at)}" + (f". Reason: {cut(last.reason, 300)}" if last.reason else "")


def _the_change(change: Change) -> Blocks:
    audit, plan, listed, fingerprint = change.audit, change.plan, change.modification, change.starts[-1].fingerprint
    named = ", ".join(filter(None, (plan.title, plan.revision and f"revision {plan.revision}")))
    components = audit.version.components if audit else {}
    threshold = plan.threshold_of(audit.version) if audit else None
    yield facts(
        ("As its makers describe it", audit.version.change if audit else None),
        ("Against the plan's list", _listing(change)),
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
        yield Heading(text="Other versions that did not pass since the last go-live")
        rows = [_attempt(change, each) for each in set_aside if each not in related]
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


def _under_the_plan(change: Change) -> Iterator[str]:
    """What must come first in a summary that may be copied out alone."""
    declared = change.audit.assessment.declaration if change.audit else None
    if change.uncleared or not all(each.audit for each in change.starts):
        yield "This version went into use without being cleared under the plan."
    elif not change.modification and not (declared and declared.standing == "original"):
        yield "This version was not shown to be a modification that the plan lists."
    if not change.in_use:
        yield f"It is no longer in use. {sentence(_now(change))}"
    yield from _troubles_since(change)


def _labelling(change: Change) -> Blocks:
    plan, audit = change.plan, change.audit
    yield " ".join(_under_the_plan(change))
    yield facts(
        ("Version", f"{change.version}, in use from {day(change.starts[0].event.at)}"),
        ("The change", audit.version.change if audit else None),
        ("Inputs", plan.device.inputs),
        ("Output", plan.device.output),
        *data_facts(plan).rows,
    )
    if audit:
        yield from results.performance(change.history, audit)
    planned = {"roll-out": plan.update.rollout, "notice to users": plan.update.user_notice}
    yield facts(*((f"Planned {name}", text) for name, text in planned.items() if text))
    yield ToWrite(what="its training data, how it was rolled out, how users were told, and any new UDI.")


def _submission(change: Change) -> Blocks:
    history, audit = change.history, change.audit
    said = [f"Version {change.version} of {history.model} went into use on {day(change.starts[0].event.at)}."]
    if audit:
        deciding = [each for each in audit.assessment.rulings if each.criterion.decides]
        after = f" after {audit.review.after} (as measured: {audit.review.measured})" if audit.review else ""
        compared = [f"the {role} version ({version})" for role, version in results.compared(audit).items()]
        failures = sum(each.verdict == "fail" for each in failed_before(history, audit))
        said += [
            f"It {audit.assessment.declaration.words}." if audit.assessment.declaration else "",
            f"Under plan {audit.plan}, audit {audit.audit} of {day(audit.at)} gave the verdict {audit.verdict}{after}.",
            f"Its deciding criteria came out as: {cells.tally(each.outcome.replace('_', ' ') for each in deciding)}.",
            f"It was compared with {' and '.join(compared) or 'no other version'}.",
            f"It had failed {counted(failures, 'earlier audits')}." if failures else "",
        ]
    yield " ".join(filter(None, [said[0], *_under_the_plan(change), *said[1:]]))
    yield ToWrite(what="the submission that authorised the plan, and the effect of this and earlier changes together.")
