"""The pages. Each route asks `flows.steps` and draws the answer."""

from fastapi import APIRouter

from vigil.portal.routes import alerts, audits, field, models, trail, verify

PAGES = APIRouter(include_in_schema=False)
for _part in (models, field, audits, alerts, trail, verify):
    PAGES.include_router(_part.router)
