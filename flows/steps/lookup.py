"""Reading back what was decided."""

from pathlib import Path
from typing import Any

from compliance.history import Decision, History
from compliance.signatures import obstacle
from compliance.standing import CHANGED, as_counted
from evidence.documents import SIZE_LIMIT, parse_yaml
from evidence.errors import InputError, NotFound, suggest
from evidence.stores import ledger
from evidence.text import read_file, write_copy
from evidence.versions import respell
from flows.steps.accounts import any_accounts
from flows.steps.audit import runs
from flows.steps.audit.intake import IN_REGISTRY
from flows.steps.site import Site
from registry.versions.version_file import read_version_file


def report(site: Site, history: History, decision: Decision) -> dict[str, Any]:
    """An audit as `--json` prints it."""
    filed = decision.audit in history.seals
    return {
        "audit": decision.audit,
        "model": decision.version.model,
        "version": decision.version.version,
        "verdict": decision.verdict,
        "metrics": {
            name: estimate.model_dump(include={"value", "low", "high", "n"})
            | ({"reason": estimate.reason} if estimate.reason else {})
            for name, estimate in decision.assessment.metrics.items()
        },
        "criteria": [
            {
                **ruling.criterion.model_dump(exclude_defaults=True),
                **ruling.model_dump(include={"outcome", "baseline", "reason", "not_assessed"}, exclude_defaults=True),
                **next((c.estimate.model_dump(include={"value", "low", "high", "n"}) for c in ruling.comparisons), {}),
                **next(({"group": c.group} for c in ruling.comparisons if c.group is not None), {}),
            }
            for ruling in decision.assessment.rulings
        ],
        "dossier": site.vault.location(decision.dossier_key) if filed else None,
        "evidence": site.vault.location(decision.evidence_key) if filed else None,
        "time": decision.at.isoformat(),
        "plan": decision.plan,
        "fingerprint": decision.fingerprint,
        "reason": decision.reason,
        "invalid": decision.assessment.invalid,
        **({"review": decision.review.model_dump(mode="json")} if decision.review else {}),
        "declaration": decision.assessment.declaration and decision.assessment.declaration.model_dump(),
    }


def known_history(site: Site, model: str) -> History:
    history = site.history(model)
    if not history.approvals:
        with site.database.reading() as connection:
            models = ledger.models(connection)
        remedy = suggest(model, models) if models else "Approve a plan for it, or check VIGIL_HOME."
        raise NotFound(model, "no plan was ever approved for a model of this name", remedy)
    return history


def model_of(site: Site, audit: str) -> str | None:
    """The model that an audit decided on. Its id may be anything that a user typed."""
    if not (audit.isascii() and audit.isprintable()):
        return None
    with site.database.reading() as connection:
        entry = next(ledger.entries(connection, kind=Decision.KIND, subject=audit), None)
    return entry.model if entry else None


def find_decision(site: Site, audit: str) -> tuple[History, Decision]:
    history = site.history(model) if (model := model_of(site, audit)) else None
    if history is None or (decision := history.decision(audit)) is None:
        raise NotFound(audit, "no audit has this id", "`vigil history MODEL` lists the ids.")
    return history, decision


def standing(site: Site, history: History, version: str) -> Decision:
    """The decision on a version's latest bytes. A verdict on bytes since replaced is none, nor is an uncleared pass."""
    place = f"{history.model} version {version}"
    remedy = "Audit it with `vigil audit` or `vigil watch --once`."
    decision = history.latest(version)
    if decision is None:
        if history.approvals[-1].plan.monitors_only:
            remedy = "Its plan only monitors real use. Add `criteria` to have versions audited before release."
        raise InputError(place, "it has not been audited", remedy)
    if _has_changed(site, history, decision):
        raise InputError(place, "it has changed since it was audited", remedy)
    if decision.verdict == "pass" and decision.audit not in history.seals:
        raise InputError(place, "its dossier has not been filed yet", remedy)
    if why := obstacle(history, decision, accounts=any_accounts(site)):
        signing = f"An officer signs audit {decision.audit}, in the portal or with `vigil sign`."
        raise InputError(place, why, "`vigil serve` or `vigil due` audits it again." if why == CHANGED else signing)
    # A fail that was overruled to something milder stays a fail until a second person has signed.
    return as_counted(history).attempts[version][-1]


def download(site: Site, audit: str, folder: Path) -> tuple[Path, Path]:
    """Copy a dossier, as last signed, and its evidence out of the vault, checking both against the ledger."""
    history, _ = find_decision(site, audit)
    if audit not in history.seals:
        raise InputError(audit, "its dossier has not been filed yet", "Run the audit again to finish it.")
    dossier, evidence = history.current_copy(audit), history.seals[audit].evidence
    paths = (folder / Path(dossier.key).name, folder / Path(evidence.key).name)
    contents = [site.vault.read(stored) for stored in (dossier, evidence)]
    for path, data in zip(paths, contents, strict=True):
        write_copy(path, data)
    return paths


def _has_changed(site: Site, history: History, decision: Decision) -> bool:
    version = decision.version.version
    with site.database.reading() as connection:
        later = [run.version for run in runs.under_way(connection, model=history.model) if run.at >= decision.at]
    if any(each.version == version and each.fingerprint != decision.fingerprint for each in later):
        return True
    for listing in site.listings(history.model):
        if listing.version == version:
            with site.registry.fetch(listing) as submission:
                return submission.version.fingerprint != decision.fingerprint
    origin = Path(decision.origin)
    if decision.origin.startswith(IN_REGISTRY) or not origin.exists():
        return False
    try:
        named = parse_yaml(read_file(origin, SIZE_LIMIT)).content
        # Pipelines write each new version over one file, which then says nothing about this one.
        if isinstance(named, dict) and respell(str(named.get("version") or version)) != version:
            return False
        there = read_version_file(origin).version
    except InputError:
        return True
    return there.model == history.model and there.fingerprint != decision.fingerprint
