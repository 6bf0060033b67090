"""The portal and its API as one application."""

from collections.abc import Callable
from urllib.parse import urlsplit

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from evidence.errors import InputError
from flows.installation import Installation
from vigil.accounts.policy import LoginPolicy
from vigil.accounts.provider import Provider
from vigil.portal import api, routes
from vigil.portal.access import STATIC, rules_of
from vigil.portal.errors import EXPLAINED, explain
from vigil.portal.guards import Guard
from vigil.portal.receipts import MOST_UNSAVED, UNSAVED_MINUTES, Receipts


def create_app(installation: Installation, *, wake: Callable[[], None] = lambda: None) -> FastAPI:
    """The ASGI application. `wake` tells the service that the registry may hold a new version."""
    if urlsplit(installation.settings.public_url or "").path:
        remedy = "Give it a host name of its own, like https://vigil.example.org."
        raise InputError("VIGIL_PUBLIC_URL", "the portal cannot be served under a path", remedy)
    app = FastAPI(
        title="vigil",
        openapi_url=None,  # FastAPI's own would need no login, and its viewers load from other hosts
        redirect_slashes=False,  # which would build an address from the Host header
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for kind in EXPLAINED:
        app.add_exception_handler(kind, explain)
    app.state.installation, app.state.wake = installation, wake
    app.state.policy, app.state.provider = (
        LoginPolicy.of(installation.settings),
        Provider.configured(installation.settings),
    )
    app.include_router(api.router)
    app.include_router(routes.router)
    app.mount(STATIC, StaticFiles(packages=[("vigil.portal", "static")]))
    # A stranger can leave an unsaved form, which must not push out anyone's receipts.
    app.state.receipts, app.state.unsaved = Receipts(), Receipts(UNSAVED_MINUTES, MOST_UNSAVED)
    app.state.rules = {id(route.original_route): rule for route, rule in rules_of(app)}
    app.add_middleware(Guard, settings=installation.settings)
    return app
