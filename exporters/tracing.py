"""The `onnx_body` decorator, and how a node of a graph is traced through its op's body."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ..models.graph import Node, names_in
from ..ops.declaration import Op, find_op
from ..ops.errors import ModelError
from ..ops.tensor import Tensor
from .builder import Builder
from .levels import Level
from .values import Value

Body = TypeVar("Body", bound=Callable[..., Any])

_BODIES: dict[Op, Callable[..., Any]] = {}


def onnx_body(op: Op | str) -> Callable[[Body], Body]:
    """Give an op its meaning in standard ONNX ops.

    The decorated function takes a `Builder`, then the op's own parameters with a `Value` for each
    tensor. It returns a `Value`, or a tuple with one for each declared output and None for any
    that the attributes do not produce. An output gets the offsets of whichever input its LoD
    comes from by the op's rule; a LoD that is new is given with `Value.with_levels`.
    """
    if not isinstance(op, Op | str):
        raise TypeError("write @onnx_body(the_op), naming the op that the body is for")
    declared = find_op(op) if isinstance(op, str) else op

    def register(body: Body) -> Body:
        _BODIES[declared] = body
        return body

    return register


def lacking_bodies(ops: Iterable[Op]) -> list[str]:
    return sorted({op.name for op in ops if op not in _BODIES})


def trace(
    onnx: Builder, node: Node, tensors: Mapping[str, Tensor], given: Mapping[str, list[Value]]
) -> dict[str, Value]:
    """The outputs that `node` names, by slot. `given` has the values of each input slot."""
    op = node.op
    # Each level is made a distinct object, to see which of them the rule hands on to an output.
    handed_on: dict[object, Level] = {}
    patterns: list[Any] = []
    arguments: list[Any] = []
    for slot in op.inputs:
        values = given.get(slot.name, [])
        distinct = [_distinct(tensors[name]) for name in names_in(node.inputs.get(slot.name, ()))]
        for tensor, value in zip(distinct, values, strict=True):
            handed_on.update(zip(tensor.levels, value.levels, strict=True))
        patterns.append((distinct if slot.variadic else distinct[0]) if values else None)
        arguments.append((values if slot.variadic else values[0]) if values else None)
    promised = op.select_outputs(op.plan(patterns, node.attrs), node.outputs)

    onnx.wanted = promised.keys()
    try:
        returned = _BODIES[op](onnx, *arguments, **node.attrs)
    except Exception as error:
        problem = f"the ONNX body of {op.name} failed: {type(error).__name__}: {error}"
        raise ModelError(problem) from error
    returned = returned if isinstance(returned, tuple) else (returned,)
    results = dict(zip(op.outputs, returned, strict=False))

    outputs = {}
    for name, promise in promised.items():
        result = results.get(name)
        if not isinstance(result, Value) or result.dtype != promise.dtype:
            problem = f"gave {result!r} for {name}, but the op's rule says {promise.dtype}"
            raise ModelError(f"the ONNX body of {op.name} {problem}")
        if all(level in handed_on for level in promise.levels):
            levels = tuple(handed_on[level] for level in promise.levels)
        elif len(result.levels) == promise.lod_level:
            levels = result.levels
        else:
            problem = f"must give the {promise.lod_level} LoD level(s) of {name} by with_levels"
            raise ModelError(f"the ONNX body of {op.name} {problem}")
        outputs[name] = replace(result, declared=promise.shape, levels=levels)
    return outputs


def _distinct(tensor: Tensor) -> Tensor:
    if not tensor.levels:
        return tensor
    return Tensor(tensor.dtype, tensor.shape, tuple(map(copy.copy, tensor.levels)))
