"""A graph as JSON: the body of `model.json`, and of the graph routes."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from ..ops.arrays import MAX_RANK, as_array, convert
from ..ops.dtypes import INT8, INT32, INT64, DTypeName, as_dtype, dtype_named
from ..ops.errors import InputError, ModelError, quote, unknown
from ..ops.limits import Limits
from ..ops.registry import graph_ops
from ..ops.sizes import show
from ..ops.tensor import Constant, LoDTensor, Tensor
from ..ops.validation import Strict, explain, whole
from .graph import Graph, Node
from .json_rules import read_numbers
from .migrations import Format1Nodes, with_plain_zeros
from .optional import OptionalInput, marked

FORMAT = 2
NO_DATA = "the weight has no data"

_MAX_LISTED = 20

Made = TypeVar("Made")


def _dtype_name(value: Any) -> Any:
    """Any spelling that a request may use. The field's own check words a refusal."""
    with suppress(TypeError, ValueError):
        return dtype_named(value).name
    return value.lower() if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1, max_length=1024)]
Extent = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(whole)]
FreeExtent = Annotated[int, Field(ge=-1, lt=2**63), BeforeValidator(whole)] | None
DTypeField = Annotated[DTypeName, BeforeValidator(_dtype_name)]


class InputDocument(Strict):
    """An input of a graph. A null in `shape` is a free size."""

    dtype: DTypeField
    shape: Annotated[list[FreeExtent], Field(max_length=MAX_RANK)]
    lod_level: Extent = 0
    optional: bool | Name | None = Field(
        None,
        description="Lets a request leave it out. The input that then says how many empty "
        "sequences it has, or true for the first that fits.",
    )


class WeightDocument(Strict):
    """A weight. In a saved model it has no `data`, which is in `weights.safetensors`."""

    dtype: Annotated[Literal[DTypeName, "int8"], BeforeValidator(_dtype_name)]
    shape: Annotated[list[Extent], Field(max_length=MAX_RANK)]
    data: Any = None
    lod: Any = None


class NodeDocument(Strict):
    """One call of an op: its inputs and the outputs that are needed, as names of values."""

    op: Name
    inputs: dict[str, Name | Annotated[list[Name], Field(fail_fast=True)] | None]
    attrs: dict[str, Any] | None = None
    outputs: dict[str, Name]


class GraphDocument(Strict):
    """A model as data."""

    format: Annotated[int, BeforeValidator(whole)] = FORMAT
    inputs: dict[Name, InputDocument]
    weights: dict[Name, WeightDocument] = Field(default_factory=dict)
    nodes: Annotated[list[NodeDocument], Field(fail_fast=True)]
    outputs: Annotated[list[Name], Field(fail_fast=True)]


def parse_graph(
    document: Any, stored: Mapping[str, Any] | None = None, limits: Limits | None = None
) -> Graph:
    """A graph from parsed JSON.

    `stored` has the weights whose data is not in the document: arrays that become the graph's
    own, or LoDTensors. The document need not list them.
    """
    parsed = check_document(document)
    _refuse_unknown_ops(parsed.nodes)
    stored = stored or {}
    inputs = {
        name: _within(f"inputs.{name}", Tensor.declare, each.dtype, each.shape, each.lod_level)
        for name, each in parsed.inputs.items()
    }
    inputs = marked(inputs, {name: each.optional or False for name, each in parsed.inputs.items()})
    weights = {
        name: _within(f"weights.{name}", _weight, parsed.weights.get(name), stored.get(name))
        for name in {**parsed.weights, **stored}
    }
    nodes = [
        _within(f"nodes.{position}", Node.of, each.op, each.inputs, each.attrs or {}, each.outputs)
        for position, each in enumerate(parsed.nodes)
    ]
    if parsed.format == 1:
        return with_plain_zeros(
            Graph(inputs, weights, nodes, parsed.outputs, limits, Format1Nodes())
        )
    return Graph(inputs, weights, nodes, parsed.outputs, limits)


