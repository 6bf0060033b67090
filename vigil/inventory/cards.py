"""A vendor's model card: uploaded, confirmed into the inventory, and its claims matched with local metrics."""

import re
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection

from compliance.records.events import Event, one_line
from compliance.reports.chai import Card, read_card
from evidence.errors import InputError, NotFound, suggest
from evidence.records import Record, Source, digest, sha256
from evidence.records.metrics import Metric
from evidence.stores import ledger
from evidence.stores.database import now
from flows.installation import Installation
from flows.people import REASON_LIMIT
from vigil.accounts import Permission, Person, actor
from vigil.inventory.details import event_in, latest_entries, listed_name, record_change


class Received(Record):
    """A card that waits in the workspace for someone to confirm it. A model has at most one."""

    sha256: str
    card: Card

    @property
    def offers(self) -> dict[str, str]:
        """What it says of the inventory's details."""
        stated = self.card.stated
        offers = {
            "vendor": one_line(stated("ModelDeveloper") or ""),
            "purpose": stated("IntendedUseAndWorkflow"),
            "risk_tier": _tier(stated("ClinicalRiskLevel") or ""),
            "regulatory_status": "\n".join(filter(None, map(stated, ("ReleaseStage", "RegulatoryApproval")))),
        }
        return {
            name: text if len(text) <= REASON_LIMIT else f"{text[: REASON_LIMIT - 1]}…"
            for name, text in offers.items()
            if text
        }


class CardFiled(Event):
    KIND = "vendor card"

    at: datetime
    by: str
    sha256: str
    card: Card

    def describe(self) -> str:
        name, release = (one_line(self.card.stated(each) or "not stated")[:200] for each in _IDENTITY)
        return f"{self.by} added the vendor's model card for “{name}”, release {release}."


class ClaimMatched(Event):
    KIND = "claim"

    at: datetime
    by: str
    card: str
    """Its SHA-256. A match does not carry over to another card."""
    claim: int
    label: str
    metric: str | None = None
    """Absent if the claim was set apart, whatever its name."""
    percent: bool = False

    def describe(self) -> str:
        claim = f"the vendor's claim “{one_line(self.label)}”"
        if self.metric is None:
            return f"{self.by} recorded that {claim} matches no local metric."
        return f"{self.by} matched {claim}{', as a percentage,' if self.percent else ''} with {self.metric}."


_IDENTITY = ("ModelName", "ReleaseVersion")


def receive_card(installation: Installation, model: str, source: Source, person: Person) -> Received:
    """Read a card and set it aside. Nothing is recorded until it is confirmed."""
    actor(installation, person, Permission.SUBMIT)
    with installation.database.reading() as connection:
        model = listed_name(connection, model)
    received = Received(sha256=sha256(source.data), card=read_card(source))
    installation.replace(_key(model), received.model_dump_json().encode())
    return received


def received_card(installation: Installation, model: str, hashed: str) -> Received:
    if (data := installation.workspace.get(_key(model))) and (
        found := Received.model_validate_json(data)
    ).sha256 == hashed:
        return found
    cause = "it has been confirmed, or another has been uploaded since"
    raise NotFound("The model card", cause, "Look at the model's entry, and upload the card again if it is not there.")


def confirm_card(
    installation: Installation, model: str, hashed: str, take: Collection[str], revision: int, person: Person
) -> None:
    """File the card, and `take` these details from it. Both happen or neither does."""
    by = actor(installation, person, Permission.SUBMIT)
    with installation.database.reading() as connection:
        model = listed_name(connection, model)
    received = received_card(installation, model, hashed)
    if unknown := sorted(set(take) - set(received.offers)):
        raise InputError("take", f"the card offers no “{unknown[0][:100]}”", suggest(unknown[0][:100], received.offers))
    with installation.database.writing() as connection:
        if (filed := filed_card(connection, model)) is None or filed.sha256 != hashed:
            CardFiled(at=now(), by=by, sha256=hashed, card=received.card).append(connection, model)
        taken = {name: text for name, text in received.offers.items() if name in take}
        record_change(connection, model, taken, revision, by, source="the vendor's model card")
    installation.workspace.delete(_key(model))


def filed_card(connection: Connection, model: str) -> CardFiled | None:
    """The latest, which takes the place of any before it."""
    return next((event_in(each, CardFiled) for each in latest_entries(connection, CardFiled, model=model)), None)


def matches_of(connection: Connection, model: str, card: str) -> dict[int, ClaimMatched]:
    """What people last said of each of a card's claims, by its number."""
    events = (event_in(each, ClaimMatched) for each in ledger.entries(connection, kind=ClaimMatched.KIND, model=model))
    return {each.claim: each for each in events if each.card == card}


def match_claim(
    installation: Installation, model: str, card: str, claim: int, metric: Metric | None, percent: bool, person: Person
) -> None:
    """Record that a claim measures the same as a local metric or, with `None`, as none."""
    by = actor(installation, person, Permission.SUBMIT)
    with installation.database.writing() as connection:
        model = listed_name(connection, model)
        if (filed := filed_card(connection, model)) is None or filed.sha256 != card:
            raise InputError("The model card", "this is not the model's latest", "Match the claims of the latest card.")
        if not 1 <= claim <= len(results := filed.card.results):
            raise NotFound(f"Claim {claim}", "the card has no such claim", "The model's entry lists them.")
        _, result = results[claim - 1]
        if metric and (figure := result.figure) is None:
            raise InputError(f"Claim {claim}", "it has no figure that vigil can read", "Leave it unmatched.")
        if metric and figure and not metric.bounds[0] <= figure.point / (100 if percent else 1) <= metric.bounds[1]:
            cause = f"{figure.point:g}{'%' if percent else ''} is not a possible value of “{metric.title}”"
            raise InputError(f"Claim {claim}", cause, "Choose the other scale, or another metric.")
        said = {"metric": metric.name if metric else None, "percent": bool(metric) and percent}
        earlier = matches_of(connection, model, card).get(claim)
        if earlier is None or earlier.model_dump(include=set(said)) != said:
            facts = {"at": now(), "by": by, "card": card, "claim": claim, "label": result.label[:200]}
            ClaimMatched.model_validate(facts | said).append(connection, model)


def _tier(stated: str) -> str | None:
    """Only where the text opens with one tier, and names no other."""
    opening = re.match(r"(low|medium|high)(?: risk)?(?:$|[,.;:]| [-–(])", stated.casefold())
    named = set(re.findall(r"low|medium|moderate|high", stated.casefold()))
    return opening[1] if opening and len(named) == 1 else None


def _key(model: str) -> str:
    return f"vendor-cards/{digest(model)}"
