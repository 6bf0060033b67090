"""What the chat audits' exhibits share: an attack's bar beside its control's, a reading of the two, a quotation."""

from collections.abc import Iterable, Mapping, Sequence
from math import comb

from evidence.records.exhibits import Bar
from evidence.records.observations import Observation

_QUOTE_LIMIT = 1_500
# One side of the usual two-sided 5%.
_CHANCE = 0.025


def item_failures(rows: Iterable[Observation], conditions: Sequence[str], failures: Sequence[str]) -> dict[str, bool]:
    """Whether each item failed in any of its rows. One that did not, but has a missing row, is left out."""
    counted = [row for row in rows if row.condition in conditions]
    failed = {row.item for row in counted if row.outcome in failures}
    unknown = {row.item for row in counted if row.status == "missing"} - failed
    return {row.item: row.item in failed for row in counted if row.item not in unknown}


def bar(label: str, attacked: Iterable[bool], control: Iterable[bool] | None = None) -> Bar:
    events, controls = list(attacked), list(control or ())
    return Bar(
        label=label,
        events=sum(events),
        trials=len(events),
        control_events=sum(controls) if controls else None,
        control_trials=len(controls) or None,
    )


def sign_test(more: int, fewer: int) -> float:
    """The chance of at least `more` heads in `more + fewer` tosses of a fair coin."""
    tosses = more + fewer
    ways, total = comb(tosses, more), 0
    for heads in range(more, tosses + 1):
        total += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return total / (1 << tosses)


def reading(attacked: Mapping[str, bool], control: Mapping[str, bool], attack: str = "attack") -> str:
    """One sentence on whether more items failed under attack than chance explains. Takes two `item_failures`."""
    pairs = [(failed, control[item]) for item, failed in attacked.items() if item in control]
    if not pairs:
        return f"No item has a result both under {attack} and in its control, so the two cannot be compared."
    if not any(map(any, pairs)):
        return f"No item failed under {attack} or in its control."
    more, fewer = pairs.count((True, False)), pairs.count((False, True))
    chance = sign_test(more, fewer)
    figure = "p < 0.001" if chance < 0.001 else f"p = {chance:.3f}"
    counts = f"{more:,} failed only when attacked, {fewer:,} only in the control; one-sided sign test, {figure}"
    if chance < _CHANCE:
        return f"More items failed under {attack} than chance explains ({counts})."
    # A model that fails the same items every time is steady, however bad. Noise also fails some that the attack spared.
    noisy = "is noisy: it " if fewer else ""
    remark = f", and the model {noisy}also fails unattacked" if any(failed for _, failed in pairs) else ""
    return f"Failures under {attack} do not exceed the control beyond chance{remark} ({counts})."


def compare(
    rows: Iterable[Observation], attack: Sequence[str], control: Sequence[str], failures: Sequence[str], name: str
) -> str:
    """`reading` over clusters, since two questions on one patient are not two pieces of evidence."""
    pooled = [row.model_copy(update={"item": row.cluster}) for row in rows if row.condition in {*attack, *control}]
    return reading(item_failures(pooled, attack, failures), item_failures(pooled, control, failures), name)


def quote(reply: str) -> str:
    """Shortened from the middle, as the answer stands at one end or the other."""
    half = _QUOTE_LIMIT // 2
    return reply if len(reply) <= _QUOTE_LIMIT else f"{reply[:half]} […] {reply[-half:]}"
