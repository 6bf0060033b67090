"""Following an alert up to closure. Each step is a ledger entry, and a wrong one is answered by another."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import get_args

from sqlalchemy import Connection

from compliance.alerts import notices
from compliance.plan import Framework
from compliance.records.cases import Action, Case, Source, Step, cases_of, read_steps
from compliance.records.clocks import Incident
from compliance.records.history import History
from evidence.errors import InputError, NotFound, suggest
from evidence.stores import ledger, outbox
from evidence.stores.database import now
from flows import people
from flows.installation import Installation
from flows.people import any_accounts
from vigil.accounts import Permission, Person, actor, directory
from vigil.accounts.succession import can_own
from vigil.follow_up.alerts import acknowledge

PERMANENT = "It is kept for good and cannot be erased, so leave out anything about a patient."

_ASKED: dict[Action, str] = {
    "assessed": "Say what happened, why, and what it means for patients.",
    "acted": "Say what was done, or why nothing needs doing.",
    "marked": "Say what is suspected.",
    "unmarked": "Say why it is none.",
    "closed": "Say why nothing more is needed.",
    "reopened": "Say what is new.",
}
_CLOCKS_DIFFER = timedelta(minutes=5)
_WEST, _EAST = timedelta(hours=-12), timedelta(hours=14)
_ODD_OFFSET = re.compile(r"[+-]\d\d:?[6-9]\d$")  # which Python would carry over into the hours
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


def permission_for(action: Action) -> Permission:
    """Whatever takes a case out of sight is an officer's to do."""
    return Permission.SIGN if action in {"closed", "unmarked"} else Permission.ACKNOWLEDGE


def all_cases(installation: Installation) -> list[Case]:
    """The open ones first, with possible incidents at their head, and then the newest."""
    with installation.database.reading() as connection:
        cases = cases_of(read_steps(connection))
    return sorted(cases, key=lambda each: (bool(each.closed_at), bool(each.closed_at or not each.incident), -each.case))


def find_case(installation: Installation, number: int) -> Case:
    with installation.database.reading() as connection:
        return _find(connection, number)


def case_of_alert(installation: Installation, alert_id: int) -> Case | None:
    """The case that follows an alert up, or that raised it."""
    with installation.database.reading() as connection:
        alert = outbox.find(connection, alert_id)
        return _case_of(connection, cases_of(read_steps(connection)), alert) if alert else None


def _case_of(connection: Connection, cases: list[Case], alert: outbox.Alert) -> Case | None:
    """The time counts too, since an erased outbox numbers its alerts afresh."""
    source, raised_by = (alert.id, datetime.fromisoformat(alert.raised_at)), _raised_by(connection, alert)
    followed = [each for each in cases if (each.source.alert, each.source.raised_at) == source]
    return next(iter(followed or (each for each in cases if each.case == raised_by)), None)


def _raised_by(connection: Connection, alert: outbox.Alert) -> int | None:
    match alert.key.split():
        case ["case", number, *_]:
            return int(number)
        case ["incident", position]:
            for entry in ledger.entries(connection, kind=Step.KIND):
                if str(entry.position) == position:
                    return Step.model_validate_json(entry.body).case
    return None


def open_case(installation: Installation, alert_id: int, person: Person | str, *, owner: str | None = None) -> Case:
    """It acknowledges the alert too. A bare name is for an installation without accounts."""
    by = actor(installation, person, permission_for("opened"))
    owner = _owner(installation, owner or (person.username if isinstance(person, Person) else by))
    with installation.database.writing() as connection:
        if (alert := outbox.find(connection, alert_id)) is None:
            raise NotFound(f"Alert {alert_id}", "there is no such alert", "Look its number up in the list of alerts.")
        cases = cases_of(read_steps(connection))
        if earlier := _case_of(connection, cases, alert):
            raise InputError(f"Alert {alert.id}", f"it is follow-up case {earlier.case} already", "Carry on there.")
        step = Step(
            case=len(cases) + 1,
            action="opened",
            at=now(),
            by=by,
            authenticated=isinstance(person, Person),
            owner=owner,
            source=Source.of(alert),
        )
        step.append(connection, alert.model, subject=str(step.case))
        if isinstance(person, Person):
            _tell_owner(connection, Case.of(alert.model, [step]), person)
    with suppress(InputError):  # someone had done so
        acknowledge(installation, alert_id, person, f"Followed up as case {step.case}, which {owner} owns.")
    return Case.of(alert.model, [step])


