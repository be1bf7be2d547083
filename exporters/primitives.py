"""What the bodies of several families are made of."""

from collections.abc import Callable, Sequence

import numpy as np

from ..ops.arrays import INT32, INT64
from ..ops.primitives import Activation
from .levels import Level
from .values import Value

# A group of sequences may be padded to this many halves of its rows, and this many rows more.
_PADDED_HALVES, _PADDED_SLACK = 3, 256


def activate(x: Value, act: Activation | None) -> Value:
    return x if act in (None, "identity") else x.onnx.node(str(act).title(), x)[0]


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x @ weight + bias` for a matrix `x`."""
    return x @ weight if bias is None else x.onnx.Gemm(x, weight, bias)


def column_blocks(x: Value, width: Value, count: int) -> list[Value]:
    return x.onnx.node("Split", x, x.onnx.Expand(width, [count]), axis=1, outputs=count)


def extreme(x: Value, axes: Sequence[int], keepdims: bool = False, op: str = "ReduceMax") -> Value:
    """A maximum or minimum that is NaN over a NaN, which ONNX does not promise."""
    onnx = x.onnx
    found = onnx.node(op, x, list(axes), keepdims=keepdims)[0]
    if x.dtype.kind != "f":
        return found
    return onnx.Where(_has_nan(x, axes, keepdims), np.nan, found)


def first_maximum(x: Value, axis: int, keepdims: bool = False) -> Value:
    """Where the first maximum is, or the first NaN."""
    onnx = x.onnx
    found = onnx.ArgMax(x, axis=axis, keepdims=keepdims)
    if x.dtype.kind != "f":
        return found
    first_nan = onnx.ArgMax(onnx.IsNaN(x).cast(INT32), axis=axis, keepdims=keepdims)
    return onnx.Where(_has_nan(x, [axis], keepdims), first_nan, found)


def _has_nan(x: Value, axes: Sequence[int], keepdims: bool) -> Value:
    return x.onnx.ReduceMax(x.onnx.IsNaN(x).cast(INT32), list(axes), keepdims=keepdims) > 0


# Computes `[steps, K, D]` for K sequences in step. It is given their numbers `[K]`, and the row
# that each reads at each step `[steps, K]`: -1 once it has ended, and then any result will do.
Padded = Callable[[Value, Value], Value]


def is_nearly_full(count: Value, longest: Value, rows: Value) -> Value:
    """Whether `count` sequences of `rows` rows in all may be padded to the `longest`."""
    return 2 * count * longest <= _PADDED_HALVES * rows + 2 * _PADDED_SLACK


def run_padded(level: Level, compute: Padded, reverse: bool = False) -> Value:
    """`compute`'s result for each row, with all sequences in step. One must have rows."""
    onnx = level.offsets.onnx
    rows = _rows_in_step(level.starts, level.lengths, level.longest, reverse)
    results = onnx.Flatten(compute(onnx.arange(level.count), rows), axis=2)
    return _in_row_order(results, rows.flat, level.total)


def run_in_groups(level: Level, compute: Padded, nothing: Value, reverse: bool = False) -> Value:
    """`run_padded` over groups of like length, so that padding stays in proportion to the rows.

    Each group's longest is under two thirds of the last one's, so there are few of them.
    `nothing` is the result for no rows: `[0, D]`.
    """
    onnx = level.offsets.onnx
    lengths, order = onnx.node("TopK", level.lengths, level.count.flat, outputs=2)
    filled = onnx.ReduceSum((lengths > 0).cast(INT64), keepdims=0)

    def run_group(
        _: Value, done: Value, results: Value, rows: Value
    ) -> tuple[list[Value], list[Value]]:
        waiting = lengths[done:filled]
        counts = onnx.arange(filled - done) + 1
        fitting = is_nearly_full(counts, waiting[0], onnx.CumSum(waiting, 0))
        count = onnx.ReduceSum(fitting.cast(INT64), keepdims=0)
        members = order[done : done + count]
        its_rows = _rows_in_step(level.starts[members], waiting[:count], waiting[0], reverse)
        its_results = onnx.Flatten(compute(members, its_rows), axis=2)
        return [
            done + count,
            onnx.Concat(results, its_results, axis=0),
            onnx.Concat(rows, its_rows.flat, axis=0),
        ], []

    start = [onnx.constant(0), nothing, onnx.constant([], INT64)]
    _, results, rows = onnx.loop(filled, run_group, start, going=lambda done, *_: done < filled)
    return _in_row_order(results, rows, level.total)


def _rows_in_step(starts: Value, lengths: Value, steps: Value, reverse: bool) -> Value:
    step = starts.onnx.arange(steps).column
    rows = starts + lengths - 1 - step if reverse else starts + step
    return starts.onnx.Where(step < lengths, rows, -1)


def _in_row_order(results: Value, rows: Value, total: Value) -> Value:
    onnx = results.onnx
    blank = onnx.full(onnx.vector(total + 1), 0, INT64)  # its last entry takes the padding
    places = onnx.ScatterElements(blank, rows, onnx.arange(onnx.Size(rows)), reduction="add")
    return results[places[:-1]]
