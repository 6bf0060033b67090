"""Drawing the dossier and the validation report."""

import json
from typing import Any

from compliance.reports import validation
from compliance.reports.attached import Attached
from compliance.reports.dossier import ATTACHMENT, Dossier
from compliance.reports.drawing.dossier_pages import CRITERIA_ON_PAGE_ONE, to_html
from compliance.reports.drawing.pdf import attachment, draw, fonts_only, load_weasyprint, templates

_SELDOM_SPILL = 7  # with more criteria, trying page one alone is cheaper than laying out every page twice


def render(dossier: Dossier) -> bytes:
    """A dossier's PDF, with as many criteria on page one as its caveats leave room for."""
    weasyprint = load_weasyprint()
    options = {"pdf_variant": "pdf/a-3b"}

    def lay_out(shown: int, *, whole: bool) -> Any:
        page = weasyprint.HTML(string=to_html(dossier, shown, whole=whole), url_fetcher=fonts_only())
        return page.render(**options)

    def fitting(most: int) -> int:
        return next((n for n in range(most, 1, -1) if len(lay_out(n, whole=False).pages) == 1), 1)

    # The caveats must stay on page one, so criteria give way to them. All are listed again further on.
    shown = min(CRITERIA_ON_PAGE_ONE, len(dossier.assessment.rulings))
    if shown > _SELDOM_SPILL:
        shown = fitting(shown)
    document = lay_out(shown, whole=True)
    if shown > 1 and "end-of-summary" not in document.pages[0].anchors:
        document = lay_out(fitting(shown - 1), whole=True)
    name = "trial.json" if dossier.trial else ATTACHMENT  # so that no program takes a trial for a dossier
    data = Attached(name, "The dossier as data", dossier.model_dump_json(indent=1).encode())
    return bytes(document.write_pdf(attachments=[attachment(data, dossier.issued_at)], **options))


def render_validation(report: validation.ValidationReport, sbom: bytes) -> bytes:
    data = Attached(validation.ATTACHMENT, "The report as data", report.model_dump_json(indent=1).encode())
    materials = Attached(validation.SBOM, "The software bill of materials, in CycloneDX form", sbom)
    return draw(validation_html(report, sbom), report.issued_at, data, materials)


def validation_html(report: validation.ValidationReport, sbom: bytes) -> str:
    return templates().get_template("validation/report.html").render(r=report, bom=json.loads(sbom))
