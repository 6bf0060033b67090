"""Drawing pages. Whatever goes into a template is escaped, and is never drawn a second time."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cache, partial
from typing import Annotated, Self
from urllib.parse import quote, unquote

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from compliance.plan.labels import label_of
from compliance.reports.drawing.pdf import environment
from compliance.statistics import wilson
from evidence.errors import InputError, VigilError, without_folders
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts.directory import all_accounts
from vigil.portal.access import VISITOR, cookie
from vigil.portal.addresses import model_url, segment, version_url, with_query
from vigil.portal.field_names import field_names
from vigil.portal.receipts import Ticket
from vigil.portal.remedies import without_terminal
from vigil.portal.unsaved import FORM_ID, PAGE, Unsaved
from vigil.queries.case_words import condition_words
from vigil.queries.plans import difference_words, readable

_NOTICE = "vigil_notice"


@dataclass(frozen=True)
class PageView:
    """What a page's route is handed: the request, its installation, and the means to draw the answer."""

    request: Request
    status: int = 200
    error: VigilError | None = None
    typed: Mapping[str, object] = field(default_factory=dict)

    @property
    def installation(self) -> Installation:
        installation: Installation = self.request.app.state.installation
        return installation

    def refusing(self, error: VigilError, status: int | None = None, /, **typed: object) -> Self:
        """A view that draws a form again, with why it was refused, and with what was typed in place of its blanks."""
        return replace(self, status=status or (400 if isinstance(error, InputError) else 503), error=error, typed=typed)

    def page(self, template: str, **context: object) -> HTMLResponse:
        request, notice = self.request, unquote(self.request.cookies.get(_NOTICE, ""))
        shared = {"request": request, "person": getattr(request.state, "person", None), "notice": notice}
        draw = partial(_templates().get_template(template).render, shared | context, error=self.error, **self.typed)
        kept = _kept_for(request)
        html = draw(unsaved=[], refilled=bool(kept))
        unsaved = kept or (getattr(request.state, "unsaved", None) if self.status >= 400 else None)
        if unsaved and (kept or not unsaved.is_shown_in(html)):
            # The form may be gone from its page, as when a colleague acted first.
            html = unsaved.put_into(html) or draw(unsaved=unsaved.prose, refilled=False)
        response = HTMLResponse(html, self.status)
        if notice:
            response.delete_cookie(_NOTICE)
        return response


def _kept_for(request: Request) -> Unsaved | None:
    """What this browser typed on this page before it had to log in again."""
    if request.method != "GET" or not request.state.session or not (visitor := cookie(request, VISITOR)):
        return None
    kept = request.app.state.unsaved.find(Ticket.of(visitor, _address_of(request)), forget=True)
    return Unsaved.model_validate_json(kept.body) if kept else None


def _address_of(request: Request) -> str:
    """Of the page being drawn. One that answers a form is still the page that the form was on."""
    path, query = request.scope["raw_path"].partition(b"?")[0], request.scope["query_string"]
    asked: bytes = path + b"?" + query if query else path
    return getattr(request.state, "page", "") or asked.decode("latin-1")


async def _view(request: Request) -> PageView:
    return PageView(request)


View = Annotated[PageView, Depends(_view)]


def redirect(path: str, notice: str | None = None) -> RedirectResponse:
    """A redirect with a notice, which travels in a cookie: in the address, any link could forge one."""
    response = RedirectResponse(path, 303)
    if notice:
        response.set_cookie(_NOTICE, quote(without_folders(notice)[:300]), max_age=60, httponly=True, samesite="lax")
    return response


@cache
def _templates() -> Environment:
    loaded = environment("vigil.portal")
    loaded.globals |= {
        "wilson": wilson,
        "label_of": label_of,
        "readable": readable,
        "difference_words": difference_words,
        "condition_words": condition_words,
        "csrf_field": _csrf_field,
        "model_url": model_url,
        "segment": segment,
        "today": lambda: now().date(),
        "version_url": version_url,
        "with_query": with_query,
    }
    loaded.filters |= {"field_names": _field_names, "full_name": _full_name}
    loaded.filters |= {"without_folders": without_folders, "without_terminal": without_terminal}
    loaded.filters |= {"day": partial(_time, clock=False), "moment": partial(_time, clock=True)}
    return loaded


@pass_context
def _field_names(context: Context, text: str) -> str:
    """A page whose messages may name metrics is given their `titles`."""
    return field_names(text, context.get("titles"))


@pass_context
def _full_name(context: Context, username: str) -> str:
    """What is no account's username, such as a token's entry, stays as it was recorded."""
    request = context["request"]
    if not hasattr(request.state, "names"):
        request.state.names = {each.username: each.name for each in all_accounts(request.app.state.installation)}
    return str(request.state.names.get(username, username))


@pass_context
def _csrf_field(context: Context) -> Markup:
    token = getattr(context["request"].state, "csrf", None) or ""
    hidden = Markup('<input type="hidden" name="{}" value="{}">')
    fields = {"csrf": token, FORM_ID: secrets.token_hex(16), PAGE: _address_of(context["request"])}
    return Markup().join(hidden.format(name, value) for name, value in fields.items())


def _time(when: date | str, *, clock: bool) -> str:
    """Always in UTC, as in the dossiers and the ledger."""
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return f"{when.day}\u00a0{when:%b}\u00a0{when.year}" + (f", {when:%H:%M}\u00a0UTC" if clock else "")
