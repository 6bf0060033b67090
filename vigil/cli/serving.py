"""The service."""

import typer

commands = typer.Typer()
