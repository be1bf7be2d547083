"""Walks a captured graph, and lowers each node that the outputs need."""

import functools
import operator
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx.node import map_arg

from ....ops.errors import InputError, ModelError
from ...builder import Input
from .capture import READS_ONLY_A_SHAPE, inputs_of, source_line, weights_of
from .cases import LONGEST, Lengths
from .lowerings import LOWERINGS, name_of
from .operands import OfLengths, value
from .pairs import concrete
from .sizes import Sizes
from .values import (
    Unsupported,
    Value,
    array_of,
    features,
    filled,
    for_each_sequence,
    time_axes,
    time_of,
    with_rows,
)

_MAX_OBSTACLES = 20


class _AfterObstacle(Exception):
    """A node cannot be judged, as nothing can stand for one of its inputs."""


class _Untried(Exception):
    """A node is too large to compute in a long case, or fails there as the module would."""


class Interpreter:
    """Its cases are the `drawn` ones, at which the module was run, and then the `long` ones."""

    def __init__(
        self, program: Any, inputs: Sequence[Input], drawn: list[Lengths], long: list[Lengths]
    ) -> None:
        self._graph, self._drawn = program.graph, len(drawn)
        self._sizes = Sizes(len(drawn + long))
        self._peer = next(each for each in inputs if each.levels)
        self._known = weights_of(program)  # what each node gives
        self._obstacles: dict[str, None] = {}

        for node, tensor in zip(inputs_of(program), inputs, strict=True):
            if tensor.levels:
                lengths = [each[tensor.name] for each in drawn + long]
                self._sizes.bind(node.meta["val"].shape[1], lengths)
            self._keep(node, Value.of(tensor, self._sizes.result(node.meta["val"]).shape))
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
        shape, dtype = self._sizes.result(example)
        return Value.of(Input("?", (None, *features(shape)), dtype, bool(time_of(shape))), shape)

    def _visit(self, node: Any) -> None:
        example, name = node.meta.get("val"), name_of(node.target)
        if self._sizes.knows(example):
            self._known[node] = self._of_lengths(node)
            return
        if name in READS_ONLY_A_SHAPE and self._sizes.result(node.args[0].meta["val"]):
            self._known[node] = self._of_lengths(node)
            return
        if any(each not in self._known for each in node.all_input_nodes):
            raise _AfterObstacle
        given = [self._known[each] for each in node.all_input_nodes]
        if name == "pack":
            self._sizes.bind(example.shape[0], self._packed_lengths(*given[:2]))
        elif name in ("index", "slice") and not any(map(_reads_values, given[1:])):
            self._bind_picked(node)
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if is_random or str(node.target).startswith("lodserve.") or any(map(_reads_values, given)):
            self._keep(node, self._lower(node))
        elif any(isinstance(each, OfLengths) for each in given):
            self._known[node] = self._of_lengths(node)
            if isinstance(example, torch.SymInt):
                self._sizes.bind(example, [*map(int, self._known[node].samples)])
        else:
            args, kwargs = map_arg((node.args, node.kwargs), self._known.__getitem__)
            self._known[node] = node.target(*args, **kwargs)

    def _bind_picked(self, node: Any) -> None:
        """Capture cannot tell how much a mask or a bound picks, even one made of lengths alone."""
        for axis, size in enumerate(node.meta["val"].shape):
            if isinstance(size, torch.SymInt) and not self._sizes.knows(size):
                self._sizes.bind(
                    size, [each.shape[axis] for each in self._samples(self._run, node)]
                )

    def _packed_lengths(self, x: Any, lengths: Any) -> list[int]:
        """Lengths that are read from values are made up, so that no other size equals them."""
        if isinstance(lengths, OfLengths):
            return [*map(int, lengths.samples)]
        sizes = (concrete(x.shape, case)[0] for case in self._sizes.cases)
        generator = random.Random(len(self._known))
        return [generator.randint(min(size, 1), size) for size in sizes]

    def _lower(self, node: Any) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), self._known.__getitem__)
        if node.target is operator.getitem:
            return (args[0].lower() if isinstance(args[0], OfLengths) else args[0])[args[1]]
        if (name := name_of(node.target)) not in LOWERINGS:
            raise Unsupported("there is no ragged form of this op")
        try:
            return LOWERINGS[name](self._sizes.result(node.meta["val"]), *args, **kwargs)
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
        def lower() -> Any:
            try:
                return self._lower(node)
            except Unsupported as error:
                if "needs " in error.message[:9]:
                    raise
                raise Unsupported(f"it needs {_describe(node)}, but {error.message}") from None

        compute = functools.partial(self._samples, self._compute, node)
        return OfLengths(self._sizes.result(node.meta["val"]), compute, lower, self._sizes)

    def _samples(self, compute: Any, node: Any) -> list[Any]:
        samples = []
        with suppress(_Untried):
            for case in self._sizes.cases:
                samples.append(compute(node, case, {}))
        return samples

    def _compute(self, node: Any, case: int, computed: dict[Any, Any]) -> Any:
        """What a node of lengths gives in a case. Of any other tensor, only the shape is read."""
        known, example = self._known.get(node), node.meta["val"]
        if node in computed:
            return computed[node]
        if node in self._known and not isinstance(known, OfLengths) and not _reads_values(known):
            return known
        if self._sizes.knows(example):
            return self._sizes.in_case(example, case)
        if not isinstance(known, OfLengths):
            shape = concrete(self._sizes.result(example).shape, case)
            return torch.empty((), dtype=example.dtype).expand(shape)
        computed[node] = self._run(node, case, computed)
        return computed[node]

    def _run(self, node: Any, case: int, computed: dict[Any, Any]) -> Any:
        if case >= self._drawn and self._is_large(node, case):
            raise _Untried
        read = functools.partial(self._compute, case=case, computed=computed)
        args, kwargs = map_arg((node.args, node.kwargs), read)
        try:
            return node.target(*args, **kwargs)
        except (RuntimeError, IndexError, ArithmeticError) as error:
            if case >= self._drawn:
                raise _Untried from None
            problem = f"it fails at a length that the module takes, so that has a branch: {error}"
            raise Unsupported(problem) from None

    def _is_large(self, node: Any, case: int) -> bool:
        """Whether it makes more than one number for each step."""
        if node not in self._known:  # it picks, and is at most as large as what it picks from
            return name_of(node.target) != "slice" and self._is_large(node.args[0], case)
        shape = self._sizes.result(node.meta["val"]).shape
        others = [size for size in shape if size != 1]
        return bool(time_axes(shape)) and (
            len(others) > 1 or max(concrete(shape, case)) > 2 * LONGEST
        )


def _reads_values(known: Any) -> bool:
    if isinstance(known, list | tuple):
        return any(map(_reads_values, known))
    return not (torch.is_tensor(known) or isinstance(known, OfLengths | int | float | None))


def _describe(node: Any) -> str:
    name = name_of(node.target) if node.op == "call_function" else node.name
    return f"{name} at {source_line(node.meta.get('stack_trace') or '')}"
