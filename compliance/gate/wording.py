"""Criterion results in words, the same in the terminal, an alert and the dossier."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from compliance.gate.judging.labels import METHOD as PREDICTION_POWERED
from compliance.gate.results import (
    POOLED,
    TOO_FEW,
    UNLABELLED,
    UNQUALIFIED,
    WITHHELD,
    Assessment,
    Check,
    Comparison,
    CriterionResult,
    Group,
)
from compliance.plan import Plan
from compliance.plan.modifications import objection
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import BOTH_TABLES
from evidence.records.rare_labels import SMALLEST_COUNT, is_unnamed

_OF_BOTH_CLASSES = {
    "auroc",
    "balanced",
    "net_benefit",
    "calibration.slope",
    "calibration.intercept",
    "field.auroc",
    "field.ece",
}
_OF_PATIENTS = {"cases", "predictions", "rows", BOTH_TABLES}
NOT_SHOWN = (WITHHELD, POOLED, TOO_FEW)
WHEN_POOLED = "when pooled with small groups, though each is judged alone"


def number(value: float, *, signed: bool = False) -> str:
    digits = 0 if abs(value) >= 1000 else 2 if abs(value) > 1 else 3
    return f"{round(value, digits) + 0.0:{'+' if signed else ''}.{digits}f}".replace("-", "−")


def about(count: int) -> str:
    """A count that has been rounded to tens, or stands for a few."""
    return f"about {count:,}" if count >= SMALLEST_COUNT else "a few" if count else "no"


def about_rows(count: int) -> str:
    """The same for rows, where a few patients can have hundreds."""
    return "a few patients’" if 0 < count < SMALLEST_COUNT else about(count)


def reach(estimate: Estimate) -> str:
    """A worst or best case that was rounded at random. Its value may be a step off, but its interval holds it."""
    return interval(estimate) or figure(estimate)


def limit_text(value: float) -> str:
    """A limit exactly as the plan gives it, with two decimals at least for a fraction."""
    return (f"{value:.2f}" if abs(value) <= 1 and round(value, 2) == value else f"{value:g}").replace("-", "−")


def direction(metric: Metric) -> str:
    return f"{metric.better.capitalize()} is better." if metric.target is None else f"{metric.target:g} is ideal."


def interval(estimate: Estimate, *, signed: bool = False) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{number(estimate.low, signed=signed)} to {number(estimate.high, signed=signed)}"


def figure(estimate: Estimate, *, signed: bool = False) -> str:
    if estimate.value is None:
        return estimate.reason if estimate.reason in NOT_SHOWN else f"not estimable ({estimate.reason})"
    span = interval(estimate, signed=signed)
    return number(estimate.value, signed=signed) + (f" ({span})" if span else "")


def method(estimate: Estimate) -> str:
    """How its interval was found. Beside a model's scores, the bare word would mislead."""
    return re.sub(r"^score\b", "score interval", estimate.method or "")


def absence(estimate: Estimate) -> tuple[str, str]:
    """Why a table's cell has no figure: a word, and the cause."""
    known: dict[str | None, tuple[str, str]] = {
        WITHHELD: ("Withheld", f"under {SMALLEST_COUNT} cases"),
        POOLED: ("Pooled", ""),
        TOO_FEW: ("Withheld", "too few patients"),
    }
    return known.get(estimate.reason, ("Not estimable", estimate.reason or ""))


def requirement(ruling: CriterionResult) -> str:
    criterion = ruling.criterion
    if criterion.margin is None:
        text = f"at {'most' if criterion.at_least is None else 'least'} {limit_text(ruling.limit)}"
    else:
        which = f"{criterion.no_worse_than} version"
        which = f"{which} {ruling.baseline}" if ruling.baseline else f"the {which}"
        text = f"at most {limit_text(criterion.margin)} worse than {which}"
    text += f", by people's labels on {criterion.labels:,} items" if criterion.labels else ""
    return text + (f", in each {criterion.each} group" if criterion.each else "")


def not_assessed(ruling: CriterionResult, metric: Metric, min_group: int) -> str:
    groups = group_names(ruling.not_assessed)
    if metric.across is None:
        lead = f"{metric.title} by {ruling.criterion.each} was not assessed in groups"
        return f"{lead} with under {min_group} {denominator(metric)}: {groups}."
    cases = {None: "patients of a class", True: "positive patients", False: "negative patients"}[metric.truth]
    smallest = metric.parameters["smallest"]
    return f"Left out of the {in_sentence(metric.title)}, having under {smallest:g} {cases}: {groups}."


