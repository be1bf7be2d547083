"""Reducing and normalising each sequence."""

import numpy as np

from ...ops.dtypes import FLOAT64, INT64
from ...ops.families.pooling import PoolType
from ..builder import Builder
from ..checks import expect_equal, expect_shape, sizes
from ..levels import Level, gather_rows
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_pool")
def sequence_pool(
    onnx: Builder, x: Value, *, pool_type: PoolType, pad_value: float
) -> tuple[Value, Value | None]:
    level = x.levels[-1]
    if pool_type in ("first", "last"):
        return _pick(x, pool_type, pad_value), None
    rows = _as_matrix(x, x.ndim)
    out = level.max(rows) if pool_type == "max" else _weighed(level.sum(rows), level, pool_type)
    if pool_type == "max" or pad_value != 0 or np.signbit(pad_value):
        out = _padded(out, level, pad_value)
    index = level.first_maximum(rows) if pool_type == "max" else None
    if x.ndim == 2:
        return out, index
    shape = onnx.vector(level.count, x.row_shape)
    return out.reshape(shape), None if index is None else index.reshape(shape)


@onnx_body("sequence_first_step")
def sequence_first_step(onnx: Builder, x: Value) -> Value:
    return _pick(x, "first")


@onnx_body("sequence_last_step")
def sequence_last_step(onnx: Builder, x: Value) -> Value:
    return _pick(x, "last")


@onnx_body("sequence_pool_grad")
def sequence_pool_grad(onnx: Builder, x: Value, out_grad: Value, *, pool_type: PoolType) -> Value:
    level = x.levels[-1]
    shape = level.count, *sizes(x)[1:]
    grad = expect_shape(out_grad, "out_grad", shape, "a row for each sequence of x")
    grad = level.spread(_weighed(_as_matrix(grad, x.ndim), level, pool_type))
    if pool_type in ("max", "first", "last"):
        if pool_type == "max":
            picked = level.first_maximum(_as_matrix(x, x.ndim)).cast(INT64)
        else:
            picked = _end_rows(level, pool_type).column
        distances = onnx.Abs(level.spread(picked) - level.items.column)
        grad = onnx.Where(distances > 0, 0, grad)  # Where keeps a -0.0 only in its second choice
    return grad.reshape(onnx.Shape(x))


@onnx_body("sequence_softmax")
def sequence_softmax(onnx: Builder, x: Value, *, per_column: bool) -> Value:
    if per_column:
        level, scores = x.levels[-1], _as_matrix(x, x.ndim)
        weights = onnx.Exp(scores - level.spread(level.max(scores)))
        return (weights / level.spread(level.sum(weights))).reshape(onnx.Shape(x))
    x = expect_equal(x, [(size, 1) for size in sizes(x)[1:]], "x must be [T] or [T, 1]")
    # With one number a row a plain scatter is quick. A NaN that the maximum drops spoils the sum.
    level, scores = x.levels[-1], x.flat
    lowest = onnx.full(level.count.flat, -np.inf, x.dtype)
    maxima = onnx.ScatterElements(lowest, level.owners, scores, reduction="max")
    weights = onnx.Exp(scores - level.spread(maxima))
    zeros = onnx.full(level.count.flat, 0, FLOAT64)
    totals = onnx.ScatterElements(zeros, level.owners, weights.cast(FLOAT64), reduction="add")
    return (weights / level.spread(totals.cast(x.dtype))).reshape(onnx.Shape(x))


def _as_matrix(x: Value, rank: int) -> Value:
    return x if rank == 2 else x.onnx.Flatten(x)


def _weighed(rows: Value, level: Level, pool_type: PoolType) -> Value:
    """A row for each sequence, divided by what the pool type divides a sum by."""
    if pool_type not in ("average", "sqrt"):
        return rows
    lengths = rows.onnx.Max(level.lengths, 1).cast(rows.dtype).column
    return rows / (lengths if pool_type == "average" else rows.onnx.Sqrt(lengths))


def _padded(rows: Value, level: Level, pad_value: float) -> Value:
    """A row for each sequence, with `pad_value` for the empty ones."""
    onnx, is_empty = rows.onnx, level.lengths.equals(0)
    if pad_value == 0 and np.signbit(pad_value):  # Where makes 0.0 of a -0.0 in its first choice
        return gather_rows(rows, onnx.Where(is_empty, -1, onnx.arange(level.count)), pad_value)
    return onnx.Where(is_empty.column, pad_value, rows)


def _end_rows(level: Level, end: PoolType) -> Value:
    return level.starts if end == "first" else level.stops - 1


def _pick(x: Value, end: PoolType, pad_value: float = 0.0) -> Value:
    """Gathers from the sequences that have rows first, so that the rest of `x` is never copied."""
    onnx, level = x.onnx, x.levels[-1]
    filled = level.lengths > 0
    picked = x[onnx.Compress(_end_rows(level, end), filled, axis=0)]
    return gather_rows(picked, onnx.Where(filled, Level.from_lengths(filled).starts, -1), pad_value)
