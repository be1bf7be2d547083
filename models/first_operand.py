"""The rule of Paddle and of graph format 1: a result has the LoD of its first operand alone.

Our ops take the LoD of any ragged operand, and refuse unlike ones. To get the same answers from
them, the LoDs that the older rule ignores are dropped. One stays, to be checked, wherever only a
faulty request could make it differ.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..ops.attrs import Attrs
from ..ops.declaration import Op
from ..ops.inputs import Argument
from ..ops.lod import Level
from ..ops.tensor import Constant, Tensor

# The inputs whose rows meet.
_OPERANDS = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "maximum", "minimum"), ("x", "y")),
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal", "floor_divide"), ("x", "y")),
    **dict.fromkeys(("greater", "greater_equal", "logical_and", "logical_or"), ("x", "y")),
    "cos_sim": ("x", "y"),
    "matmul": ("x", "y"),
    "concat": ("x",),
    "stack": ("x",),
    "crf_decoding": ("x", "label"),
    "gru_unit": ("x", "hidden_prev"),
    "lstm_gates": ("x", "cell_prev"),
    "lstm_unit": ("x", "hidden_prev", "cell_prev"),
}


class Drops(NamedTuple):
    """What goes through `drop_lod`: operands, each under its slot and place, and the result."""

    operands: frozenset[tuple[str, int]] = frozenset()
    result: bool = False


class FirstOperandRule:
    """Is shown the calls of one graph, in running order."""

    def __init__(self) -> None:
        self._made_by_graph: set[Level] = set()  # and so may differ whatever the request is

    def drops(self, op: Op, inputs: Mapping[str, Argument], attrs: Attrs) -> Drops:
        if op.name in ("sequence_expand_grad", "sequence_pool_grad"):
            return Drops(frozenset(_ragged(_by_place(inputs, ["out_grad"]))))
        operands = _by_place(inputs, _OPERANDS.get(op.name, ()))
        if not (ragged := _ragged(operands)):
            return Drops()
        if op.name == "concat" and attrs["axis"] in (0, -inputs["x"][0].ndim):
            return Drops()
        first, (leader, *others) = next(iter(operands)), ragged
        dropped = {place for place in others if not self._alike(op, ragged[leader], ragged[place])}
        if leader != first:
            if len(dropped) < len(others):
                return Drops(frozenset(dropped), result=op.name in ("concat", "stack"))
            dropped.add(leader)
        return Drops(frozenset(dropped))

    def note(self, op: Op, inputs: Mapping[str, Argument], results: Iterable[Tensor]) -> None:
        """Follow the LoD levels through a call."""
        given = {level for each in _by_place(inputs, inputs).values() for level in each.levels}
        levels = {level for result in results for level in result.levels}
        self._made_by_graph |= levels - given
        if op.name == "lod_reset" and levels <= given:  # two given LoDs now group the same rows
            self._made_by_graph |= {*inputs["x"].levels} - levels

    def _alike(self, op: Op, one: Tensor, other: Tensor) -> bool:
        """Whether the two are meant to have one LoD, and their rows to meet one to one."""
        if (one.ndim, one.lod_level) != (other.ndim, other.lod_level):
            return False
        if isinstance(one, Constant) or isinstance(other, Constant):
            return False
        pairs_rows = op.name != "matmul" or one.ndim > 2
        return pairs_rows and self._made_by_graph.isdisjoint({*one.levels} ^ {*other.levels})


def _by_place(
    inputs: Mapping[str, Argument], slots: Iterable[str]
) -> dict[tuple[str, int], Tensor]:
    return {
        (slot, place): tensor
        for slot in slots
        if (given := inputs.get(slot)) is not None
        for place, tensor in enumerate(given if isinstance(given, list) else [given])
    }


def _ragged(operands: Mapping[tuple[str, int], Tensor]) -> dict[tuple[str, int], Tensor]:
    return {place: tensor for place, tensor in operands.items() if tensor.levels}
