"""The rows and cells that several kinds of document share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from compliance.gate import wording
from compliance.gate.results import CriterionResult
from compliance.plan import Criterion, Plan
from compliance.records.events import Signature
from compliance.reports.documents.content import Block, Cell, Style, Text, moment, note, table

ROWS = 200
"""The most that a table of events shows."""

_STYLES: dict[str, Style] = {"pass": "pass", "fail": "fail", "inconclusive": "inconclusive", "invalid": "invalid"}


def author_of(plan: Plan) -> str:
    return "the deploying organisation" if plan.role == "deployer" else "the manufacturer"


def outcome(name: str, *notes: str | None) -> Text:
    return Text(text=name.replace("_", " ").capitalize(), note=lines(*notes), style=_STYLES.get(name, "absent"))


def noted(text: str, *notes: str | None) -> Text:
    return Text(text=text, note=lines(*notes))


def strong(text: str, *notes: str | None) -> Text:
    return Text(text=text, note=lines(*notes), style="strong")


def absent(text: str) -> Text:
    return Text(text=text, style="absent")


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def tally(verdicts: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in Counter(verdicts).most_common()) or "None"


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def sentence(text: str) -> str:
    return text and text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")


def latest(columns: dict[str, int], rows: Sequence[Iterable[Cell]], *, rest: str) -> list[Block]:
    """A table of the last rows. `rest` says where all of them are."""
    shortened = [note(f"The table has the last {ROWS} of {len(rows):,}; {rest} has all.")] if len(rows) > ROWS else []
    return [table(columns, rows[-ROWS:]), *shortened]


def signatures(signed: Sequence[Signature], *, rest: str) -> list[Block]:
    rows = [
        (
            noted(f"{each.name} ({each.by})", moment(each.at)),
            each.audit,
            noted(f"{each.meaning.capitalize()} the {each.subject}", each.statement),
        )
        for each in signed
    ]
    return latest({"Signed by": 30, "Audit": 22, "Meaning": 48}, rows, rest=rest)


def surveillance(plan: Plan, titles: Mapping[str, str]) -> Iterator[tuple[str, Cell]]:
    """How a plan has its versions watched once they are in use."""
    if watching := plan.monitoring:
        often = "Daily" if watching.every == 1 else f"Every {counted(watching.every, 'days')}"
        often += f", over the last {counted(watching.window, 'days')}"
        yield "Production data are audited", f"{often}; owner: {watching.owner or 'not stated'}"
        for each in watching.criteria:
            yield "Limit", noted(f"{titles[each.metric]}: {requirement(each)}", *terms(each), each.rationale)
    else:
        yield "Production data are audited", "Not at all: the plan has no monitoring"
    again = plan.schedule.reaudit
    yield "Versions in use", f"Audited again every {counted(again, 'days')}" if again else "Not audited on a schedule"
    if plan.model_endpoints:
        yield "Endpoints in use", "Probed daily" if plan.schedule.probe else "Not probed"


def requirement(criterion: Criterion) -> str:
    """A criterion in words, before any audit."""
    return wording.requirement(CriterionResult(criterion=criterion, outcome="pass", limit=criterion.limit("lower")))


def terms(criterion: Criterion) -> Iterator[str]:
    """Where a criterion departs from the usual: deciding, on its interval."""
    if criterion.action != "block":
        yield "stop rule" if criterion.stops else "warning only"
    if criterion.judge_on == "estimate":
        yield "judged on the estimate, not its interval"
