"""Every error as a page or as JSON, and never as a traceback."""

import logging
import traceback
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from evidence.errors import InputError, IntegrityError, NotFound, ServiceError, VigilError, without_folders
from vigil.accounts import Refused
from vigil.accounts.policy import TooManyAttempts
from vigil.portal.access import SESSION, cookie, for_programs
from vigil.portal.views import PageView, redirect

EXPLAINED = (HTTPException, RequestValidationError, VigilError)

_log = logging.getLogger("vigil.portal")
_TITLES = {403: "That is not allowed", 404: "There is no such page", 413: "That is too large", 500: "vigil failed"}
_PLAINER = {404: "Nothing is at this address.", 405: "This address does not take that kind of request."}


def status_of(error: InputError) -> int:
    if isinstance(error, NotFound):
        return 404
    return 429 if isinstance(error, TooManyAttempts) else 403 if isinstance(error, Refused) else 400


def explain(request: Request, error: Exception) -> Response:
    status, problem = _diagnosis(request, error)
    response: Response
    if for_programs(request):
        parts = ("place", "cause", "remedy") if isinstance(problem, InputError) else ()
        said = {"detail": str(problem)} | {part: getattr(problem, part) for part in parts}
        response = JSONResponse({part: without_folders(text) for part, text in said.items()}, status)
    elif status == 401:
        return _to_login(request)
    else:
        title = (
            "The record cannot be read"
            if isinstance(error, IntegrityError)
            else _TITLES.get(status, "That did not work")
        )
        response = PageView(request, status).page("error.html", title=title, problem=problem)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _diagnosis(request: Request, error: Exception) -> tuple[int, InputError | str]:
    match error:
        case HTTPException(status_code=status, detail=detail):
            return status, _PLAINER.get(status, detail) if detail == HTTPStatus(status).phrase else detail
        case RequestValidationError():
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][1:] or first["loc"]))
            return 400, InputError(place, first["msg"], "Correct it, and try again.")
        case InputError():
            return status_of(error), error
        case ClientDisconnect():
            return 400, "The request was cut short."
        case VigilError():
            _log.error("%s", error)
            # Its words name hosts and files, which are not for strangers.
            words = str(error) if request.state.person else "Something that vigil needs has failed. See its log."
            return 503 if isinstance(error, ServiceError) else 500, words
    # As at the command line, the message is left out: it may quote patient data.
    debug = request.app.state.installation.settings.debug
    lines = traceback.format_exception(error) if debug else traceback.format_tb(error.__traceback__)
    _log.error("A request crashed with %s.\n%s", type(error).__name__, "".join(lines).rstrip())
    return 500, "Something unforeseen went wrong. The server's log says where."


def _to_login(request: Request) -> Response:
    """Come back afterwards to a page, but not to where a form was sent."""
    wanted = request.scope["raw_path"].partition(b"?")[0].decode("latin-1")
    if query := request.scope["query_string"].decode("latin-1"):
        wanted += f"?{query}"
    reading = request.method == "GET"
    notice = "Your session has ended. Log in again" + ("." if reading else "; nothing was changed.")
    back = f"?{urlencode({'next': wanted})}" if reading and wanted != "/" else ""
    return redirect(f"/login{back}", notice if cookie(request, SESSION) else None)
