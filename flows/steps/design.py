"""What an author and an officer should know of a plan before it is approved. Nothing is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import inspect

from compliance.change_control import Amendment, amendment_of
from compliance.history import Approval, History
from compliance.power import chances
from compliance.power_records import Assumptions, Chance, percent
from compliance.reuse import Reuse, count_uses
from evidence.database import Database, now
from evidence.errors import InputError, suggest
from evidence.records import sha256
from evidence.schema import ledger
from evidence.settings import Settings
from flows.steps.approve import CheckedPlan
from flows.steps.browse.plans import metrics_of


@dataclass(frozen=True)
class Design:
    assumed: Assumptions
    chances: tuple[Chance, ...]
    reuse: tuple[Reuse, ...]
    amendment: Amendment | None
    warnings: tuple[str, ...]


def peek_history(settings: Settings, model: str) -> History:
    """Unlike opening a `Site`, this makes no home and upgrades no database."""
    database = Database(settings.database_url, settings.home, as_it_is=True)
    try:
        url = database.engine.url
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            return History(model)
        with database.reading() as connection:
            return History.read(connection, model) if inspect(connection).has_table(ledger.name) else History(model)
    finally:
        database.engine.dispose()


def assume(expect: list[str], **numbers: float | None) -> Assumptions:
    """From the command line's options, which share the names of the fields."""
    expected = {}
    for each in expect:
        name, _, value = each.partition("=")
        try:
            expected[name.strip()] = float(value)
        except ValueError:
            remedy = "Write it like --expect performance.sensitivity=0.92."
            raise InputError("--expect", "this is not a metric with a plain number", remedy) from None
    if not all(0 <= value <= 1 for value in expected.values()):
        raise InputError("--expect", "a value lies from 0 to 1", "Write 92% as 0.92.")
    try:
        return Assumptions.model_validate({k: v for k, v in numbers.items() if v is not None} | {"expected": expected})
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = error["msg"].replace("Input should", "the value should")
        raise InputError(f"--{error['loc'][0]}", cause, "Write 10% as 0.10.") from None


def review(checked: CheckedPlan, history: History, assumed: Assumptions) -> Design:
    plan, draft = checked.plan, _as_approved(checked, history)
    limited = list(dict.fromkeys(criterion.metric for criterion in plan.criteria))
    for name in assumed.expected:
        if name not in limited:
            raise InputError("--expect", f"no criterion is on `{name}`", suggest(name, limited))
    assumed = assumed.model_copy(update=_last_measured(history, limited))
    found = chances(plan, metrics_of(plan), {name: exam.slots for name, exam in checked.exams.items()}, assumed)
    reuse = count_uses(draft, history.approvals, history.decisions, list(history.trials.values()))
    warnings = [f"The test set has reached `data.max_uses`: {each.words}." for each in reuse if each.spent]
    known = [each.unchanged for each in found if each.decides and each.unchanged is not None]
    if weak := [chance for chance in known if chance < assumed.power]:
        warnings.append(
            f"On these assumptions, {len(weak)} of the deciding criteria would often hold back a sound model: "
            f"its chance of passing the hardest is {percent(min(weak))}. Bring more items, or reconsider the limits."
        )
    return Design(assumed, found, reuse, amendment_of(history, draft), tuple(warnings))


def _as_approved(checked: CheckedPlan, history: History) -> Approval:
    files = {name: sha256(source.data) for name, source in checked.files.items()}
    files |= {name: each.sha256 for name, each in checked.bulky.items()}
    text = checked.plan.model_dump_json()
    return Approval(number=len(history.approvals) + 1, by="", at=now(), text=text, files=files, exams={})


def _last_measured(history: History, names: list[str]) -> Mapping[str, object]:
    """The latest version to pass is the best guess at what an unchanged model would score."""
    passed = next((each for each in reversed(history.decisions) if each.verdict == "pass"), None)
    if passed is None:
        return {}
    metrics = passed.assessment.metrics
    measured = {name: metrics[name].value for name in names if name in metrics and metrics[name].value is not None}
    return {"measured": measured, "measured_on": passed.version.version}
