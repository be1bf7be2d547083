"""Moving rows between and within sequences: index arithmetic, then one gather."""

from functools import reduce
from itertools import accumulate

from ...ops.dtypes import INT64
from ...ops.sizes import differ, is_free
from ..builder import Builder
from ..checks import expect_equal, expect_shape, sizes
from ..levels import Level, gather_rows
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_concat")
def sequence_concat(onnx: Builder, x: list[Value]) -> Value:
    count, row_shape = x[0].levels[0].count, sizes(x[0])[1:]
    x = [expect_shape(part, "x", (sizes(part)[0], *row_shape), "rows of one shape") for part in x]
    problem = "each tensor of x must have equally many sequences"
    levels = [
        Level(expect_equal(level.offsets, [(level.count, count)], problem))
        for level in (part.levels[0] for part in x)
    ]
    bases = accumulate((level.total for level in levels), initial=onnx.constant(0))
    starts = [(level.starts + base).column for level, base in zip(levels, bases, strict=False)]
    pieces = Level.from_lengths(onnx.Concat(*(each.lengths.column for each in levels), axis=1).flat)
    rows = onnx.Concat(*x, axis=0)[pieces.count_from(onnx.Concat(*starts, axis=1).flat)]
    return rows.with_levels(Level(reduce(onnx.Add, (level.offsets for level in levels))))


@onnx_body("sequence_reverse")
def sequence_reverse(onnx: Builder, x: Value) -> Value:
    level = x.levels[0]
    return x[level.spread(level.starts + level.stops - 1) - level.items]


@onnx_body("sequence_slice")
def sequence_slice(onnx: Builder, x: Value, offset: Value, length: Value) -> Value:
    level = x.levels[0]
    skips, lengths = (
        expect_shape(bound, name, (level.count, 1), "one for each sequence of x").cast(INT64).flat
        for name, bound in (("offset", offset), ("length", length))
    )
    inside = (skips >= 0) & (lengths >= 0) & (lengths <= level.lengths - skips)
    problem = "offset and length must give a slice inside each sequence"
    sliced = Level.from_lengths(lengths.provided(inside, problem))
    return x[sliced.count_from(level.starts + skips)].with_levels(sliced)


@onnx_body("sequence_pad")
def sequence_pad(
    onnx: Builder, x: Value, pad_value: Value, *, maxlen: int | None
) -> tuple[Value, Value]:
    level = x.levels[0]
    lengths, steps = level.lengths, level.longest
    if maxlen is not None:
        lengths = lengths.provided(steps <= maxlen, "a sequence is longer than maxlen")
        steps = onnx.constant(maxlen)
    return _padded(x, pad_value, lengths, steps), lengths


@onnx_body("sequence_pad_like")
def sequence_pad_like(
    onnx: Builder, x: Value, pad_value: Value, like: Value, *, like_axis: int
) -> Value:
    level, steps = x.levels[0], like.size(like_axis)
    lengths = level.lengths.provided(level.longest <= steps, "a sequence is longer than like")
    return _padded(x, pad_value, lengths, steps)


def _padded(x: Value, pad_value: Value, lengths: Value, steps: Value) -> Value:
    step = x.onnx.arange(steps)
    rows = x.onnx.Where(step < lengths.column, x.levels[0].starts.column + step, -1)
    return gather_rows(x, rows, _as_padding(pad_value, x))


def _as_padding(pad_value: Value, x: Value) -> Value:
    """One number, or one row of `x`."""
    onnx, row_shape = x.onnx, sizes(x)[1:]
    if differ(pad_value.shape, (1,)):
        return expect_shape(pad_value, "pad_value", row_shape, "one row of x, or [1]")
    if pad_value.shape[0] == 1:
        return pad_value
    given = pad_value.size(0)
    fits = given.equals(1) | onnx.Equal(given, row_shape[0] if len(row_shape) == 1 else 1)
    return pad_value.provided(fits, "pad_value must be one row of x, or [1]")


@onnx_body("sequence_unpad")
def sequence_unpad(onnx: Builder, x: Value, length: Value) -> Value:
    length = expect_shape(length, "length", sizes(x)[:1], "one for each sequence of x")
    count, steps, lengths = x.size(0), x.size(1), length.cast(INT64)
    fits = (lengths >= 0) & (lengths <= steps)
    problem = "length must be from 0 to the padded length for each sequence"
    level = Level.from_lengths(lengths.provided(fits, problem))
    rows = x.reshape(onnx.vector(count * steps, onnx.Shape(x, start=2) if x.ndim > 2 else 1))
    return rows[level.count_from(onnx.arange(count) * steps)].with_levels(level)


@onnx_body("sequence_reshape")
def sequence_reshape(onnx: Builder, x: Value, *, new_dim: int) -> Value:
    numbers = x.levels[0].offsets * x.size(1)
    problem = "the numbers of each sequence must divide into rows of new_dim"
    level = Level(numbers.provided((numbers % new_dim).equals(0), problem) // new_dim)
    return x.reshape(onnx.vector(level.total, new_dim)).with_levels(level)


@onnx_body("lod_reset")
def lod_reset(onnx: Builder, x: Value, y: Value | None, *, target_lod: list[int] | None) -> Value:
    if y is not None and y.levels:
        return expect_equal(x, [(sizes(y)[0], sizes(x)[0])], "y's LoD must cover the rows of x")
    level = Level(onnx.constant(target_lod) if y is None else y.cast(INT64).flat)
    if y is None and not is_free(x.shape[0]):  # the rule has checked it
        return x.with_levels(level)
    spans = level.offsets[0].equals(0) & level.total.equals(x.size(0))
    problem = "the offsets must rise from 0 to the number of rows of x"
    check = onnx.fail_if(onnx.Concat(~spans.flat, level.stops < level.starts, axis=0), problem)
    return x.after(check).with_levels(Level(level.offsets.after(check)))


@onnx_body("drop_lod")
def drop_lod(onnx: Builder, x: Value) -> Value:
    return x
