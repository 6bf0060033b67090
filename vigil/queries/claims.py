"""A vendor's claimed figures beside the published local ones."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field

from compliance.gate.results import Assessment
from compliance.plan import Plan
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.standing import as_counted
from compliance.reports.chai import Figure, Principle, definition_of
from evidence.errors import InputError, NotFound, suggest
from evidence.records import Record
from evidence.records.metrics import Estimate, Metric
from evidence.records.versions import respell
from flows.installation import Installation
from vigil.inventory.cards import CardFiled, ClaimMatched, filed_card, matches_of
from vigil.inventory.details import listed_name
from vigil.queries.audits import audit_view
from vigil.queries.histories import model_history
from vigil.queries.standings import AuditRow, newest_version

_USUAL_NAMES: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "binary": {
        "sensitivity": ("sensitivity", "true positive rate"),
        "specificity": ("specificity", "true negative rate"),
        "ppv": ("ppv", "positive predictive value", "positive predictive value ppv"),
        "npv": ("npv", "negative predictive value", "negative predictive value npv"),
        "auroc": ("auroc", "auc roc", "roc auc", "area under the roc curve"),
        "brier": ("brier score",),
    },
    "multiclass": {"accuracy": ("accuracy",), "balanced_accuracy": ("balanced accuracy",)},
}
"""By task, names with one meaning. A bare AUC may be of another curve, and a detector's sensitivity may be by case."""


class Claim(Record):
    number: int
    principle: Principle
    label: str
    written: str = Field(description="The card's own `ValueJson`.")
    figure: Figure | None = Field(description="Null if that cannot be read in just one way.")
    metric: str | None = Field(default=None, description="The local metric that it is matched with.")
    title: str | None = None
    percent: bool = Field(default=False, description="Whether it is divided by 100 to be on the local scale.")
    decided_by: str | None = Field(default=None, description="Who matched it or set it apart; null if nobody did.")
    claimed: Estimate | None = Field(default=None, description="On the local scale.")
    local: Estimate | None = Field(default=None, description="As it is published; null if it was not measured.")
    here: Literal["lower", "higher", "overlapping"] | None = Field(
        default=None, description="Where the local interval lies, against the claim and any interval that it has."
    )
    unqualified: bool = Field(default=False, description="Whether the local figure rests on an unqualified judge.")


class Local(Record):
    """The audit that the local figures are from."""

    audit: AuditRow
    in_production: bool
    confidence: float
    threshold: float | None
    source: str | None
    inclusion: str | None
    versions: list[str] = Field(description="All that can be shown.")


class Claims(Record):
    card: str = Field(description="The SHA-256 of the file.")
    added_at: datetime
    added_by: str
    texts: dict[str, str] = Field(description="The card's prose, by the name of its element.")
    studies: dict[Principle, dict[str, str]]
    local: Local | None = Field(description="Null until a version has been audited.")
    metrics: dict[str, Metric] = Field(exclude=True)
    claims: list[Claim]

    def claim(self, number: int) -> Claim:
        if not 1 <= number <= len(self.claims):
            raise NotFound(f"Claim {number}", "the card has no such claim", "The model's entry lists them.")
        return self.claims[number - 1]

    def metric(self, name: str | None) -> Metric | None:
        if name and name not in self.metrics:
            remedy = suggest(name[:100], self.metrics) if self.metrics else "Have a version audited first."
            raise InputError("Local metric", "this model's audit has no such metric", remedy)
        return self.metrics[name] if name else None


def vendor_claims(installation: Installation, model: str, version: str = "") -> Claims | None:
    """Those of the model's latest card, if it has one."""
    with installation.database.reading() as connection:
        model = listed_name(connection, model)
        if (filed := filed_card(connection, model)) is None:
            return None
        decided = matches_of(connection, model, filed.sha256)
    claims = [
        Claim(number=number, principle=principle, label=result.label, written=result.written, figure=result.figure)
        for number, (principle, result) in enumerate(filed.card.results, 1)
    ]
    local, metrics = None, {}
    if audited := _audited(installation, model, respell(version), filed):
        history, decision = audited
        view = audit_view(installation, decision.audit)
        assessment = (view.dossier or decision).assessment  # the ledger's has no subgroup tables
        local, metrics = _local(history, decision), view.metrics
        evident = dict(_evident_matches(claims, metrics, view.plan))
        claims = [_beside(each, decided.get(each.number), evident, metrics, assessment) for each in claims]
    return Claims(
        card=filed.sha256,
        added_at=filed.at,
        added_by=filed.by,
        texts={name: text for name in filed.card.texts if (text := filed.card.stated(name))},
        studies={principle: each.texts for principle, each in filed.card.metrics.items()},
        local=local,
        metrics=metrics,
        claims=claims,
    )


