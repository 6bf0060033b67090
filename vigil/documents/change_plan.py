"""An approved plan, in the order of FDA's guidance on predetermined change control plans (sections V to VIII)."""

from collections.abc import Iterator, Mapping

from compliance.gate import wording
from compliance.plan import Criterion, Plan
from compliance.plan.modifications import Modification, is_stated, states_practice, traced
from compliance.records.change_control.record import Amendment, amendments
from compliance.records.change_control.reuse import exam_files
from compliance.records.events import Approval
from compliance.records.history import History
from compliance.reports.attached import Attached
from compliance.reports.documents import cells
from compliance.reports.documents.cells import ROWS, absent, counted, cut, noted, strong
from compliance.reports.documents.content import (
    UNWRITTEN,
    Block,
    Cell,
    Content,
    Draft,
    Heading,
    ToWrite,
    code,
    day,
    facts,
    moment,
    note,
    section,
    table,
)
from compliance.reports.documents.device import data_facts, device_facts
from evidence.records.metrics import Metric
from flows.installation import Installation
from flows.plan_metrics import every_metric, metrics_of

KIND, TITLE = "change-plan", "Predetermined change control plan"

Blocks = Iterator[Block | str]


def subjects(history: History) -> list[str]:
    return [str(each.number) for each in history.approvals if each.plan.role == "manufacturer"]


def draft(_: Installation, history: History, number: str) -> Draft:
    approval = history.approval(int(number))
    plan, approvals = approval.plan, history.approvals[: approval.number]
    metrics, amended = metrics_of(plan), amendments(approvals, history.decisions + history.field_decisions)
    successor = next(iter(history.approvals[approval.number :]), None)
    listed = counted(len(plan.modifications), "modifications") if plan.modifications else "no modification"
    standing = f"Plan {successor.number} took its place on {day(successor.at)}." if successor else "It is in force."
    content = Content(
        kind=KIND,
        title=TITLE,
        model=history.model,
        subject=f"Plan {approval.number}",
        headline=f"{'A superseded plan, which' if successor else 'The plan'} lists {listed}",
        tone="warning" if successor or not plan.modifications else "neutral",
        lead=f"{standing} Its approval in vigil is the company's own act, and is no regulator's authorisation.",
        facts=facts(
            ("Title", plan.title and cut(plan.title, 200)),
            ("Revision", plan.revision and cut(plan.revision, 60)),
            ("Manufacturer", plan.manufacturer and cut(plan.manufacturer, 120)),
            ("Approved", _approved(approval)),
            ("Hash of plan and files", code(approval.digest)),
        ).rows,
        caveats=tuple(_caveats(plan, amended)),
        sections=(
            section("The device", device_facts(plan)),
            section("Description of modifications", *_modifications(plan)),
            section(
                "Modification protocol",
                Heading(text="Data management"),
                *_data(approval),
                Heading(text="Re-training"),
                *_retraining(plan),
                Heading(text="Performance evaluation"),
                *_evaluation(plan, metrics),
                Heading(text="Update procedures"),
                *_update(plan),
            ),
            section("Traceability table", *_traceability(plan, metrics)),
            section("Impact assessment", *_impact(plan)),
            section(
                "Approval and amendments", *_approvals(approvals), *(b for e in amended for b in _amendment(e, plan))
            ),
        ),
    )
    return Draft(content, (Attached("plan.json", "The plan, exactly as it was approved", approval.text.encode()),))


def _approved(approval: Approval) -> str:
    how = "by electronic signature" if approval.signed else "by name alone, with no electronic signature"
    return f"By {approval.by} on {moment(approval.at)}, {how}"


def _caveats(plan: Plan, amended: tuple[Amendment, ...]) -> Iterator[str]:
    if not plan.modifications:
        yield "With no list of modifications, vigil does not check that a new version is a permitted change."
    if lacking := _unlimited_baselines(plan):
        yield f"No deciding criterion compares a version with the {lacking} version. The guidance recommends both."
    if loosened := [str(each.number) for each in amended if each.loosenings]:
        yield f"Amendments made passing easier, or may have (plan {', '.join(loosened)})."
    yield "The descriptions are the plan's authors' own. vigil checks none of them."


