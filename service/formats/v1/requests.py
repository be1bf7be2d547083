"""The bodies of the /v1 routes, read into tensors and graphs."""

from collections.abc import Mapping
from typing import Any

from ....models.document import parse_graph
from ....models.graph import Graph
from ....ops.declaration import Op
from ....ops.dtypes import FLOAT32
from ....ops.errors import InputError, LimitError, LodserveError, quote, unknown
from ....ops.inputs import default_dtypes
from ....ops.tensor import LoDTensor, Tensor
from ..json.arrays import ArrayText, is_array
from ..json.body import Body, JSONBody, ParseLimits
from ..json.document import materialize, read_document
from ..tensors import TensorJSON
from ..validation import validate
from .schemas import ModelRequest, OpRequest


def read_op_request(
    op: Op, text: Body, limits: ParseLimits
) -> tuple[dict[str, Any], dict[str, Any], list[str] | None]:
    """The inputs and the attrs for an op, and the outputs that are asked of it."""
    document, body = read_document(text, limits)
    request = validate(OpRequest, document)
    written, stated, fractional, booleans = [], {}, set[str](), set[str]()
    for slot, value in zip(op.inputs, op.arguments_from(request.inputs), strict=True):
        if value is None:
            continue
        field = f"inputs.{slot.name}"
        if slot.variadic:
            items = enumerate(_items(value, field))
            tensors = [TensorJSON(item, body, f"{field}.{place}") for place, item in items]
        else:
            tensors = [TensorJSON(value, body, field)]
        written.append((slot, tensors))
        has_say = tensors
        if slot.variadic:
            has_say = [tensor for tensor in tensors if not tensor.is_empty()] or tensors
        for tensor in has_say:
            if tensor.dtype is not None:
                stated[slot.name] = tensor.dtype
            elif slot.constraint.takes_either_kind and not tensor.all_integers():
                (booleans if tensor.has_booleans() else fractional).add(slot.name)
    defaults, inputs = default_dtypes(op.inputs, stated, fractional, booleans), {}
    for slot, tensors in written:
        dtype = defaults[slot.name]
        is_guessed = dtype is FLOAT32 and FLOAT32 not in stated.values()
        read = [each.read_unrounded() if is_guessed else each.read(dtype) for each in tensors]
        inputs[slot.name] = read if slot.variadic else read[0]
    return inputs, request.attrs or {}, request.outputs


def read_model_request(
    declared: Mapping[str, Tensor], text: Body, limits: ParseLimits
) -> tuple[dict[str, LoDTensor], list[str] | None]:
    """The inputs for a model, and the outputs that are asked of it."""
    document, body = read_document(text, limits)
    request = validate(ModelRequest, document)
    return read_inputs(request.inputs, declared, body), request.outputs


def read_inputs(
    given: Mapping[str, Any], declared: Mapping[str, Tensor], body: JSONBody
) -> dict[str, LoDTensor]:
    for name in given:
        if name not in declared:
            raise InputError(unknown("input", name, declared), f"inputs.{name[:80]}")
    return {
        name: TensorJSON(value, body, f"inputs.{name[:80]}").read(declared[name].dtype)
        for name, value in given.items()
        if value is not None
    }


def read_inline_graph(document: Any, body: JSONBody, field: str | None = "graph") -> Graph:
    """A graph, whose weights may take any form that a request's tensors may."""
    try:
        return _read_graph(document, body)
    except LodserveError as error:
        raise (error.within(field) if field else error) from None


def _read_graph(document: Any, body: JSONBody) -> Graph:
    limits, weights = body.limits, {}
    if type(document) is dict:
        if type(nodes := document.get("nodes")) is list and len(nodes) > limits.max_graph_nodes:
            problem = f"the graph has {len(nodes):,} nodes, over {limits.max_graph_nodes:,}"
            raise LimitError(problem, "nodes", limit="max_graph_nodes")
        if type(document.get("weights")) is dict:
            weights = document.pop("weights")
    if not "".join(weights).isprintable():
        raise InputError("the name of a weight must be printable", "weights")
    stored = {
        name: TensorJSON(value, body, f"weights.{name[:80]}").read()
        for name, value in weights.items()
    }
    return parse_graph(materialize(document), stored, limits.graph)


def _items(value: Any, field: str) -> list[Any]:
    """The tensors of a variadic input."""
    if not is_array(value):
        raise InputError(f"expected a list of tensors, got {quote(value)}", field)
    try:
        items: list[Any] = value.children() if isinstance(value, ArrayText) else value
    except LodserveError as error:
        raise error.within(field) from None
    return items
