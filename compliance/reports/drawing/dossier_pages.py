"""What a dossier's pages show of its data, and in what order."""

from collections.abc import Mapping

from markupsafe import Markup

from compliance.fonts import printable
from compliance.gate import wording
from compliance.gate.results import CriterionResult
from compliance.reports import findings
from compliance.reports.cohort import by_subgroup, items_asked
from compliance.reports.dossier import Dossier
from compliance.reports.drawing import charts
from compliance.reports.drawing.pdf import templates
from compliance.statistics import wilson
from evidence.records.metrics import Metric

CRITERIA_ON_PAGE_ONE = 10
HISTORY_ROWS = 300

_URGENCY = ("fail", "invalid", "inconclusive", "pass", "not_applicable")


def to_html(dossier: Dossier, shown: int = CRITERIA_ON_PAGE_ONE, *, whole: bool = True) -> str:
    """With `shown` criteria on page one, and unless it is `whole` no other page."""
    metrics = {metric.name: metric for each in dossier.measurements.values() for metric in each.metrics}
    plan, assessment = dossier.plan, dossier.assessment
    urgent = sorted(assessment.rulings, key=_urgency)[:shown]
    performance, has_results = dossier.measurements.get("performance"), _has_results(dossier)
    return (
        templates()
        .get_template("dossier.html")
        .render(
            d=dossier,
            whole=whole,
            metrics=metrics,
            reason=wording.verdict_reason(assessment, metrics),
            headline=[ruling for ruling in assessment.rulings if any(ruling is each for each in urgent)],
            has_results=has_results,
            cohort=performance and by_subgroup(performance, assessment, patients=bool(plan.data and plan.data.patient)),
            items={} if plan.data else items_asked(dossier.measurements.values(), assessment),
            findings=findings,
            trends=_trends(dossier, metrics) if has_results else {},
            rate=lambda events, trials: wilson(events, trials, plan.confidence) if trials else None,
            history_rows=HISTORY_ROWS,
        )
    )


def _urgency(ruling: CriterionResult) -> tuple[bool, bool, int, bool]:
    met, criterion = ruling.outcome in {"pass", "not_applicable"}, ruling.criterion
    return met, not criterion.decides, _URGENCY.index(ruling.outcome), not criterion.stops


def _has_results(dossier: Dossier) -> bool:
    """An invalid audit has none, unless a criterion fails whatever it lacks."""
    assessment = dossier.assessment
    valid = (name for name in dossier.measurements if not (name in assessment.invalid or name in dossier.plan.advisory))
    return any(valid) or any(ruling.comparisons for ruling in assessment.rulings)


def _trends(dossier: Dossier, metrics: Mapping[str, Metric]) -> dict[str, Markup]:
    """Of each limited metric that at least two audits have measured."""
    drawn = {}
    for name in dict.fromkeys(each.metric for each in dossier.plan.criteria):
        audits = [past for past in dossier.history if name in past.metrics][-charts.TREND_LIMIT :]
        if sum(past.metrics[name].value is not None for past in audits) < 2:
            continue
        own = [each for each in dossier.plan.criteria if each.metric == name]
        floors = [each.at_least for each in own if each.at_least is not None]
        ceilings = [each.at_most for each in own if each.at_most is not None]
        limits = [strictest(side) for strictest, side in ((max, floors), (min, ceilings)) if side]
        points = [(printable(past.version), past.metrics[name], past.verdict == "pass") for past in audits]
        drawn[name] = charts.trend(points, limits, metrics[name])
    return drawn