def _unlimited_baselines(plan: Plan) -> str:
    compared = {each.no_worse_than for each in plan.criteria if each.decides}
    return " or the ".join(role for role in ("original", "previous") if role not in compared)


def _modifications(plan: Plan) -> Blocks:
    if not plan.modifications:
        yield ToWrite(what="each change and its reason, whether it is automatic, where it applies, and how often.")
    for each in plan.modifications:
        yield Heading(text=f"Modification {each.id}", minor=True)
        yield facts(
            ("The change", each.description),
            ("Rationale", each.rationale),
            ("What it affects", each.kind and each.kind.capitalize()),
            ("Automatic or by hand", {None: None, True: "Automatically", False: "By hand"}[each.automatic]),
            ("Scope", each.scope),
            ("Frequency", each.frequency),
        )


def _own(plan: Plan, part: str) -> Iterator[tuple[str, Cell]]:
    """What single modifications add to a part of the protocol."""
    return ((f"For {each.id}", text) for each in plan.modifications if (text := getattr(each, part)))


def _data(approval: Approval) -> Blocks:
    plan = approval.plan
    uses = plan.data.max_uses if plan.data else None
    yield facts(
        *data_facts(plan).rows,
        ("Sequestration", plan.data.sequestration if plan.data else None),
        ("Uses of the test set", f"At most {uses:,}" if uses else "Counted, with no limit"),
        *_own(plan, "data"),
    )
    files = ((name, code(hashed)) for name, hashed in exam_files(plan, approval.files).items())
    yield table({"Test cases frozen at approval": 32, "Hash": 68}, files)
    yield ToWrite(what="how new data for training and tuning are collected, checked and stored.")


def _retraining(plan: Plan) -> Blocks:
    stated = plan.retraining
    yield facts(
        ("Objective", stated.objective),
        ("What may change", stated.may_change),
        ("Triggers", stated.triggers),
        *_own(plan, "retraining"),
    )


def _evaluation(plan: Plan, metrics: Mapping[str, Metric]) -> Blocks:
    if plan.monitors_only:
        yield "This plan is for monitoring alone, so no version is tested under it before release."
        yield ToWrite(what="the test data, metrics, statistics and acceptance criteria for each change.")
        return
    yield facts(
        ("Audits", ", ".join(plan.audits or ())),
        ("Statistics", f"Each criterion is judged on a {plan.confidence * 100:g}% confidence interval, unless marked."),
        ("Sample size", plan.sample_size_rationale),
        ("Original version", f"Version {plan.original}" if plan.original else "The first that passes"),
        ("Previous version", "The one in use or, if none is recorded, the latest earlier one that passed"),
        *([("Unqualified judge accepted", plan.judging.waiver)] if plan.judging.waiver else []),
    )
    rows = (
        (
            noted(metrics[each.metric].title, each.id and f"id: {each.id}", each.metric),
            noted(cells.sentence(cells.requirement(each)), *cells.terms(each)),
            each.rationale or UNWRITTEN,
        )
        for each in plan.criteria
    )
    yield table({"Metric": 34, "Acceptance criterion": 33, "Rationale": 33}, rows)
    if lacking := _unlimited_baselines(plan):
        yield ToWrite(what=f"how each change is compared with the {lacking} version, which no criterion decides on.")
    yield (
        "A version that fails a deciding criterion is recorded, with a sealed dossier, and is not cleared for release. "
        "Nor is one whose results are inconclusive or invalid. If the same model passes after it has failed, a root "
        "cause must be recorded first. vigil deploys nothing, so keeping such a version from use is the manufacturer's "
        "part."
    )