def claims_or_refusal(installation: Installation, model: str, version: str = "") -> Claims:
    if (found := vendor_claims(installation, model, version)) is None:
        raise NotFound(model, "no vendor's model card has been added for it", "Upload one on the model's entry.")
    return found


def _audited(installation: Installation, model: str, asked: str, filed: CardFiled) -> tuple[History, Decision] | None:
    """The audit that counts of the version asked for, or else of the card's, the one in use, or the newest."""
    try:
        history = model_history(installation, model)
    except NotFound:
        return None
    known, newest = _versions(history), newest_version(history)
    if asked and asked not in known:
        raise NotFound(f"Version {asked}", "it has not been audited", suggest(asked[:200], known))
    wanted = [asked, filed.card.stated("ReleaseVersion"), *reversed(history.in_use_since())]
    wanted += [newest.version.version if newest else None, *reversed(known)]
    if (version := next((each for each in wanted if each and each in known), None)) is None:
        return None
    return history, as_counted(history).latest(version) or history.looks(version)[-1]


def _versions(history: History) -> list[str]:
    return list(dict.fromkeys(each.version.version for each in history.decisions + history.field_decisions))


def _local(history: History, decision: Decision) -> Local:
    plan = history.plan_of(decision)
    data = None if decision.look else plan.data
    return Local(
        audit=AuditRow.of(decision),
        in_production=decision.look is not None,
        confidence=plan.confidence,
        threshold=plan.threshold_of(decision.version) if data else None,
        source=f"Production data, {decision.look.window}" if decision.look else data.source if data else None,
        inclusion=data.inclusion if data else None,
        versions=_versions(history),
    )


def _evident_matches(
    claims: list[Claim], metrics: Mapping[str, Metric], plan: Plan
) -> Iterator[tuple[int, tuple[str, bool]]]:
    """By number, the metric of each claim that leaves no doubt, and whether it is a percentage."""
    defined = {definition_of(metric, plan.data): name for name, metric in metrics.items()}
    # Where a stay is scored many times, a sensitivity may be by score or by stay.
    usual = _USUAL_NAMES.get(plan.data.task, {}) if plan.data and not getattr(plan.data, "repeated", None) else {}
    by_label = {label: f"performance.{name}" for name, labels in usual.items() for label in labels}
    # Under fairness or safety, a plain name may stand for a subgroup or a stress test.
    named = {
        each.number: by_label.get(re.sub(r"[\s()-]+", " ", each.label.casefold()).strip())
        for each in claims
        if each.principle == "UsefulnessUsabilityEfficacy"
    }
    times = Counter(named.values())
    for claim in claims:
        if (figure := claim.figure) is None:
            continue
        if figure.definition in defined and not figure.unit:
            yield claim.number, (defined[figure.definition], False)
        elif (name := named.get(claim.number)) and name in metrics and times[name] == 1 and not figure.group:
            percent, (low, high) = figure.unit.strip().casefold() in {"%", "percent"}, figure.ends
            # 0.96% may be a fraction with the wrong unit, and cards write a bare 0 for what was not measured.
            on_scale = 1 < figure.point <= high <= 100 if percent else not figure.unit and 0 < figure.point <= high <= 1
            if on_scale and 0 <= low <= figure.point:
                yield claim.number, (name, percent)


def _beside(
    claim: Claim,
    decided: ClaimMatched | None,
    evident: Mapping[int, tuple[str, bool]],
    metrics: Mapping[str, Metric],
    assessment: Assessment,
) -> Claim:
    name, percent = (decided.metric, decided.percent) if decided else evident.get(claim.number, (None, False))
    claim = claim.model_copy(update={"decided_by": decided.by if decided else None})
    if name is None or (figure := claim.figure) is None:
        return claim
    scale = 100 if percent else 1
    value, low, high = (each / scale for each in (figure.point, *figure.ends))
    local, here = _published(assessment, name, figure.group), None
    if local and local.value is not None and local.low is not None and local.high is not None:
        here = "lower" if local.high < low else "higher" if local.low > high else "overlapping"
    title = metrics[name].title if name in metrics else name
    return claim.model_copy(
        update={
            "metric": name,
            "title": title + (", {}: {}".format(*figure.group) if figure.group else ""),
            "percent": percent,
            "claimed": Estimate(value=value) if figure.kind == "single" else Estimate(value=value, low=low, high=high),
            "local": local,
            "here": here,
            "unqualified": name in assessment.unqualified,
        }
    )


def _published(assessment: Assessment, name: str, group: tuple[str, str] | None) -> Estimate | None:
    audit = name.partition(".")[0]
    if audit in assessment.invalid:
        return Estimate(reason="the audit is invalid")
    if group is None:
        return assessment.metrics.get(name)
    found = (each for each in assessment.groups.get(audit, ()) if (each.column, each.label) == group)
    return next((each.metrics.get(name) for each in found), None)
