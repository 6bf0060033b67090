"""Every route outside the API. Each asks a query or a use case, and draws the answer."""

from fastapi import APIRouter

from vigil.portal import downloads, drafting, forms
from vigil.portal.routes import (
    accounts,
    audits,
    draft_steps,
    drafts,
    inventory,
    labels,
    login,
    models,
    records,
    service,
    versions,
)

router = APIRouter(include_in_schema=False)
for _part in (downloads, forms, login, accounts, service, models, versions, audits, labels, records, inventory):
    router.include_router(_part.router)
for _part in (drafting, drafts, draft_steps):  # in this order, as the last takes any name for a step
    router.include_router(_part.router)
