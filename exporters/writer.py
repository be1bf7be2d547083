"""Writes a graph as an ONNX model."""

import copy
import os
import stat
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import onnx
from onnx import ModelProto, ValueInfoProto, helper

from ..models.files import publish_file, staged
from ..models.graph import Graph
from ..models.memory import reporting_memory
from ..models.model import Model
from ..models.optimiser import simplify
from ..models.optional import marked, marks_of
from ..ops.arrays import Array
from ..ops.dtypes import INT64
from ..ops.errors import ModelError, quote, unknown
from ..ops.tensor import Tensor
from .builder import OPSET
from .defaults import add_default_offsets, default_arrays
from .domain import VERSION, check_domain
from .manifest import write_manifest
from .naming import Names, name_nodes, tensor_names
from .nodes import write_nodes
from .offsets import add_offset_checks
from .padding import with_padding
from .reader import files_of_export
from .tracing import lacking_bodies
from .weights import add_external_weights, add_weights, write_with_weights

MODES = ("functions", "inline", "opaque")
IR_VERSION = 8

_MESSAGE_LIMIT = 2**31 - 1  # bytes in one protobuf message
_WEIGHT_OVERHEAD = 256  # bytes that an initializer takes beyond its name and data, at most


@reporting_memory("export the model")
def to_onnx(
    graph: Graph, mode: str = "functions", domain: str | None = None, *, padded: bool = False
) -> ModelProto:
    """The graph as one ONNX message, weights included.

    Args:
        mode: How an op that ONNX lacks is written: "functions" makes it a node with a function
            behind it, "opaque" a bare node, and "inline" its standard ops.
        domain: Replaces `ai.lodserve`. An op declared in another domain keeps that.
        padded: Take and give each ragged `x` as a padded batch, with `x.lengths`.
    """
    model, weights = _without_weights(graph, mode, domain, padded)
    if not _fits_one_message(model, weights):
        size = sum(array.nbytes for array in weights.values())
        raise ModelError(
            f"with {size:,} bytes of weights the model is over ONNX's limit of 2 GB for one "
            "message; export it to a file, which puts the weights beside it"
        )
    add_weights(model, weights)
    return model


@reporting_memory("export the model")
def export_onnx(
    model_or_graph: Model | Graph,
    path: str | os.PathLike[str],
    mode: str = "functions",
    domain: str | None = None,
    *,
    padded: bool = False,
) -> None:
    """Write an ONNX file, whole or not at all. It replaces no file but an export of ours.

    Past 2 GB the weights go in a file beside it.
    """
    graph = model_or_graph.graph if isinstance(model_or_graph, Model) else model_or_graph
    model, weights = _without_weights(graph, mode, domain, padded)
    target = Path(os.path.realpath(Path(path).expanduser()))
    with staged(target) as staging:
        earlier = _earlier_files(target)
        written, data = staging / target.name, None
        if _fits_one_message(model, weights):
            write_with_weights(model, weights, written)
        else:
            data = add_external_weights(model, weights, written)
            written.write_bytes(model.SerializeToString())
        _publish(written, data, target, earlier)


def _earlier_files(target: Path) -> list[Path]:
    """The export at `target` and its data files. Anything else there is refused, unless empty."""
    if not target.exists():
        return []
    if not target.is_file():
        kind = "a folder" if target.is_dir() else "no ordinary file"
        raise ModelError(f"cannot write {target}: it is {kind}")
    files = files_of_export(target) if target.stat().st_size else [target]
    if files is None:
        raise ModelError(
            f"cannot write {target}: the file there is not an ONNX export of lodserve's; "
            "choose another name, or remove it"
        )
    return files


def _publish(written: Path, data: Path | None, target: Path, earlier: list[Path]) -> None:
    """Earlier data files stay, since a copy of the earlier export may need them.

    A data file is named after its content, so none is ever replaced by other weights.
    """
    if data is None:
        return publish_file(written, target, like=_most_private(earlier))
    beside = target.with_name(data.name)
    is_new = not beside.exists()
    try:
        publish_file(data, beside, like=_most_private(earlier if is_new else [beside, *earlier]))
        return publish_file(written, target)
    finally:
        if is_new and written.exists():
            beside.unlink(missing_ok=True)


def _most_private(files: list[Path]) -> Path | None:
    def readers(file: Path) -> tuple[int, int]:
        mode = file.stat().st_mode
        return mode & stat.S_IROTH, mode & stat.S_IRGRP

    return min(filter(Path.exists, files), key=readers, default=None)


