"""Profiling an item set."""

import typer

commands = typer.Typer()
