"""Where models are on disk, and what they are called. A caller's name is never made a path."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..models.files import staged
from ..models.graph import Graph
from ..models.storage import GRAPH_FILE, WEIGHTS_FILE, save_graph
from ..ops.errors import InputError, ModelError, quote
from .errors import Forbidden
from .settings import spell

_NAME = re.compile(r"\w[\w.-]{0,63}")
_RESERVED = "stats"  # /v2/models/stats is a route of the protocol
_FILE_SUFFIXES = (".onnx", ".json", ".pdmodel")
# What people call the last part of a path when the part before it names the model.
_GENERIC_NAMES = {"model", "__model__", "inference", "inference_model", "infer_model"}


class Store:
    """The models named at start, and those in the model folder."""

    def __init__(self, named: Iterable[str], folder: Path | None) -> None:
        self.named: dict[str, Path] = {}
        for argument in named:
            name, path = _name_and_path(argument)
            if name in self.named:
                raise InputError(f"two models are called {quote(name)}; name them as NAME=PATH")
            self.named[name] = path
        self.folder = folder and folder.expanduser()

    def index(self) -> dict[str, Path]:
        """Every model that is on disk now."""
        found = {}
        try:
            for path in sorted(self.folder.iterdir()) if self.folder else ():
                if path.is_dir():
                    found[path.name] = path
                elif path.suffix.lower() in _FILE_SUFFIXES:
                    found.setdefault(path.stem, path)
        except OSError as error:
            problem = f"cannot read the model folder {self.folder}: {error.strerror}"
            raise ModelError(problem) from None
        return {name: path for name, path in found.items() if _is_name(name)} | self.named

    def save(self, name: str, graph: Graph) -> None:
        save_graph(graph, self.writable_folder(name))

    def delete(self, name: str) -> None:
        folder = self.writable_folder(name)
        with staged(folder) as staging:
            folder.rename(staging / "deleted")

    def writable_folder(self, name: str) -> Path:
        """Where the model `name` is stored, if it is new or nothing but a saved graph."""
        if self.folder is None:
            raise Forbidden(f"the server has nowhere to store models; set {spell('model_dir')}")
        _check_name(name)
        folder = self.folder / name
        present = self.index().get(name, folder)
        if name in self.named or present != folder or not _is_new_or_saved(folder):
            raise Forbidden(f"{quote(name)} is not a stored graph, so it stays; use another name")
        return folder


def model_path(path: Path) -> Path:
    """`path`, or its `model` folder if it is a download with the model beside other files."""
    inner = path / "model"
    return inner if inner.is_dir() and not (path / GRAPH_FILE).exists() else path


def _name_and_path(argument: str) -> tuple[str, Path]:
    name, is_named, rest = argument.partition("=")
    if is_named and "/" not in name and not Path(argument).exists():
        _check_name(name)
        return name, Path(rest).expanduser()
    path = Path(argument).expanduser()
    whole = Path(path.absolute() if path.name not in ("", "..") else path.resolve())
    names = [whole.stem if whole.suffix.lower() in _FILE_SUFFIXES else whole.name]
    names += [parent.name for parent in whole.parents if parent.name]
    name = next((each for each in names if each not in _GENERIC_NAMES), names[0])
    name = re.sub(r"[^\w.-]+", "_", name).lstrip(".-")[:64]
    _check_name(name)
    return name, path


def _is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name != _RESERVED


def _check_name(name: str) -> None:
    if not _is_name(name):
        raise InputError(
            f"a model cannot be called {quote(name)}: use up to 64 letters, digits, '_', '-' and "
            f"'.', starting with neither of the last two, and not {quote(_RESERVED)}",
            "name",
        )


def _is_new_or_saved(folder: Path) -> bool:
    try:
        return {path.name for path in folder.iterdir()} <= {GRAPH_FILE, WEIGHTS_FILE}
    except OSError as error:
        return isinstance(error, FileNotFoundError)
