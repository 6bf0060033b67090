"""Getting started: the demo, and a first plan."""

from pathlib import Path
from typing import Annotated

import typer

from vigil.cli.console import say

commands = typer.Typer()


@commands.command()
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Then open the portal on it, with a one-time login.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The portal's port.", show_default="a free one")] = 0,
) -> None:
    """Tell the whole story in ./vigil-demo, with no key and no network."""
    from vigil.cli.demo import open_portal, tell

    installation = tell(Path("vigil-demo").absolute())
    if serve:
        open_portal(installation, port)


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write plan.yaml and version.yaml.")] = Path(),
    model: Annotated[str, typer.Option(help="The model's name.")] = "my-model",
    data: Annotated[Path | None, typer.Option(help="A tabular model's test data.")] = None,
    label: Annotated[str | None, typer.Option(help="The column that holds the true outcome.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="A chat model's OpenAI-compatible address.")] = None,
    deployer: Annotated[bool, typer.Option("--deployer", help="Only monitor a vendor's model in use.")] = False,
) -> None:
    """Write a commented plan and version file to start from."""
    from vigil.starter import write_starter

    written = write_starter(folder, model, data=data, label=label, endpoint=endpoint, deployer=deployer)
    for path in written:
        say(f"Wrote {path}")
    say(f"Edit {'it' if deployer else 'both'}, then run `vigil plan check {written[0]}`.")
