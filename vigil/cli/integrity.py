"""Looking after the ledger, the vault and the keys."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from evidence.errors import InputError, IntegrityError
from vigil.cli.console import plain, say, stop_if_unsound
from vigil.cli.installation import attributed, open_installation
from vigil.cli.options import DAY, By, end_of

commands = typer.Typer()
ledger = typer.Typer(help="Check the permanent record.", no_args_is_help=True)
vault = typer.Typer(help="Look after the vault.", no_args_is_help=True)
keys = typer.Typer(help="Look after the certificates that seal and sign.", no_args_is_help=True)
commands.add_typer(keys, name="keys")
commands.add_typer(ledger, name="ledger")
commands.add_typer(vault, name="vault")


@commands.command()
def verify_pack(
    folder: Annotated[Path, typer.Argument(help="The unpacked inspection pack.")],
    authority: Annotated[list[str] | None, typer.Option(metavar="FINGERPRINT", help="Trust it for seals.")] = None,
    timestamp_authority: Annotated[
        list[str] | None, typer.Option(metavar="FINGERPRINT", help="Trust it for the time alone.")
    ] = None,
) -> None:
    """Check a whole inspection pack offline. Exits 0 if it is sound, 3 if not, and 4 without --authority."""
    from compliance.inspection.check import check_pack

    findings = check_pack(folder, authority or (), timestamp_authority or ())
    say("\n".join(findings.lines()))
    raise typer.Exit(findings.exit_code)


@ledger.command("verify")
def verify_ledger() -> None:
    """Check the hash chain, and the vault against it. Exits 0 if both are sound, and 3 if not."""
    from vigil.integrity.stores import verify_ledger

    try:
        report = verify_ledger(open_installation())
    except IntegrityError as error:
        stop_if_unsound([str(error)])
    stop_if_unsound(report.problems)
    say(
        plain("Sound. ", "bold green"),
        f"{report.entries} entries in one chain, and {report.dossiers} dossiers as filed.",
    )
    say(f"The last entry's hash is {report.head}." if report.entries else "It is empty: is VIGIL_HOME the right one?")


@vault.command()
def extend(until: Annotated[datetime, typer.Option(formats=DAY, help="The last day to keep them.")], by: By) -> None:
    """Lock every dossier and bundle for longer. Retention is never shortened."""
    from vigil.integrity.stores import extend_retention

    end = end_of(until)
    if end < datetime.now(UTC):
        raise InputError("--until", "that day is past", "Give a day in the future.")
    installation = open_installation()
    locked = extend_retention(installation, end, by=attributed(installation, by))
    say(f"{locked} objects are locked until at least {until:%Y-%m-%d}.")


@keys.command()
def rotate(by: By) -> None:
    """Seal with a new certificate from now on: that of the token or PKCS#12 file, or else a new development one."""
    from flows.pipeline.keys import rotate

    installation = open_installation()
    sealer = rotate(installation, by=attributed(installation, by))
    say(f"Sealing with {sealer.subject}, valid until {sealer.certificate.not_valid_after_utc:%Y-%m-%d}.")
    say("Earlier authorities stay trusted. Give those who verify elsewhere the output of `vigil keys export`.")


@keys.command("trust")
def trust_authority(
    file: Annotated[Path, typer.Argument(help="Certificates, in PEM or DER form.")],
    by: By,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="Trust them for the time alone.")] = False,
) -> None:
    """Add to the authorities that this home trusts when it verifies."""
    from flows.pipeline.keys import trust

    installation = open_installation()
    for certificate in trust(installation, file, timestamps=timestamps, by=attributed(installation, by)):
        say(f"Trusted for {'timestamps' if timestamps else 'seals'}: {certificate.subject.rfc4514_string()}")


@keys.command()
def fingerprints() -> None:
    """Print the fingerprint of every authority that this home trusts, to send to an inspector apart from a pack."""
    from compliance.seal.authorities import authorities, fingerprint, timestamp_authorities
    from evidence.settings import Settings

    folder = Settings.from_environment().keys
    if not (for_seals := authorities(folder)):
        raise _no_authority(folder)
    for option, trusted in (("--authority", for_seals), ("--timestamp-authority", timestamp_authorities(folder))):
        for certificate in trusted:
            say(f"{option} {fingerprint(certificate)}  {certificate.subject.rfc4514_string()}")


@keys.command()
def export() -> None:
    """Print every authority that this home trusts for seals, as PEM for `vigil verify --trust`."""
    from compliance.seal.authorities import authorities_pem
    from evidence.settings import Settings

    folder = Settings.from_environment().keys
    if not (pem := authorities_pem(folder)):
        raise _no_authority(folder)
    say(pem.decode().rstrip())


def _no_authority(folder: Path) -> InputError:
    return InputError(str(folder), "it holds no authority yet", "Check VIGIL_HOME, or run an audit first.")
