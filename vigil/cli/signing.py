"""Signing."""

import typer

commands = typer.Typer()
