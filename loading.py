"""Opens a model of any kind that we read."""

import os
from pathlib import Path

from lodserve.models.graph import Graph
from lodserve.models.model import Model
from lodserve.models.storage import GRAPH_FILE, load_graph
from lodserve.ops.errors import ModelError
from lodserve.ops.reference import Backend


def read_graph(path: str | os.PathLike[str]) -> Graph:
    """The graph in a Paddle model, a model that we saved, or an ONNX file that we wrote."""
    try:
        return _read(Path(path).expanduser())
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _read(path: Path) -> Graph:
    # The readers are imported on demand: onnx and protobuf are slow to load.
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        from lodserve.exporters.reader import read_onnx

        return read_onnx(path)
    if _is_ours(path):
        return load_graph(path)
    from lodserve.models.paddle import read_paddle

    return read_paddle(path)


def _is_ours(path: Path) -> bool:
    graph_file = path / GRAPH_FILE if path.is_dir() else path
    if graph_file.suffix != ".json" or not graph_file.is_file():
        return False
    # Paddle 3 writes its graphs as JSON too, beside a .pdiparams file if they have weights.
    with graph_file.open("rb") as file:
        is_paddles = file.read(64).lstrip(b"{ \t\r\n").startswith(b'"base_code"')
    return not (is_paddles or graph_file.with_suffix(".pdiparams").exists())


def load(path: str | os.PathLike[str], backend: str | Backend | None = None) -> Model:
    """Open a Paddle model, one of ours, or an ONNX file that we wrote, ready to run."""
    return Model(read_graph(path), backend)
