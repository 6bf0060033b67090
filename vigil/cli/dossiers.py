"""Fetching, verifying and signing what was filed."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import VigilError
from vigil.cli.console import outcome, plain, say, stop_if_unsound, warn
from vigil.cli.installation import open_installation, password_of
from vigil.cli.options import DAY, AuditId, end_of

if TYPE_CHECKING:
    from compliance.verify import Verification
    from evidence.settings import Settings

commands = typer.Typer()
PDF_LIMIT = 256 << 20


@commands.command()
def download(
    audit: AuditId,
    to: Annotated[Path, typer.Option(metavar="DIR", help="The folder to copy into.")] = Path(),
) -> None:
    """Copy a dossier and its evidence bundle out of the vault."""
    from flows.lookup import download

    for path in download(open_installation(), audit, to):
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
        typer.Option(formats=DAY, help="A day on which you know that the seal, or a signature, existed."),
    ] = None,
) -> None:
    """Check a dossier offline, and list its signatures. Exits 0 if it verifies, and 3 if not."""
    from compliance.records.bundle import SIZE_LIMIT
    from compliance.seal.authorities import authorities, load_trust, timestamp_authorities
    from compliance.verify import verify
    from evidence.data.files import read_file
    from evidence.settings import Settings

    settings, data = Settings.from_environment(), read_file(pdf, PDF_LIMIT).data
    bundle = read_file(evidence, SIZE_LIMIT).data if evidence else None
    trusted = load_trust(trust) if trust else authorities(settings.keys)
    result = verify(
        data,
        trusted,
        bundle,
        at=[end_of(day) for day in at or ()],
        filed=None if at else lambda revision: _filed_at(settings, revision),
        timestamp_trust=load_trust(trust_timestamps) if trust_timestamps else timestamp_authorities(settings.keys),
    )
    hint = [] if trusted else [f"There is no {settings.keys / 'ca.pem'}. Name the issuer's certificate with --trust."]
    stop_if_unsound(result.problems and [*result.problems, *hint])

    if document := result.document:
        said = document.content
        say(plain("Sound. ", "bold green"), f"{said.title}: {said.model}, {said.subject}. {said.headline}.")
        _list_signatures(result)
        return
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
        count = f" ({len(review.overrulings)})" if review.overrulings else ""
        both = " Both verdicts were recomputed." if evidence else ""
        say(
            f"That is after {review.in_brief.after}{count}. As measured: ",
            outcome(review.measured.verdict),
            f".{both}",
        )
    _list_signatures(result)
    if evidence:
        say(f"All {len(result.dossier.assessment.metrics)} metrics and the verdict were recomputed from the evidence.")
    else:
        say("The figures were not recomputed; give --evidence for that.")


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


def _filed_at(settings: "Settings", pdf: bytes) -> datetime | None:
    """An inspector has no ledger, and checking a file must not make one."""
    from vigil.integrity.verifying import filed_at

    try:
        return filed_at(open_installation(), pdf) if (settings.home / "locks").exists() else None
    except VigilError:
        return None


@commands.command()
def sign(
    audit: AuditId,
    by: Annotated[str, typer.Option(metavar="USER", help="The officer's username; without accounts, a name.")],
    meaning: Annotated[str, typer.Option(help="reviewed, approved, rejected, root-cause or disposition.")],
    statement: Annotated[str | None, typer.Option(help="Printed with the signature; the last three need one.")] = None,
) -> None:
    """Sign a sealed dossier. No signature changes a verdict."""
    from compliance.records.signatures import ROOT_CAUSE
    from flows.people import any_accounts
    from flows.pipeline.clearance import try_alias
    from vigil.signing import check_signable, record_root_cause, sign

    installation = open_installation()
    version = check_signable(installation, audit, meaning, statement).version
    if meaning == ROOT_CAUSE.key and not any_accounts(installation):
        say(record_root_cause(installation, audit, by=by, statement=statement).describe())
    else:
        say(f"Signing the dossier of {version.model} version {version.version}. This binds you as ink would.")
        with password_of(installation, by) as password:
            signature = sign(installation, audit, meaning, username=by, password=password, statement=statement)
        say(f"{signature.describe()}\n{installation.vault.location(signature.file.key)}")
    if trouble := try_alias(installation, version.model):
        warn(trouble)
