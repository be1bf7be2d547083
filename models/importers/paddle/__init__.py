"""Reads PaddlePaddle's saved inference models, with no Paddle installed."""

from pathlib import Path

from ....ops.errors import ModelError
from ...graph import Graph
from .json_program import read_json_program
from .layouts import find_graph_file, load_weights
from .program import read_program
from .translator import translate

__all__ = ["read_paddle"]


def read_paddle(path: Path) -> Graph:
    """The graph of the model at `path`: its folder, its graph file, or the prefix of its files."""
    try:
        graph_file = find_graph_file(path)
        read = read_json_program if graph_file.suffix.lower() == ".json" else read_program
        program = read(graph_file)
        return translate(program, lambda: load_weights(graph_file, program))
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from error
