"""Finds a model's files, in any of the ways in which Paddle lays them out.

__model__ and a file for each weight, named after it
__model__ and one combined file; whoever saves may give both any name
NAME.pdmodel, or NAME.json, and the combined NAME.pdiparams
"""

from pathlib import Path, PureWindowsPath

from ....ops.errors import ModelError, quote
from ....ops.tensor import Constant
from ..recognition import is_paddle_json
from .program import Program, Variable, opens_like_program
from .records import Record, opens_like_weights, scan_records

_GRAPH_SUFFIX, _COMBINED_SUFFIX = ".pdmodel", ".pdiparams"
_GRAPH_SUFFIXES = (_GRAPH_SUFFIX, ".json")
_COMBINED_NAMES = ("__params__", "params")


def find_graph_file(path: Path) -> Path:
    """The graph file of a model given as that file, its folder or its prefix."""
    prefix = path.with_suffix("") if path.suffix == _COMBINED_SUFFIX and path.is_file() else path
    is_graph_file = path == prefix and path.is_file()
    found = [path] if is_graph_file else graphs_in(path) or _graphs_at(prefix)
    if not found:
        if not path.exists():
            raise ModelError(f"there is no model at {path}: no such file or folder")
        raise ModelError(
            f"there is no model in {path}: expected a model.json, an .onnx file, or a Paddle "
            "graph file such as __model__, NAME.pdmodel or NAME.json"
        )
    if len(found) > 1:
        names = quote([each.name for each in found])
        raise ModelError(f"{found[0].parent} holds several models, {names}; give the path of one")
    return found[0]


def _graphs_at(prefix: Path) -> list[Path]:
    candidates = [Path(f"{prefix}{suffix}") for suffix in _GRAPH_SUFFIXES]
    return [each for each in candidates if each.is_file()][:1]


def graphs_in(folder: Path) -> list[Path]:
    """The files in a folder that are, or look like, Paddle's graphs."""
    files = _files_in(folder) if folder.is_dir() else []
    named = [each for each in files if each.name == "__model__" or each.suffix == _GRAPH_SUFFIX]
    # Some downloads have one model in both formats.
    stems = {each.stem for each in named}
    named += [each for each in files if each.stem not in stems and is_paddle_json(each)]
    return named or [each for each in files if opens_like_program(each)]


def _files_in(folder: Path) -> list[Path]:
    """Hidden files, such as the `._NAME` that macOS adds to archives, are no part of a model."""
    return sorted(each for each in folder.iterdir() if each.name[0] != "." and each.is_file())


def load_weights(graph_file: Path, program: Program) -> dict[str, Constant]:
    """The weights that the program reads. All headers are checked before any data is read."""
    read = {name for operator in program.operators for name in operator.reads}
    needed = [name for name in program.weights if name in read]
    records = _find_records(graph_file, program.weights, needed) if needed else {}
    return {name: records[name].load() for name in needed}


def _find_records(
    graph_file: Path, weights: dict[str, Variable], needed: list[str]
) -> dict[str, Record]:
    folder, paired = graph_file.parent, graph_file.with_suffix(_COMBINED_SUFFIX)
    if paired.is_file():
        return scan_records(paired, weights)
    own_files = {name: _own_file(folder, name) for name in needed}
    missing = [name for name, path in own_files.items() if not path.is_file()]
    if not missing:
        return {name: scan_records(own_files[name], {name: weights[name]})[name] for name in needed}

    fitting, faults = {}, []
    for path in _combined_candidates(graph_file, weights):
        try:
            fitting[path.name] = scan_records(path, weights)
        except ModelError as fault:
            faults.append(fault)
    if len(fitting) > 1:
        raise ModelError(
            f"{folder} holds several files that could be the weights, {quote(list(fitting))}; "
            f"keep one, or call the right one {paired.name}"
        )
    if fitting:
        return next(iter(fitting.values()))
    if len(missing) < len(needed):
        raise ModelError(f"weight files are missing from {folder}: {quote(missing)}")
    if faults:
        raise faults[0]
    combined = paired.name if graph_file.suffix in _GRAPH_SUFFIXES else _COMBINED_NAMES[0]
    raise ModelError(
        f"the weights are missing from {folder}: expected a combined file such as {combined}, or "
        f"a file for each of {quote(missing)}"
    )


def _own_file(folder: Path, name: str) -> Path:
    # Read as Windows does, a name shows its root, drive and parents with either kind of slash.
    parts = PureWindowsPath(name)
    if parts.anchor or ".." in parts.parts:
        raise ModelError(f"the weight name {quote(name)} would lead out of the model's folder")
    return folder / name


def _combined_candidates(graph_file: Path, weights: dict[str, Variable]) -> list[Path]:
    """The files that may hold all the weights, those with the usual names first."""
    files = [
        each
        for each in _files_in(graph_file.parent)
        if each.name not in weights and each != graph_file and not _is_paired(each, graph_file)
    ]
    usual = [
        each for each in files if each.name in _COMBINED_NAMES or each.suffix == _COMBINED_SUFFIX
    ]
    return usual + [each for each in files if each not in usual and opens_like_weights(each)]


def _is_paired(path: Path, graph_file: Path) -> bool:
    """Whether `path` holds the weights of some other graph in the folder."""
    owners = [path.with_suffix(suffix) for suffix in _GRAPH_SUFFIXES]
    return any(owner != graph_file and owner.is_file() for owner in owners)
