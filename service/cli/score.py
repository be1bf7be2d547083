"""The `score` command."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ...loading import load
from ...ops.errors import InputError
from ...ops.extras import install_command
from ...ops.plugins import load_plugins
from .options import BackendName, ModelPath, Plugins, PrecisionName, read_pairs


def score(
    path: ModelPath,
    table: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="Parquet, Arrow or JSON Lines; with --text also CSV or TSV.",
            show_default=False,
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUTPUT", help="The table to write, by its suffix."),
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="NAME=COLUMN",
            help="The column of one of the model's inputs or outputs. May be repeated.",
        ),
    ] = None,
    text: Annotated[
        str | None, typer.Option("--text", metavar="COLUMN", help="The column of texts.")
    ] = None,
    query: Annotated[
        str | None, typer.Option("--query", help="Score each text's relevance to this query.")
    ] = None,
    prompt_name: Annotated[
        str | None, typer.Option("--prompt-name", help="Embed with this prompt of the model's.")
    ] = None,
    dimensions: Annotated[
        int | None, typer.Option("--dimensions", help="Cut each embedding to this width.")
    ] = None,
    truncate: Annotated[
        bool, typer.Option("--truncate", envvar="LODSERVE_TRUNCATE", help="Cut texts too long.")
    ] = False,
    encoding: Annotated[
        str, typer.Option("--encoding", help="Of an input in CSV, TSV or JSON Lines.")
    ] = "utf-8",
    backend: BackendName = "cpu",
    precision: PrecisionName = None,
    plugin: Plugins = None,
) -> None:
    """Run a model on each row of a table, and write the table with its outputs."""
    if not find_spec("pyarrow"):
        raise InputError(f"score needs pyarrow: {install_command('arrow')}")
    # Arrow's own allocator keeps several times what the batches need.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from ..tables.scorers import TensorScorer, TextScorer
    from ..tables.scoring import check_paths, score_table

    if text is None and (query, prompt_name, dimensions) != (None, None, None):
        raise typer.BadParameter("--query, --prompt-name and --dimensions need --text")
    columns = read_pairs(column, "--column", "NAME=COLUMN")
    check_paths(table, output, has_text=text is not None)
    load_plugins(plugin)
    model, texts = load(path, backend, precision=precision), None
    if text is not None:
        texts = TextScorer(model, truncate, query, prompt_name, dimensions)
        columns |= dict.fromkeys(texts.inputs, text)
    with _progress_bar() as progress:
        rows = score_table(texts or TensorScorer(model), table, output, columns, encoding, progress)
    cut = f", {texts.cut:,} of them scored on a cut text" if texts and texts.cut else ""
    print(f"wrote {output}: {rows:,} row(s){cut}")


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    is_hidden = not sys.stderr.isatty()
    console = Console(stderr=True, quiet=is_hidden)  # older Rich ends a disabled bar with a newline
    with Progress(*columns, console=console, transient=True, disable=is_hidden) as bar:
        task = bar.add_task("Scoring", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
