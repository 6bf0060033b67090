"""The inventory: its list, each model's entry, and its vendor's model card."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Response, UploadFile

from compliance.reports.chai import PRINCIPLES, SIZE_LIMIT, heading_of
from evidence.errors import InputError, NotFound
from flows.people import REASON_LIMIT
from vigil.accounts import Permission, Person
from vigil.accounts.directory import all_accounts
from vigil.follow_up.cases import PERMANENT
from vigil.inventory import cards
from vigil.inventory.details import LABELS, Conflict, Details, add_model, change_details
from vigil.portal.access import uploading
from vigil.portal.addresses import segment
from vigil.portal.asking import READ, InQuery, ModelName, Submitter, Typed
from vigil.portal.forms import FormRoute
from vigil.portal.uploads import received
from vigil.portal.views import View, redirect
from vigil.queries import overview
from vigil.queries.claims import claims_or_refusal, vendor_claims
from vigil.queries.inventory import InventorySearch, changes, inventory, narrowed

router = APIRouter(route_class=FormRoute)


@router.get("/inventory", dependencies=[READ])
def all_entries(view: View, search: InQuery[InventorySearch]) -> Response:
    rows = inventory(view.installation, overview.all_models(view.installation))
    return view.page(
        "inventory/list.html", rows=rows, listing=search.of(narrowed(rows, search)), search=search, name=""
    )


@router.post("/inventory")
def add_entry(view: View, person: Submitter, name: Typed = "") -> Response:
    try:
        model = add_model(view.installation, name, person)
    except InputError as error:
        return all_entries(view.refusing(error, name=name), InventorySearch())
    return redirect(f"/inventory/{segment(model)}/edit", "The model is listed. Fill in what you know of it.")


@router.get("/inventory/{model}", dependencies=[READ])
def one_entry(view: View, name: ModelName, version: str = "") -> Response:
    model, edits = changes(view.installation, name)
    row = overview.inventory_row(view.installation, model)
    card = {
        "found": vendor_claims(view.installation, model, version),
        "principles": PRINCIPLES,
        "heading_of": heading_of,
    }
    return view.page("inventory/entry.html", row=row, edits=list(edits.items())[::-1], labels=LABELS, **card)


@router.get("/inventory/{model}/edit")
def entry_form(view: View, _: Submitter, name: ModelName) -> Response:
    row = overview.inventory_row(view.installation, name)
    owners = {
        each.username: f"{each.name} ({each.username})" for each in all_accounts(view.installation) if each.person
    }
    if row.details.owner and row.details.owner not in owners:
        owners[row.details.owner] = f"{row.owner_name} (no enabled account)"
    form = {"values": _as_typed(row.details), "revision": row.revision, "note": "", "owners": owners}
    return view.page("inventory/edit.html", row=row, labels=LABELS, limit=REASON_LIMIT, permanent=PERMANENT, **form)


@router.post("/inventory/{model}/edit")
def change_entry(
    view: View,
    person: Submitter,
    name: ModelName,
    revision: Annotated[int, Form()],
    vendor: Typed = "",
    purpose: Typed = "",
    owner: Typed = "",
    risk_tier: Typed = "",
    regulatory_status: Typed = "",
    used_in: Typed = "",
    next_review: Typed = "",
    retired: Typed = "",
    note: Typed = "",
) -> Response:
    typed = {"vendor": vendor, "purpose": purpose, "owner": owner, "risk_tier": risk_tier, "used_in": used_in}
    typed |= {"regulatory_status": regulatory_status, "next_review": next_review, "retired": retired}
    try:
        changed = change_details(view.installation, name, typed, revision, person, note)
    except NotFound:
        raise
    except Conflict as error:
        # The form moves on to the colleague's revision, so it must show their other changes, or it would undo them.
        _, edits = changes(view.installation, name)
        read = _as_typed(edits[revision].details if revision else Details())
        theirs = {key: text for key, text in _as_typed(edits[max(edits)].details).items() if text != read[key]}
        values = typed | {key: text for key, text in theirs.items() if typed[key].split() == read[key].split()}
        return entry_form(view.refusing(error, 409, values=values, revision=max(edits), note=note), person, name)
    except InputError as error:
        return entry_form(view.refusing(error, values=typed, revision=revision, note=note), person, name)
    notice = "That is saved, and recorded in the audit trail." if changed else "Nothing was changed."
    return redirect(f"/inventory/{segment(name)}", notice)


@router.post("/inventory/{model}/cards")
def upload_card(
    view: View,
    person: Annotated[Person, uploading(Permission.SUBMIT, SIZE_LIMIT)],
    name: ModelName,
    card: UploadFile | None = None,
) -> Response:
    try:
        read = cards.receive_card(view.installation, name, received(card, "Model card").source(SIZE_LIMIT), person)
    except InputError as error:
        return one_entry(view.refusing(error), name)
    return redirect(f"/inventory/{segment(name)}/cards/{read.sha256}")


@router.get("/inventory/{model}/cards/{card}")
def card_form(view: View, _: Submitter, name: ModelName, card: str) -> Response:
    row = overview.inventory_row(view.installation, name)
    read = cards.received_card(view.installation, row.model, card)
    earlier = vendor_claims(view.installation, row.model)
    return view.page("inventory/card.html", row=row, received=read, earlier=earlier, labels=LABELS)


@router.post("/inventory/{model}/cards/{card}")
def confirm_card(
    view: View,
    person: Submitter,
    name: ModelName,
    card: str,
    revision: Annotated[int, Form()],
    take: Annotated[tuple[str, ...], Form()] = (),
) -> Response:
    try:
        cards.confirm_card(view.installation, name, card, take, revision, person)
    except InputError as error:
        return card_form(view.refusing(error, 409 if isinstance(error, Conflict) else None), person, name, card)
    return redirect(f"/inventory/{segment(name)}", "The vendor's card is added.")


@router.get("/inventory/{model}/claims/{claim}")
def claim_form(view: View, _: Submitter, name: ModelName, claim: int, version: str = "") -> Response:
    found = claims_or_refusal(view.installation, name, version)
    one = found.claim(claim)
    form = {"metric": one.metric or "", "scale": ("percent" if one.percent else "same") if one.metric else ""}
    return view.page("inventory/claim.html", model=name, found=found, claim=one, **form)


@router.post("/inventory/{model}/claims/{claim}")
def match_claim(
    view: View,
    person: Submitter,
    name: ModelName,
    claim: int,
    card: Typed,
    version: Typed = "",
    metric: Typed = "",
    scale: Typed = "",
) -> Response:
    found = claims_or_refusal(view.installation, name, version)
    try:
        if metric and scale not in {"same", "percent"}:
            raise InputError("Scale", "none is chosen", "Say whether the claim is a percentage.")
        cards.match_claim(view.installation, name, card, claim, found.metric(metric), scale == "percent", person)
    except InputError as error:
        return claim_form(view.refusing(error, metric=metric, scale=scale), person, name, claim, version)
    back = f"/inventory/{segment(name)}?{urlencode({'version': version})}#claims"
    return redirect(back, "That is recorded in the audit trail.")


def _as_typed(details: Details) -> dict[str, str]:
    return {name: "yes" if value is True else str(value or "") for name, value in details}
