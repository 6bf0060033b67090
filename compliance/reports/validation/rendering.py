"""Drawing a validation report as PDF/A-3b, in the dossier's style."""

import json

from compliance.reports.drawing.pdf import Attached, draw, templates
from compliance.reports.validation.report import ATTACHMENT, SBOM, Validation


def render_validation(report: Validation, sbom: bytes) -> bytes:
    data = Attached(ATTACHMENT, "The report as data", report.model_dump_json(indent=1).encode())
    materials = Attached(SBOM, "The software bill of materials, in CycloneDX form", sbom)
    return draw(to_html(report, sbom), report.issued_at, data, materials)


def to_html(report: Validation, sbom: bytes) -> str:
    return templates().get_template("validation/report.html").render(r=report, bom=json.loads(sbom))
