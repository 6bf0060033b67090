"""The outer limits for reporting an incident, counted from a time that a person states. vigil starts no clock."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import AwareDatetime

from compliance.plan import Framework
from evidence.records import Record

Party = Literal["manufacturer", "deployer"]

NO_REPORT = (
    "vigil files nothing with an authority, and does not know whether anyone has. People decide whether an event is "
    "reportable and which row fits it. There may be duties and limits that are not shown. This is not legal advice."
)
COUNTING = (
    "Day 1 is the day after awareness, by the calendar of the place where the time was stated. Work days are Monday "
    "to Friday. Holidays are counted as work days, and no date is moved off a weekend, so the true limit may be later "
    "than the one shown. The EU's reports are due at once when a link to the system is reasonably possible, or for a "
    "death suspected; the days are outer limits. The AI Act counts them from when the provider or the deployer knew. "
    "For a device, harm to health is reported under the MDR, and the AI Act adds only infringements of fundamental "
    "rights. The AI Act's postponement to 2027 and 2028 covers Art. 26 but not plainly Art. 73, so whether that binds "
    "yet is unsettled."
)


class Incident(Record):
    aware_at: AwareDatetime
    """In the time zone in which it was stated."""
    frameworks: tuple[Framework, ...]
    role: Party
    """These two are the plan's, as it stood when the case was marked."""


class Clock(Record):
    event: str
    limit: str
    source: str
    due: date | None = None
    """The last day. Absent where the limit is not counted from awareness."""
    due_at: datetime | None = None
    """For a limit in hours."""


def work_days_after(day: date, count: int) -> date:
    while count:
        day += timedelta(1)
        count -= day.weekday() < 5
    return day


def _days_after(day: date, count: int) -> date:
    return day + timedelta(count)


class _Rule(NamedTuple):
    framework: Framework
    party: Party | None
    event: str
    source: str
    length: int | None
    unit: str


_COUNT: dict[str, Callable[[date, int], date]] = {"calendar days": _days_after, "work days": work_days_after}
_MAKER: Party = "manufacturer"
_AT_ONCE = "at once"
_AI_ACT = (
    ("A widespread infringement, or critical infrastructure disrupted", "AI Act Art. 73(3)", 2),
    ("A death", "AI Act Art. 73(4)", 10),
    ("Any other serious incident", "AI Act Art. 73(2)", 15),
)
_RULES = (
    _Rule("eu-mdr", _MAKER, "A serious threat to public health", "MDR Art. 87(4)", 2, "calendar days"),
    _Rule(
        "eu-mdr", _MAKER, "A death, or an unexpected serious decline in health", "MDR Art. 87(5)", 10, "calendar days"
    ),
    _Rule("eu-mdr", _MAKER, "Any other serious incident", "MDR Art. 87(3)", 15, "calendar days"),
    _Rule(
        "eu-mdr",
        _MAKER,
        "A field safety corrective action, which a rollback may be",
        "MDR Art. 87(8)",
        None,
        "before it is taken, unless it is urgent",
    ),
    *(_Rule("eu-ai-act", _MAKER, *row, "calendar days") for row in _AI_ACT),
    _Rule(
        "eu-ai-act",
        "deployer",
        "A serious incident: tell the provider first, then the importer or distributor and the authority",
        "AI Act Art. 26(5)",
        None,
        _AT_ONCE,
    ),
    *(
        _Rule("eu-ai-act", "deployer", f"{event}, if the provider cannot be reached", source, days, "calendar days")
        for event, source, days in _AI_ACT
    ),
    _Rule(
        "fda",
        _MAKER,
        "An event that needs action to avert substantial public harm, or that FDA has asked for in writing",
        "21 CFR 803.53",
        5,
        "work days",
    ),
    _Rule(
        "fda",
        _MAKER,
        "A death, a serious injury, or a malfunction likely to cause one",
        "21 CFR 803.50",
        30,
        "calendar days",
    ),
    _Rule(
        "fda",
        _MAKER,
        "A correction or removal, which a rollback may be",
        "21 CFR 806.10(b)",
        10,
        "work days from its start, not from awareness",
    ),
    _Rule(
        "fda",
        "deployer",
        "A death in a hospital, to FDA and the maker; or a serious injury, to the maker",
        "21 CFR 803.10(a)",
        10,
        "work days",
    ),
    _Rule("gdpr", None, "A breach of personal data, reported by their controller", "GDPR Art. 33(1)", 72, "hours"),
)


def clocks(incident: Incident) -> tuple[Clock, ...]:
    """Those that may apply, the most pressing first."""
    fitting = [rule for rule in _RULES if rule.framework in incident.frameworks and rule.party in {None, incident.role}]
    found = [_clock(rule, incident.aware_at) for rule in fitting]
    return tuple(sorted(found, key=lambda each: each.due or date.max))


def _clock(rule: _Rule, aware_at: datetime) -> Clock:
    if rule.length is None:
        due = aware_at.date() if rule.unit == _AT_ONCE else None
        return Clock(event=rule.event, source=rule.source, limit=rule.unit, due=due)
    clock = Clock(event=rule.event, source=rule.source, limit=f"{rule.length} {rule.unit}")
    if rule.unit == "hours":
        due_at = aware_at + timedelta(hours=rule.length)
        return clock.model_copy(update={"due": due_at.date(), "due_at": due_at})
    if rule.unit in _COUNT:
        return clock.model_copy(update={"due": _COUNT[rule.unit](aware_at.date(), rule.length)})
    return clock
