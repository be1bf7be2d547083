"""Attention as a loop over blocks of queries, so that no score matrix is a length squared."""

from functools import partial

import numpy as np

from ...ops.dtypes import FLOAT64, INT64
from ...ops.primitives import Attention
from ...ops.sizes import is_free
from ..builder import Builder
from ..checks import expect_equal, expect_shape, sizes
from ..levels import Level, gather_rows
from ..primitives import look_up, transposed
from ..tracing import onnx_body
from ..values import Value

_MAX_QUERIES = 256  # in a block
_FURTHEST = 2**30  # past any sequence, and its sums fit the 32 bits that OpenVINO has


@onnx_body("sequence_attention")
def sequence_attention(
    onnx: Builder,
    query: Value,
    key: Value,
    value: Value,
    relative_bias: Value | None,
    *,
    num_heads: int,
    causal: bool,
    window: int | None,
    scale: float | None,
) -> Value:
    level, key_level = query.levels[0], key.levels[0]
    if level.offsets.name != key_level.offsets.name:
        counts = [(level.count, key_level.count)]
        key_level = Level(expect_equal(key_level.offsets, counts, "key needs query's sequences"))
    key = expect_shape(key, "key", (sizes(key)[0], sizes(query)[1]), "as wide as query")
    bias = None if relative_bias is None else _checked_bias(relative_bias, num_heads)
    how = Attention.of(max(1, query.shape[1] // num_heads), num_heads, causal, window, scale)
    before, after = min(how.before, _FURTHEST), min(how.after, _FURTHEST)
    factor: Value | float = how.scale
    if scale is None and is_free(query.shape[1]):
        width = onnx.Max(query.size(1) // num_heads, 1).cast(FLOAT64)
        factor = (1 / onnx.Sqrt(width)).cast(query.dtype)
    q, k, v = (_by_head(each, num_heads) for each in (query, key, value))

    # Each block's result is padded to one height, which is no more than the mean sequence's.
    keys = key_level.lengths
    attending = onnx.Min(level.lengths, keys + before) * onnx.Min(keys, 1)
    height = onnx.Clip(level.total // onnx.Max(level.count, 1), 1, _MAX_QUERIES)
    blocks = Level.from_lengths((attending + (height - 1)) // height)
    tops = blocks.count_from(0) * height
    bottoms = onnx.Min(tops + height, blocks.spread(attending))
    firsts = onnx.Max(tops - before, 0)
    stops = onnx.Min(bottoms + after, blocks.spread(keys))
    starts = blocks.spread(level.starts), blocks.spread(key_level.starts)
    columns = tops, bottoms, firsts, stops, *starts
    # A block has queries and keys, so only a width can make it empty.
    swapped = partial(transposed, may_fuse=query.shape[1] > 0 and value.shape[1] > 0)

    def attend(block: Value) -> tuple[list[Value], list[Value]]:
        top, bottom, first, stop, start, key_start = (each[block] for each in columns)
        rows, key_rows = (
            slice(start + top, start + bottom),
            slice(key_start + first, key_start + stop),
        )
        scores = swapped(q[rows], [1, 0, 2]) @ swapped(k[key_rows], [1, 2, 0]) * factor
        apart = onnx.Range(first, stop, 1) - onnx.Range(top, bottom, 1).column
        if bias is not None:
            last = bias.size(0) - 1
            by_head = onnx.Transpose(bias, perm=[1, 0])
            scores += onnx.Gather(by_head, onnx.Clip(apart + last // 2, 0, last), axis=1)
        if causal or window is not None:
            hidden = (apart < -before) | (apart > after)
            scores = onnx.Where(hidden, onnx.constant(-np.inf, scores.dtype), scores)
        out = onnx.Softmax(scores, axis=2) @ swapped(v[key_rows], [1, 0, 2])
        missing = onnx.vector(0, 0, 0, height - (bottom - top), 0, 0)
        return [], [onnx.Pad(onnx.Transpose(out, perm=[1, 0, 2]), missing)]

    # A loop must make one pass, and older runtimes crash on one over nothing.
    shape = onnx.vector(blocks.total * height, value.size(1))
    padded = onnx.branch(
        blocks.total > 0,
        lambda: onnx.loop(blocks.total, attend, [])[0].reshape(shape),
        lambda: onnx.full(shape, 0, value.dtype),
    )
    places = level.count_from(0)
    rows = level.spread(blocks.starts * height) + places
    return gather_rows(padded, onnx.Where(places < level.spread(attending), rows, -1))


def _by_head(x: Value, heads: int) -> Value:
    if is_free(x.shape[1]):  # with no rows, Reshape would accept any width
        x = x.provided((x.size(1) % heads).equals(0), "a width must divide into num_heads")
    return x.reshape(x.onnx.vector(x.size(0), heads, x.size(1) // heads))


def _checked_bias(bias: Value, heads: int) -> Value:
    bias = expect_shape(bias, "relative_bias", (sizes(bias)[0], heads), "a column for each head")
    if not is_free(bias.shape[0]):
        return bias
    return bias.provided((bias.size(0) % 2).equals(1), "relative_bias needs an odd number of rows")


@onnx_body("sequence_positions")
def sequence_positions(onnx: Builder, x: Value, *, start: int, padding_idx: int | None) -> Value:
    level = x.levels[0]
    if padding_idx is None:
        return level.count_from(start)
    ids = expect_shape(x, "x", (sizes(x)[0], *[1] * (x.ndim - 1)), "one id in each row")
    is_blank = ids.flat.cast(INT64).equals(padding_idx)
    counted = Level.from_lengths(~is_blank)  # for each row, how many before it count
    places = counted.starts + level.spread(start - counted.offsets[level.starts])
    return onnx.Where(is_blank, padding_idx, places)


@onnx_body("rotary_embedding")
def rotary_embedding(
    onnx: Builder, x: Value, positions: Value, table: Value, *, num_heads: int
) -> Value:
    width = sizes(table)[1]
    x = expect_shape(x, "x", (sizes(x)[0], num_heads * width), "num_heads times as wide as table")
    places = expect_shape(positions, "positions", sizes(x)[:1], "one for each row of x").cast(INT64)
    if is_free(table.shape[1]):
        table = table.provided((table.size(1) % 2).equals(0), "the width of a head must be even")
    angles = look_up(table, places.column, "a position must be in the table")
    half = table.size(1) // 2
    halves = onnx.vector(half, half)
    cos, sin = onnx.node("Split", angles, halves, axis=2, outputs=2)
    a, b = onnx.node("Split", _by_head(x, num_heads), halves, axis=2, outputs=2)
    return onnx.Concat(a * cos - b * sin, b * cos + a * sin, axis=2).reshape(onnx.Shape(x))
