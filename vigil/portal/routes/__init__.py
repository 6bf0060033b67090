"""Every route outside the API. Each asks a query or a use case, and draws the answer."""

from fastapi import APIRouter

from vigil.portal.routes import (
    accounts,
    alerts,
    audits,
    confirmations,
    field,
    follow_up,
    health,
    hooks,
    login,
    models,
    oidc,
    own_account,
    periodic,
    proposals,
    review,
    signing,
    trail,
    verify,
)

router = APIRouter(include_in_schema=False)
for _part in (
    *(login, oidc, own_account, accounts, confirmations, hooks, health),
    *(models, field, audits, signing, proposals, review, periodic, alerts, follow_up, trail, verify),
):
    router.include_router(_part.router)