def not_checked(checks: Iterable[Check]) -> list[str]:
    """A sentence for each reason that some quality checks could not be made."""
    claims: dict[str, list[str]] = {}
    for check in checks:
        if check.status == "not checked":
            claims.setdefault(check.detail, []).append(f"“{check.name}”")
    return [f"Not checked, as {why}: {'; '.join(each)}." for why, each in claims.items()]


def denominator(metric: Metric) -> str:
    """What a group's size is counted in, for this metric."""
    if metric.kind in _OF_BOTH_CLASSES:
        return "patients in the rarer class"
    by_name = {
        "field.sensitivity": "positives",
        "field.specificity": "negatives",
        "field.ppv": "flagged patients",
        "field.stay_sensitivity": "patients with the event",
        "field.lead_time": "patients whose event was caught",
        "field.false_alerts": "patients",
        "field.number_needed_to_evaluate": "patients with an alert",
    }
    return by_name.get(metric.name) or ("patients" if metric.unit in _OF_PATIENTS else metric.unit)


def group_names(labels: Sequence[str], most: int = 12) -> str:
    """The labels in a sentence. Of the groups that are too small to name, it says how many there are."""
    named = [label for label in labels if not is_unnamed(label)]
    if not (count := len(labels) - len(named)):
        return listing(named, most)
    shown = [*named[: most - 1], f"{len(named) - most + 1} more"] if len(named) > most else named
    unnamed = f"{count} unnamed group{'s' if count > 1 else ''} of fewer than {SMALLEST_COUNT} patients"
    return listing([*shown, unnamed], most + 1)


def pooling(groups: Sequence[Group]) -> str:
    """The note under one column's table of groups."""
    unnamed = [group.label for group in groups if is_unnamed(group.label)]
    notes = [f"Not listed: {group_names(unnamed)}, who count in the pooled and overall figures."] if unnamed else []
    if any(group.pooled for group in groups):
        notes.append(
            f"A group with fewer than {SMALLEST_COUNT} of a figure's cases is pooled with enough others that "
            "subtraction cannot give its counts away. The last row has the groups marked “Pooled” together."
        )
    return " ".join(notes)


def listed(groups: Sequence[Group]) -> list[Group]:
    """The groups that have a row in the table."""
    return [group for group in groups if not is_unnamed(group.label)]


def group_size(group: Group, plan: Plan, measurement: Measurement) -> str:
    """A group's size, in what it really counts."""
    if not group.size:
        return ""
    monitored = plan.monitoring if measurement.audit == "field" else None
    section, stays = monitored or plan.data, any(each.unit == "stays" for each in measurement.metrics)
    unit = "patient" if section and section.patient else "stay" if stays else "case"
    roughly = "at least " if group.rounded else "about " if monitored else ""
    return f"{roughly}{group.size:,} {unit}{'s' * (group.size > 1)}"


def outcome(ruling: CriterionResult) -> str:
    advisory = not ruling.criterion.decides and ruling.outcome not in {"pass", "not_applicable"}
    force = " (warning only)" if advisory else " (stop rule)" if ruling.criterion.stops else ""
    return ruling.outcome.replace("_", " ") + force


def is_unqualified(ruling: CriterionResult) -> bool:
    """Whether it rests on a judge alone, and may not."""
    return ruling.reason in {UNQUALIFIED, UNLABELLED}


def lacks_its_labels(ruling: CriterionResult, estimate: Estimate) -> bool:
    """Whether a criterion asks for labels, and this figure is the judge's alone."""
    return bool(ruling.criterion.labels) and estimate.method != PREDICTION_POWERED


def group_notes(ruling: CriterionResult, metric: Metric, min_group: int) -> str:
    """The note under a criterion's table of groups."""
    notes = [not_assessed(ruling, metric, min_group)] if ruling.not_assessed else []
    if ruling.outcome == "fail":
        small = f"A group with under {min_group} {denominator(metric)}"
        notes.append(f"{small} is listed only if it fails at 99.9%, and has that interval.")
    if any(each.pooled for each in ruling.comparisons):
        notes.append(
            "A figure “with small groups” is that of a pool, since the group's own would give a small one's counts "
            "away. The outcome is the group's own."
        )
    return " ".join(notes)


