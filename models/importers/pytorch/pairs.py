"""Tensors with two time axes. They are never computed: attention reads how they were made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....ops.dtypes import BOOL, DType
from . import values
from .values import Shape, Time, Unsupported, Value, dtype_of, time_axes

_PREDICATES = ("logical", "equal", "not_equal", "less", "greater")


@dataclass(frozen=True, eq=False)
class Pairs:
    """`op` of `operands`, which all have this `shape`. It is an elementwise op, or one of:

    "product": of two values that have one more axis, summed over that.
    "table": it depends on lengths alone, and `samples` has it for each drawn case.
    "softmax": along the first time axis, or along the second if `by_second`.
    """

    op: str
    shape: Shape
    operands: tuple[Any, ...] = ()
    samples: tuple[Any, ...] = ()
    by_second: bool = False

    @property
    def dtype(self) -> DType:
        """Only whether it is bool can be relied on."""
        if self.samples:
            return dtype_of(self.samples[0].dtype)
        return BOOL if self.op.startswith(_PREDICATES) else self.operands[-1].dtype


def concrete(shape: Shape, case: int) -> list[int]:
    return [size.lengths[case] if isinstance(size, Time) else size for size in shape]


def broadcast(x: Value | Pairs, shape: Shape) -> Any:
    if isinstance(x, Value):
        return values.broadcast(x, shape)
    if len(time_axes(shape)) > 2:
        raise Unsupported("it has three time axes")
    operands = tuple(broadcast(each, shape + each.shape[len(x.shape) :]) for each in x.operands)
    samples = tuple(each.expand(concrete(shape, case)) for case, each in enumerate(x.samples))
    return replace(x, shape=shape, operands=operands, samples=samples)


def reshape(x: Value | Pairs, shape: Shape) -> Any:
    if isinstance(x, Value):
        return values.reshape(x, shape)
    if [x.shape[axis] for axis in time_axes(x.shape)] != [shape[axis] for axis in time_axes(shape)]:
        raise Unsupported("it mixes two time axes")
    operands = tuple(reshape(each, shape + each.shape[len(x.shape) :]) for each in x.operands)
    samples = tuple(each.reshape(concrete(shape, case)) for case, each in enumerate(x.samples))
    return replace(x, shape=shape, operands=operands, samples=samples)


def permute(x: Value | Pairs, order: Sequence[int]) -> Any:
    if isinstance(x, Value):
        return values.permute(x, order)
    first, second = map(order.index, time_axes(x.shape))
    return Pairs(
        x.op,
        tuple(x.shape[axis] for axis in order),
        tuple(permute(each, [*order, *range(len(order), len(each.shape))]) for each in x.operands),
        tuple(each.permute(order) for each in x.samples),
        x.by_second != (first > second),
    )
