"""The bodies of the /v1 routes, read into tensors and graphs."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ...models.document import parse_graph
from ...models.graph import Graph
from ...ops.arrays import DTYPES
from ...ops.declaration import Call, Op
from ...ops.errors import InputError, LimitError, LodserveError, quote, unknown
from ...ops.inputs import default_dtypes
from ...ops.tensor import LoDTensor, Tensor
from ..schemas import ModelRequest, OpRequest, dtype_named, is_array, validate
from ..settings import Settings
from .arrays import ArrayText
from .document import plain, read_document
from .source import Source, Text
from .tensors import WrittenTensor


def read_op_request(body: Text, op: Op, settings: Settings) -> Call:
    document, source = read_document(body, settings)
    request = validate(OpRequest, document)
    written, stated, fractional = [], {}, set()
    for slot, value in zip(op.inputs, op.arguments_from(request.inputs), strict=True):
        if value is None:
            continue
        field = f"inputs.{slot.name}"
        if slot.variadic:
            items = enumerate(_items(value, field))
            tensors = [WrittenTensor(item, source, f"{field}.{place}") for place, item in items]
        else:
            tensors = [WrittenTensor(value, source, field)]
        written.append((slot, tensors))
        for tensor in tensors:
            if tensor.dtype is not None:
                stated[slot.name] = tensor.dtype
            elif slot.holds.dtypes == DTYPES and not tensor.all_integers():
                fractional.add(slot.name)
    defaults = default_dtypes(op.inputs, stated, fractional)
    inputs: dict[str, Any] = {}
    for slot, tensors in written:
        read = [tensor.read(defaults[slot.name]) for tensor in tensors]
        inputs[slot.name] = read if slot.variadic else read[0]
    return op.bind(inputs, request.attrs or {}, request.outputs, settings.limits)


def read_model_request(
    body: Text, declared: Mapping[str, Tensor], settings: Settings
) -> tuple[dict[str, LoDTensor], list[str] | None]:
    """The inputs for a model, and the outputs that are asked of it."""
    document, source = read_document(body, settings)
    request = validate(ModelRequest, document)
    return read_inputs(request.inputs, declared, source), request.outputs


def read_inputs(
    given: Mapping[str, Any], declared: Mapping[str, Tensor], source: Source
) -> dict[str, LoDTensor]:
    inputs = {}
    for name, value in given.items():
        field = f"inputs.{name[:80]}"
        if name not in declared:
            raise InputError(unknown("input", name, declared), field)
        expected = declared[name]
        inputs[name] = WrittenTensor(value, source, field).read(expected.dtype, expected)
    return inputs


def read_graph(document: Any, source: Source, field: str | None = "graph") -> Graph:
    """A graph, whose weights may take any form that a request's tensors may."""
    try:
        return _read_graph(document, source)
    except LodserveError as error:
        raise (error.within(field) if field else error) from None


def _read_graph(document: Any, source: Source) -> Graph:
    settings, weights = source.settings, {}
    if type(document) is dict:
        if type(nodes := document.get("nodes")) is list and len(nodes) > settings.max_graph_nodes:
            problem = f"the graph has {len(nodes):,} nodes, over {settings.max_graph_nodes:,}"
            raise LimitError(problem, "nodes", limit="max_graph_nodes")
        if type(document.get("weights")) is dict:
            weights = document.pop("weights")
        inputs = document.get("inputs")
        for declared in inputs.values() if type(inputs) is dict else ():
            with contextlib.suppress(TypeError, KeyError, ValueError):  # parse_graph says which
                declared["dtype"] = dtype_named(declared["dtype"]).name
    if not "".join(weights).isprintable():
        raise InputError("the name of a weight must be printable", "weights")
    stored = {
        name: WrittenTensor(value, source, f"weights.{name[:80]}").read()
        for name, value in weights.items()
    }
    return parse_graph(plain(document), stored, settings.limits)


def _items(value: Any, field: str) -> list[Any]:
    """The tensors of a variadic input."""
    if not is_array(value):
        raise InputError(f"expected a list of tensors, got {quote(value)}", field)
    try:
        items: list[Any] = value.children() if isinstance(value, ArrayText) else value
    except LodserveError as error:
        raise error.within(field) from None
    return items
