"""Applies rules to a graph, each of which may offer a better node for one that it is shown."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...ops.arrays import Array
from ...ops.declaration import Op
from ...ops.dtypes import FLOATS
from ...ops.sizes import all_known
from ...ops.tensor import Constant, Tensor
from ..graph import Graph, Node, fresh_name

# What the rules of one stage may add to a model's weights, and spend on computing them.
_ROOM_BYTES, _WORK = 64 << 20, 10**10
_TAKE_ANY_ROWS = ("fc", "sequence_conv", "scale", "relu", "sigmoid", "tanh")


class Draft:
    """A graph that is being rewritten, as far as the node that the rules are looking at."""

    def __init__(self, graph: Graph) -> None:
        self.values, self.weights = dict(graph.values), dict(graph.weights)
        self.nodes: list[Node] = []
        self.room_bytes, self.work_left = _ROOM_BYTES, _WORK
        self._producers: dict[str, Node] = {}
        self._readers = Counter([*graph.outputs, *(n for node in graph.nodes for n in node.reads)])

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self._producers.update(dict.fromkeys(node.outputs.values(), node))

    def input(self, node: Node, slot: str = "x") -> Tensor:
        return self.values[str(node.inputs[slot])]

    def result(self, node: Node) -> Tensor:
        return self.values[node.outputs["out"]]

    def constant(self, node: Node, slot: str) -> Array | None:
        """The values that go into `slot`, if they are a dense weight's."""
        weight = self.weights.get(str(node.inputs.get(slot, "")))
        return None if weight is None or weight.levels else weight.data

    def weight_behind(self, name: str) -> Constant | None:
        """The weight called `name`, or of which that is a copy."""
        producer = self._producers.get(name)
        if producer and producer.op.name == "identity":
            name = str(producer.inputs["x"])
        return self.weights.get(name)

    def producer(self, node: Node, slot: str = "x") -> Node | None:
        """The node whose result goes into `slot`."""
        return self.producer_of(str(node.inputs[slot]))

    def producer_of(self, name: str) -> Node | None:
        return self._producers.get(name)

    def lod_source(self, name: str) -> str:
        """The earliest value that has the rows and LoD of `name`, with no check between the two."""
        while (producer := self.producer_of(name)) and producer.op.name in _TAKE_ANY_ROWS:
            x, *others = producer.reads
            may_overflow = self.values[x].dtype not in FLOATS
            if may_overflow or not all_known(self.values[x].shape[1:]):
                break
            is_resized = self.values[name].levels != self.values[x].levels
            if is_resized or not self.weights.keys() >= {*others}:
                break
            name = x
        return name

    def single_use_producer(self, node: Node, slot: str = "x") -> Node | None:
        """`producer`, if nothing else needs that result."""
        return self.producer(node, slot) if self._readers[str(node.inputs[slot])] == 1 else None

    def take_room(self, size: int) -> bool:
        """Count `size` bytes of new weights, if there is room for them."""
        fits = size <= self.room_bytes
        self.room_bytes -= size * fits
        return fits

    def new_weight(self, value: Any, stem: str = "folded") -> str:
        name = fresh_name(stem, self.values)
        self.values[name] = self.weights[name] = Constant.stored(value)
        return name

    def new_value(self, op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> str:
        """Add a node of one result and one reader, and give that result's name."""
        name = fresh_name(op.name, self.values)
        self.add(node := Node.of(op, inputs, attrs, {"out": name}))
        self.values.update(node.infer(self.values))
        self._readers[name] = 1
        return name


Rewrite = Callable[[Draft, Node], Node | None]


def changed(node: Node, result_of: Node, inputs: Mapping[str, Any] = {}, **attrs: Any) -> Node:
    """`node` with some inputs and attrs changed, to stand in for `result_of`."""
    return replace(
        node,
        inputs={**node.inputs, **inputs},
        attrs={**node.attrs, **attrs},
        outputs=result_of.outputs,
    )


def copy_of(source: Any, result_of: Node) -> Node:
    """A node that stands in for one of a single result, and that `drop_copies` will remove."""
    (name,) = result_of.outputs.values()
    return Node.of("identity", {"x": source}, {}, {"out": name})


def rewrite(graph: Graph, rules: Sequence[Rewrite]) -> Graph:
    """Show each node to each rule once, in order."""
    draft = Draft(graph)
    for node in graph.nodes:
        for rule in rules:
            node = rule(draft, node) or node
        draft.add(node)
    if tuple(draft.nodes) == graph.nodes:
        return graph
    return Graph(graph.inputs, draft.weights, draft.nodes, graph.outputs).pruned()


def drop_copies(graph: Graph) -> Graph:
    """Remove every `identity`, but for one that gives a second name to something named already."""
    originals: dict[str, str] = {}
    output_names: dict[str, str] = {}
    outputs = set(graph.outputs)
    named, kept = {*graph.inputs, *graph.weights, *outputs}, []
    for node in (each.renamed(originals) for each in graph.nodes):
        if node.op.name == "identity":
            source, copy = str(node.inputs["x"]), node.outputs["out"]
            if copy not in outputs:
                originals[copy] = source
                continue
            if source not in named and source not in output_names:
                output_names[source] = copy
                continue
        kept.append(node)
    if len(kept) == len(graph.nodes):
        return graph
    nodes = [node.renamed(output_names) for node in kept]
    return Graph(graph.inputs, graph.weights, nodes, graph.outputs)
