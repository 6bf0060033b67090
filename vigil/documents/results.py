"""One audit's results, as a document gives them. Every figure is one that its dossier has published."""

from collections.abc import Iterator, Sequence

from compliance.gate import wording
from compliance.gate.results import CriterionResult
from compliance.plan import Role
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.reports.documents import cells
from compliance.reports.documents.cells import absent, noted, outcome, sentence
from compliance.reports.documents.content import Block, Bullets, Cell, Heading, code, facts, moment, note, table
from compliance.reports.dossier import Dossier
from evidence.records.metrics import Estimate
from flows.installation import Installation
from flows.plan_metrics import metrics_of
from vigil.queries.audits import baseline_audit

_ROLES: tuple[Role, ...] = ("original", "previous")

Blocks = Iterator[Block | str]


def dossier_of(installation: Installation, history: History, audit: Decision) -> Dossier | None:
    from compliance.verify import read_dossier

    seal = history.seals.get(audit.audit)
    return read_dossier(installation.vault.read(seal.dossier))[0] if seal else None


def caveats(dossiers: Sequence[Dossier | None]) -> Iterator[str]:
    for each in dossiers:
        if each is None:
            yield "The audit's dossier has not been filed, so its caveats are not here."
        elif each.caveats:
            yield f"The dossier of audit {each.audit} has caveats, which are under “Results”."


def compared(audit: Decision) -> dict[Role, str]:
    """The versions from which a difference was worked out."""
    return {
        role: each.baseline
        for role in _ROLES
        for each in audit.assessment.rulings
        if each.criterion.no_worse_than == role and each.baseline and each.comparisons
    }


def of(history: History, audit: Decision, dossier: Dossier | None) -> Blocks:
    metrics, seal = metrics_of(history.plan_of(audit)), history.seals.get(audit.audit)
    review = audit.review
    after = f"after {review.after}; as measured in audit {review.of}: {review.measured}" if review else None
    yield facts(
        ("Verdict", outcome(audit.verdict, after)),
        ("Why", wording.verdict_reason(audit.assessment, metrics)),
        ("Dossier", code(seal.dossier.sha256) if seal else absent("Not filed")),
        ("Evidence", code(audit.evidence)),
    )
    rows = (
        (
            noted(metrics[each.criterion.metric].title, each.criterion.id and f"id: {each.criterion.id}"),
            noted(sentence(wording.requirement(each)), *cells.terms(each.criterion)),
            noted(
                wording.finding(each),
                (each.not_assessed and f"Not assessed: {wording.group_names(each.not_assessed)}") or None,
            ),
            outcome(each.outcome),
        )
        for each in audit.assessment.rulings
    )
    yield table({"Metric": 26, "Criterion": 28, "Result": 32, "Outcome": 14}, rows)
    yield Heading(text="Against the original and the previous version", minor=True)
    yield from _baselines(history, audit, dossier)
    if dossier and dossier.review and dossier.review.overrulings:
        yield Heading(text="Overrulings", minor=True)
        overruled = [
            (noted(each.name, moment(each.at)), noted(f"{each.part}: {each.effect}", each.id), each.reason)
            for each in dossier.review.overrulings
        ]
        yield from cells.latest({"Signed by": 28, "Outcome": 32, "Reason": 40}, overruled, rest="the dossier")
    if dossier and dossier.caveats:
        yield Heading(text="The dossier's caveats, as they stood when it was sealed", minor=True)
        yield Bullets(items=dossier.caveats)


def _baselines(history: History, audit: Decision, dossier: Dossier | None) -> Blocks:
    rulings, found = audit.assessment.rulings, compared(audit)
    yield facts(*((f"{role.capitalize()} version", _baseline(rulings, role, found)) for role in _ROLES))
    theirs = {role: each for role in found if (each := baseline_audit(history, audit, role))}
    if not theirs:
        return
    metrics = metrics_of(history.plan_of(audit))
    across = {each.metric: each for each in dossier.across_sets} if dossier else {}
    sides = {f"Version {found[role]}": each for role, each in theirs.items()} | {"This version": audit}

    def figure(side: Decision, name: str) -> Cell:
        """Figures from two test sets, side by side, would pass a change of data off as one of the model."""
        if side.plan == audit.plan or name not in across:
            return _estimate(side.assessment.metrics.get(name))
        rerun = [each.figures[-1] for each in across[name].versions[:-1] if each.version == side.version.version]
        return _estimate(rerun[-1]) if rerun else absent("Not measured on these cases")

    rows = ((metrics[name].title, *(figure(each, name) for each in sides.values())) for name in _limited(audit))
    yield table({"Metric": 34} | dict.fromkeys(sides, 22), rows)
    earlier = {found[role]: each.plan for role, each in theirs.items() if each.plan != audit.plan}
    own = [metrics[name].title for name in _limited(audit) if name not in across]
    which = f" for {wording.listing(own, 12)}" if across else ""
    cautions = (
        f" The figures of version {version}{which} are from its own audit under plan {plan}, whose tests may differ."
        for version, plan in earlier.items()
        if own
    )
    yield note(f"The criteria compare the versions case by case, on this audit's test set.{''.join(cautions)}")


def _baseline(rulings: Sequence[CriterionResult], role: Role, found: dict[Role, str]) -> Cell:
    if not (ours := [each for each in rulings if each.criterion.no_worse_than == role]):
        return absent("Not compared: the plan has no criterion against it")
    if role not in found:
        return absent(f"Not compared: {ours[0].reason or ours[0].outcome.replace('_', ' ')}")
    return f"Version {found[role]}. Criteria against it: {cells.tally(map(wording.outcome, ours))}"


def performance(history: History, audit: Decision) -> Blocks:
    """The figures that the plan's criteria rest on."""
    plan, assessment = history.plan_of(audit), audit.assessment
    metrics = metrics_of(plan)

    def row(name: str) -> tuple[Cell, ...]:
        metric, found = metrics[name], assessment.metrics.get(name)
        doubts = (
            "Its audit is invalid." if metric.audit in assessment.invalid else None,
            wording.reliance(judged=plan.agents.judge is not None) if name in assessment.unqualified else None,
        )
        return noted(metric.title, *doubts), _estimate(found), noted(metric.meaning, wording.direction(metric))

    columns = {"Performance": 28, f"Result, {plan.confidence * 100:g}% interval": 22, "Meaning": 50}
    yield table(columns, map(row, _limited(audit)))
    yield note(f"From audit {audit.audit}, whose dossier gives the numbers of cases and any subgroups.")


def _limited(audit: Decision) -> list[str]:
    return list(dict.fromkeys(each.criterion.metric for each in audit.assessment.rulings))


def _estimate(found: Estimate | None) -> Cell:
    if found is None:
        return absent("Not measured")
    if found.value is None:
        return absent(sentence(wording.figure(found)))
    return noted(wording.number(found.value), wording.interval(found) or "no interval")
