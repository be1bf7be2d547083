"""Reads PaddlePaddle's saved inference models, with no Paddle installed."""

import warnings
from pathlib import Path

from ...ops.errors import ModelError
from ..graph import Graph
from .layouts import find_graph_file, load_weights
from .program import read_program
from .translator import translate

__all__ = ["PaddleDifferenceWarning", "read_paddle"]


class PaddleDifferenceWarning(UserWarning):
    """For some inputs the imported model will, on purpose, not answer as Paddle does."""


def read_paddle(path: Path) -> Graph:
    """The graph of the model at `path`: its folder, its graph file, or the prefix of its files."""
    try:
        graph_file = find_graph_file(path)
        program = read_program(graph_file)
        graph, differences = translate(program, lambda: load_weights(graph_file, program))
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from error
    for difference in differences:
        warnings.warn(f"{graph_file}: {difference}", PaddleDifferenceWarning, stacklevel=2)
    return graph
