"""The `lodserve` command: a module for each subcommand, which imports what it needs when run."""

import os
import sys
import warnings
from typing import Annotated

import typer

from ... import __version__
from ...models.memory import reporting_memory
from ...ops.errors import LodserveError
from .convert import convert
from .export import export
from .inspect import inspect
from .run import run
from .score import score
from .serve import serve
from .verify import verify

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve, run, score, inspect, verify, convert, export):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lodserve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Run, serve and export ragged-sequence (LoD) models without padding."""


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    try:
        with reporting_memory("finish"):
            app(prog_name="lodserve")
    except LodserveError as error:
        sys.exit(f"error: {error}")