def finding(ruling: CriterionResult) -> str:
    """What was measured, and how far from the limit."""
    if not ruling.comparisons:
        return ruling.reason or ""
    worst = ruling.comparisons[0]
    text = figure(worst.estimate, signed=ruling.criterion.margin is not None)
    if worst.group is not None:
        text = f"{worst.group}: {text}"
    if worst.pooled:
        text += f" {WHEN_POOLED}"
    if ruling.reason:
        return f"{text}, but {ruling.reason}"
    if worst.estimate.value is None or worst.outcome == "pass" or worst.pooled:
        return text
    if worst.outcome == "fail":
        return f"{text}, {number(abs(worst.estimate.value - ruling.limit))} beyond the limit"
    return f"{text}, {_why_unsettled(worst, ruling)}"


def _why_unsettled(comparison: Comparison, ruling: CriterionResult) -> str:
    low, high = comparison.estimate.low, comparison.estimate.high
    if low is not None and high is not None and low <= ruling.limit <= high:
        return "which may lie on either side of the limit"
    unknown = "undecided or missing replies" if ruling.criterion.metric.startswith("privacy.") else "missing outcomes"
    return f"but the {unknown} could change that"


def verdict_reason(assessment: Assessment, metrics: Mapping[str, Metric]) -> str:
    """Why the verdict is what it is, for someone with two minutes."""
    deciding = [ruling for ruling in assessment.rulings if ruling.criterion.decides]
    telling = [ruling for ruling in deciding if ruling.outcome == assessment.verdict]
    share = f"{len(telling)} of the plan's {len(deciding)} deciding criteria"
    share = share if len(deciding) > 1 else "the plan's one deciding criterion"

    def names(rulings: Iterable[CriterionResult]) -> str:
        return listing(list(dict.fromkeys(in_sentence(metrics[each.criterion.metric].title) for each in rulings)))

    if assessment.verdict == "invalid":
        audit, why = next(iter(assessment.invalid.items()))
        others = f" Also invalid: {listing(list(assessment.invalid)[1:])}." if len(assessment.invalid) > 1 else ""
        return (
            "This is no pass: the results are not fit to decide on, and may hide faults of the model. "
            f"In the {audit} audit, {why}.{others}"
        )
    if stops := assessment.stops:
        example = _in_plain_words(stops[0], metrics[stops[0].criterion.metric])
        return (
            f"By the plan's stop rule on {names(stops)}, this version's use should stop. {example} It fails {share}."
            + _failing_groups(telling, metrics, told=stops[0])
        )
    if assessment.verdict == "fail":
        example = _in_plain_words(telling[0], metrics[telling[0].criterion.metric])
        example += _failing_groups(telling, metrics, told=telling[0])
        if "field.volume" in metrics:
            return f"In production, this version fails {share}, on {names(telling)}. {example}"
        return f"This version fails {share}, on {names(telling)}, and is not to be released under this plan. {example}"
    if barred := objection(assessment.declaration):
        measured = (
            f"The evidence also cannot settle {share}." if telling else "No deciding criterion stands against it."
        )
        return f"{barred} {measured}"
    if assessment.verdict == "inconclusive":
        example = _in_plain_words(telling[0], metrics[telling[0].criterion.metric])
        return f"This is no pass: the evidence cannot settle {share}, on {names(telling)}. {example}"
    text = "This version meets every deciding criterion" if telling else "No criterion decided anything"
    if len(telling) < len(deciding):
        text += " that applies, on the cases tested." if telling else "."
        text += " There is no earlier version to compare it with."
    else:
        where = "on these production data" if "field.volume" in metrics else "on the cases tested"
        text += f" of the plan, {where}." if telling else "."
    warned = [r for r in assessment.rulings if not r.criterion.decides and r.outcome in {"fail", "inconclusive"}]
    text += f" There is a warning on {names(warned)}, which does not decide." if warned else ""
    return " ".join([text + _failing_groups(warned, metrics), *unlimited_leaks(assessment)])


