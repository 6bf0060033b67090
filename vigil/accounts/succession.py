"""What becomes of the open follow-up cases of someone who can no longer work on them."""

from contextlib import suppress

from sqlalchemy import Connection

from compliance.alerts import notices
from compliance.records.cases import Case, Step, cases_of, read_steps
from evidence.errors import IntegrityError
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.ledger import NO_MODEL
from vigil.accounts import directory
from vigil.accounts.directory import Account
from vigil.accounts.roles import GRANTS, ROLES, Permission


def can_own(account: Account | None) -> bool:
    """An account that awaits confirmation keeps its cases."""
    return bool(account and account.person and Permission.ACKNOWLEDGE in GRANTS[account.person.role])


def pass_cases_on(connection: Connection, username: str, by: str) -> None:
    """After a change to an account. Its cases go to whoever made it, or else to an admin, whose alert stays open."""
    if can_own(directory.named(connection, username)):
        return
    able = [each for each in directory.matching(connection) if can_own(each) and each.state in ("active", "locked")]
    heir = max(able, key=lambda each: (each.username == by, ROLES.index(each.role or "viewer")), default=None)
    why = f"{username} can no longer work on it"
    with suppress(IntegrityError):  # a damaged record must not keep an account open
        for case in cases_of(read_steps(connection)):
            if case.owner != username or case.closed_at:
                continue
            model = case.model or NO_MODEL
            if heir:
                known = directory.find(connection, by) is not None
                facts = {"by": by, "authenticated": known, "owner": heir.username, "text": f"{why}."}
                step = Step.model_validate({"case": case.case, "action": "assigned", "at": now()} | facts)
                step.append(connection, model)
                case = Case.of(model, [*case.steps, step])
                notice = notices.of_hand_over(case, f", as {why}")
            else:
                notice = notices.notice(f"follow-up case {case.case} needs a new owner", f"{why}. Hand the case over.")
            outbox.raise_once(connection, case.alert_key(f"left by {username}"), model, notice)
