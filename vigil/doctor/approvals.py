"""Whether what a plan's approval froze is still at hand. Without it every audit stops, or is invalid."""

import json

from evidence.records.data_spec import LISTING
from evidence.stores.urls import open_store
from vigil.doctor.findings import Finding, Visit, ok, problem, warning


def frozen(model: str, visit: Visit) -> Finding:
    from flows.audits.plugins.running import is_installed  # slow to import

    assert visit.installation, "the plans were read from it"
    approval = visit.installation.history(model).approvals[-1]
    kept = {key.removeprefix("files/") for key in open_store(visit.settings.workspace_url).keys("files/")}
    wanted = set(approval.files.values())
    if (listing := approval.files.get(f"file:{LISTING}", "")) in kept:
        wanted.update(*json.loads(visit.installation.kept(listing, LISTING)).values())
    if not kept.issuperset(wanted):
        remedy = "Check that VIGIL_WORKSPACE_URL names this ledger's workspace, or approve the plan again."
        return problem("The workspace lacks a file that was approved with it.", remedy)
    if lacking := [each.package for name, each in approval.plan.plugins.items() if not is_installed(name, each)]:
        finding = warning if visit.settings.deployment else problem  # then it is the workers that need it
        detail = f"The approved code of {' and '.join(map(str, lacking))} is not installed here."
        return finding(detail, "Install it wherever audits run, or approve the plan again.")
    return ok("What was approved with it is at hand.")