def _without_weights(
    given: Graph, mode: str, domain: str | None, padded: bool
) -> tuple[ModelProto, dict[str, Array]]:
    """The checked model with no initializers yet, and the arrays that are to become them."""
    _check_request(given, mode, domain)
    graph = _as_it_runs(with_padding(given) if padded else given)
    names = tensor_names(graph)
    nodes, functions = write_nodes(graph, names, mode, domain)

    def described(values: Iterable[str]) -> list[ValueInfoProto]:
        return [info for name in values for info in _described(graph.values[name], names[name])]

    # The weights pose as inputs while the model is checked, so that their size does not matter.
    inputs, outputs = described([*graph.inputs, *graph.weights]), described(graph.outputs)
    body = helper.make_graph(nodes, "lodserve", inputs, outputs)
    inner = {name for node in nodes for name in node.output} - {each.name for each in outputs}
    body.value_info.extend(each for each in described(graph.values) if each.name in inner)
    # An opaque node's kernel checks the offsets that it is given.
    left = {name for node in nodes if node.domain and mode == "opaque" for name in node.input}
    unchecked = (names[name] for name in graph.inputs if not left.issuperset(names[name][1:]))
    add_offset_checks(body, unchecked, functions)
    add_default_offsets(body, graph, names)
    for part in (body.node, *(function.node for function in functions)):
        name_nodes(part)
    opsets = {"": OPSET} | {node.domain: VERSION for node in nodes if node.domain}
    model = helper.make_model(
        body,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        functions=functions,
        producer_name="lodserve",
        producer_version=metadata.version("lodserve"),
    )
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ModelError(f"ONNX's checker refuses the export: {str(error)[:600]}") from error
    weights = _weight_arrays(graph, names)
    del model.graph.input[len(model.graph.input) - len(weights) :]
    write_manifest(model, mode, graph, names)
    return model, weights | default_arrays(graph, names)


def _as_it_runs(graph: Graph) -> Graph:
    """As the engine runs it, but for the fusions that need kernels of ours.

    Each input has levels of its own, so two values share a level only if they share offsets.
    """
    inputs = {
        name: Tensor(tensor.dtype, tensor.shape, tuple(map(copy.copy, tensor.levels)))
        for name, tensor in graph.inputs.items()
    }
    inputs = marked(inputs, marks_of(graph.inputs))
    return simplify(Graph(inputs, graph.weights, graph.nodes, graph.outputs))


def _check_request(graph: Graph, mode: str, domain: str | None) -> None:
    if mode not in MODES:
        raise ModelError(unknown("mode", mode, MODES), "mode")
    if domain is not None:
        check_domain(domain, "domain")
    ops = {node.op for node in graph.nodes}
    if mode != "opaque" and (lacking := lacking_bodies(ops)):
        raise ModelError(
            f"no ONNX body for {', '.join(lacking)}; give each one with "
            "lodserve.exporters.onnx_body, or export in opaque mode"
        )
    if mode != "inline":
        for op in ops:
            check_domain(op.domain)
    if graph.is_quantized:
        Model(graph, "numpy", optimize=False)  # refuses codes whose sums could saturate
    for name in graph.values:
        if name.encode(errors="replace").decode() != name:
            raise ModelError(f"ONNX cannot hold the name {quote(name)}, which is not Unicode text")


def _described(tensor: Tensor, names: list[str]) -> list[ValueInfoProto]:
    """The types of a tensor and its offsets.

    Free sizes have no names. Once two files are merged, a runtime takes like names for like sizes.
    """
    parts = [tensor, *(Tensor(INT64, (level.count + 1,)) for level in tensor.levels)]
    return [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(part.dtype), part.declared_shape
        )
        for name, part in zip(names, parts, strict=True)
    ]


def _weight_arrays(graph: Graph, names: Names) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, weight in graph.weights.items():
        parts = [weight.values, *(level.offsets for level in weight.levels)]
        arrays.update(zip(names[name], parts, strict=True))
    return arrays


def _fits_one_message(model: ModelProto, weights: dict[str, Array]) -> bool:
    sizes = (len(name.encode()) + each.nbytes + _WEIGHT_OVERHEAD for name, each in weights.items())
    return bool(model.ByteSize() + sum(sizes) <= _MESSAGE_LIMIT)
