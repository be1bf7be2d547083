"""What a graph's values and their offsets are called in an ONNX file."""

from collections.abc import Iterable, Mapping

from onnx import FunctionProto, NodeProto

from ..models.graph import Graph
from ..ops.offset_names import offsets_name
from .builder import nested_nodes

Names = Mapping[str, list[str]]  # for each value, its tensor's name and then those of its offsets


def tensor_names(graph: Graph) -> Names:
    """Inputs and outputs keep their names.

    Where a value is called `x.lod0` beside a ragged `x`, the first to keep its name is an input or
    an output, then the offsets of one. The other has underscores added.
    """
    public = dict.fromkeys([*graph.inputs, *graph.outputs])
    names = {name: [name] for name in public}
    taken = set(public)

    def claim(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    for name in {**public, **graph.values}:
        if name not in public:
            names[name] = [claim(name)]
        depths = range(graph.values[name].lod_level)
        names[name] += [claim(offsets_name(names[name][0], depth)) for depth in depths]
    return names


def rename(nodes: Iterable[NodeProto], names: Mapping[str, str]) -> None:
    for node in nested_nodes(nodes):
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            for each in (*attribute.g.input, *attribute.g.output, *attribute.g.value_info):
                each.name = names.get(each.name, each.name)


def name_nodes(nodes: Iterable[NodeProto]) -> None:
    """Older releases of ONNX Runtime name a fused node after a part, and refuse two alike."""
    for node in nested_nodes(nodes):
        node.name = node.name or f"({node.output[0]})"


def qualify(function: FunctionProto) -> None:
    """Put the function's name before each of its own.

    onnxsim takes a constant of a function for the graph's constant of that name.
    """
    made = (name for node in nested_nodes(function.node) for name in node.output if name)
    names = {name: f"{function.name}/{name}" for name in (*function.input, *made)}
    rename(function.node, names)
    function.input[:] = [names[name] for name in function.input]
    function.output[:] = [names[name] for name in function.output]
