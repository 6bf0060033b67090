"""What a monitoring audit tells people: a new problem, a stop rule that fails, or that an earlier alert is over."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from compliance.alerts import notices
from compliance.records import field_recovery, stop_rules
from compliance.records.cases import Case, Source, Step, cases_of, read_steps
from compliance.records.events import Decision
from compliance.records.history import History
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.outbox import URGENT, Alert


@dataclass(frozen=True)
class Announcement:
    """Of one decision. `history` is as it stood before it."""

    history: History
    decision: Decision
    titles: Mapping[str, str]

    def record(self, connection: Connection) -> None:
        """In the decision's own transaction."""
        decision, look, version = self.decision, self.decision.look, self.decision.version.version
        assert look
        earlier, cases = self.history.looks(version), cases_of(read_steps(connection))
        case = stop_rules.open_case(self.history, version, cases)
        if stop_rules.is_new_stop(decision.assessment, look.window, earlier, followed_up=bool(case)):
            self._stop(connection, case, len(cases) + 1)
        elif look.alerted:
            notice = notices.of_field_audit(decision, self.titles, self._owner)
            outbox.raise_once(connection, f"audit {decision.audit}", self.history.model, notice)
        if field_recovery.is_latest(look.window, earlier):
            self._end_alerts(connection, field_recovery.unrecovered(earlier), case)

    @property
    def _owner(self) -> str | None:
        monitoring = self.history.approvals[-1].plan.monitoring
        return monitoring.owner if monitoring else None

    def _stop(self, connection: Connection, case: Case | None, number: int) -> None:
        """The case does not acknowledge the alert: no person has seen either yet."""
        key, model = f"{URGENT} {self.decision.audit}", self.history.model
        notice = notices.of_stop(self.decision, self.titles, self._owner, case.case if case else number)
        outbox.raise_once(connection, key, model, notice)
        if case is None:
            source, owner = Source.of(outbox.by_key(connection, key)), self._owner or "nobody"
            step = Step(case=number, action="opened", at=now(), by="vigil", owner=owner, source=source)
            step.append(connection, model, subject=str(number))

    def _end_alerts(self, connection: Connection, alerted: list[Decision], case: Case | None) -> None:
        """A pass that may be noise stops the reminders too, but nobody is told, and a relapse resumes them."""
        found, look, ended = self.decision.assessment, self.decision.look, []
        assert look
        eased = field_recovery.last_eased(self.history.approvals)
        for each in alerted:
            for alert in outbox.with_keys(connection, f"audit {each.audit}", f"{URGENT} {each.audit}"):
                over, announced = field_recovery.has_passed_off(each, found, look.signals), each.audit in look.recovered
                if over != bool(alert.resolved_at) and not (over and each.plan < eased):
                    outbox.amend(connection, alert, resolved_at=now().isoformat() if over else None)
                if announced:
                    ended.append((alert, each))
        if ended:
            self._announce_end(connection, ended, case)

    def _announce_end(self, connection: Connection, ended: list[tuple[Alert, Decision]], case: Case | None) -> None:
        """It takes the place of an alert that nobody has read, if some of what that told of remains."""
        assert self.decision.look
        left = {alert: field_recovery.outlasting(each, self.decision.look.signals) for alert, each in ended}
        signals = list(dict.fromkeys(signal for each in left.values() for signal in each))
        notice = notices.of_recovery(self.decision, list(left), signals, case)
        unread = any(not alert.acknowledged_at and (left[alert] or (alert.urgent and case)) for alert in left)
        outbox.raise_once(connection, f"over {self.decision.audit}", self.history.model, notice, over=not unread)
