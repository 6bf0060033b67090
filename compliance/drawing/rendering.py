"""Drawing a dossier as PDF/A-3b."""

import io
from datetime import date, datetime
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from compliance import wording
from compliance.change_control import modifications
from compliance.dossier import ATTACHMENT, Dossier
from compliance.drawing import charts
from compliance.drawing.typefaces import FONTS, printable, read_font
from compliance.results import WITHHELD, Ruling
from compliance.statistics import wilson
from evidence.errors import ServiceError
from evidence.records import sha256

CRITERIA_ON_PAGE_ONE = 10
HISTORY_ROWS = 300

_SELDOM_SPILL = 7  # with more criteria, trying page one alone is cheaper than laying out every page twice
_URGENCY = ("fail", "invalid", "inconclusive", "pass", "not_applicable")


class Attached(NamedTuple):
    name: str
    description: str
    data: bytes


def render(dossier: Dossier) -> bytes:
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
    return bytes(document.write_pdf(attachments=[_attachment(data, dossier.issued_at)], **options))


def draw(html: str, at: datetime, *attached: Attached) -> bytes:
    """A report in the dossier's style, which needs no fitting to page one."""
    page = load_weasyprint().HTML(string=html, url_fetcher=fonts_only())
    return bytes(page.write_pdf(attachments=[_attachment(each, at) for each in attached], pdf_variant="pdf/a-3b"))


def _attachment(file: Attached, at: datetime) -> Any:
    return load_weasyprint().Attachment(
        file_obj=io.BytesIO(file.data),
        name=file.name,
        description=file.description,
        relationship="Data",
        created=at,
        modified=at,
    )


def to_html(dossier: Dossier, shown: int = CRITERIA_ON_PAGE_ONE, *, whole: bool = True) -> str:
    metrics = {metric.name: metric for each in dossier.measurements.values() for metric in each.metrics}
    rulings = dossier.assessment.rulings
    urgent = sorted(rulings, key=_urgency)[:shown]
    limits = {r.criterion.metric: r.limit for r in reversed(rulings) if r.criterion.margin is None}
    trends = {
        name: charts.trend(
            [
                (printable(past.version), past.metrics[name], past.verdict == "pass")
                for past in dossier.history
                if name in past.metrics
            ],
            limits.get(name),
            metrics[name],
        )
        for name in dict.fromkeys(ruling.criterion.metric for ruling in rulings)
        if any(past.metrics[name].value is not None for past in dossier.history if name in past.metrics)
    }
    return (
        templates()
        .get_template("dossier.html")
        .render(
            d=dossier,
            whole=whole,
            metrics=metrics,
            reason=wording.verdict_reason(dossier.assessment, metrics),
            headline=[ruling for ruling in rulings if any(ruling is each for each in urgent)],
            trends=trends,
            rate=lambda events, trials: wilson(events, trials, dossier.plan.confidence) if trials else None,
            history_rows=HISTORY_ROWS,
        )
    )


def _urgency(ruling: Ruling) -> tuple[bool, bool, int]:
    return ruling.outcome in {"pass", "not_applicable"}, not ruling.criterion.decides, _URGENCY.index(ruling.outcome)


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("compliance"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "charts": charts, "modifications": modifications, "WITHHELD": WITHHELD}
    environment.filters |= {
        "day": _day,
        "moment": lambda time: f"{_day(time)}, {time:%H:%M} UTC",
        "counted": lambda n, plural: f"{n:,} {plural.removesuffix('s') if n == 1 else plural}",
        "count_of": lambda n: f"{n:,}",
        "cut": lambda text, length: text if len(text) <= length else text[: length - 1].rstrip() + "…",
        "sentence": lambda text: text[:1].upper() + text[1:] + ("" if text.endswith(".") else "."),
        "sha256": lambda text: sha256(text.encode()),
    }
    return environment


def _day(day: date | datetime) -> str:
    return f"{day.day} {day:%B %Y}"


def fonts_only() -> Any:
    """The default fetcher would read local files and the network for any link that got into the page."""
    from weasyprint.urls import URLFetcher, URLFetcherResponse

    class Fonts(URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: object = None) -> Any:
            name = url.removeprefix("font:")
            if name not in FONTS:
                raise ValueError("a dossier loads nothing but its own fonts")
            return URLFetcherResponse(url, read_font(name))

    return Fonts(fail_on_errors=True)


def load_weasyprint() -> Any:
    try:
        import weasyprint
    except OSError:
        raise ServiceError(
            "The dossier cannot be drawn, as the Pango library is missing.\n"
            "On Debian: apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0. "
            "On macOS: brew install pango."
        ) from None
    return weasyprint
