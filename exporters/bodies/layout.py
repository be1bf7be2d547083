"""Moving rows between and within sequences: index arithmetic, then one gather."""

from functools import reduce
from itertools import accumulate

from ...ops.arrays import INT64
from ..builder import Builder
from ..levels import Level, gather_rows
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_concat")
def sequence_concat(onnx: Builder, x: list[Value]) -> Value:
    levels = [part.levels[0] for part in x]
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
    skips, lengths = offset.cast(INT64).flat, length.cast(INT64).flat
    each_has_one = offset.size(0).equals(level.count) & length.size(0).equals(level.count)
    inside = (skips >= 0) & (lengths >= 0) & (lengths <= level.lengths - skips)
    problem = "offset and length must give a slice inside each sequence"
    sliced = Level.from_lengths(lengths.provided(each_has_one & inside, problem))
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
    step = onnx.arange(steps)
    rows = onnx.Where(step < lengths.column, level.starts.column + step, -1)
    return gather_rows(x, rows, pad_value), lengths


@onnx_body("sequence_unpad")
def sequence_unpad(onnx: Builder, x: Value, length: Value) -> Value:
    count, steps, lengths = x.size(0), x.size(1), length.cast(INT64)
    fits = length.size(0).equals(count) & (lengths >= 0) & (lengths <= steps)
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
        return x.provided(y.size(0).equals(x.size(0)), "y's LoD must cover the rows of x")
    level = Level(onnx.constant(target_lod) if y is None else y.cast(INT64).flat)
    spans = (level.count > 0) & level.offsets[0].equals(0) & level.total.equals(x.size(0))
    problem = "the offsets must rise from 0 to the number of rows of x"
    checked = x.provided(onnx.Concat(spans.flat, level.lengths >= 0, axis=0), problem)
    return checked.with_levels(level)


@onnx_body("drop_lod")
def drop_lod(onnx: Builder, x: Value) -> Value:
    return x
