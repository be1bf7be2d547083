"""The graph builder with Paddle's rule for the LoD of a result, and our rewrites of its calls."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import proxy

from ....ops.attrs import Attrs
from ....ops.declaration import Op
from ....ops.inputs import Argument
from ....ops.registry import find_op
from ....ops.sizes import FREE, is_free
from ....ops.tensor import Constant, Tensor
from ...first_operand import FirstOperandRule
from ...graph import Graph
from ...graph_builder import GraphBuilder
from .free_sizes import FreeSizes
from .padding import Padding
from .transposes import before_transposing


class Unsupported(Exception):
    """The op is valid in Paddle, but has an attr, an input or an output that we cannot honour."""


class PaddleGraphBuilder(GraphBuilder):
    def __init__(self, weights: Mapping[str, Constant]) -> None:
        super().__init__(weights)
        self.origin = ""  # of the calls that are being added
        # In a cycle, the builder would keep a dropped model's weights.
        self.sizes, self.padding = FreeSizes(proxy(self)), Padding(proxy(self))
        self._lod_rule = FirstOperandRule()

    def emit(self, op_name: str, arguments: Sequence[Argument], attrs: Attrs) -> list[Tensor]:
        """Each output that the op produces, with the LoD that Paddle would give it."""
        op = find_op(op_name)
        given = _by_slot(op, arguments)
        drops, kept = self._lod_rule.drops(op, given, attrs), dict(given)

        def dense(value: Tensor) -> Tensor:
            return self.emit("drop_lod", [value], {})[0]

        for slot, place in sorted(drops.operands):
            if isinstance(parts := kept[slot], list):
                kept[slot] = [*parts[:place], dense(parts[place]), *parts[place + 1 :]]
            else:
                kept[slot] = dense(parts)
        results = self.call(op, kept, attrs, self.origin)
        results = [*map(dense, results)] if drops.result else results
        self._lod_rule.note(op, given, results)
        return results

    def make(self, op_name: str, *arguments: Argument, **attrs: Any) -> Tensor:
        """The first output of an op, with the LoD that our own rule gives it."""
        op = find_op(op_name)
        return self.call(op, _by_slot(op, arguments), attrs, self.origin)[0]

    def make_as_given(self, op_name: str, *arguments: Argument, **attrs: Any) -> Tensor:
        """The same with no rewrite, for a result that has no free size."""
        op = find_op(op_name)
        return super().call(op, _by_slot(op, arguments), attrs, self.origin)[0]

    def call(
        self, op: Op, inputs: Mapping[str, Argument], attrs: Attrs, origin: str
    ) -> list[Tensor]:
        """The call is checked as it is given. If a rewrite replaces it, `finish` drops it."""
        results = super().call(op, inputs, attrs, origin)
        if (call := self.producers.get(results[0])) is None:
            return results
        results = [*map(self.sizes.identify, results)]
        better = (
            self.sizes.moved(call)
            or before_transposing(self, call)
            or self.padding.before_padding(call)
        )
        return [better] if better else results

    def finish(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], origin: str = ""
    ) -> Graph:
        # A graph infers all sizes again from its inputs, so no identity gets into it.
        for value in inputs.values():
            value.shape = tuple(FREE if is_free(size) else size for size in value.shape)
        return super().finish(inputs, outputs, origin)


def _by_slot(op: Op, arguments: Sequence[Argument]) -> dict[str, Argument]:
    return {slot.name: each for slot, each in zip(op.inputs, arguments, strict=False)}
