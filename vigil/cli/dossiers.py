"""Fetching and checking what was filed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError, IntegrityError, VigilError
from vigil.cli.console import UNSOUND, open_site, outcome, plain, say
from vigil.cli.versions import By

if TYPE_CHECKING:
    from evidence.settings import Settings

commands = typer.Typer()
ledger = typer.Typer(help="Check the permanent record.", no_args_is_help=True)
vault = typer.Typer(help="Look after the vault.", no_args_is_help=True)
commands.add_typer(ledger, name="ledger")
commands.add_typer(vault, name="vault")

PDF_LIMIT = 256 << 20
_DAY = ["%Y-%m-%d"]


@commands.command()
def download(
    audit: Annotated[str, typer.Argument(help="The audit's id, as `vigil history` lists it.")],
    to: Annotated[Path, typer.Option(metavar="DIR", help="The folder to copy into.")] = Path(),
) -> None:
    """Copy a dossier and its evidence bundle out of the vault."""
    from flows.steps.lookup import download

    for path in download(open_site(), audit, to):
        say(str(path))


@commands.command()
def verify(
    pdf: Annotated[Path, typer.Argument(help="The dossier.")],
    evidence: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Recompute the verdict from this.")] = None,
    trust: Annotated[
        list[Path] | None, typer.Option(metavar="CA.pem", help="An authority to trust.", show_default="keys/ca.pem")
    ] = None,
    at: Annotated[
        datetime | None, typer.Option(formats=_DAY, help="A day on which you know that the dossier existed.")
    ] = None,
) -> None:
    """Check a dossier offline. Exits 0 if it is sound, and 3 if not."""
    from compliance.bundle import SIZE_LIMIT
    from compliance.seal_check import load_trust
    from compliance.verify import verify
    from evidence.settings import Settings
    from evidence.text import read_file

    settings, data = Settings.from_environment(), read_file(pdf, PDF_LIMIT).data
    bundle = read_file(evidence, SIZE_LIMIT).data if evidence else None
    own = settings.keys / "ca.pem"
    authorities = load_trust(trust or ([own] if own.exists() else []))
    result = verify(data, authorities, bundle, at=at and at.replace(hour=23, minute=59, second=59, tzinfo=UTC))
    if result.problems and not result.dossier and not at and (filed := _filed_at(settings, data)):
        result = verify(data, authorities, bundle, at=filed)  # the certificate may have expired since
    hint = [] if authorities else [f"There is no {own}. Name the issuer's certificate with --trust."]
    _stop_if_unsound(result.problems and [*result.problems, *hint])

    assert result.dossier
    version = result.dossier.version
    say(plain("Sound. ", "bold green"), f"{version.model} version {version.version}: ", outcome(result.dossier.verdict))
    for signer in result.signers:
        note = ", a development certificate" if signer.development else ""
        say(f"{signer.field}: {signer.subject}{note}")
    if evidence:
        say(f"All {len(result.dossier.assessment.metrics)} metrics and the verdict were recomputed from the evidence.")
    else:
        say("The figures were not recomputed; give --evidence for that.")


@ledger.command("verify")
def verify_ledger() -> None:
    """Check the hash chain, and the vault against it. Exits 0 if both are sound, and 3 if not."""
    from flows.steps.custody import verify_ledger

    try:
        report = verify_ledger(open_site())
    except IntegrityError as error:
        _stop_if_unsound([str(error)])
    _stop_if_unsound(report.problems)
    say(
        plain("Sound. ", "bold green"),
        f"{report.entries} entries in one chain, and {report.dossiers} dossiers as filed.",
    )
    say(f"The last entry's hash is {report.head}." if report.entries else "It is empty: is VIGIL_HOME the right one?")


@vault.command()
def extend(until: Annotated[datetime, typer.Option(formats=_DAY, help="The last day to keep them.")], by: By) -> None:
    """Lock every dossier and bundle for longer. Retention is never shortened."""
    from flows.steps.custody import extend_retention

    end = until.replace(hour=23, minute=59, second=59, tzinfo=UTC)
    if end < datetime.now(UTC):
        raise InputError("--until", "that day is past", "Give a day in the future.")
    say(f"{extend_retention(open_site(), end, by=by)} objects are locked until at least {until:%Y-%m-%d}.")


def _stop_if_unsound(problems: Sequence[str]) -> None:
    if problems:
        say(plain("Not sound.", "bold red"))
        for problem in problems:
            say(f"- {problem}")
        raise typer.Exit(UNSOUND)


def _filed_at(settings: "Settings", pdf: bytes) -> datetime | None:
    """An inspector has no ledger, and checking a file must not make one."""
    from flows.steps.custody import sealed_at

    try:
        return sealed_at(open_site(), pdf) if (settings.home / "locks").exists() else None
    except VigilError:
        return None