def _update(plan: Plan) -> Blocks:
    stated = plan.update
    yield facts(
        ("Release takes", "A pass, and an officer's signed approval" if plan.release.signature else "A pass"),
        ("Roll-out", stated.rollout),
        ("Notice to users", stated.user_notice),
        ("Labelling", stated.labelling),
        ("Rollback", stated.rollback),
        *_own(plan, "update"),
    )
    yield ToWrite(what="how testing differs from real use, and what holds for users who keep an earlier version.")
    yield Heading(text="Monitoring after release", minor=True)
    yield facts(*cells.surveillance(plan, {name: each.title for name, each in every_metric(plan).items()}))


def _traceability(plan: Plan, metrics: Mapping[str, Metric]) -> Blocks:
    if not plan.modifications:
        yield ToWrite(what="a row for each modification, naming the four parts of the protocol that support it.")
        return

    def practice(own: str | None, shared: bool, heading: str) -> Cell:
        where = f"§3, “{heading}”"
        return noted(cut(own, 200), where) if own else where if shared else UNWRITTEN

    def named(criterion: Criterion) -> str:
        return f"{criterion.id}: {wording.in_sentence(metrics[criterion.metric].title)}, {cells.requirement(criterion)}"

    def row(each: Modification) -> tuple[Cell, ...]:
        return (
            strong(each.id, cut(each.description, 120)),
            practice(each.data, states_practice(plan.data), "Data management"),
            practice(each.retraining, is_stated(plan.retraining), "Re-training"),
            "\n".join(map(named, traced(each, plan.criteria))) or UNWRITTEN,
            practice(each.update, is_stated(plan.update), "Update procedures"),
        )

    parts = {"Data management": 17, "Re-training": 17, "Performance evaluation": 30, "Update procedures": 17}
    yield table({"Modification": 19} | parts, map(row, plan.modifications))
    yield note("Every criterion applies to every version. Those not named here guard what was not meant to change.")


def _impact(plan: Plan) -> Blocks:
    stated = plan.impact
    yield facts(
        ("Benefits", stated.benefits),
        ("Risks, including bias", stated.risks),
        ("Mitigations", stated.mitigations),
        ("Interactions", stated.interactions),
        ("Cumulative effect", stated.cumulative),
    )
    yield ToWrite(what="each change set against the unmodified device, and why the protocol's testing suffices.")


def _approvals(approvals: list[Approval]) -> Blocks:
    def row(each: Approval) -> tuple[Cell, ...]:
        if (signed := each.signed) is None:
            return strong(str(each.number)), absent("Not recorded"), noted(each.by, moment(each.at), "Not signed")
        return (
            strong(str(each.number)),
            noted(signed.author, moment(signed.authored_at), "Signed as authored"),
            noted(f"{each.by} ({signed.username})", moment(each.at), "Signed as approved", signed.statement),
        )

    yield from cells.latest({"Plan": 10, "Author": 40, "Approved by": 50}, list(map(row, approvals)), rest="the ledger")
    if approvals[1:]:
        yield "A change to a plan that a regulator has authorised may itself need that regulator's agreement."


def _amendment(amendment: Amendment, plan: Plan) -> Blocks:
    yield Heading(text=f"Plan {amendment.number}, against plan {amendment.number - 1}", minor=True)
    reason = f"Reason given: {amendment.reason}" if amendment.reason else "No reason was given."
    yield cells.lines(reason, amendment.summary, None if amendment.differences else "Nothing differs.")
    shown = amendment.differences[: max(ROWS, len(amendment.loosenings))]  # the marked ones come first
    metrics = every_metric(plan)
    rows = (
        (
            strong(each.what, each.mark) if each.effect else each.what,
            *(absent("None") if text is None else cut(text, 300) for text in (each.before, each.after)),
        )
        for each in (row.for_readers(metrics) for row in shown)
    )
    yield table({"What": 32, "Before": 34, "After": 34}, rows)
    if more := len(amendment.differences) - len(shown):
        yield note(f"The plan's page in the portal has {more:,} more.")
