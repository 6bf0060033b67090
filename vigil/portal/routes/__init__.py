"""Every route outside the API. Each asks a query or a use case, and draws the answer."""

from fastapi import APIRouter

from vigil.portal import downloads, forms
from vigil.portal.routes import accounts, audits, inventory, labels, login, models, records, service, versions

router = APIRouter(include_in_schema=False)
for _part in (downloads, forms, login, accounts, service, models, versions, audits, labels, records, inventory):
    router.include_router(_part.router)