def describe_graph(graph: Graph) -> dict[str, Any]:
    """The document of a graph, without the weights' data."""
    return {
        "format": FORMAT,
        "inputs": {name: describe_input(tensor) for name, tensor in graph.inputs.items()},
        "weights": {
            name: {"dtype": weight.dtype.name, "shape": list(weight.shape)}
            | ({"lod": weight.lod} if weight.levels else {})
            for name, weight in graph.weights.items()
        },
        "nodes": [
            {
                "op": node.op.name,
                "inputs": {
                    slot: s if isinstance(s, str) else list(s) for slot, s in node.inputs.items()
                },
                "attrs": {name: _strict_json(v) for name, v in node.attrs.items() if v is not None},
                "outputs": dict(node.outputs),
            }
            for node in graph.nodes
        ],
        "outputs": list(graph.outputs),
    }


def describe_input(declared: Tensor) -> dict[str, Any]:
    mark = {"optional": declared.like} if isinstance(declared, OptionalInput) else {}
    return describe_tensor(declared) | mark


def describe_tensor(tensor: Tensor) -> dict[str, Any]:
    return {
        "dtype": tensor.dtype.name,
        "shape": tensor.declared_shape,
        "lod_level": tensor.lod_level,
    }


def _strict_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_strict_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def _refuse_unknown_ops(nodes: list[NodeDocument]) -> None:
    """All at once, so that one look tells what a model lacks."""
    known = graph_ops()
    if not (lacking := list(dict.fromkeys(each.op for each in nodes if each.op not in known))):
        return
    problem = unknown("op", lacking[0], known)
    if len(lacking) > 1:
        listed = ", ".join(map(quote, lacking[:_MAX_LISTED])) + ", ..." * (
            len(lacking) > _MAX_LISTED
        )
        problem = f"the graph has {len(lacking)} unknown ops: {listed}. First, {problem}"
    position = next(position for position, each in enumerate(nodes) if each.op not in known)
    raise ModelError(f"{problem} (an op of your own needs --plugin)", f"nodes.{position}.op")


def check_document(document: Any) -> GraphDocument:
    """The document, if it has the right fields and types. Names and rules are not looked at."""
    if not isinstance(document, dict):
        raise ModelError(f"a graph is a JSON object, got {quote(document)}")
    # Before all else: a newer format may differ in any other way.
    version = document.get("format", FORMAT)
    if isinstance(version, int | float) and version not in range(1, FORMAT + 1):
        advice = "; upgrade lodserve to read it" if version > FORMAT else ""
        problem = f"the graph has format {quote(version)}, but this lodserve reads 1 to {FORMAT}"
        raise ModelError(problem + advice, "format")
    try:
        return GraphDocument.model_validate(document)
    except ValidationError as error:
        fault = explain(error, GraphDocument, depth=4)
    raise ModelError(fault.message, fault.field)


def _weight(declared: WeightDocument | None, stored: Any) -> Constant:
    if declared is None:
        return Constant.stored(stored)
    shape, is_int8 = tuple(declared.shape), declared.dtype == INT8
    if is_int8 and declared.lod is not None:
        raise InputError("an int8 weight has no LoD", "lod")
    lod = None if declared.lod is None else read_numbers(declared.lod, INT64, "lod")
    if declared.data is not None:
        if stored is not None:
            raise InputError("the weight has data both here and in the weights file", "data")
        dtype = INT32 if is_int8 else as_dtype(declared.dtype)
        array = as_array(read_numbers(declared.data, dtype, "data"), dtype)
        if array.shape not in (shape, (math.prod(shape),)):
            raise InputError(
                f"data of shape {show(array.shape)} does not fill {show(shape)}", "data"
            )
        if 0 in shape and math.prod(size or 1 for size in shape) >= 2**48:
            raise InputError(f"{show(shape)} is too large", "shape")
        if is_int8:
            return Constant.stored(convert(array, INT8).reshape(shape))
        return Constant.of(LoDTensor(array.reshape(shape), lod))
    if stored is None:
        raise InputError(NO_DATA, "data")
    if (stored.dtype, stored.shape) != (declared.dtype, shape):
        raise InputError(
            f"the graph declares {declared.dtype}{show(shape)}, but the stored weight is "
            f"{stored.dtype}{show(stored.shape)}"
        )
    return Constant.stored(stored if is_int8 else LoDTensor(stored, lod))


def _within(field: str, make: Callable[..., Made], *arguments: Any) -> Made:
    try:
        return make(*arguments)
    except InputError as error:
        raise ModelError(error.message, error.field).within(field) from None
