"""One node of a running model, and a run of such nodes."""

import operator
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..ops.arrays import TracedArray
from ..ops.backend import Backend
from ..ops.errors import InputError, quote
from ..ops.inputs import Argument
from ..ops.limits import Budget
from ..ops.plan import Plan
from ..ops.sizes import all_known, is_free
from ..ops.tensor import Constant, LoDTensor, Tensor
from .graph import Graph, Node, names_in, needed_nodes


class Step:
    """A node with all that does not change between runs worked out."""

    def __init__(
        self, node: Node, graph: Graph, values: Mapping[str, Tensor], varying: set[str]
    ) -> None:
        op = node.op
        self.node, self._graph = node, graph
        self.sources = [node.inputs.get(slot.name) for slot in op.inputs]
        plan = node.plan(values)
        produced = list(op.select_outputs(plan, None))
        self.results = [(produced.index(slot), name) for slot, name in node.outputs.items()]
        self.first_only = tuple(node.outputs) == op.outputs[:1]
        # Dtypes, ranks and LoD levels held for the graph. A declared size can fail only if free.
        self.recheck = not all(all_known(values[name].shape[1:]) for name in node.reads) or any(
            axis == 0 and is_free(values[name].shape[0])
            for slot in op.inputs
            for name in names_in(node.inputs.get(slot.name, ()))
            for axis, _ in slot.fixed_sizes
        )
        read = {slot: names_in(s) for slot, s in node.inputs.items() if slot not in plan.measured}
        kinds = {slot: {name in varying for name in names} for slot, names in read.items()}
        self.varies = any(True in kind for kind in kinds.values())
        # None if a variadic input mixes a request's values with constants.
        mixed = any(len(kind) > 1 for kind in kinds.values())
        self.joined = None if mixed else {slot for slot, kind in kinds.items() if True in kind}
        self.last_uses: list[str] = []  # the values that no later step reads

    def plan(self, values: Mapping[str, Tensor]) -> tuple[list[Argument], Plan]:
        node = self.node
        arguments = [
            values[source] if type(source) is str else source and [values[name] for name in source]
            for source in self.sources
        ]
        if self.recheck:
            return arguments, node.op.plan(arguments, node.attrs)
        return arguments, node.op.rule(*arguments, **node.attrs)

    def is_batchable(self, arguments: list[Argument], plan: Plan) -> bool:
        if not self.varies:
            return True
        if self.joined is None or any(name in self.node.outputs for name in plan.batch_wide):
            return False
        return self.node.op.is_batchable(plan, arguments, self.joined)

    def expected(self, plan: Plan) -> list[Tensor]:
        """What the plan says of each of `results`."""
        produced = [output for output in plan.results if output is not None]
        return [produced[position] for position, _ in self.results]

    def charge(self, budget: Budget, plan: Plan, values: Mapping[str, Tensor]) -> list[Tensor]:
        """Count what the step will take, and give what the plan says of its results."""
        expected = self.expected(plan)
        budget.charge(self.node.op.title, plan, [values[n] for n in self.node.reads], expected)
        for name in self.last_uses:
            budget.release(values[name])
        return expected

    def attribute_to_input(self, error: InputError) -> InputError:
        """Restate the node's complaint in terms of the model's inputs, which the caller knows."""
        if type(error) is not InputError:
            return error
        node = self.node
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


class Steps:
    """Steps in a row as a function, from the values in `reads` to those in `writes`."""

    def __init__(
        self, steps: Sequence[Step], weights: Mapping[str, Constant], outputs: Collection[str]
    ) -> None:
        """`outputs` are the values that go to the model's caller."""
        read = dict.fromkeys(name for step in steps for name in step.node.reads)
        made = dict.fromkeys(name for step in steps for _, name in step.results)
        last_uses = {name for step in steps for name in step.last_uses}
        self._steps, self._weights = steps, {n: weights[n] for n in read if n in weights}
        self.reads = [name for name in read if name not in made and name not in weights]
        self.writes = [name for name in made if name not in last_uses]
        self._outputs = [name for name in self.writes if name in outputs]

    @np.errstate(all="ignore")  # NaN and infinity are results like any other
    def __call__(
        self, backend: Backend, tensors: Sequence[LoDTensor], budget: Budget | None = None
    ) -> list[LoDTensor]:
        values = dict(zip(self.reads, tensors, strict=True), **self._weights)
        for step in self._steps:
            try:
                plan = step.plan(values)[1]
                if budget:
                    step.charge(budget, plan, values)
                results = plan.compute(backend, step.first_only)
            except InputError as error:
                raise step.attribute_to_input(error) from None
            for position, name in step.results:
                values[name] = results[position]
            for name in step.last_uses:
                del values[name]
        for name in self._outputs:
            others = [*tensors, *(values[each] for each in self.writes if each != name)]
            values[name] = _unshared(values[name], others, backend)
        return [values[name] for name in self.writes]


def _unshared(output: LoDTensor, others: Sequence[LoDTensor], backend: Backend) -> LoDTensor:
    """A caller may write to an input or an output, and that must change no other."""
    if isinstance(data := output.data, TracedArray):  # a tape gives each output memory of its own
        return output
    overlaps = operator.is_ if data.base is None else backend.xp.may_share_memory
    if any(overlaps(data, other.data) for other in others):
        return LoDTensor.trusted(data.copy(), output.levels)
    return output
