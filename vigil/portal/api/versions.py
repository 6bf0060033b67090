"""Handing a version in, and recording its use."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import Field

from compliance.records.events import Use
from evidence.records import Record
from evidence.records.versions import respell
from vigil import release
from vigil.accounts import Permission, Person
from vigil.portal.access import TheInstallation, needs
from vigil.portal.asking import READ, ModelHistory, VersionName
from vigil.portal.sending import SentVersion, VersionSender, in_turn
from vigil.portal.uploads import UploadRoute
from vigil.queries.versions import VersionState, known_version

router = APIRouter(prefix="/models/{model}/versions", tags=["models"], route_class=UploadRoute)


class Taken(Record):
    audit: str = Field(description="A new audit, or the one that answers for these bytes already.")


class ChangeOfUse(Record):
    action: release.Action
    reason: str | None = Field(default=None, description="Needed to release a version that is not cleared.")


class Recorded(Record):
    use: Use
    warnings: list[str] = Field(description="Where the registry does not agree with it.")


@router.post("", status_code=202)
async def hand_in_version(person: VersionSender, history: ModelHistory, sent: SentVersion) -> Taken:
    """A multipart form, whose fields are the keys of a version's file. The service then audits it.

    `score` and `id` name columns of `predictions` or `expected`; with no file, `score` names one of the test table.
    `more` is YAML, for `components`, `simulated`, `activation`, `preprocess` and `endpoint`.
    With a `reason`, the same version is audited anew.
    """
    return Taken(audit=await in_turn(lambda: sent.hand_in(history.model, person)))


@router.get("/{version}", dependencies=[READ])
def get_version(installation: TheInstallation, history: ModelHistory, number: VersionName) -> VersionState:
    return known_version(installation, history, number)


def _by_token(person: Annotated[Person, needs(Permission.SUBMIT)]) -> Person:
    if person.via != "token":  # or an open session would do without the password that the page asks for
        raise HTTPException(403, "This takes an API token. In a browser, sign it on the version's page.")
    return person


@router.post("/{version}/uses", status_code=201)
def record_use(
    request: Request,
    installation: TheInstallation,
    person: Annotated[Person, Depends(_by_token)],
    history: ModelHistory,
    number: VersionName,
    given: ChangeOfUse,
) -> Recorded:
    """As `vigil release` and `vigil withdraw` with a token: the ledger names the token, and it is no signature."""
    record = release.release if given.action == "release" else release.withdraw
    use = record(installation, history.model, respell(number), by=person, reason=given.reason)
    warnings = list(release.follow_in_registry(installation, history.model, use))
    request.app.state.wake()
    return Recorded(use=use, warnings=warnings)
