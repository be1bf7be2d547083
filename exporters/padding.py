"""A graph for callers who have padded batches and lengths in place of offsets."""

import numpy as np

from ..models.graph import Graph, Node, fresh_name
from ..ops.dtypes import INT64
from ..ops.errors import ModelError, quote
from ..ops.sizes import FREE, is_free
from ..ops.tensor import Constant, Tensor


def with_padding(graph: Graph) -> Graph:
    """Each ragged input or output `x` becomes `x [sequences, longest, ...]` and `x.lengths`."""
    ragged = [name for name in (*graph.inputs, *graph.outputs) if graph.values[name].levels]
    for name in ragged:
        if problem := _obstacle(graph, name):
            raise ModelError(f"cannot pad {quote(name)}: {problem}", "padded")
    taken = {*graph.values, *map(_lengths, ragged)}

    def claim(stem: str) -> str:
        taken.add(name := fresh_name(stem, taken))
        return name

    # The padded tensors take the public names.
    in_the_way = [name for name in map(_lengths, ragged) if name in graph.values]
    packed = {name: claim(f"{name}.packed") for name in (*ragged, *in_the_way)}
    weights = {packed.get(name, name): weight for name, weight in graph.weights.items()}
    nodes = [node.renamed(packed) for node in graph.nodes]

    inputs = {}
    for name, tensor in graph.inputs.items():
        inputs[name] = tensor
        if not tensor.levels:
            continue
        inputs[name] = Tensor(tensor.dtype, (FREE, FREE, *tensor.shape[1:]))
        inputs[_lengths(name)] = Tensor(INT64, (FREE,))
        rows = packed[name] if tensor.ndim > 1 else claim(f"{name}.column")
        sources = {"x": name, "length": _lengths(name)}
        nodes.append(Node.of("sequence_unpad", sources, {}, {"out": rows}))
        if tensor.ndim == 1:
            nodes.append(Node.of("squeeze", {"x": rows}, {"axes": [1]}, {"out": packed[name]}))

    outputs = []
    for name in graph.outputs:
        outputs.append(name)
        if not graph.values[name].levels:
            continue
        outputs.append(_lengths(name))
        weights[zero := claim("padding")] = Constant.of(np.zeros(1, graph.values[name].dtype))
        results = {"out": name, "length": _lengths(name)}
        nodes.append(Node.of("sequence_pad", {"x": packed[name], "pad_value": zero}, {}, results))
    return Graph(inputs, weights, nodes, outputs)


def _lengths(name: str) -> str:
    return f"{name}.lengths"


def _obstacle(graph: Graph, name: str) -> str | None:
    tensor = graph.values[name]
    if tensor.lod_level > 1:
        return f"it has {tensor.lod_level} LoD levels, and lengths describe one; export it unpadded"
    if name in graph.inputs and name in graph.outputs:
        return "it is both an input and an output; give the output a name of its own by `identity`"
    if name in graph.inputs and not is_free(tensor.shape[0]):
        return "its number of rows is fixed; declare that size as free"
    if _lengths(name) in (*graph.inputs, *graph.outputs):
        return f"its lengths need the name {quote(_lengths(name))}, which is taken"
    return None
