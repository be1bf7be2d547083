"""Runs a graph's nodes in order, and foretells what a run would give and take."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from ..ops.arrays import Array
from ..ops.errors import InputError, quote
from ..ops.inputs import Argument
from ..ops.limits import Budget
from ..ops.lod import Levels
from ..ops.plan import Plan
from ..ops.reference import Backend
from ..ops.sizes import FREE, all_known
from ..ops.tensor import Constant, LoDTensor, Tensor
from .graph import Graph, Node, names_in, needed_nodes


@dataclass(frozen=True)
class Forecast:
    """What a run will give and take, from the ops' rules alone.

    Attributes:
        inputs: The request's tensors, checked and in the declared dtypes.
        outputs: Each output's dtype, shape and LoD, as far as they do not depend on values.
        joinable: Whether the request may share a batch with others whose rows have the same
            shapes. If so each output's first size, or its outermost sequence count, is known.
        is_complete: Whether no size depends on values, so that a run needs no limits of its own.
    """

    inputs: dict[str, LoDTensor]
    outputs: dict[str, Tensor]
    work: int
    peak_bytes: int
    joinable: bool
    is_complete: bool


class _Intermediate(LoDTensor):
    """A result that no caller will see. It needs no guard against changes, and is quick to make."""

    __slots__ = ()
    __setattr__ = object.__setattr__  # type: ignore[assignment]

    def __init__(self, data: Array, levels: Levels) -> None:
        self.data, self.levels = data, levels
        self.dtype, self.shape = data.dtype, data.shape


class _Step:
    """A node with all that does not change between runs worked out."""

    def __init__(
        self, node: Node, values: Mapping[str, Tensor], varying: set[str], outputs: Container[str]
    ) -> None:
        op = node.op
        self.node = node
        self.sources = [node.inputs.get(slot.name) for slot in op.inputs]
        plan = node.plan(values)
        produced = list(op.select_outputs(plan, None))
        self.results = [(produced.index(slot), name) for slot, name in node.outputs.items()]
        self.first_only = tuple(node.outputs) == op.outputs[:1]
        # Dtypes, ranks and LoD levels held for the graph. A declared size can fail only if free.
        self.recheck = not all(all_known(values[name].shape[1:]) for name in node.reads) or any(
            axis == 0 and values[name].shape[0] is FREE
            for slot in op.inputs
            for name in names_in(node.inputs.get(slot.name, ()))
            for axis, _ in slot.fixed_sizes
        )
        self.varies = not varying.isdisjoint(node.reads)
        # None if a variadic input mixes a request's values with constants.
        kinds = {slot: {name in varying for name in names_in(s)} for slot, s in node.inputs.items()}
        mixed = any(len(kind) > 1 for kind in kinds.values())
        self.joined = None if mixed else {slot for slot, kind in kinds.items() if True in kind}
        self.spent: list[str] = []  # the values that no later step reads

        # What a run needs in order to skip the rule.
        self.batched = [name for name in node.reads if not isinstance(values[name], Constant)]
        self.target = next(iter(node.outputs.values()))
        self.depth = values[self.target].lod_level
        can_rerun = (
            self.varies
            and self.first_only
            and not self.recheck
            and self.batched == node.reads[: len(self.batched)]
            and all(name in varying and values[name].ndim for name in self.batched)
            and self.keeps_apart(node.arguments(values), plan)
        )
        self.rerun = plan.rerun if can_rerun else None
        self.wrap = LoDTensor.trusted if self.target in outputs else _Intermediate
        self._fetch_batched = itemgetter(*self.batched or [""])

    def run_without_rule(self, backend: Backend, values: dict[str, LoDTensor]) -> bool:
        """Compute the result if the rule can have nothing new to say, and tell whether it did."""
        if self.rerun is None:
            return False
        x = values[self.batched[0]]
        if len(self.batched) == 1:
            result = self.rerun(backend, x)
        else:
            tensors = self._fetch_batched(values)
            for tensor in tensors:
                if tensor.shape[0] != x.shape[0]:
                    return False
            result = self.rerun(backend, *tensors)
        values[self.target] = self.wrap(result, x.levels[: self.depth])
        return True

    def plan(self, values: Mapping[str, Tensor]) -> tuple[list[Argument], Plan]:
        node = self.node
        arguments = [
            values[source] if type(source) is str else source and [values[name] for name in source]
            for source in self.sources
        ]
        if self.recheck:
            return arguments, node.op.plan(arguments, node.attrs)
        return arguments, node.op.rule(*arguments, **node.attrs)

    def keeps_apart(self, arguments: list[Argument], plan: Plan) -> bool:
        if not self.varies:
            return True
        if self.joined is None or any(name in self.node.outputs for name in plan.batch_wide):
            return False
        return self.node.op.keeps_apart(plan, arguments, self.joined)

    def promised(self, plan: Plan) -> list[Tensor]:
        produced = [output for output in plan.results if output is not None]
        return [produced[position] for position, _ in self.results]


class Executor:
    """The steps that lead to one choice of outputs. Safe to share between threads."""

    def __init__(
        self,
        graph: Graph,
        outputs: Sequence[str],
        backend: Backend,
        weights: Mapping[str, Constant],
    ) -> None:
        """`weights` are the graph's, as the back end keeps them."""
        self._graph, self._outputs, self._backend, self._weights = graph, outputs, backend, weights
        self._steps: list[_Step] = []
        varying = set(graph.inputs)
        last_use: dict[str, _Step] = {}
        values = {**graph.values, **weights}
        for node in needed_nodes(graph.nodes, outputs):
            step = _Step(node, values, varying, outputs)
            self._steps.append(step)
            last_use.update(dict.fromkeys(node.reads, step))
            if step.varies:
                varying.update(node.outputs.values())
        for name, step in last_use.items():
            if not (name in outputs or name in graph.inputs or name in weights):
                step.spent.append(name)
        self._outputs_vary = varying.issuperset(outputs)

    def prepare(self) -> None:
        """Pack the weights, so that no request has to."""
        values = {**self._graph.values, **self._weights}
        for step in self._steps:
            node = step.node
            slots = [slot.name for slot in node.op.inputs if slot.holds.is_weight]
            plan = step.plan(values)[1]
            if plan.prepare and all(
                node.inputs[s] in self._weights for s in slots if s in node.inputs
            ):
                plan.prepare(self._backend)

    def keeps_sequences_apart(self) -> bool:
        """Whether requests can share a batch at all; a `Forecast` says so for one request."""
        inputs, values = self._graph.inputs.values(), self._graph.values
        return (
            self._outputs_vary
            and all(tensor.shape and tensor.shape[0] is FREE for tensor in inputs)
            and all(step.keeps_apart(*step.plan(values)) for step in self._steps)
        )

    def forecast(self, inputs: dict[str, LoDTensor], budget: Budget, batches: bool) -> Forecast:
        """Apply every rule to a request. `batches` is what `keeps_sequences_apart` said."""
        values: dict[str, Tensor] = {**self._weights, **inputs}
        is_complete = True
        for step in self._steps:
            try:
                arguments, plan = step.plan(values)
            except InputError as error:
                raise self._blame(error, step.node) from None
            batches = batches and step.keeps_apart(arguments, plan)
            promised = self._charge(budget, step, plan, values)
            for (_, name), tensor in zip(step.results, promised, strict=True):
                values[name] = tensor.without_values()
                is_complete = is_complete and tensor.is_sized
        outputs = {name: values[name] for name in self._outputs}
        joinable = batches and all(map(_can_be_split_off, outputs.values()))
        return Forecast(inputs, outputs, budget.work, budget.peak_bytes, joinable, is_complete)

    @np.errstate(all="ignore")  # NaN and infinity are results like any other
    def run(self, inputs: dict[str, LoDTensor], budget: Budget | None) -> list[LoDTensor]:
        """The outputs, in order, for inputs that are checked and on the back end."""
        backend = self._backend
        values: dict[str, LoDTensor] = {**self._weights, **inputs}
        for step in self._steps:
            try:
                if budget or not step.run_without_rule(backend, values):
                    plan = step.plan(values)[1]
                    if budget:
                        self._charge(budget, step, plan, values)
                    results = plan.compute(backend, step.first_only)
                    for position, name in step.results:
                        values[name] = results[position]
            except InputError as error:
                raise self._blame(error, step.node) from None
            for name in step.spent:
                del values[name]
        return [values[name] for name in self._outputs]

    @staticmethod
    def _charge(
        budget: Budget, step: _Step, plan: Plan, values: Mapping[str, Tensor]
    ) -> list[Tensor]:
        promised = step.promised(plan)
        budget.charge(
            step.node.op.title, plan, [values[name] for name in step.node.reads], promised
        )
        for name in step.spent:
            budget.release(values[name])
        return promised

    def _blame(self, error: InputError, node: Node) -> InputError:
        """Restate a node's complaint in terms of the model's inputs, which the caller knows."""
        if type(error) is not InputError:
            return error
        kind, slot, *part = [*(error.field or "").split("."), ""]
        direct = names_in(node.inputs.get(slot, ())) if kind == "inputs" else ()
        suspects = self._inputs_behind(direct) or self._inputs_behind(node.reads)
        involved = self._inputs_behind(node.reads)
        source = f" (from the input {', '.join(map(quote, involved[:4]))})" if involved else ""
        field = f"inputs.{suspects[0]}" if len(suspects) == 1 else "inputs"
        if len(direct) == 1 and direct[0] in self._graph.inputs and part[:1] == ["lod"]:
            field += ".lod"
        return InputError(f"in {node.op.title}{source}: {error.message}", field)

    def _inputs_behind(self, names: Sequence[str]) -> list[str]:
        ancestors = needed_nodes(self._graph.nodes, names)
        read = {*names, *(name for node in ancestors for name in node.reads)}
        return [name for name in self._graph.inputs if name in read]


def _can_be_split_off(output: Tensor) -> bool:
    if not output.shape or not all_known(output.shape[1:]):
        return False
    return (output.levels[0].count if output.levels else output.shape[0]) is not FREE
