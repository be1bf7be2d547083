"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from ...loading import read_graph
from ...ops.declaration import DOMAIN
from ...ops.plugins import load_plugins
from .options import ModelPath, Plugins


def export(
    path: ModelPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")
    ],
    mode: Annotated[
        str,
        typer.Option(
            "--mode",
            metavar="MODE",
            help="functions: a node for each op, backed by standard ops. inline: standard ops "
            "only. opaque: bare nodes, for a runtime with its own kernels.",
        ),
    ] = "functions",
    domain: Annotated[
        str | None,
        typer.Option(
            "--domain", metavar="DOMAIN", help="The domain of lodserve's ops.", show_default=DOMAIN
        ),
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Write a model as ONNX. A ragged x becomes the tensors x and x.lod0, x.lod1, ..."""
    from ...exporters.writer import export_onnx

    load_plugins(plugin)
    export_onnx(read_graph(path), output, mode.lower(), domain)
    print(f"wrote {output}")
