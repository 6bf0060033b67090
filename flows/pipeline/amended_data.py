"""Audits whose test data are those of an earlier one, so amended as to tell of a few patients."""

from dataclasses import replace

from compliance.records.bundle import Bundle, unpack
from compliance.records.events import Approval
from compliance.records.withholding.amended import tell_of_few
from evidence.errors import IntegrityError
from flows.installation import Installation
from flows.pipeline.transcripts import read_bundle

_CAVEAT = (
    "Beside an earlier audit on other test data, subgroups' exact figures could tell of a few patients. They are "
    "rounded at random. Each outcome was decided on the exact ones."
)


def marked_if_amended(installation: Installation, bundle: Bundle) -> Bundle:
    """With a key to round subgroups' figures by, if it needs one. All versions share it, or it would average out."""
    ours, grouped = _test_file(bundle.approval), [name for name, each in bundle.measurements.items() if each.groups]
    if bundle.manifest.rounding or not (ours and grouped and _is_amended(installation, bundle, ours)):
        return bundle
    manifest = bundle.manifest.model_copy(update={"rounding": installation.pseudonyms.of(f"rounding of {ours}")})
    first = bundle.measurements[grouped[0]]
    told = first.model_copy(update={"caveats": tuple(dict.fromkeys((*first.caveats, _CAVEAT)))})
    return replace(bundle, manifest=manifest, measurements={**bundle.measurements, grouped[0]: told})


def _is_amended(installation: Installation, bundle: Bundle, ours: str) -> bool:
    history = installation.history(bundle.plan.model)
    latest = {_test_file(history.approval(each.plan)): each for each in history.decisions}
    earlier = (read_bundle(installation, history, each) for file, each in latest.items() if file not in {None, ours})
    try:
        return any(tell_of_few(unpack(each, transcripts=False).measurements, bundle.measurements) for each in earlier)
    except IntegrityError:  # its dossier may have outlived it
        return True


def _test_file(approval: Approval) -> str | None:
    return approval.files.get(f"file:{approval.plan.data.test}") if approval.plan.data else None
