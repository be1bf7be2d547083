"""Walks a captured graph, and lowers each node that the outputs need."""

import functools
import operator
import random
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx.node import map_arg

from ....ops.dtypes import BOOL, FLOAT64, INT64
from ....ops.errors import InputError, ModelError
from ...builder import Input
from .capture import source_line
from .lowerings import LOWERINGS, name_of
from .operands import OfLengths, value
from .pairs import concrete
from .values import (
    Axis,
    Result,
    Time,
    Unsupported,
    Value,
    array_of,
    dtype_of,
    features,
    filled,
    for_each_sequence,
    time_axes,
    time_of,
    with_rows,
)

_READS_ONLY_A_SHAPE = {"full_like", "empty_like", "sym_size", "sym_numel"}
_MAX_OBSTACLES = 20


class _AfterObstacle(Exception):
    """A node cannot be judged, as nothing can stand for one of its inputs."""


class Interpreter:
    def __init__(
        self, program: Any, inputs: Sequence[Input], lengths: Mapping[str, tuple[int, ...]]
    ) -> None:
        self._graph = program.graph
        self._cases = range(len(next(iter(lengths.values()))))
        self._peer = next(each for each in inputs if each.levels)
        self._symbols: dict[Any, Sequence[int]] = {}  # the size that each is in each case
        self._axes: dict[Any, Axis] = {}
        self._times: dict[tuple[int, ...], Time] = {}
        self._known: dict[Any, Any] = {}  # what each node gives
        self._obstacles: dict[str, None] = {}

        weights, given = {**program.state_dict, **program.constants}, iter(inputs)
        nodes = self._graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
            if spec.target is not None:
                self._known[node] = weights[spec.target].detach()
                continue
            tensor = next(given)
            if tensor.levels:
                self._bind(node.meta["val"].shape[1], lengths[tensor.name])
            self._keep(node, Value.of(tensor, self._result(node.meta["val"]).shape))
            if tensor.levels and not time_of(self._known[node].shape):
                problem = f"the module takes {tensor.name} at one length only"
                raise ModelError(f"{problem}; give it as a plain array")
        returned = zip(
            self._graph.output_node().args[0], program.graph_signature.output_specs, strict=True
        )
        self._outputs = [node for node, spec in returned if spec.target is None]

    def run(self) -> list[Any]:
        """A symbol for each output, or an error that lists every obstacle."""
        needed = set(self._outputs)
        for node in reversed(self._graph.nodes):
            needed.update(node.all_input_nodes if node in needed else ())
        for node in self._graph.nodes:
            if node in needed and node not in self._known:
                self._attempt(node, self._visit)
        results = [self._attempt(node, self._output) for node in self._outputs]
        if self._obstacles:
            lines = [f"- {each}" for each in self._obstacles][:_MAX_OBSTACLES]
            count = len(self._obstacles)
            raise ModelError(
                "\n".join([f"cannot convert the module, in {count} place(s):", *lines])
            )
        return results

    def _attempt(self, node: Any, step: Any) -> Any:
        try:
            return step(node)
        except (Unsupported, InputError) as error:
            self._obstacles[f"{_describe(node)}: {error.message}"] = None
        except _AfterObstacle:
            pass
        try:
            self._keep(node, self._placeholder(node.meta["val"]))
        except Unsupported:
            self._known.pop(node, None)
        return None

    def _placeholder(self, example: Any) -> Any:
        """Stands for what could not be lowered, so that the obstacles after it are found too."""
        if isinstance(example, list | tuple):
            return [*map(self._placeholder, example)]
        shape, dtype = self._result(example)
        return Value.of(Input("?", (None, *features(shape)), dtype, bool(time_of(shape))), shape)

    def _visit(self, node: Any) -> None:
        example, name = node.meta.get("val"), name_of(node.target)
        if isinstance(example, torch.SymInt) and example.node.expr.free_symbols <= {*self._symbols}:
            self._known[node] = self._of_lengths(node)
            return
        if name in _READS_ONLY_A_SHAPE and self._result(node.args[0].meta["val"]):
            self._known[node] = self._of_lengths(node)
            return
        if any(each not in self._known for each in node.all_input_nodes):
            raise _AfterObstacle
        given = [self._known[each] for each in node.all_input_nodes]
        if name == "pack":
            self._bind(example.shape[0], self._packed_lengths(*given[:2]))
        elif name in ("index", "slice") and not any(map(_reads_values, given[1:])):
            self._bind_picked(node)
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if is_random or str(node.target).startswith("lodserve.") or any(map(_reads_values, given)):
            self._keep(node, self._lower(node))
        elif any(isinstance(each, OfLengths) for each in given):
            self._known[node] = self._of_lengths(node)
            if isinstance(example, torch.SymInt):
                self._bind(example, [*map(int, self._known[node].samples)])
        else:
            args, kwargs = map_arg((node.args, node.kwargs), self._known.__getitem__)
            self._known[node] = node.target(*args, **kwargs)

    def _bind_picked(self, node: Any) -> None:
        """Capture cannot tell how much a mask or a bound picks, even one made of lengths alone."""
        for axis, size in enumerate(node.meta["val"].shape):
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols - {*self._symbols}:
                self._bind(size, [self._run(node, case, {}).shape[axis] for case in self._cases])

    def _packed_lengths(self, x: Any, lengths: Any) -> list[int]:
        """Lengths that are read from values are made up, so that no other size equals them."""
        if isinstance(lengths, OfLengths):
            return [*map(int, lengths.samples)]
        sizes = (concrete(x.shape, case)[0] for case in self._cases)
        generator = random.Random(len(self._symbols))
        return [generator.randint(min(size, 1), size) for size in sizes]

    def _lower(self, node: Any) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), self._known.__getitem__)
        if node.target is operator.getitem:
            return (args[0].lower() if isinstance(args[0], OfLengths) else args[0])[args[1]]
        if (name := name_of(node.target)) not in LOWERINGS:
            raise Unsupported("there is no ragged form of this op")
        try:
            return LOWERINGS[name](self._result(node.meta["val"]), *args, **kwargs)
        except TypeError as error:  # an op has many overloads
            raise Unsupported(f"this form of the op is not supported: {error}") from error

    def _keep(self, node: Any, lowered: Any) -> None:
        self._known[node] = lowered
        if not isinstance(lowered, Value):
            return
        if lowered.is_constant and not time_axes(lowered.shape):
            self._known[node] = torch.tensor(array_of(lowered), dtype=node.meta["val"].dtype)
        elif (time := time_of(lowered.stored)) and time.first is None:
            time.first = lowered.tensor

    def _output(self, node: Any) -> Any:
        """Without the batch's axis, which is the first of size 1."""
        if node not in self._known:
            raise _AfterObstacle
        result = filled(value(self._known[node]))
        row = features(result.shape)
        if 1 in row:
            row.remove(1)
        return with_rows(for_each_sequence(result.tensor, self._peer), *row)

    def _of_lengths(self, node: Any) -> OfLengths:
        def compute() -> list[Any]:
            return [self._compute(node, case, {}) for case in self._cases]

        def lower() -> Any:
            try:
                return self._lower(node)
            except Unsupported as error:
                if "needs " in error.message[:9]:
                    raise
                raise Unsupported(f"it needs {_describe(node)}, but {error.message}") from None

        return OfLengths(self._result(node.meta["val"]), compute, lower, self._times.values())

    def _compute(self, node: Any, case: int, computed: dict[Any, Any]) -> Any:
        """What a node of lengths gives in a case. Of any other tensor, only the shape is read."""
        known, example = self._known.get(node), node.meta["val"]
        if node in computed:
            return computed[node]
        if node in self._known and not isinstance(known, OfLengths) and not _reads_values(known):
            return known
        if isinstance(example, torch.SymInt) and example.node.expr.free_symbols <= {*self._symbols}:
            size = self._sizes(example.node.expr)[case]
            return max(size, 0) if example.node.expr in self._axes else size
        if not isinstance(known, OfLengths):
            return torch.empty(concrete(self._result(example).shape, case), dtype=example.dtype)
        computed[node] = self._run(node, case, computed)
        return computed[node]

    def _run(self, node: Any, case: int, computed: dict[Any, Any]) -> Any:
        read = functools.partial(self._compute, case=case, computed=computed)
        args, kwargs = map_arg((node.args, node.kwargs), read)
        try:
            return node.target(*args, **kwargs)
        except (RuntimeError, IndexError, ArithmeticError) as error:
            problem = f"it fails at a length that the module takes, so that has a branch: {error}"
            raise Unsupported(problem) from None

    def _result(self, example: Any) -> Result:
        """Of a node's first result."""
        if isinstance(example, list | tuple):
            return self._result(example[0])
        if torch.is_tensor(example):
            return Result(tuple(map(self._axis, example.shape)), dtype_of(example.dtype))
        if isinstance(example, bool | torch.SymBool):
            return Result((), BOOL)
        return Result((), INT64 if isinstance(example, int | torch.SymInt) else FLOAT64)

    def _bind(self, size: Any, lengths: Sequence[int]) -> None:
        if isinstance(size, torch.SymInt) and size.node.expr.is_symbol:
            self._symbols.setdefault(size.node.expr, lengths)

    def _sizes(self, expression: Any) -> tuple[int, ...]:
        symbols = expression.free_symbols
        if not symbols <= self._symbols.keys():
            raise Unsupported("the size of its result depends on the values of the inputs")
        rows = [tuple(self._symbols[each][case] for each in symbols) for case in self._cases]
        sizes = {row: _size(expression, dict(zip(symbols, row, strict=True))) for row in set(rows)}
        return tuple(sizes[row] for row in rows)

    def _axis(self, size: Any) -> Axis:
        """Two sizes are one time axis if they are equal in every case, however they are written."""
        if isinstance(size, int):
            return size
        if (expression := size.node.expr) not in self._axes:
            lengths = tuple(max(each, 0) for each in self._sizes(expression))
            is_fixed = len(set(lengths)) == 1
            axis = (
                lengths[0]
                if is_fixed
                else self._times.setdefault(lengths, Time(lengths, self._times.values()))
            )
            self._axes[expression] = axis
        return self._axes[expression]


def _size(expression: Any, lengths: Mapping[Any, int]) -> int:
    try:
        return int(expression.xreplace({key: sympy.Integer(n) for key, n in lengths.items()}))
    except ZeroDivisionError:  # `roll` takes a remainder by the length, unless that is 0
        return 0


def _reads_values(known: Any) -> bool:
    if isinstance(known, list | tuple):
        return any(map(_reads_values, known))
    return not (torch.is_tensor(known) or isinstance(known, OfLengths | int | float | None))


def _describe(node: Any) -> str:
    name = name_of(node.target) if node.op == "call_function" else node.name
    return f"{name} at {source_line(node.meta.get('stack_trace') or '')}"
