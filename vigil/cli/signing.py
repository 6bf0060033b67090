"""Signing a dossier at a terminal."""

from typing import Annotated

import typer

from vigil.cli.console import say, warn
from vigil.cli.options import AuditId
from vigil.cli.passwords import password_of
from vigil.cli.site import open_site

commands = typer.Typer()


@commands.command()
def sign(
    audit: AuditId,
    by: Annotated[str, typer.Option(metavar="USER", help="The officer's username; without accounts, a name.")],
    meaning: Annotated[str, typer.Option(help="reviewed, approved, rejected, root-cause or disposition.")],
    statement: Annotated[str | None, typer.Option(help="Printed with the signature; the last three need one.")] = None,
) -> None:
    """Sign a sealed dossier. No signature changes a verdict."""
    from compliance.signatures import ROOT_CAUSE
    from flows.steps.accounts import any_accounts
    from flows.steps.clearance import try_alias
    from flows.steps.root_cause import record_root_cause
    from flows.steps.signing import check_signable, sign

    site = open_site()
    version = check_signable(site, audit, meaning, statement).version
    if meaning == ROOT_CAUSE.key and not any_accounts(site):
        say(record_root_cause(site, audit, by=by, statement=statement).describe())
    else:
        say(f"Signing the dossier of {version.model} version {version.version}. This binds you as ink would.")
        with password_of(site, by) as password:
            signature = sign(site, audit, meaning, username=by, password=password, statement=statement)
        say(f"{signature.describe()}\n{site.vault.location(signature.file.key)}")
    if trouble := try_alias(site, version.model):
        warn(trouble)
