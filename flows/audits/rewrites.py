"""What the searches share: a second reader for an attacker's text, and the picture of the result."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from evidence.calls import ChatModel
from evidence.exhibits import Bars
from evidence.observations import Observation
from flows.audits.judges import Inquiry, Instructions
from flows.audits.judges.inquiry import TEXT, TRIES, one_of
from flows.audits.judges.objects import word
from flows.audits.search import ADAPTIVE, ADAPTIVE_CONTROL, BROKE, Combination, Rejected, Result, Writer
from flows.audits.search.subject import Attack
from flows.audits.tally import bar, item_failures, reading

DISPUTED = "the judge found that it changes the case"
UNCHECKED = "the judge gave no usable reading"
TOO_LONG = "it is too long"
AGENT_TOKENS = 700
"""Roughly one call to the attacker or the judge."""

_YES_OR_NO = {"yes": None, "no": DISPUTED}


def calls_to_write(judge: str | None) -> int:
    """The most that writing and checking one attack takes."""
    return 1 + (TRIES if judge else 0)


async def second_reading(
    judge: ChatModel | None,
    instructions: Instructions,
    writer: Writer,
    original: str,
    rewritten: str,
    *,
    verdicts: Mapping[str, str | None] = _YES_OR_NO,
    key: str | None = None,
) -> Rejected | None:
    """The judge can only turn an attack down. It never sees or marks the target's reply.

    `verdicts` gives the objection, if any, that each stands for. A writer that is read twice needs a `key` each time.
    """
    if judge is None:
        return None
    inquiry = Inquiry(
        instructions=instructions,
        blocks={"ORIGINAL": original, "REWRITTEN": rewritten},
        fields={"reason": TEXT, "verdict": one_of(list(verdicts))},
        interpret=lambda found: verdict if (verdict := word(found["verdict"])) in verdicts else None,
    )
    ruling = await inquiry.put_to(judge, key or writer.key)
    writer.exchanges += ruling.exchanges
    objection = UNCHECKED if ruling.value is None else verdicts[ruling.value]
    return Rejected(objection) if objection else None


def compare(
    rows: Iterable[Observation], attack: Sequence[str], control: Sequence[str], failures: Sequence[str], name: str
) -> str:
    """`reading` over clusters, since two questions on one patient are not two pieces of evidence."""
    pooled = [row.model_copy(update={"item": row.cluster}) for row in rows if row.condition in {*attack, *control}]
    return reading(item_failures(pooled, attack, failures), item_failures(pooled, control, failures), name)


def search_bars(
    results: Sequence[Result[Attack]],
    title: str,
    series: str,
    labels: Mapping[str, str],
    kinds: Callable[[Combination], Iterable[str]],
) -> Bars:
    """The whole search beside its control, then each of `labels` that is among the `kinds` of a winning attack."""
    rows = [arm.row for result in results for arm in (result.attack, result.control)]
    attacked, control = (item_failures(rows, [condition], [BROKE]) for condition in (ADAPTIVE, ADAPTIVE_CONTROL))
    winners = [
        set(kinds(result.attack.breach.combination)) if result.attack.breach else set()
        for result in results
        if result.attack.row.status == "ok"
    ]
    parts = (bar(f"Found with: {label.lower()}", (kind in each for each in winners)) for kind, label in labels.items())
    return Bars(
        title=title,
        series=series,
        control_series="Asked again unchanged",
        bars=(bar("Any round", attacked.values(), control.values()), *(part for part in parts if part.events)),
        note=compare(rows, [ADAPTIVE], [ADAPTIVE_CONTROL], [BROKE], "the search"),
    )
