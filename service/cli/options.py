"""Arguments and options that several commands share."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from ...models.graph import Graph
from ...ops.dtypes import Precision
from ...ops.errors import InputError, quote

ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="PATH",
        help="hf://ORG/NAME or such a folder, a Paddle model, a saved model, or our ONNX export.",
        show_default=False,
    ),
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="MODULE",
        envvar="LODSERVE_PLUGIN",
        help="A module or .py file that declares ops of your own. May be repeated.",
    ),
]
PrecisionName = Annotated[
    Precision | None,
    typer.Option(
        "--precision",
        envvar="LODSERVE_PRECISION",
        help="int8 quantises the large products. By default, as the model is stored.",
    ),
]
BackendName = Annotated[
    str, typer.Option("--backend", envvar="LODSERVE_BACKEND", help="cpu, numpy, cuda or auto.")
]


def read_pairs(pairs: list[str] | None, option: str, form: str) -> dict[str, str]:
    """The names that a repeated option gives, each as `old=new`."""
    names: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = pair.rpartition("=")
        if not (old and new):
            raise InputError(f"{option} takes {form}, got {quote(pair)}")
        if names.setdefault(old, new) != new:
            raise InputError(f"{option} gives {quote(old)} two new names")
    return names


def warn_if_not_quantized(graph: Graph, precision: Precision | None) -> None:
    if precision == "int8" and not graph.is_quantized:
        warnings.warn("the model has no large float32 product, so nothing is int8", stacklevel=2)
