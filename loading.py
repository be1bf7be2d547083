"""Finds and opens a model of any kind that we read, for every command alike."""

import gc
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from lodserve.models.importers.hub.files import CONFIG_FILE, Files, Folder, Repository
from lodserve.models.importers.hub.names import hub_name
from lodserve.models.importers.recognition import is_paddle_json
from lodserve.models.memory import release_free_memory, reporting_memory
from lodserve.models.model import Model
from lodserve.models.optimiser import quantize
from lodserve.models.storage import GRAPH_FILE, WEIGHTS_FILE, Definition, load_model
from lodserve.ops.backend import Backend
from lodserve.ops.dtypes import Precision
from lodserve.ops.errors import InputError, ModelError, quote, unknown


def read_model(
    path: str | os.PathLike[str], download: bool = True, precision: Precision | None = None
) -> Definition:
    """A model of any kind. Without `download`, one on the hub must be in its cache."""
    if precision not in (None, *get_args(Precision)):
        raise InputError(unknown("precision", precision, get_args(Precision)), "precision")
    with reporting_memory(f"read {path}"):
        model = with_precision(_read(path, download), precision)
    if precision == "int8":
        gc.collect()  # an importer's symbols form cycles, which hold the float weights
        release_free_memory()
    return model


def with_precision(model: Definition, precision: Precision | None) -> Definition:
    if precision == "int8":
        return model._replace(graph=quantize(model.graph))
    if precision and model.graph.is_quantized:
        raise ModelError("the model is int8, and has no float32 weights; load its original")
    return model


def _read(path: str | os.PathLike[str], download: bool) -> Definition:
    try:
        if name := hub_name(path):
            return _read_hub_model(Repository(name, download))
        file = _the_model_at(Path(path).expanduser())
        return next(read for recognises, read in _READERS if recognises(file))(file)
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from error


def models_at(*paths: Path) -> list[Path]:
    """The graph file of each model that the paths may mean, as files, folders or prefixes."""
    found: dict[Path, Path] = {}
    for file in (file for path in paths for file in _graph_files(path) or _lone_files(path)):
        found.setdefault(file.parent.resolve() / file.name, file)
    files = list(found.values())
    return [file for file in files if not _is_other_json(file)] if len(files) > 1 else files


def _graph_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = [path / GRAPH_FILE, Path(f"{path}.pdmodel")]
    if path.is_dir() and {each.name for each in path.iterdir()} - {GRAPH_FILE, WEIGHTS_FILE}:
        from lodserve.models.importers.paddle.layouts import graphs_in

        files += graphs_in(path)
        if (path / "model").is_dir():  # a download, with the model beside other files
            files += _graph_files(path / "model")
    return [file for file in files if file.is_file()] or [path] * _is_hub_folder(path)


def _lone_files(folder: Path) -> list[Path]:
    """Exports and graph files of any name. They count only in a folder with no other model."""
    for place in filter(Path.is_dir, (folder, folder / "model")):
        files = sorted(each for each in place.iterdir() if each.name[0] != "." and each.is_file())
        if found := [
            each
            for each in files
            if each.suffix.lower() == ".onnx" or (_is_json(each) and not _is_other_json(each))
        ]:
            return found
    return []


def _the_model_at(path: Path) -> Path:
    if len(files := models_at(path)) > 1:
        names = quote([os.path.relpath(file, path) for file in files])
        raise ModelError(f"{path} holds several models, {names}; give the path of one's graph file")
    return files[0] if files else path  # a reader will say what is missing


# The readers are imported on demand: onnx, protobuf and tokenizers are slow to load.
def _read_onnx(file: Path) -> Definition:
    from lodserve.exporters.reader import read_onnx

    return Definition(read_onnx(file))


def _read_hub_model(files: Files) -> Definition:
    from lodserve.models.importers.hub.reader import read_hub_model

    return read_hub_model(files)


def _read_paddle(file: Path) -> Definition:
    from lodserve.models.importers.paddle import read_paddle

    return Definition(read_paddle(file))


def _is_hub_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in (CONFIG_FILE, "modules.json"))


# The first that recognises a path reads it. Paddle's says what is missing from any other.
_READERS: list[tuple[Callable[[Path], bool], Callable[[Path], Definition]]] = [
    (lambda path: path.suffix.lower() == ".onnx" and not path.is_dir(), _read_onnx),
    (lambda path: _is_json(path) and not is_paddle_json(path), load_model),
    (_is_hub_folder, lambda path: _read_hub_model(Folder(path))),
    (lambda _: True, _read_paddle),
]


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json" and path.is_file()


def _is_other_json(file: Path) -> bool:
    """Whether it is surely no graph. One that cannot be parsed may be a damaged one of ours."""
    if not _is_json(file) or is_paddle_json(file):
        return False
    try:
        return "nodes" not in json.loads(file.read_bytes())
    except (ValueError, TypeError, RecursionError):
        return False


def load(
    path: str | os.PathLike[str],
    backend: str | Backend | None = None,
    *,
    precision: Precision | None = None,
) -> Model:
    """Open `hf://org/name` or such a folder, a Paddle model, one of ours, or our ONNX export.

    `precision="int8"` quantises its large products. By default it runs as it was stored.
    """
    graph, text = read_model(path, precision=precision)
    with reporting_memory(f"load {path}"):
        return Model(graph, backend, text=text)
