"""Rulings in words, the same in the terminal, an alert and the dossier."""

from collections.abc import Mapping, Sequence

from compliance.results import Assessment, Comparison, Ruling
from evidence.metrics import Estimate

NOT_ESTIMABLE = "not estimable"


def number(value: float, *, signed: bool = False) -> str:
    digits = 2 if abs(value) > 1 else 3
    return f"{round(value, digits) + 0.0:{'+' if signed else ''}.{digits}f}".replace("-", "−")


def limit_text(value: float) -> str:
    """A limit exactly as the plan gives it, with two decimals at least for a fraction."""
    return f"{value:.2f}" if value <= 1 and round(value, 2) == value else f"{value:g}"


def interval(estimate: Estimate, *, signed: bool = False) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{number(estimate.low, signed=signed)} to {number(estimate.high, signed=signed)}"


def figure(estimate: Estimate, *, signed: bool = False) -> str:
    if estimate.value is None:
        return f"{NOT_ESTIMABLE} ({estimate.reason})"
    span = interval(estimate, signed=signed)
    return number(estimate.value, signed=signed) + (f" ({span})" if span else "")


def requirement(ruling: Ruling) -> str:
    criterion = ruling.criterion
    if criterion.margin is None:
        text = f"at {'most' if criterion.at_least is None else 'least'} {limit_text(ruling.limit)}"
    else:
        which = f" ({ruling.baseline})" if ruling.baseline else ""
        text = f"at most {limit_text(criterion.margin)} worse than the {criterion.no_worse_than} version{which}"
    return text + (f", in each {criterion.each} group" if criterion.each else "")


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
    if worst.estimate.value is None or worst.outcome == "pass":
        return text
    if worst.outcome == "fail":
        return f"{text}, {number(abs(worst.estimate.value - ruling.limit))} beyond the limit"
    return f"{text}, {_doubt(worst, ruling.limit)}"


def _doubt(comparison: Comparison, limit: float) -> str:
    low, high = comparison.estimate.low, comparison.estimate.high
    spans = low is not None and high is not None and low <= limit <= high
    return "which may lie on either side of the limit" if spans else "but the missing outcomes could change that"


def verdict_reason(assessment: Assessment, titles: Mapping[str, str]) -> str:
    """Why the verdict is what it is, for someone with two minutes."""
    deciding = [ruling for ruling in assessment.rulings if ruling.criterion.decides]

    def named(outcome: str) -> tuple[str, str]:
        rulings = [ruling for ruling in deciding if ruling.outcome == outcome]
        share = f"{len(rulings)} of the plan's {len(deciding)} deciding criteria"
        names = list(dict.fromkeys(in_sentence(titles[ruling.criterion.metric]) for ruling in rulings))
        return share if len(deciding) > 1 else "the plan's one deciding criterion", listing(names)

    match assessment.verdict:
        case "fail":
            share, names = named("fail")
            return f"This version fails {share}, on {names}. Under this plan it is not to be released."
        case "invalid":
            audit, why = next(iter(assessment.invalid.items()))
            others = len(assessment.invalid) - 1
            more = f" {others} more of the audits {'is' if others == 1 else 'are'} invalid too." if others else ""
            return (
                f"The results are not fit to decide on. In the {audit} audit, {why}.{more} "
                "This is no finding for or against the model, and it is not a pass."
            )
        case "inconclusive":
            share, names = named("inconclusive")
            return f"No criterion failed, but the evidence cannot settle {share}, on {names}. This is not a pass."
    met = sum(ruling.outcome == "pass" for ruling in deciding)
    if not met:
        return "No criterion decided anything: each is a warning only, or has no earlier version to compare with."
    text = f"This version meets {f'all {met} deciding criteria' if met > 1 else 'the one deciding criterion'}"
    if met == len(deciding):
        return f"{text} of the plan, on the cases tested."
    return f"{text} that can be applied, on the cases tested. There is no earlier version to compare it with."


def in_sentence(title: str) -> str:
    """Lower-case a title's first letter, unless it is a name."""
    first, _, rest = title.partition(" ")
    is_name = not first[1:].islower() or first == "Brier" or rest[:1].isupper()
    return title if is_name else title[0].lower() + title[1:]


def listing(names: Sequence[str], most: int = 4) -> str:
    names = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
