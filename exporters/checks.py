"""What an op's rule checks for each request, as nodes that fail the run.

A check that the declared shapes or shared offsets prove already adds no node.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import permutations
from typing import TypeVar

from ..ops.dtypes import FLOAT64
from ..ops.sizes import is_free
from .levels import Level
from .values import Value

Dimension = int | Value  # a number if it is declared
Input = TypeVar("Input", Value, Value | None)


def sizes(x: Value) -> list[Dimension]:
    """The shape of an input. Inputs that share their offsets have the same `Value` for rows."""
    if x.levels and is_free(x.shape[0]):
        return [x.levels[-1].total, *sizes(x.with_levels())[1:]]
    return [x.size(axis) if is_free(size) else size for axis, size in enumerate(x.shape)]


def is_same(size: Dimension, other: Dimension) -> bool:
    """Whether two sizes are certainly equal."""
    if isinstance(size, Value) and isinstance(other, Value):
        return size.name == other.name
    return size == other


def expect_equal(x: Value, pairs: Sequence[tuple[Dimension, Dimension]], problem: str) -> Value:
    """`x`, but the run fails unless the two sizes of each pair are equal."""
    onnx = x.onnx
    gaps = [onnx.Abs(onnx.Sub(*pair)) for pair in pairs if not is_same(*pair)]
    return x.after(onnx.fail_if(reduce(onnx.Add, gaps).of_rank(0), problem)) if gaps else x


def expect_shape(x: Input, name: str, shape: Sequence[Dimension], meaning: str) -> Input:
    """The input `name`, which must be left out or have `shape`, as `meaning` explains."""
    if x is None:
        return x
    pairs = list(zip(sizes(x), shape, strict=True))
    return expect_equal(x, pairs, f"{name} has the wrong shape: it must be {meaning}")


def expect_level(x: Value, level: Level, other: Level, problem: str) -> Value:
    """`x`, but the run fails unless the two levels have the same offsets."""
    a, b, onnx = level.offsets, other.offsets, x.onnx
    if a.name == b.name:
        return x
    # Joined both ways round, they are equally long whatever their counts.
    joined, swapped = onnx.Concat(a, [-1], b, axis=0), onnx.Concat(b, [-1], a, axis=0)
    return x.provided(joined.equals(swapped), problem)


def expect_rows_kept(x: Value, other: Value, name: str) -> Value:
    """The input `name`, whose rows meet those of `other`. If it is ragged they cannot broadcast."""
    if not x.levels or other.shape[0] == 1 or is_same(sizes(x)[0], sizes(other)[0]):
        return x
    fits = other.size(0).equals(1) | other.size(0).equals(x.size(0))
    return x.provided(fits, f"{name} has a LoD, so its rows cannot broadcast")


def broadcastable(**operands: Value) -> list[Value]:
    """The operands, but the run fails if the rows of a ragged one would have to broadcast."""
    rank = max(each.ndim for each in operands.values())
    with_rows = [name for name, each in operands.items() if each.ndim == rank]
    for name, other in permutations(with_rows, 2):
        operands[name] = expect_rows_kept(operands[name], operands[other], name)
    return list(operands.values())


def without_overflow(compute: Callable[..., Value], *operands: Value) -> Value:
    """`compute(*operands)`, but the run fails if integers wrap around, as in `ops.overflow`."""
    result = compute(*operands)
    if result.dtype.kind == "f":
        return result
    estimate = compute(*(operand.cast(FLOAT64) for operand in operands))
    error = result.onnx.Abs(estimate - result.cast(FLOAT64))
    fits = error < 2.0 ** (8 * result.dtype.itemsize - 1)
    return result.provided(fits, f"a result is out of range for {result.dtype}")
