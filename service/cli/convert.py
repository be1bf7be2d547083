"""The `convert` command."""

from pathlib import Path
from typing import Annotated

import typer

from ...loading import read_model
from ...models.model import Model
from ...ops.plugins import load_plugins
from .options import ModelPath, Plugins, PrecisionName, read_pairs, warn_if_not_quantized


def convert(
    path: ModelPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    rename: Annotated[
        list[str] | None,
        typer.Option(
            "--rename", metavar="OLD=NEW", help="Rename an input or an output. May be repeated."
        ),
    ] = None,
    optional: Annotated[
        list[str] | None,
        typer.Option(
            "--optional",
            metavar="NAME[=OTHER]",
            help="Let requests leave out a ragged input, by its new name. May be repeated.",
        ),
    ] = None,
    precision: PrecisionName = None,
    plugin: Plugins = None,
) -> None:
    """Save any model as model.json and weights.safetensors."""
    names = read_pairs(rename, "--rename", "OLD=NEW")
    pairs = (each.partition("=") for each in optional or ())
    marks = {name: other if is_named else True for name, is_named, other in pairs}
    load_plugins(plugin)
    graph, text = read_model(path, precision=precision)
    warn_if_not_quantized(graph, precision)
    graph = graph.renamed(names).with_optional(marks)
    Model(graph, "numpy", text=text and text.renamed(names)).save(output)
    print(f"wrote {output}")
