"""`--junit` and `--markdown`, for each command that exits with a verdict.

The files say "no verdict" from the moment the command starts, so not even a kill leaves an earlier pass standing.
"""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from evidence.errors import InputError, VigilError
from vigil.cli.console import EXIT_CODES

if TYPE_CHECKING:
    from compliance.records.events import Decision
    from vigil.cli.result_formats import PipelineResult

Junit = Annotated[str | None, typer.Option("--junit", metavar="FILE", help="Also write the result as JUnit XML.")]
Markdown = Annotated[str | None, typer.Option("--markdown", metavar="FILE", help="Also write the result as Markdown.")]

_FORMATS = ("junit", "markdown")


class Judged(typer.Exit):
    """Ends a command with a decision's exit code."""

    def __init__(self, decision: "Decision") -> None:
        super().__init__(EXIT_CODES[decision.verdict])
        self.decision = decision


class WritesResult(TyperCommand):
    """Writes the files for a command that declares both options and ends by raising `Judged`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
        try:
            return super().parse_args(ctx, args)
        except typer.Exit:  # --help
            raise
        except Exception:
            given = {flag[2:]: value for flag, value in pairwise(words) if flag[:2] == "--" and value[:1] != "-"}
            if files := _Files.named_in(given, ctx):
                with suppress(InputError):
                    files.write_no_verdict("The command line was not understood.")
            raise

    def invoke(self, ctx: Any) -> Any:
        if (files := _Files.named_in(ctx.params, ctx)) is None:
            return super().invoke(ctx)
        from vigil.cli.result_formats import of_decision

        try:
            files.write_no_verdict("The command did not finish.")
            try:
                return super().invoke(ctx)
            except Judged as ending:
                files.write(of_decision(ending.decision))
                raise
        except Judged:
            raise
        except Exception as error:
            # A library's message may quote patient data.
            why = str(error) if isinstance(error, VigilError) else f"vigil crashed with {type(error).__name__}."
            with suppress(InputError):
                files.write_no_verdict(why)
            raise


class _Files:
    def __init__(self, paths: dict[str, Path], command: str) -> None:
        self._paths, self._command = paths, command

    @classmethod
    def named_in(cls, options: dict[str, Any], ctx: Any) -> "_Files | None":
        paths = {name: Path(options[name]).absolute() for name in _FORMATS if options.get(name) is not None}
        return cls(paths, ctx.command_path.removeprefix("vigil ")) if paths else None

    def write_no_verdict(self, why: str) -> None:
        from vigil.cli.result_formats import without_verdict

        self.write(without_verdict(self._command, why))

    def write(self, result: "PipelineResult") -> None:
        """Trouble with one file does not leave the other as it was."""
        from vigil.cli import result_formats as formats

        forms = {"junit": (formats.junit, formats.JUNIT_START), "markdown": (formats.markdown, formats.MARKDOWN_START)}
        refusals = []
        for name, path in self._paths.items():
            draw, start = forms[name]
            try:
                _replace(path, draw(result), start)
            except OSError as error:
                cause = f"cannot be written: {error.strerror}"
                refusals.append(InputError(str(path), cause, f"Give --{name} another path."))
        if refusals:
            raise refusals[0]


def _replace(path: Path, text: str, start: str) -> None:
    if path.is_file():
        with path.open("rb") as file:
            # `vigil audit --junit version.yaml` must not cost the version file.
            if not start.encode().startswith(file.read(len(start))):
                raise OSError(0, "it holds something other than a result of vigil's in this format")
    elif path.exists():
        raise OSError(0, "it is not a plain file")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
