"""Runs a graph's nodes in order, and estimates what a run would give and take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ..ops.backend import ONLY_VIEWS, Backend, CompiledFunction
from ..ops.batches import outermost_count
from ..ops.errors import InputError, ModelError
from ..ops.lazy import lazy
from ..ops.limits import Budget
from ..ops.sizes import Shape, all_known, is_free
from ..ops.tensor import Constant, LoDTensor, Tensor
from .graph import Graph, Node, needed_nodes
from .joining import joins_whatever_the_counts
from .steps import Step, Steps


@dataclass(frozen=True)
class RunEstimate:
    """What a run will give and take, from the ops' rules alone.

    Attributes:
        inputs: The request's tensors, checked and in the declared dtypes.
        outputs: Each output's dtype, shape and LoD, as far as they do not depend on values.
        is_batchable: Whether the request may share a batch with others of the same `row_shapes`.
            If so each output's first size, or its outermost sequence count, is known.
        is_complete: Whether no size depends on values, so that a run needs no limits of its own.
        row_shapes: Those of the inputs and the steps' results, where the graph leaves them free.
    """

    inputs: dict[str, LoDTensor]
    outputs: dict[str, Tensor]
    work: int
    peak_bytes: int
    is_batchable: bool
    is_complete: bool
    row_shapes: tuple[Shape, ...]


class Group(NamedTuple):
    """Steps in a row that share a tape, or else are off tapes because of the same `obstacle`."""

    steps: list[Step]
    obstacle: str | None


class Stage(NamedTuple):
    """A group made ready to run. No later one reads the values in `last_uses`."""

    reads: list[str]
    writes: list[str]
    last_uses: list[str]
    run: CompiledFunction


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
        self._steps: list[Step] = []
        varying = set(graph.inputs)
        last_use: dict[str, Step] = {}
        values = {**graph.values, **weights}
        for node in needed_nodes(graph.nodes, outputs):
            step = Step(node, graph, values, varying)
            self._steps.append(step)
            last_use.update(dict.fromkeys(node.reads, step))
            if step.varies:
                varying.update(node.outputs.values())
        for name, step in last_use.items():
            if not (name in outputs or name in graph.inputs or name in weights):
                step.last_uses.append(name)
        self._constant_outputs = {name: weights[name] for name in outputs if name in weights}
        self._inputs_passed_on = [name for name in outputs if name in graph.inputs]
        self._all_steps = Steps(self._steps, weights, outputs)
        made = [*graph.inputs, *(name for step in self._steps for _, name in step.results)]
        self._with_free_rows = [name for name in made if not all_known(values[name].shape[1:])]
        self._outputs_vary = varying.issuperset(outputs)

    def prepare(self) -> None:
        """Pack the weights, so that no request has to."""
        values = {**self._graph.values, **self._weights}
        for step in self._steps:
            node = step.node
            slots = [slot.name for slot in node.op.inputs if slot.constraint.is_weight]
            plan = step.plan(values)[1]
            if plan.prepare and all(
                node.inputs[s] in self._weights for s in slots if s in node.inputs
            ):
                try:
                    plan.prepare(self._backend)
                except InputError as error:  # no request is at fault
                    raise ModelError(f"{node.op.name}: {error.message}", "weights") from None

    def is_batchable(self) -> bool:
        """Whether requests can share a batch at all; a `RunEstimate` says so for one request."""
        inputs, values = self._graph.inputs.values(), self._graph.values
        return (
            self._outputs_vary
            and all(tensor.shape and is_free(tensor.shape[0]) for tensor in inputs)
            and all(step.is_batchable(*step.plan(values)) for step in self._steps)
        )

    def estimate(self, inputs: dict[str, LoDTensor], budget: Budget, batches: bool) -> RunEstimate:
        """Apply every rule to a request. `batches` is what `is_batchable` said."""
        values: dict[str, Tensor] = {**self._weights, **inputs}
        is_complete = True
        for step in self._steps:
            try:
                arguments, plan = step.plan(values)
            except InputError as error:
                raise step.attribute_to_input(error) from None
            batches = batches and step.is_batchable(arguments, plan)
            expected = step.charge(budget, plan, values)
            for (_, name), tensor in zip(step.results, expected, strict=True):
                values[name] = tensor.without_values()
                is_complete = is_complete and tensor.is_sized
        outputs = {name: values[name] for name in self._outputs}
        row_shapes = tuple([values[name].shape[1:] for name in self._with_free_rows])
        batches = batches and all(map(all_known, row_shapes))
        is_batchable = batches and all(map(_can_be_split_off, outputs.values()))
        if is_batchable and not is_complete:
            is_batchable = joins_whatever_the_counts(self._steps, values)
        return RunEstimate(
            inputs, outputs, budget.work, budget.peak_bytes, is_batchable, is_complete, row_shapes
        )

    def run(self, inputs: dict[str, LoDTensor], budget: Budget | None) -> dict[str, LoDTensor]:
        """The outputs, in order, for inputs that are checked and on the back end."""
        values = {**self._constant_outputs, **inputs}
        for name in self._inputs_passed_on:
            values[name] = LoDTensor.trusted(inputs[name].data.copy(), inputs[name].levels)
        for reads, writes, last_uses, run in (
            self._stages if budget is None else self._counted(budget)
        ):
            for place, result in enumerate(run([values[name] for name in reads])):
                values[writes[place]] = result
            for name in last_uses:
                del values[name]
        return {name: values[name] for name in self._outputs}

    def _counted(self, budget: Budget) -> list[Stage]:
        """All steps as one stage that keeps to the budget, which a tape could not."""
        function = self._all_steps
        run = partial(function, self._backend, budget=budget)
        return [Stage(function.reads, function.writes, [], run)]

    @lazy
    def groups(self) -> list[Group]:
        """All the steps, cut where a tape starts or ends."""
        groups = []
        for obstacle, run in groupby(self._steps, self._obstacle):
            steps = list(run)
            groups += [Group(steps, obstacle)] if obstacle else self._on_tapes(steps)
        return groups

    def node_by_node(self) -> list[tuple[Node, Stage]]:
        """Each node as a stage of its own, on a tape if it is on one in a run."""
        return [
            (step.node, self._stage(Group([step], group.obstacle)))
            for group in self.groups
            for step in group.steps
        ]

    def _obstacle(self, step: Step) -> str | None:
        if not step.node.op.tapeable:
            return "the op is not declared tapeable"
        obstacle = self._backend.tape_obstacle(*self._function([step]))
        return None if obstacle == ONLY_VIEWS else obstacle

    def _on_tapes(self, steps: list[Step]) -> list[Group]:
        """Steps that each fit a tape may be too many for one."""
        obstacle = self._backend.tape_obstacle(*self._function(steps))
        if obstacle in (None, ONLY_VIEWS) or not (half := len(steps) // 2):
            return [Group(steps, obstacle)]
        return self._on_tapes(steps[:half]) + self._on_tapes(steps[half:])

    @lazy
    def _stages(self) -> list[Stage]:
        return [*map(self._stage, self.groups)]

    def _stage(self, group: Group) -> Stage:
        function, inputs = self._function(steps := group.steps)
        backend, last_uses = self._backend, {name for step in steps for name in step.last_uses}
        run: CompiledFunction = partial(function, backend)
        if group.obstacle is None:
            is_whole = len(steps) == len(self._steps) > 1
            run = backend.compile(function, inputs, is_whole and self.is_batchable())
        return Stage(function.reads, function.writes, [*last_uses & {*function.reads}], run)

    def _function(self, steps: Sequence[Step]) -> tuple[Steps, list[Tensor]]:
        function = Steps(steps, self._weights, self._outputs)
        return function, [self._graph.values[name] for name in function.reads]


def _can_be_split_off(output: Tensor) -> bool:
    if not output.shape or not all_known(output.shape[1:]):
        return False
    return not is_free(outermost_count(output))
