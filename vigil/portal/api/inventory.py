"""The inventory, and vendors' model cards."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from compliance.reports.chai import SIZE_LIMIT, Card
from evidence.records import Record
from vigil.accounts import Permission, Person
from vigil.follow_up.cases import PERMANENT
from vigil.inventory import cards
from vigil.inventory.details import LABELS, Conflict, Details, add_model, change_details
from vigil.portal.access import TheInstallation, uploading
from vigil.portal.asking import READ, InQuery, ModelName, Submitter
from vigil.portal.uploads import body_as_file
from vigil.queries import overview
from vigil.queries.claims import Claim, Claims, claims_or_refusal
from vigil.queries.inventory import InventoryRow, InventorySearch, inventory, narrowed
from vigil.queries.paging import Page

router = APIRouter(tags=["inventory"])


class NewModel(Record):
    model: str


class Change(Details):
    """Details that are left out stay as they are, and null makes one blank."""

    revision: int = Field(description="That of the entry as it was read.")
    note: str = Field(default="", description=PERMANENT)


class CardRead(Record):
    sha256: str
    card: Card
    offers: dict[str, str] = Field(description="The details that can be taken from it.")


class Confirmation(Record):
    revision: int
    take: list[str] = Field(default=[], description="Which of its `offers` replace the inventory's details.")


class Match(Record):
    card: str = Field(description="The SHA-256 of the card whose claim it is.")
    metric: str | None = Field(description="Null says that the claim matches none.")
    percent: bool = Field(default=False, description="Whether the claim is 100 times the local scale.")


_FILE = {"schema": {"type": "string", "format": "binary"}}


@router.get("/inventory", dependencies=[READ])
def list_inventory(installation: TheInstallation, search: InQuery[InventorySearch]) -> Page[InventoryRow]:
    return search.of(narrowed(inventory(installation, overview.all_models(installation)), search))


@router.post("/inventory", status_code=201)
def add_to_inventory(installation: TheInstallation, person: Submitter, given: NewModel) -> InventoryRow:
    """Not for viewers. A model with a plan is listed already."""
    return overview.inventory_row(installation, add_model(installation, given.model, person))


@router.get("/inventory/{model}", dependencies=[READ])
def get_inventory_entry(installation: TheInstallation, name: ModelName) -> InventoryRow:
    return overview.inventory_row(installation, name)


@router.post("/inventory/{model}")
def change_inventory_entry(
    installation: TheInstallation, person: Submitter, name: ModelName, given: Change
) -> InventoryRow:
    """Not for viewers. It gives 409 if someone has changed one of the same details since `revision`."""
    details = given.model_dump(include=set(LABELS), exclude_unset=True)
    try:
        change_details(installation, name, details, given.revision, person, given.note)
    except Conflict as error:
        raise HTTPException(409, str(error)) from None
    return overview.inventory_row(installation, name)


@router.post("/inventory/{model}/cards", openapi_extra={"requestBody": {"content": {"application/xml": _FILE}}})
async def send_vendor_card(
    request: Request,
    installation: TheInstallation,
    person: Annotated[Person, uploading(Permission.SUBMIT, SIZE_LIMIT)],
    name: ModelName,
) -> CardRead:
    """Not for viewers. The body is a CHAI model card. Nothing is recorded until it is confirmed."""
    async with body_as_file(request, "the card") as upload:
        read = await run_in_threadpool(cards.receive_card, installation, name, upload.source(SIZE_LIMIT), person)
    return CardRead(sha256=read.sha256, card=read.card, offers=read.offers)


@router.post("/inventory/{model}/cards/{card}")
def confirm_vendor_card(
    installation: TheInstallation, person: Submitter, name: ModelName, card: str, given: Confirmation
) -> InventoryRow:
    """Not for viewers. It takes the place of any earlier card."""
    try:
        cards.confirm_card(installation, name, card, given.take, given.revision, person)
    except Conflict as error:
        raise HTTPException(409, str(error)) from None
    return overview.inventory_row(installation, name)


@router.get("/inventory/{model}/claims", dependencies=[READ])
def list_vendor_claims(installation: TheInstallation, name: ModelName, version: str = "") -> Claims:
    """Beside the figures of `version`: by default the card's, or else the one in use, or else the newest."""
    return claims_or_refusal(installation, name, version)


@router.post("/inventory/{model}/claims/{claim}")
def match_vendor_claim(
    installation: TheInstallation, person: Submitter, name: ModelName, claim: int, given: Match, version: str = ""
) -> Claim:
    """Not for viewers."""
    metric = claims_or_refusal(installation, name, version).metric(given.metric)
    cards.match_claim(installation, name, given.card, claim, metric, given.percent, person)
    return claims_or_refusal(installation, name, version).claim(claim)
