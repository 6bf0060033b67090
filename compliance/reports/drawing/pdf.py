"""From the templates to PDF/A-3b, for dossiers and reports alike."""

import io
from datetime import date, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from compliance.fonts import FALLBACK, FONTS, printable, unpacked_font
from compliance.gate import wording
from compliance.plan import modifications
from compliance.reports.attached import Attached
from compliance.reports.drawing import charts
from evidence.errors import ServiceError
from evidence.records import sha256

_NEARLY_BLANK = 0.3
_CLOSER = """
section:not(.small-print) :is(th, td) { padding-top: 1.8pt !important; padding-bottom: 1.8pt !important; }
section:not(.small-print) h2 { margin-top: 13pt !important; }
"""


def draw(html: str, at: datetime, *attached: Attached) -> bytes:
    """A report in the dossier's style. It is set closer if its last page would be nearly blank."""
    weasyprint, options = load_weasyprint(), {"pdf_variant": "pdf/a-3b"}
    page = weasyprint.HTML(string=html, url_fetcher=fonts_only())
    document = page.render(**options)
    last = document.pages[-1]
    if "end" in last.anchors and last.anchors["end"][1] < _NEARLY_BLANK * last.height:
        document = page.render(stylesheets=[weasyprint.CSS(string=_CLOSER)], **options)
    return bytes(document.write_pdf(attachments=[attachment(each, at) for each in attached], **options))


def attachment(file: Attached, at: datetime) -> Any:
    return load_weasyprint().Attachment(
        file_obj=io.BytesIO(file.data),
        name=file.name,
        description=file.description,
        relationship="Data",
        created=at,
        modified=at,
    )


def environment(package: str) -> Environment:
    """A package's templates, with the filters that dossiers and the portal share. All that goes in is escaped."""
    loaded = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    loaded.globals |= {"wording": wording, "charts": charts}
    loaded.filters |= {
        "counted": lambda n, plural: f"{n:,} {plural.removesuffix('s') if n == 1 else plural}",
        "cut": lambda text, length: text if len(text) <= length else text[: length - 1].rstrip() + "…",
        "sentence": lambda text: text and text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else "."),
    }
    return loaded


@cache
def templates() -> Environment:
    loaded = environment("compliance")
    loaded.finalize = lambda value: printable(value) if type(value) is str else value
    loaded.globals["modifications"] = modifications
    loaded.filters |= {
        "day": _day,
        "moment": lambda time: f"{_day(time)}, {time:%H:%M} UTC",
        "count_of": lambda n: f"{n:,}",
        "sha256": lambda text: sha256(text.encode()),
    }
    return loaded


def _day(day: date | datetime) -> str:
    return f"{day.day} {day:%B %Y}"


def fonts_only() -> Any:
    """A fetcher of vigil's fonts alone. The default would read files and the network for any link in the page."""
    from weasyprint.urls import URLFetcher, URLFetcherResponse

    class Fonts(URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: object = None) -> Any:
            name = url.removeprefix("font:")
            if name not in (*FONTS, FALLBACK):
                raise ValueError("a dossier loads nothing but its own fonts")
            return URLFetcherResponse(url, unpacked_font(name))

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
