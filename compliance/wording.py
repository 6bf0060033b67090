"""Rulings in words, the same in the terminal, an alert and the dossier."""

from collections.abc import Iterable, Mapping, Sequence

from compliance.change_control.modifications import objection
from compliance.results import WITHHELD, Assessment, Comparison, Ruling
from evidence.metrics import Estimate, Metric

HIGH_SCORE = 65
"""The lowest that the publication does not advise against."""
POOR_AUROC = 0.70


def number(value: float, *, signed: bool = False) -> str:
    digits = 0 if abs(value) >= 1000 else 2 if abs(value) > 1 else 3
    return f"{round(value, digits) + 0.0:{'+' if signed else ''}.{digits}f}".replace("-", "−")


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
        return WITHHELD if estimate.reason == WITHHELD else f"not estimable ({estimate.reason})"
    span = interval(estimate, signed=signed)
    return number(estimate.value, signed=signed) + (f" ({span})" if span else "")


def requirement(ruling: Ruling) -> str:
    criterion = ruling.criterion
    if criterion.margin is None:
        text = f"at {'most' if criterion.at_least is None else 'least'} {limit_text(ruling.limit)}"
    else:
        which = f"{criterion.no_worse_than} version"
        which = f"{which} {ruling.baseline}" if ruling.baseline else f"the {which}"
        text = f"at most {limit_text(criterion.margin)} worse than {which}"
    return text + (f", in each {criterion.each} group" if criterion.each else "")


def not_assessed(ruling: Ruling, metric: Metric, min_group: int) -> str:
    groups = listing(ruling.not_assessed, most=12)
    if metric.across is None:
        return f"Not assessed, having under {min_group} members: {ruling.criterion.each} {groups}."
    cases = {None: "patients of a class", True: "positive patients", False: "negative patients"}[metric.truth]
    smallest = metric.parameters["smallest"]
    return f"Left out of the {in_sentence(metric.title)}, having under {smallest:g} {cases}: {groups}."


def hollow_scores(assessment: Assessment) -> list[str]:
    """A model that ignores its inputs resists every attack, so a high score may stand for nothing."""
    score = assessment.metrics.get("sps.score", Estimate()).value
    area = assessment.context.get("sps.score", {}).get("auroc", Estimate()).value
    if score is None or area is None or score < HIGH_SCORE or area >= POOR_AUROC:
        return []
    return [
        f"The Security Posture Score of {number(score)} is high, but the model barely discriminates: its AUROC is "
        f"{number(area)}, where guessing gives 0.5. Such a model has little to lose to the score's attacks."
    ]


def outcome(ruling: Ruling) -> str:
    advisory = not ruling.criterion.decides and ruling.outcome not in {"pass", "not_applicable"}
    return ruling.outcome.replace("_", " ") + (" (warning only)" if advisory else "")


def finding(ruling: Ruling) -> str:
    """What was measured, and how far from the limit."""
    if not ruling.comparisons:
        return ruling.reason or ""
    worst = ruling.comparisons[0]
    text = figure(worst.estimate, signed=ruling.criterion.margin is not None)
    if worst.group is not None:
        text = f"{worst.group}: {text}"
    if ruling.reason:
        return f"{text}, but {ruling.reason}"
    if worst.estimate.value is None or worst.outcome == "pass":
        return text
    if worst.outcome == "fail":
        return f"{text}, {number(abs(worst.estimate.value - ruling.limit))} beyond the limit"
    return f"{text}, {_doubt(worst, ruling.limit)}"


def _doubt(comparison: Comparison, limit: float) -> str:
    low, high = comparison.estimate.low, comparison.estimate.high
    spans = low is not None and high is not None and low <= limit <= high
    return "which may lie on either side of the limit" if spans else "but the missing outcomes could change that"


def verdict_reason(assessment: Assessment, metrics: Mapping[str, Metric]) -> str:
    """Why the verdict is what it is, for someone with two minutes."""
    deciding = [ruling for ruling in assessment.rulings if ruling.criterion.decides]
    telling = [ruling for ruling in deciding if ruling.outcome == assessment.verdict]
    share = f"{len(telling)} of the plan's {len(deciding)} deciding criteria"
    share = share if len(deciding) > 1 else "the plan's one deciding criterion"

    def names(rulings: Iterable[Ruling]) -> str:
        return listing(list(dict.fromkeys(in_sentence(metrics[each.criterion.metric].title) for each in rulings)))

    if assessment.verdict == "invalid":
        audit, why = next(iter(assessment.invalid.items()))
        others = f" Also invalid: {listing(list(assessment.invalid)[1:])}." if len(assessment.invalid) > 1 else ""
        return (
            "This is no pass: the results are not fit to decide on, and may hide faults of the model. "
            f"In the {audit} audit, {why}.{others}"
        )
    if assessment.verdict == "fail":
        example = _in_plain_words(telling[0], metrics[telling[0].criterion.metric])
        if "field.volume" in metrics:
            return f"In real use, this version fails {share}, on {names(telling)}. {example}"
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
        where = "in these days of real use" if "field.volume" in metrics else "on the cases tested"
        text += f" of the plan, {where}." if telling else "."
    warned = [r for r in assessment.rulings if not r.criterion.decides and r.outcome in {"fail", "inconclusive"}]
    return text + (f" There is a warning on {names(warned)}, which does not decide." if warned else "")


def _in_plain_words(ruling: Ruling, metric: Metric) -> str:
    if ruling.reason or ruling.comparisons[0].estimate.value is None:
        return f"{metric.title}: {ruling.reason or ruling.comparisons[0].estimate.reason}."
    worst, value = ruling.comparisons[0], ruling.comparisons[0].estimate.value
    assert value is not None
    group = f" in the group “{worst.group}”" if worst.group else ""
    found = number(value) if ruling.criterion.margin is None else f"a change of {number(value, signed=True)}"
    doubt = "" if worst.outcome == "fail" else f", {_doubt(worst, ruling.limit)}"
    return (
        f"The result for {in_sentence(metric.title)}{group} is {found}{doubt}; the plan asks for {requirement(ruling)}."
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


def listing(names: Sequence[str], most: int = 4) -> str:
    names = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
