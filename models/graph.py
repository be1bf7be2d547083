"""A model's structure: named inputs and weights, and ops wired together by those names."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..ops.attrs import Attrs
from ..ops.declaration import Op
from ..ops.dtypes import INT8
from ..ops.errors import InputError, LodserveError, ModelError, quote, unknown
from ..ops.inputs import Argument
from ..ops.limits import Budget, Limits
from ..ops.plan import Plan
from ..ops.registry import find_op, graph_ops
from ..ops.tensor import Constant, Tensor
from .optional import Mark, marked, marks_of

Source = str | tuple[str, ...]  # a value's name, or several for a variadic input


@dataclass(frozen=True, eq=False)
class Node:
    """One call of an op. `Node.of` makes one from unchecked parts."""

    op: Op
    inputs: Mapping[str, Source]  # by the op's input names; optional ones may be absent
    attrs: Attrs  # all of them, parsed
    outputs: Mapping[str, str]  # by the op's output names; only those needed
    origin: str = field(default="")  # where the node came from, for messages

    @staticmethod
    def of(
        op: Op | str,
        inputs: Mapping[str, str | Sequence[str] | None],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, str],
        origin: str = "",
    ) -> "Node":
        op = (graph_ops().get(op) or find_op(op)) if isinstance(op, str) else op
        sources: dict[str, Source] = {}
        for slot, source in zip(op.inputs, op.arguments_from(inputs), strict=True):
            if source is None:
                continue
            if slot.variadic == isinstance(source, str):
                form = "a list of names" if slot.variadic else "one name"
                problem = f"{slot.name} takes {form}, got {quote(source)}"
                raise InputError(problem, f"inputs.{slot.name}")
            sources[slot.name] = tuple(source) if slot.variadic else source
        return Node(op, sources, op.attrs.parse(attrs), dict(outputs), origin)

    @property
    def reads(self) -> list[str]:
        """The names of the values that go in."""
        return [name for source in self.inputs.values() for name in names_in(source)]

    def arguments(self, values: Mapping[str, Tensor]) -> list[Argument]:
        """The op's positional arguments, looked up in `values`."""
        return [
            None
            if source is None
            else values[source]
            if isinstance(source, str)
            else [values[name] for name in source]
            for source in (self.inputs.get(slot.name) for slot in self.op.inputs)
        ]

    def plan(self, values: Mapping[str, Tensor]) -> Plan:
        return self.op.plan(self.arguments(values), self.attrs)

    def infer(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """What the rule says of the values that come out, by their names."""
        outputs = self.op.select_outputs(self.plan(values), self.outputs)
        return {self.outputs[name]: tensor.without_values() for name, tensor in outputs.items()}

    def renamed(self, names: Mapping[str, str]) -> "Node":
        """The same node with the values in `names` called otherwise."""

        def rename(source: Source) -> Source:
            if isinstance(source, str):
                return names.get(source, source)
            return tuple(names.get(name, name) for name in source)

        return replace(
            self,
            inputs={slot: rename(source) for slot, source in self.inputs.items()},
            outputs={slot: names.get(name, name) for slot, name in self.outputs.items()},
        )


# The nodes that stand for one of an earlier format, given the values so far and the names taken.
Migration = Callable[[Node, Mapping[str, Tensor], set[str]], Iterable[Node]]


def names_in(source: Source) -> tuple[str, ...]:
    return (source,) if isinstance(source, str) else source


class Graph:
    """A checked graph: every name is defined once, nothing is circular, and every rule holds.

    Attributes:
        nodes: In running order, whatever order they were given in.
        values: What is known of every input, weight and node output before any request.
        read_count: The inputs of all nodes together.
    """

    def __init__(
        self,
        inputs: Mapping[str, Tensor],
        weights: Mapping[str, Any],
        nodes: Iterable[Node],
        outputs: Iterable[str],
        limits: Limits | None = None,
        migration: Migration | None = None,
    ) -> None:
        """`limits` bounds what rules may work out from the weights of an untrusted graph."""
        self.inputs = dict(inputs)
        self.weights = {name: Constant.of(weight) for name, weight in weights.items()}
        self.outputs = tuple(outputs)
        self.values: dict[str, Tensor] = {**self.inputs, **self.weights}
        given = tuple(nodes)
        producers = self._producers(given)
        budget, taken, ordered = Budget(limits or Limits()), {*self.values, *producers}, []
        order = _running_order(given, producers)
        budget.admit(self.weights.values())
        for position in order:
            written = given[position]
            try:
                for node in migration(written, self.values, taken) if migration else [written]:
                    inferred = node.infer(self.values)
                    if limits:
                        budget.admit_sizes(node.op.name, inferred.values())
                    self.values.update(inferred)
                    ordered.append(node)
            except InputError as error:
                raise _at_node(error, written, position) from None
        self.nodes = tuple(ordered)
        self.read_count = sum(len(node.reads) for node in ordered)

    @property
    def is_quantized(self) -> bool:
        return any(weight.dtype == INT8 for weight in self.weights.values())

    def _producers(self, nodes: Sequence[Node]) -> dict[str, int]:
        """The position of the node that makes each value, once every name is known to be sound."""
        producers: dict[str, int] = {}
        if clashes := self.inputs.keys() & self.weights.keys():
            raise ModelError(f"{quote(min(clashes))} is both an input and a weight", "weights")
        for position, node in enumerate(nodes):
            for slot, name in node.outputs.items():
                if name in producers or name in self.values:
                    problem = f"{quote(name)} is defined twice; give each value a name of its own"
                    raise ModelError(problem, f"nodes.{position}.outputs.{slot[:80]}")
                producers[name] = position
        defined = {**self.values, **producers}
        if "" in defined:
            raise ModelError("a value's name may not be empty")
        for position, node in enumerate(nodes):
            for slot, source in node.inputs.items():
                for name in names_in(source):
                    if name not in defined:
                        where = f"nodes.{position}.inputs.{slot}"
                        raise ModelError(unknown("value", name, defined), where)
        if not self.outputs:
            raise ModelError("a graph needs at least one output", "outputs")
        seen = set()
        for name in self.outputs:
            if name not in defined:
                raise ModelError(unknown("value", name, defined), "outputs")
            if name in seen:
                raise ModelError(f"{quote(name)} is listed twice", "outputs")
            if name in self.weights and self.weights[name].dtype == INT8:
                raise ModelError(f"{quote(name)} is int8, which no output can be", "outputs")
            seen.add(name)
        return producers

    def pruned(self, outputs: Iterable[str] | None = None) -> "Graph":
        """The graph with only the nodes, node outputs and weights that `outputs` need."""
        outputs = self.outputs if outputs is None else tuple(outputs)
        nodes = needed_nodes(self.nodes, outputs)
        needed = {*outputs, *(name for node in nodes for name in node.reads)}
        weights = {name: weight for name, weight in self.weights.items() if name in needed}
        return Graph(self.inputs, weights, nodes, outputs)

    def with_optional(self, marks: Mapping[str, Mark]) -> "Graph":
        """The graph with inputs marked anew, as `Input(name, ..., optional=mark)` would."""
        if not marks:
            return self
        inputs = marked(self.inputs, {**marks_of(self.inputs), **marks})
        return Graph(inputs, self.weights, self.nodes, self.outputs)

    def renamed(self, names: Mapping[str, str]) -> "Graph":
        """The graph with inputs and outputs called otherwise. An inner value in the way yields."""
        public = [*self.inputs, *self.outputs]
        for name in names:
            if name not in public:
                raise ModelError(unknown("input or output", name, public))
        new_names = [names.get(name, name) for name in dict.fromkeys(public)]
        if clashes := [name for name in new_names if new_names.count(name) > 1]:
            raise ModelError(f"two inputs or outputs would be called {quote(clashes[0])}")
        renames = dict(names)
        for name in new_names:
            if name in self.values and name not in public:
                renames[name] = fresh_name(name, {*self.values, *renames.values()})
        inputs = {renames.get(name, name): tensor for name, tensor in self.inputs.items()}
        marks = {
            renames.get(name, name): renames.get(like, like)
            for name, like in marks_of(self.inputs).items()
        }
        return Graph(
            marked(inputs, marks),
            {renames.get(name, name): weight for name, weight in self.weights.items()},
            [node.renamed(renames) for node in self.nodes],
            [renames.get(name, name) for name in self.outputs],
        )


def needed_nodes(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    """The nodes, given in running order, that `outputs` depend on, less their spare outputs."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if used := {slot: name for slot, name in node.outputs.items() if name in needed}:
            kept.append(replace(node, outputs=used))
            needed.update(node.reads)
    return kept[::-1]


def fresh_name(stem: str, taken: Mapping[str, Any] | set[str]) -> str:
    """`stem`, with a number after it if that name is taken."""
    # Counting on from the number of names keeps a long run of equal stems linear.
    name, number = stem, len(taken)
    while name in taken:
        name, number = f"{stem}_{number}", number + 1
    return name


def _running_order(nodes: Sequence[Node], producers: Mapping[str, int]) -> list[int]:
    """Positions in an order that runs, as close to the given one as can be."""
    awaited = [{producers[name] for name in node.reads if name in producers} for node in nodes]
    readers = defaultdict(list)
    for position, sources in enumerate(awaited):
        for source in sources:
            readers[source].append(position)
    ready = [position for position, sources in enumerate(awaited) if not sources]
    order = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            awaited[reader].remove(done)
            if not awaited[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        # Walking back from any blocked node for long enough ends on the cycle itself.
        position = next(position for position, sources in enumerate(awaited) if sources)
        for _ in nodes:
            position = min(awaited[position])
        name = next(iter(nodes[position].outputs.values()))
        raise ModelError(
            f"the graph has a cycle: {quote(name)} depends on itself", f"nodes.{position}"
        )
    return order


def _at_node(error: InputError, node: Node, position: int) -> LodserveError:
    if type(error) is not InputError:
        return error.within(f"nodes.{position}")
    message = f"{node.origin or node.op.name}: {error.message}"
    return ModelError(message, error.field).within(f"nodes.{position}")
