"""Counting the rows of each sequence, and choosing among them."""

from ...ops.dtypes import INT64
from ...ops.lod import Resizing
from ..builder import Builder
from ..checks import expect_equal, sizes
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_length")
def sequence_length(onnx: Builder, x: Value) -> Value:
    return x.levels[-1].lengths


@onnx_body("sequence_truncate")
def sequence_truncate(onnx: Builder, x: Value, *, maxlen: int, keep: str) -> Value:
    level = x.levels[-1]
    kept = level.resized(Resizing(most=maxlen))
    firsts = level.stops - kept.lengths if keep == "last" else level.starts
    return x[kept.count_from(firsts)].with_levels(*x.levels[:-1], kept)


@onnx_body("sequence_top_k")
def sequence_top_k(onnx: Builder, x: Value, *, k: int) -> tuple[Value, Value]:
    """Sorts all rows by one key of sequence, rank and place, since TopK may reorder equal ones."""
    level, ranks = x.levels[-1], _ranks(_as_vector(x, "x"))
    starts, lengths = level.spread(level.starts), level.spread(level.lengths)
    span = level.total + 2  # more than any rank
    span = span.provided((span * span // span).equals(span), "too many rows for 32-bit integers")
    keys = starts * span + ranks * lengths + (level.items - starts)
    # TopK needs a row, so each sort has a spare one. This one goes to the front.
    order = _sorted(onnx.Concat(keys, [-1], axis=0), falling=False)[1]
    kept = level.resized(Resizing(most=k))
    rows = order[kept.count_from(level.starts + 1)]
    places, levels = rows - kept.spread(level.starts), (*x.levels[:-1], kept)
    places = places if x.ndim == 1 else places.column
    return x[rows].with_levels(*levels), places.with_levels(*levels)


@onnx_body("sequence_gather")
def sequence_gather(onnx: Builder, x: Value, indices: Value) -> Value:
    level, chosen = x.levels[-1], indices.levels[-1]
    problem = "x and indices must have equally many sequences"
    owners = expect_equal(chosen.owners, [(chosen.count, level.count)], problem)
    places = _as_vector(indices, "indices").cast(INT64)
    inside = (places >= 0) & (places < level.lengths[owners])
    return x[
        places.provided(inside, "each index must be inside its sequence") + level.starts[owners]
    ]


def _as_vector(x: Value, name: str) -> Value:
    pairs = [(size, 1) for size in sizes(x)[1:]]
    return expect_equal(x, pairs, f"{name} must be [rows] or [rows, 1]").flat


def _ranks(scores: Value) -> Value:
    """0 for a NaN, for which TopK has no rule; else from 1 up, rising as the score falls."""
    onnx = scores.onnx
    is_nan = onnx.IsNaN(scores) if scores.dtype.kind == "f" else None
    numbers = scores if is_nan is None else onnx.Where(is_nan, 0, scores)
    values, order = _sorted(onnx.Concat(numbers, [0], axis=0), falling=True)
    drops = (values[1:] < values[:-1]).cast(INT64)
    ranks = onnx.ScatterElements(order, order, onnx.CumSum(onnx.vector(1, drops), 0))[:-1]
    return ranks if is_nan is None else onnx.Where(is_nan, 0, ranks)


def _sorted(keys: Value, falling: bool) -> list[Value]:
    """The keys in order, and where each was."""
    return keys.onnx.node("TopK", keys, keys.onnx.Shape(keys), largest=falling, outputs=2)