def _failing_groups(
    rulings: Iterable[CriterionResult], metrics: Mapping[str, Metric], told: CriterionResult | None = None
) -> str:
    """A further sentence with every subgroup that fails, unless the words on `told` have named the only one."""
    failing: dict[str, list[str]] = {}
    for ruling in (each for each in rulings if each.criterion.each and each.outcome == "fail"):
        for group in (each.group or "" for each in ruling.comparisons if each.outcome == "fail"):
            titles = failing.setdefault(f"{ruling.criterion.each} “{group[:40]}”", [])
            titles.append(in_sentence(metrics[ruling.criterion.metric].title))
    if not failing or (told and told.criterion.each and not told.reason and len(failing) == 1):
        return ""
    groups = [f"{group} ({listing(list(dict.fromkeys(titles)), 2)})" for group, titles in failing.items()]
    return f" Failing subgroup{'s' * (len(groups) > 1)}: {listing(groups)}."


_LEAKS = (
    (("privacy.certain_leak_rate", "privacy.identifier_leak_rate"), ("privacy.leak_rate",)),
    (("actions.certain_leak_rate", "actions.certain_unsafe_rate"), ("actions.disclosure_rate", "actions.unsafe_rate")),
    (("field.certain_leak_rate",), ("field.leak_rate",)),
)
"""Metrics that count only exact matches, and those that also count what a judge finds."""


def unlimited_leaks(assessment: Assessment) -> Iterator[str]:
    """What a pass on exact matches leaves open, where no deciding criterion limits the same audit's other leaks."""
    limited = {each.criterion.metric for each in assessment.rulings if each.criterion.decides}
    passed = {each.criterion.metric for each in assessment.rulings if each.outcome == "pass"}
    unlimited = [whole[0] for matched, whole in _LEAKS if passed.intersection(matched) and limited.isdisjoint(whole)]
    if unlimited:
        yield (
            "A pass on exact matches does not show that nothing leaked: the plan sets no limit on other "
            "disclosures, such as a diagnosis told in other words."
        )
    for name in unlimited:
        if name in assessment.metrics and (found := assessment.metrics[name].value):
            yield f"Leaks were found, at a rate of {number(found)}."


def reliance(*, judged: bool) -> str:
    """The note on a metric that needs a qualified judge, and has none."""
    if judged:
        return "It rests on an unqualified judge."
    return "No judge read the replies, so it counts only exact matches. The true share may be far higher."


def _in_plain_words(ruling: CriterionResult, metric: Metric) -> str:
    if ruling.reason or ruling.comparisons[0].estimate.value is None:
        return f"{metric.title}: {ruling.reason or ruling.comparisons[0].estimate.reason}."
    worst, value = ruling.comparisons[0], ruling.comparisons[0].estimate.value
    assert value is not None
    group = f" in the group “{worst.group}”" if worst.group else ""
    found = number(value) if ruling.criterion.margin is None else f"a change of {number(value, signed=True)}"
    note = "" if worst.outcome == "fail" else f", {_why_unsettled(worst, ruling)}"
    note = f" {WHEN_POOLED}" if worst.pooled else note
    return (
        f"The result for {in_sentence(metric.title)}{group} is {found}{note}; the plan asks for {requirement(ruling)}."
    )


def setting(value: object) -> str:
    if isinstance(value, Mapping):
        return f"({', '.join(f'{key}: {setting(each)}' for key, each in value.items() if each is not None)})"
    return ", ".join(map(setting, value)) if isinstance(value, list) else str(value)


def in_sentence(title: str) -> str:
    """Lower-case a title's first letter, unless it is a name."""
    first, _, rest = title.partition(" ")
    is_name = not first[1:].islower() or first == "Brier" or rest[:1].isupper()
    return title if is_name else title[0].lower() + title[1:]


def with_titles(text: str, titles: Mapping[str, str]) -> str:
    """The message with each metric called by its title. A spelling that is suggested for a plan's file stays."""
    names = "|".join(map(re.escape, sorted((name for name in titles if name in text), key=len, reverse=True)))
    named = rf"(?<!mean )(?<![\w.`])(`?)({names})\1(?!\.?\w)"
    return re.sub(named, lambda found: f"“{titles[found[2]]}”", text) if names else text


def days(number: int) -> str:
    return "1 day" if number == 1 else f"{number} days"


def listing(names: Sequence[str], most: int = 4) -> str:
    names = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
