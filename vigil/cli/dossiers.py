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
    from compliance.verify import Verification
    from evidence.settings import Settings

commands = typer.Typer()
ledger = typer.Typer(help="Check the permanent record.", no_args_is_help=True)
vault = typer.Typer(help="Look after the vault.", no_args_is_help=True)
keys = typer.Typer(help="Look after the certificates that seal and sign.", no_args_is_help=True)
commands.add_typer(keys, name="keys")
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
        list[Path] | None, typer.Option(metavar="CA.pem", help="An authority to trust.", show_default="the home's")
    ] = None,
    trust_timestamps: Annotated[
        list[Path] | None,
        typer.Option(metavar="TSA.pem", help="An authority to trust for the time alone.", show_default="the home's"),
    ] = None,
    at: Annotated[
        list[datetime] | None,
        typer.Option(formats=_DAY, help="A day on which you know that the seal, or a signature, existed."),
    ] = None,
) -> None:
    """Check a dossier offline, and list its signatures. Exits 0 if it is sound, and 3 if not."""
    from compliance.bundle import SIZE_LIMIT
    from compliance.seal_authorities import authorities, load_trust, timestamp_authorities
    from compliance.verify import verify
    from evidence.settings import Settings
    from evidence.text import read_file

    settings, data = Settings.from_environment(), read_file(pdf, PDF_LIMIT).data
    bundle = read_file(evidence, SIZE_LIMIT).data if evidence else None
    trusted = load_trust(trust) if trust else authorities(settings.keys)
    result = verify(
        data,
        trusted,
        bundle,
        at=[day.replace(hour=23, minute=59, second=59, tzinfo=UTC) for day in at or ()],
        filed=None if at else lambda revision: _filed_at(settings, revision),
        timestamp_trust=load_trust(trust_timestamps) if trust_timestamps else timestamp_authorities(settings.keys),
    )
    hint = [] if trusted else [f"There is no {settings.keys / 'ca.pem'}. Name the issuer's certificate with --trust."]
    _stop_if_unsound(result.problems and [*result.problems, *hint])

    if report := result.report:
        say(plain("Sound. ", "bold green"), f"{report.model}, periodic report for {report.period}. {report.headline}.")
        _list_signatures(result)
        return
    if checked := result.validation:
        about = f"Validation report on vigil {checked.installation.version}, of {checked.issued_at:%Y-%m-%d}. "
        say(plain("Sound. ", "bold green"), about, plain(f"{checked.headline}.", "bold red" if checked.failed else ""))
        _list_signatures(result)
        return
    assert result.dossier
    version = result.dossier.version
    say(plain("Sound. ", "bold green"), f"{version.model} version {version.version}: ", outcome(result.dossier.verdict))
    if review := result.dossier.review:
        both = " Both verdicts were recomputed." if evidence else ""
        say(
            f"That is after overrulings ({len(review.overrulings)}). As measured: ",
            outcome(review.measured.verdict),
            f".{both}",
        )
    _list_signatures(result)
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


@keys.command()
def rotate(by: By) -> None:
    """Seal with a new certificate from now on: the one in VIGIL_SEAL_PKCS12, or else a new development one."""
    from flows.steps.keys import rotate

    sealer = rotate(open_site(), by=by)
    say(f"Sealing with {sealer.subject}, valid until {sealer.certificate.not_valid_after_utc:%Y-%m-%d}.")
    say("Earlier authorities stay trusted. Give those who verify elsewhere the output of `vigil keys export`.")


@keys.command("trust")
def trust_authority(
    file: Annotated[Path, typer.Argument(help="Certificates, in PEM or DER form.")],
    by: By,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="Trust them for the time alone.")] = False,
) -> None:
    """Add to the authorities that this home trusts when it verifies."""
    from flows.steps.keys import trust

    for certificate in trust(open_site(), file, timestamps=timestamps, by=by):
        say(f"Trusted for {'timestamps' if timestamps else 'seals'}: {certificate.subject.rfc4514_string()}")


@keys.command()
def export() -> None:
    """Print every authority that this home trusts for seals, as PEM for `vigil verify --trust`."""
    from compliance.seal_authorities import authorities_pem
    from evidence.settings import Settings

    folder = Settings.from_environment().keys
    if not (pem := authorities_pem(folder)):
        raise InputError(str(folder), "it holds no authority yet", "Check VIGIL_HOME, or run an audit first.")
    say(pem.decode().rstrip())


def _list_signatures(result: "Verification") -> None:
    for signer in result.signers:
        notes = [signer.subject, *(["a development certificate"] if signer.development else [])]
        if signer.timestamp:
            notes.append(f"timestamped {signer.timestamp:%Y-%m-%d %H:%M:%S} UTC")
        elif signer.untrusted_timestamp:
            notes.append("with a timestamp from an authority that is not trusted here")
        say(f"{signer.field}: {', '.join(notes)}")
    if not result.signatures:
        say("It is sealed, not yet signed.")
    for signed in result.signatures:
        who = " ".join(f"{signed.name} ({signed.username})".split())
        say(f"Signed by {who} on {signed.time}: {signed.meaning} the {signed.subject}.")
        for line in (signed.statement or "").splitlines():
            say(f"  > {line}")  # so that no statement can pass for another signature


def _stop_if_unsound(problems: Sequence[str]) -> None:
    if problems:
        say(plain("Not sound.", "bold red"))
        for problem in problems:
            say(f"- {problem}")
        raise typer.Exit(UNSOUND)


def _filed_at(settings: "Settings", pdf: bytes) -> datetime | None:
    """An inspector has no ledger, and checking a file must not make one."""
    from flows.steps.verifying import filed_at

    try:
        return filed_at(open_site(), pdf) if (settings.home / "locks").exists() else None
    except VigilError:
        return None
