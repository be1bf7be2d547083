"""Lets a caller leave an optional input out of a run.

The input has initializers, which ONNX takes as its defaults: no rows, and the offsets `[0]`. The
file's first nodes complete such offsets from those of the input that it is like.
"""

from collections.abc import Iterator

import numpy as np
from onnx import GraphProto

from ..models.graph import Graph, fresh_name
from ..models.optional import marks_of
from ..ops.arrays import Array
from ..ops.dtypes import INT64
from ..ops.errors import ModelError, quote
from .builder import Builder, nested_nodes
from .naming import Names, rename
from .values import Value


def default_arrays(graph: Graph, names: Names) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name in marks_of(graph.inputs):
        declared, (data, *levels) = graph.inputs[name], names[name]
        arrays[data] = np.empty((0, *declared.shape[1:]), declared.dtype)
        arrays |= dict.fromkeys(levels, np.zeros(1, INT64))
    return arrays


def add_default_offsets(body: GraphProto, graph: Graph, names: Names) -> None:
    """Have every node, the checks too, read the completed offsets."""
    if not (marks := marks_of(graph.inputs)):
        return
    if passed_on := marks.keys() & graph.outputs:
        raise ModelError(
            f"the optional input {quote(min(passed_on))} is an output too; give the output a name "
            "of its own by `identity`"
        )
    nodes = list(body.node)
    taken = {name for node in nested_nodes(nodes) for name in node.output}
    taken.update(each.name for each in body.input)
    filled = {
        part: fresh_name(f"{part}.filled", taken) for name in marks for part in names[name][1:]
    }
    onnx = Builder({*taken, *filled.values()})
    first = onnx.finish(
        (filled[given], offsets)
        for name, like in marks.items()
        for given, offsets in _completed(onnx, names[name][1:], names[like])
    )
    rename(nodes, filled)
    del body.node[:]
    body.node.extend([*first, *nodes])


def _completed(onnx: Builder, levels: list[str], like: list[str]) -> Iterator[tuple[str, Value]]:
    """Offsets are only added to, so that half of an input still fails the checks."""
    data, *sources = (Value(onnx, name, INT64) for name in like)
    is_left_out = onnx.Shape(Value(onnx, levels[0], INT64)).equals(1).cast(INT64)
    counts = [*(onnx.Shape(each) - 1 for each in sources), onnx.Shape(data, end=1)]
    for depth, name in enumerate(levels):
        count = counts[depth] * is_left_out
        if name == levels[-1]:
            rest = onnx.full(count, 0, INT64)
        else:
            rest = onnx.Slice(sources[depth], [1], count + 1)
        yield name, onnx.Concat(Value(onnx, name, INT64), rest, axis=0)
