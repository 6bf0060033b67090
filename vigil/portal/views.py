"""Drawing pages. Whatever goes into a template is escaped, and is never drawn a second time."""

from datetime import date, datetime
from functools import cache, partial
from urllib.parse import quote, unquote

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from compliance.gate import wording
from compliance.reports.drawing import charts
from compliance.statistics import wilson
from evidence.errors import InputError, VigilError
from vigil.portal.addresses import model_url, segment, with_query
from vigil.queries.plans import label_of, readable

_NOTICE = "vigil_notice"


def page(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    notice = unquote(request.cookies.get(_NOTICE, ""))
    shared = {"request": request, "person": getattr(request.state, "person", None), "notice": notice}
    response = HTMLResponse(_templates().get_template(template).render(shared | context), status)
    if notice:
        response.delete_cookie(_NOTICE)
    return response


def form_page(request: Request, template: str, error: VigilError | None, **context: object) -> HTMLResponse:
    """A page with a form: as it is first shown, or again with why what was sent did not work."""
    status = 200 if error is None else 400 if isinstance(error, InputError) else 503
    return page(request, template, status, error=error, **context)


def redirect(path: str, notice: str | None = None) -> RedirectResponse:
    """The notice travels in a cookie: in the address, any link could put words in the portal's mouth."""
    response = RedirectResponse(path, 303)
    if notice:
        response.set_cookie(_NOTICE, quote(notice[:300]), max_age=60, httponly=True, samesite="lax")
    return response


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("vigil.portal"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "charts": charts,
        "wording": wording,
        "wilson": wilson,
        "label_of": label_of,
        "readable": readable,
        "csrf_field": _csrf_field,
        "model_url": model_url,
        "segment": segment,
        "with_query": with_query,
    }
    environment.filters |= {
        "day": partial(_time, clock=False),
        "moment": partial(_time, clock=True),
        "counted": lambda n, plural: f"{n:,} {plural.removesuffix('s') if n == 1 else plural}",
        "cut": lambda text, length: text if len(text) <= length else text[: length - 1].rstrip() + "…",
        "sentence": lambda text: text and text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else "."),
    }
    return environment


@pass_context
def _csrf_field(context: Context) -> Markup:
    token = getattr(context["request"].state, "csrf", None) or ""
    return Markup('<input type="hidden" name="csrf" value="{}">').format(token)


def _time(when: date | str, *, clock: bool) -> str:
    """Always in UTC, as in the dossiers and the ledger."""
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return f"{when.day}\u00a0{when:%b}\u00a0{when.year}" + (f", {when:%H:%M}\u00a0UTC" if clock else "")
