"""The portal's addresses."""

import re
from urllib.parse import quote, urlencode

from starlette.requests import Request

# Before any route is matched, browsers resolve dots, servers decode %2F, and a proxy may decode twice.
# So those signs are spelled with a tilde.
_UNFIT = re.compile(r"[~/\\%]|^\.")
_SPELLED = re.compile(r"~(7E|25|2F|5C|2E)")


def segment(name: str) -> str:
    """Any name as one part of a path."""
    return quote(_UNFIT.sub(lambda found: f"~{ord(found[0]):02X}", name), safe="")


def named(part: str) -> str:
    """The name behind a part of a path, once the server has undone its percent signs."""
    return _SPELLED.sub(lambda found: chr(int(found[1], 16)), part)


def model_url(name: str) -> str:
    return f"/models/{segment(name)}"


def version_url(model: str, version: str) -> str:
    return f"{model_url(model)}/versions/{segment(version)}"


def with_query(request: Request, path: str = "", **changes: object) -> str:
    """This request's filters with some changed, for this page or another."""
    merged = {**request.query_params, **changes}
    return f"{path}?{urlencode({key: value for key, value in merged.items() if value not in (None, '')})}"
