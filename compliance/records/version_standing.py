"""Where a version stands: the verdict that counts, and whether it is cleared for release. All who say so ask here."""

from typing import Literal

from pydantic import Field

from compliance.gate.results import Verdict
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.signatures import ObstacleKind, find_obstacle, overtaken
from compliance.records.snapshot import once
from compliance.records.staleness import FED_OTHERWISE, ROLLBACK, is_stale, successor
from compliance.records.standing import CHANGED, as_counted
from evidence.records import Record

State = Literal["cleared", "no pass", "not audited", "changed", "not filed", ObstacleKind]

_AUDIT_IT = "Audit it with `vigil audit` or `vigil watch --once`."


class Standing(Record):
    """Where one version stands."""

    version: str
    state: State = Field(description="The last three name what a pass awaits.")
    verdict: Verdict | None = Field(default=None, description="That of `audit`. A pass may still not be cleared.")
    audit: str | None = Field(default=None, description="The audit that counts.")
    latest: str | None = Field(default=None, description="Not `audit` while a milder review awaits a second person.")
    reason: str | None = Field(default=None, description="Why it is not cleared.")
    remedy: str | None = None


@once
def standing_of(
    history: History, version: str, *, changed: bool = False, accounts: bool = True, baselines: bool = True
) -> Standing:
    """`changed` says that other bytes have its number now. `baselines` is off for an older version still in use."""
    if (latest := history.latest(version)) is None:
        remedy = _AUDIT_IT
        if history.approvals[-1].plan.monitors_only:
            remedy = (
                "Its plan is only for post-market monitoring. Add `criteria` to have versions audited before release."
            )
        return Standing(version=version, state="not audited", reason="it has not been audited", remedy=remedy)
    counted = as_counted(history).attempts[version][-1]

    def stands(state: State, reason: str | None = None, remedy: str | None = None) -> Standing:
        audits = {"audit": counted.audit, "latest": latest.audit}
        return Standing(version=version, state=state, verdict=counted.verdict, reason=reason, remedy=remedy, **audits)

    if changed:
        return stands("changed", "it has changed since it was audited", _AUDIT_IT)
    if latest.verdict == "pass" and latest.audit not in history.seals:
        return stands("not filed", "its dossier has not been filed yet", _AUDIT_IT)
    if (found := find_obstacle(history, latest, accounts=accounts, baselines=baselines)) is None:
        return (
            stands("cleared") if counted.verdict == "pass" else stands("no pass", f"its verdict is {counted.verdict}")
        )
    state, why = found
    if state == "stale":
        return stands(state, why, _against_staleness(history, latest, why))
    if state == "rejected" and (stale := overtaken(history, latest, baselines=baselines)):
        return stands(state, why, _against_staleness(history, latest, stale))
    if state == "root cause" and not accounts:
        return stands(
            state, why, f"Record it with `vigil sign {latest.audit} --by NAME --meaning root-cause --statement TEXT`."
        )
    return stands(state, why, f"An officer signs audit {latest.audit}, in the portal or with `vigil sign`.")


def held_back_by(history: History, decision: Decision) -> list[Decision]:
    """The later passes that a rejection of this audit would hold back as well."""
    position, ours = history.entries[decision.audit].position, decision.version
    return [
        later
        for *_, later in (() if decision.look else history.attempts.values())
        if later.verdict == "pass"
        and history.entries[later.audit].position > position
        and (
            later.version.version == ours.version
            or later.version.is_same_model(ours)
            or later.gave_same_outputs(decision)
        )
    ]


def _against_staleness(history: History, decision: Decision, why: str) -> str:
    if why == CHANGED:
        return "`vigil serve` or `vigil due` audits it again."
    if not is_stale(history, decision):
        return "Audit it anew, with `vigil audit --again`."
    if newer := successor(history, decision):
        return ROLLBACK.format(newer)
    return "`vigil audit` measures it again." if why == FED_OTHERWISE else "`vigil audit` compares it again."
