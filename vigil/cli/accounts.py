"""Accounts and tokens."""

import typer

commands = typer.Typer()
