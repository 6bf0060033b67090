"""Signing a dossier at a terminal."""

from typing import Annotated

import typer

from vigil.cli.console import say, warn
from vigil.cli.installation import open_installation
from vigil.cli.options import AuditId
from vigil.cli.passwords import password_of

commands = typer.Typer()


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
