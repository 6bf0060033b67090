"""The pages. Each route asks `flows.steps` and draws the answer."""

from fastapi import APIRouter

from vigil.portal.routes import alerts, audits, field, follow_up, models, periodic, review, trail, verify

PAGES = APIRouter(include_in_schema=False)
for _part in (models, field, audits, alerts, trail, verify, follow_up, review, periodic):
    PAGES.include_router(_part.router)
