"""`Builder`: records standard ONNX nodes as a body is called."""

import itertools
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, defs, helper, numpy_helper

from ..ops.dtypes import BOOL, INT64, DType
from ..ops.sizes import FREE, Shape, is_free
from ..ops.tensor import Tensor
from .values import Value

OPSET = 18

# One pass of a loop: from its number and the state, the next state and what the pass emits.
LoopBody = Callable[..., tuple[Sequence[Value], Sequence[Value]]]


@dataclass
class _Scope:
    """The nodes of one graph: the outermost, or that of a branch or a loop."""

    nodes: list[NodeProto] = field(default_factory=list)
    made: dict[Hashable, list[Value]] = field(default_factory=dict)


class Builder:
    """`onnx.Relu(x)` adds a node and gives its first output; so for every op of opset 18.

    Inputs are positional and attributes are keywords. Python numbers and lists become constants
    of the dtype that the op calls for. Asking twice for the same node adds it once.

    Attributes:
        wanted: The outputs of the op being traced that the graph uses, as its rule has them. A
            body may always give them all: whatever is not needed is left out of the file.
    """

    def __init__(self, taken: Container[str] = ()) -> None:
        self.wanted: Mapping[str, Tensor] = {}
        self._taken = taken
        self._numbers = itertools.count()
        self._scopes = [_Scope()]

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not defs.has(op_type, OPSET):
            raise AttributeError(f"ONNX opset {OPSET} has no op called {op_type}")
        return lambda *inputs, **attrs: self.node(op_type, *inputs, **attrs)[0]

    def node(
        self, op_type: str, *inputs: Any, outputs: int = 1, label: str = "", **attrs: Any
    ) -> list[Value]:
        """Add a node with any number of `outputs`. An input of None is left out.

        A node with a `label` is a check. A runtime quotes the label if the node fails.
        """
        schema = defs.get_schema(op_type, OPSET)
        kinds = [_type_variable(schema.inputs, position) for position in range(len(inputs))]
        given = list(zip(kinds, inputs, strict=True))
        dtypes = {kind: each.dtype for kind, each in given if isinstance(each, Value)}
        names = []
        for kind, each in given:
            if not (each is None or isinstance(each, Value)):
                each = self.constant(each, dtypes.get(kind))
                dtypes.setdefault(kind, each.dtype)
            names.append("" if each is None else each.name)

        while names and not names[-1]:  # ONNX Runtime's quantiser takes "" for a Conv's bias
            names.pop()
        stated = attrs.get("to", getattr(attrs.get("value"), "dtype", None))
        results = [
            _result_dtype(schema, _type_variable(schema.outputs, position), dtypes, stated)
            for position in range(outputs)
        ]
        attrs = {name: _attribute(value) for name, value in attrs.items()}
        return self._add(helper.make_node(op_type, names, [], label or None, **attrs), results)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Value:
        """`value` as a tensor. Python's integers default to int64, and its floats to float32."""
        if dtype is None and not hasattr(value, "dtype"):
            dtype = np.float32 if np.asarray(value).dtype.kind == "f" else None
        with np.errstate(over="ignore"):
            return self.Constant(value=np.asarray(value, dtype))

    def vector(self, *sizes: int | Value) -> Value:
        """An int64 vector, such as a shape, from numbers, scalars and other vectors."""
        if not any(isinstance(size, Value) for size in sizes):
            return self.constant(sizes, INT64)
        parts = [size.flat if isinstance(size, Value) else [size] for size in sizes]
        return self.Concat(*parts, axis=0) if len(parts) > 1 else self._as_value(parts[0])

    def full(self, shape: Value, fill: float, dtype: DTypeLike) -> Value:
        with np.errstate(over="ignore"):
            return self.ConstantOfShape(shape, value=np.array([fill], dtype))

    def arange(self, count: int | Value) -> Value:
        return self.Range(0, count, 1)

    def fail_if(self, faults: Value, message: str) -> Value:
        """An int64 zero to wait for. The run fails if any of `faults` is true, or above 0.

        ONNX has no assertion. This is a sum along an axis that does not exist, in a node named by
        `message`. OpenVINO would let a Gather out of range pass.
        """
        return self.fail_if_any([(faults, message)])

    def fail_if_any(self, checks: Iterable[tuple[Value, str]]) -> Value:
        """`fail_if` for several checks, in fewer nodes."""
        ones = []
        for faults, message in checks:
            count = faults.cast(INT64)
            count = count if faults.declared == () else self.ReduceSum(count, keepdims=0)
            ones += self.node("CumSum", [1], count, label=message)
        # Unless it waits for a shape here, OpenVINO resizes ahead, and a failure spoils later runs.
        shape = self.Min(*ones) if len(ones) > 1 else ones[0]
        return self.ReduceSum(self.full(shape, 0, INT64), keepdims=0)

    def branch(
        self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """The result of one of two functions. Only the chosen one runs."""
        then_graph, results = self._subgraph([], lambda: [then(), self.constant(0)])
        else_graph, _ = self._subgraph([], lambda: [otherwise(), self.constant(0)])
        self._read_through_copies([*then_graph.node, *else_graph.node])
        node = helper.make_node(
            "If", [condition.name], [], then_branch=then_graph, else_branch=else_graph
        )
        result, zero = self._add(node, [each.dtype for each in results])
        # OpenVINO may free the result of an If too soon, unless it must wait for a shape next.
        return result.reshape(self.Shape(result) + zero)

    def loop(
        self,
        count: int | Value,
        step: LoopBody,
        state: Sequence[Value],
        going: Callable[..., Value] | None = None,
    ) -> list[Value]:
        """Call `step(number, *state)` `count` times, or while `going(*state)` if that is fewer.

        Gives the last state, and then each emitted value stacked along a new first axis. A loop
        that emits must make at least one pass. Some runtimes need the state's ranks: `of_rank`.
        """
        number, running = (Value(self, self._name("pass"), dtype, ()) for dtype in (INT64, BOOL))
        carried = [Value(self, self._name("state"), each.dtype, _free(each)) for each in state]

        def one_pass() -> list[Value]:
            following, emitted = step(number, *carried)
            return [going(*following) if going else running, *following, *emitted]

        graph, results = self._subgraph([number, running, *carried], one_pass)
        starts = going(*state) if going else self.constant(True)
        names = [each.name for each in (self._as_value(count), starts, *state)]
        node = helper.make_node("Loop", names, [], body=graph)
        return self._add(node, [each.dtype for each in results[1:]])

    @property
    def nodes(self) -> list[NodeProto]:
        return self._scopes[-1].nodes

    def finish(
        self, results: Iterable[tuple[str, Value]], keep: Iterable[str] = ()
    ) -> list[NodeProto]:
        """The named nodes and those that `results` or `keep` need, then ones that name results."""
        endings = [helper.make_node("Identity", [value.name], [name]) for name, value in results]
        needed = {*keep, *(node.output[0] for node in endings)}
        kept = []
        for node in reversed([*self.nodes, *endings]):
            if node.name or not needed.isdisjoint(node.output):
                kept.append(node)
                needed.update(names_read(node))
        return kept[::-1]

    def _as_value(self, value: Any) -> Value:
        return value if isinstance(value, Value) else self.constant(value)

    def _add(self, node: NodeProto, dtypes: Sequence[DType]) -> list[Value]:
        key = node.SerializeToString(), len(dtypes)
        for scope in self._scopes:
            if key in scope.made:
                return scope.made[key]
        results = [Value(self, self._name(node.op_type), dtype) for dtype in dtypes]
        node.output.extend(result.name for result in results)
        if node.name:  # runtimes want a name to be unique
            node.name += f" ({results[0].name})"
        self.nodes.append(node)
        self._scopes[-1].made[key] = results
        return results

    def _read_through_copies(self, nodes: list[NodeProto]) -> None:
        """Has a branch read what is outside it through an Identity, which a runtime removes.

        OpenVINO takes an output of the file that a branch reads for one of the branch's results.
        """
        inner = list(nested_nodes(nodes))
        graphs = (attribute.g for node in inner for attribute in node.attribute)
        outer = (node for scope in self._scopes for node in scope.nodes)
        constants = (node for node in outer if node.op_type == "Constant")
        direct = {name for node in (*inner, *constants) for name in node.output}
        direct.update(each.name for graph in graphs for each in graph.input)
        read = {name for node in inner for name in node.input if name}
        copies = {name: self._name("Identity") for name in sorted(read - direct)}
        self.nodes.extend(helper.make_node("Identity", [a], [b]) for a, b in copies.items())
        for node in inner:
            node.input[:] = [copies.get(name, name) for name in node.input]

    def _subgraph(
        self, inputs: Sequence[Value], trace: Callable[[], Sequence[Value]]
    ) -> tuple[GraphProto, list[Value]]:
        self._scopes.append(_Scope())
        traced = trace()
        results = [Value(self, self._name("result"), each.dtype) for each in traced]
        nodes = self.finish(zip((result.name for result in results), traced, strict=True))
        self._scopes.pop()
        takes, gives = ([_typed(each) for each in side] for side in (inputs, results))
        return helper.make_graph(nodes, self._name("graph"), takes, gives), results

    def _name(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._taken)


def _type_variable(parameters: Sequence[Any], position: int) -> str:
    """A name such as "T", which parameters of one dtype share. The last may be variadic."""
    return str(parameters[min(position, len(parameters) - 1)].type_str)


def _result_dtype(
    schema: defs.OpSchema, kind: str, dtypes: dict[str, DType], stated: DType | int | None
) -> DType:
    if stated is not None:
        return helper.tensor_dtype_to_np_dtype(stated) if isinstance(stated, int) else stated
    if kind in dtypes:
        return dtypes[kind]
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    choices = allowed.get(kind, [kind])
    if len(choices) > 1:
        return next(iter(dtypes.values()))
    name = choices[0].removeprefix("tensor(").removesuffix(")").upper()
    return helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))


def _attribute(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value


def _free(value: Value) -> Shape | None:
    """Its rank alone, if that is known: the sizes of a loop's state may change."""
    return None if value.declared is None else (FREE,) * value.ndim


def _typed(value: Value) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    shape = value.declared and [None if is_free(size) else size for size in value.declared]
    return helper.make_tensor_value_info(value.name, element, shape)


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their branches and loops."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nested_nodes(attribute.g.node)


def names_read(node: NodeProto) -> list[str]:
    return [name for each in nested_nodes([node]) for name in each.input]
