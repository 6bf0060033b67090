"""What holds for every form: it acts once however often it is sent, ends in a redirect, and loses no typed text."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any
from urllib.parse import urlencode
from weakref import WeakValueDictionary

from fastapi import APIRouter, HTTPException, Request, Response

from vigil.portal.access import (
    CSRF_FIELD,
    VISITOR,
    Rule,
    cookie,
    from_another_site,
    greet,
    is_form,
    lapsed,
    local_path,
    rule_of,
    set_cookie,
)
from vigil.portal.asking import READ
from vigil.portal.receipts import MINUTES, Receipts, Ticket
from vigil.portal.unsaved import FORM_ID, PAGE, Unsaved
from vigil.portal.uploads import Arriving, UploadRoute, files_of
from vigil.portal.views import redirect

_turns: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

router = APIRouter()


class FormRoute(UploadRoute):
    """The class of every route that takes a form."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        act = super().get_route_handler()

        async def handle(request: Request) -> Response:
            async with files_of(request):
                return await (_submit(request, act) if is_form(request) else act(request))

        return handle


@router.get("/receipts/{receipt}", dependencies=[READ])
async def shown_again(request: Request, receipt: str) -> Response:
    if page := _receipts(request).find(Ticket.of(request.state.csrf, receipt)):
        return page
    cause = f"An upload's report, or a new token or link, is shown for {MINUTES} minutes, in the session that made it."
    raise HTTPException(
        410, f"{cause} If you have no copy of a token or link, revoke the token or reset the password again."
    )


async def _submit(request: Request, act: Callable[[Request], Awaitable[Response]]) -> Response:
    form, rule = await request.form(), rule_of(request)
    request.state.page = local_path(str(form.get(PAGE, "")))
    if not from_another_site(request):
        request.state.unsaved = unsaved = Unsaved.of(form, request.scope["path"], request.state.page)
        older_than_the_login = request.state.session and form.get(CSRF_FIELD, request.state.csrf) != request.state.csrf
        if rule.permission and PAGE in form and unsaved.fields and (lapsed(request) or older_than_the_login):
            return _keep_for_later(request, unsaved)
    if FORM_ID not in form or not (browser := _browser(request, rule)):
        return _redirecting(request, await act(request))
    sent = [(name, _contents(value)) for name, value in form.multi_items()]
    ticket, receipts = Ticket.of(browser, request.scope["path"], sent), _receipts(request)
    async with _turns.setdefault(ticket.name, asyncio.Lock()):  # a second click waits for the answer to the first
        if answer := receipts.find(ticket):
            return answer
        answer = _redirecting(request, await act(request))
        if answer.status_code == 303:  # what was refused may be tried again
            receipts.keep(ticket, answer)
        return answer


def _contents(value: object) -> str:
    return value.hash.hexdigest() if isinstance(value, Arriving) else str(value)


def _browser(request: Request, rule: Rule) -> str:
    """A secret of the sender's. Logging in changes the CSRF token between two clicks, but not the visitor's cookie."""
    csrf: str = request.state.csrf
    return csrf if rule.permission else cookie(request, VISITOR) or csrf


def _redirecting(request: Request, answer: Response) -> Response:
    """A page that answers a form gets an address, so that reloading it sends nothing."""
    if answer.status_code != 200:
        return answer
    receipt = secrets.token_urlsafe()
    _receipts(request).keep(Ticket.of(request.state.csrf, receipt), answer)
    return redirect(f"/receipts/{receipt}")


def _keep_for_later(request: Request, unsaved: Unsaved) -> Response:
    """Send the browser back to the form's page, by way of the login if need be. That page then finds it."""
    visitor = greet(request)
    request.app.state.unsaved.keep(Ticket.of(visitor, unsaved.page), Response(unsaved.model_dump_json()))
    if request.state.session:
        response = redirect(unsaved.page)
    else:
        notice = "Your session has ended, and nothing was changed. Log in within the hour to get back what you typed."
        response = redirect(f"/login?{urlencode({'next': unsaved.page})}", notice)
    set_cookie(request, response, VISITOR, visitor)
    return response


def _receipts(request: Request) -> Receipts:
    receipts: Receipts = request.app.state.receipts
    return receipts