def add_step(
    installation: Installation,
    number: int,
    action: Action,
    person: Person | str,
    *,
    text: str | None = None,
    owner: str | None = None,
    aware_at: str | None = None,
) -> Case:
    by, text = actor(installation, person, permission_for(action)), people.stated_text(text, "The text")
    if action in _ASKED and not text:
        raise InputError("The text", "it is empty", f"{_ASKED[action]} {PERMANENT}")
    owner = _owner(installation, owner or "") if action == "assigned" else None
    with installation.database.writing() as connection:
        case = _find(connection, number)
        model = case.model or ledger.NO_MODEL
        check_step(case, action)
        if action == "reopened" and isinstance(person, Person) and not can_own(directory.find(connection, case.owner)):
            owner = person.username
        step = Step(
            case=number,
            action=action,
            at=now(),
            by=by,
            authenticated=isinstance(person, Person),
            text=text,
            owner=owner,
            incident=_incident(connection, case, aware_at or "") if action == "marked" else None,
        )
        if step.model_copy(update={"at": case.steps[-1].at}) == case.steps[-1]:
            return case  # a form sent twice
        entry = step.append(connection, model)
        case = Case.of(model, [*case.steps, step])
        if step.incident:
            outbox.raise_once(connection, f"incident {entry.position}", model, notices.of_incident(case))
        _tell_owner(connection, case, person)
        _end_alerts(connection, case)
    return case


def _tell_owner(connection: Connection, case: Case, person: Person | str) -> None:
    """Of a case that the last step gave them, unless they took it themselves."""
    if case.steps[-1].owner and not (isinstance(person, Person) and person.username == case.owner):
        key, notice = case.alert_key("handed"), notices.of_hand_over(case)
        outbox.raise_once(connection, key, case.model or ledger.NO_MODEL, notice, over=True)


def _end_alerts(connection: Connection, case: Case) -> None:
    """Stop the reminders of the case's own alerts that its last step has dealt with."""
    step = case.steps[-1]
    ended = {"closed": ("incident ", "case "), "unmarked": ("incident ",), "assigned": ("case ",)}.get(step.action, ())
    for alert in outbox.unanswered(connection, case.opened_at) if ended else ():
        if alert.key.startswith(ended) and _raised_by(connection, alert) == case.case:
            outbox.amend(connection, alert, resolved_at=step.at.isoformat())


def check_step(case: Case, action: Action) -> None:
    place = f"Follow-up case {case.case}"
    if action == "opened" or (action == "reopened" and not case.closed_at):
        raise InputError(place, "it has been opened already", "Add an assessment or an action.")
    if case.closed_at and action != "reopened":
        raise InputError(place, "it is closed", "Reopen it first.")
    if action == "closed" and case.needs:
        raise InputError(place, f"it needs {' and '.join(case.needs)} first", "Record that, and then close it.")
    if action == "unmarked" and not case.incident:
        raise InputError(place, "it is not marked as a possible serious incident", "Nothing needs doing.")


def _find(connection: Connection, number: int) -> Case:
    for case in cases_of(each for each in read_steps(connection) if each[1].case == number):
        return case
    raise NotFound(f"Follow-up case {number}", "there is no such case", "Look its number up in the list of cases.")


def possible_owners(installation: Installation) -> list[Person]:
    everyone = (account.person for account in directory.all_accounts(installation))
    return [each for each in everyone if each and each.may(Permission.ACKNOWLEDGE)]


def _owner(installation: Installation, name: str) -> str:
    if not name.strip():
        raise InputError("The owner", "none is named", "Name who is to see the case through.")
    if not any_accounts(installation):
        return people.person(name)
    usernames = {each.username.casefold(): each.username for each in possible_owners(installation)}
    if (found := usernames.get(name.strip().casefold())) is None:
        raise InputError("The owner", "nobody of this username can work on a case", suggest(name[:100], usernames))
    return found


def _incident(connection: Connection, case: Case, stated: str) -> Incident:
    place, remedy = "The time of awareness", "Write it with its offset from UTC, like 2026-03-14T09:30+01:00."
    try:
        aware_at = datetime.fromisoformat(stated.strip())
    except ValueError:
        raise InputError(place, "it is not a date and time", remedy) from None
    if _ODD_OFFSET.search(stated.strip()) or not _WEST <= (aware_at.utcoffset() or timedelta()) <= _EAST:
        raise InputError(place, "no place has this offset from UTC", remedy)
    if aware_at.tzinfo is None:
        raise InputError(place, "it has no time zone, and the limits turn on which day it was", remedy)
    if not _EARLIEST <= aware_at <= now() + _CLOCKS_DIFFER:
        raise InputError(place, "it lies in the future, or before the year 2000", "Check the date and the offset.")
    approvals = History.read(connection, case.model).approvals if case.model else []
    if not approvals:
        return Incident(aware_at=aware_at, frameworks=get_args(Framework), role="manufacturer")
    return Incident(aware_at=aware_at, frameworks=approvals[-1].plan.frameworks, role=approvals[-1].plan.role)
