"""Look-ups, slices and other ways to pick along an axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..... import ops
from .....ops.dtypes import BOOL, INT64
from .. import pairs
from ..operands import OfLengths, fixed, operand, value
from ..values import (
    Result,
    Shape,
    Time,
    Unsupported,
    Value,
    around,
    array_of,
    as_sequences,
    broadcast,
    cast,
    features,
    filled,
    for_each_sequence,
    from_sequences,
    length_of,
    made_by,
    matrix,
    move,
    permute,
    reshape,
    resized,
    time_axes,
    with_rows,
)
from .elementwise import arithmetic, choose, compare, places
from .reductions import reduce
from .table import lowers
from .windows import every, shortened


def take(x: Value, axis: int, index: Any, wraps: bool = True) -> Value:
    """As NumPy's: the axes of `index` replace `axis`. If it `wraps`, -1 is the last place."""
    size, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    if isinstance(index, OfLengths) and isinstance(size, Time) and index.offset_from(size) == -1:
        index = broadcast(value(-1), index.shape)
    index = cast(value(index), INT64)
    shape = (*before, *index.shape, *after)
    if x.stored[axis] == 1 and (size == 1 or index.is_constant):
        ones = (1,) * len(index.shape)
        return Value(x.tensor, shape, (*x.stored[:axis], *ones, *x.stored[axis + 1 :]))
    if index.stored != index.shape:
        taken = take(x, axis, Value.of(index.tensor, index.stored), wraps)
        return Value(taken.tensor, shape, taken.stored)
    if isinstance(size, Time):
        return _take_steps(x, axis, index, shape)
    if index.is_constant:
        tensor, place = around(x, axis)
        picked = index.tensor.data.ravel() % size
        if np.array_equal(picked, np.arange(picked[0], picked[0] + len(picked))):
            return _cut(x, axis, int(picked[0]), len(picked), shape)
        return Value.of(ops.gather(tensor, picked, axis=place), shape)
    if x.is_constant and not time_axes(x.shape):
        table = np.moveaxis(array_of(x), axis, 0).reshape(size, -1)
        count = math.prod(features(index.shape))
        ids = with_rows(index.tensor, *[count] * (count > 1))
        is_lookup = x.dtype.kind == "f" and not wraps
        rows = ops.embedding(ids, table) if is_lookup else ops.gather(table, ids)
        start = len(index.shape)
        order = [*range(start, start + axis), *range(start), *range(start + axis, len(shape))]
        return permute(Value.of(rows, (*index.shape, *before, *after)), order)
    spaced = reshape(x, (*before, *(1,) * len(index.shape), size, *after))
    index = reshape(index, (*index.shape, 1, *(1,) * len(after)))
    return reshape(_matching(spaced, axis + len(shape) - len(x.shape) + 1, index), shape)


def _take_steps(x: Value, axis: int, index: Value, shape: Shape) -> Value:
    if index.number in (0, -1):
        end = ops.sequence_last_step if index.number else ops.sequence_first_step
        return Value.of(end(filled(x).tensor), shape)
    rows, real = matrix(x), [size for size in index.shape if size != 1]
    if len(real) > 1 and time_axes(real):
        raise Unsupported("it picks several steps for each step")
    count = real[0] if time_axes(real) else math.prod(features(real))
    index = _wrapped(reshape(index, (count,)), x.shape[axis])
    picked = ops.sequence_gather(rows, with_rows(as_sequences(index, 0, rows)))
    return reshape(from_sequences(picked, resized(x.shape, axis, count), axis), shape)


def _wrapped(index: Value, size: Any) -> Value:
    if index.is_constant and index.tensor.data.min(initial=0) >= 0:
        return index
    from_end = arithmetic("add", INT64, index, length_of(size) if isinstance(size, Time) else size)
    return value(choose(INT64, compare("less", index, 0), from_end, index))


def _matching(x: Value, axis: int, index: Value) -> Value:
    """`x` at `index`, which has size 1 along `axis` and may differ along any other."""
    is_picked = compare("equal", places(x.shape, axis), _wrapped(index, x.shape[axis]))
    dtype = INT64 if x.dtype == BOOL else x.dtype
    return cast(reduce("sum", value(choose(dtype, is_picked, x, 0)), [axis]), x.dtype)


def _cut(x: Value, axis: int, start: int, count: int, shape: Shape) -> Value:
    if count == x.shape[axis]:
        return reshape(x, shape)
    if x.stored[axis] == 1:
        return reshape(Value(x.tensor, resized(x.shape, axis, count), x.stored), shape)
    before, after = (math.prod(features(part)) for part in (x.shape[:axis], x.shape[axis + 1 :]))
    tensor = with_rows(
        filled(x).tensor, *[before] * (before > 1), features([x.shape[axis]])[0] * after
    )
    first, last = start * after, (start + count) * after
    call = made_by(tensor, ops.fc, ops.sequence_conv)
    if call and call.attrs.get("groups", 1) == 1:  # its own product, with nothing to copy
        weights = {k: each.data[..., first:last] for k, each in call.inputs.items() if k != "x"}
        return Value.of(call.op(call.inputs["x"], **weights, **call.attrs), shape)
    return Value.of(ops.slice(tensor, axes=[tensor.ndim - 1], starts=[first], ends=[last]), shape)


@lowers("embedding")
def _embedding(_: Result, weight: Any, ids: Any, *__: Any) -> Value:
    table = value(weight)
    return take(filled(table) if table.is_constant else table, 0, ids, wraps=False)


@lowers("select")
def _select(out: Result, x: Any, dim: int, index: Any) -> Any:
    if operand(x).shape[dim] == 1:
        return pairs.reshape(operand(x), out.shape)
    return take(value(x), dim % (len(out.shape) + 1), index)


@lowers("index_select")
def _index_select(out: Result, x: Any, dim: int, index: Any) -> Value:
    return reshape(take(value(x), dim % len(out.shape), index, wraps=False), out.shape)


@lowers("index")
def _index(out: Result, x: Any, indices: Sequence[Any]) -> Value:
    """The batch's axis may be indexed too, but has only the one place."""
    x = value(x)
    given = [axis for axis, index in enumerate(indices) if index is not None]
    lowered = [value(indices[axis]) for axis in given]
    if all(each.dtype == BOOL and each.number for each in lowered):
        return reshape(x, out.shape)
    real = [axis for axis in given if x.shape[axis] != 1] or given[:1]
    if any(each.dtype == BOOL for each in lowered):
        raise Unsupported("it indexes by a mask that is not true throughout")
    axis, index = real[0], indices[real[0]]
    for other in real[1:]:  # each is merged into the first, with its index
        pair = x.shape[axis], x.shape[other - real.index(other) + 1]
        if time_axes(pair):
            raise Unsupported("it indexes time together with another axis")
        x = move(x, other - real.index(other) + 1, axis + 1)
        x = reshape(x, (*x.shape[:axis], math.prod(features(pair)), *x.shape[axis + 2 :]))
        high, low = map(_wrapped, (value(index), value(indices[other])), pair)
        index = arithmetic("add", INT64, arithmetic("multiply", INT64, high, pair[1]), low)
    rank, taken = len(index.shape), take(x, axis, index)
    if given != [*range(given[0], given[-1] + 1)]:  # then NumPy puts the index's axes first
        own = range(axis, axis + rank)
        taken = permute(taken, [*own, *(a for a in range(len(taken.shape)) if a not in own)])
    return reshape(taken, out.shape)


@lowers("gather")
def _gather(out: Result, x: Any, dim: int, index: Any, **_: Any) -> Value:
    x, axis, lowered = value(x), dim % len(out.shape), value(index)
    if isinstance(index, OfLengths) and isinstance(size := x.shape[axis], Time):
        lowered = broadcast(value(-1), out.shape) if index.offset_from(size) == -1 else lowered
    if resized(x.shape, axis, 1) != resized(out.shape, axis, 1):
        raise Unsupported("its index is smaller than the tensor along another axis")
    if all(size == 1 for size in resized(lowered.stored, axis, 1)):
        return take(x, axis, Value(lowered.tensor, (out.shape[axis],), (lowered.stored[axis],)))
    spaced = reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
    lowered = reshape(lowered, (*out.shape[: axis + 1], 1, *out.shape[axis + 1 :]))
    return reshape(_matching(spaced, axis + 1, lowered), out.shape)


@lowers("slice")
def slice_(
    out: Result, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    if operand(x).shape == out.shape:
        return operand(x)
    x, axis = value(x), dim % len(out.shape)
    size, count, start = x.shape[axis], out.shape[axis], start or 0
    if x.stored[axis] == 1:
        return Value(x.tensor, out.shape, x.stored)
    if count == 0:
        return broadcast(cast(value(0), x.dtype), out.shape)
    if isinstance(size, int) or isinstance(count, int):
        if isinstance(size, int) and isinstance(start, int):
            start = slice(start, None).indices(size)[0]
        index = arithmetic(
            "add", INT64, arithmetic("multiply", INT64, places((count,), 0), step), start
        )
        return take(x, axis, index, wraps=not isinstance(start, int))
    end = _from_end(end, size)
    if (
        isinstance(start, int)
        and start >= 0
        and (is_open(end) or (isinstance(end, int) and end < 0))
    ):
        tensor = _trimmed(matrix(x), start, 0 if is_open(end) else -end)
    else:
        first = _bound(start, size)
        last = length_of(size) if is_open(end) else _bound(end, size)
        length = arithmetic("maximum", INT64, arithmetic("subtract", INT64, last, first), 0)
        tensor = steps_between(matrix(x), first, length)
    return Value.of(every(tensor, step), out.shape)


def is_open(end: Any) -> bool:
    """PyTorch writes the open end of a slice as the largest int64."""
    return end is None or (isinstance(end, int) and end > 2**62)


def _from_end(place: Any, time: Time) -> Any:
    """`x[: length - 1]` is `x[:-1]`."""
    offset = place.offset_from(time) if isinstance(place, OfLengths) else None
    return offset if offset is not None and offset < 0 else place


def _trimmed(rows: Any, first: int, last: int) -> Any:
    if last and (shorter := shortened(rows, last)):
        rows, last = shorter, 0
    return ops.sequence_trim(rows, first=first, last=last) if first or last else rows


def steps_between(rows: Any, first: Any, length: Any) -> Any:
    bounds = (for_each_sequence(matrix(cast(value(each), INT64)), rows) for each in (first, length))
    return ops.sequence_slice(rows, *bounds)


def _bound(place: Any, time: Time) -> Any:
    """As Python reads one end of a slice."""
    wrapped = _wrapped(cast(value(place), INT64), time)
    return arithmetic("minimum", INT64, arithmetic("maximum", INT64, wrapped, 0), length_of(time))


@lowers("truncate")
def _truncate(out: Result, x: Any, dim: int, most: int, last: bool) -> Value:
    x = value(x)
    kept = ops.sequence_truncate(matrix(x), maxlen=most, keep="last" if last else "first")
    return from_sequences(kept, out.shape, dim)


@lowers("split_with_sizes")
def _split(_: Result, x: Any, sizes: Any, dim: int = 0) -> list[Value]:
    x, parts, start = value(x), [], 0
    axis = dim % len(x.shape)
    if isinstance(x.shape[axis], Time):
        raise Unsupported("it splits along time; use slices")
    for size in fixed(sizes):
        parts.append(_cut(x, axis, start, size, resized(x.shape, axis, size)))
        start += size
    return parts


@lowers("flip")
def _flip(_: Result, x: Any, dims: Sequence[int]) -> Value:
    x = value(x)
    for axis in (dim % len(x.shape) for dim in dims):
        if isinstance(size := x.shape[axis], Time):
            x = Value.of(ops.sequence_reverse(filled(x).tensor), x.shape)
        else:
            x = take(x, axis, Value.constant(np.arange(size)[::-1].copy()))
    return value(x)


@lowers("index_put")
def _index_put(out: Result, x: Any, indices: Any, source: Any, accumulate: bool = False) -> Any:
    """`x[mask] = number`, or the same at one place of an axis."""
    x, source = value(x), value(source)
    given = {axis: value(index) for axis, index in enumerate(indices) if index is not None}
    if accumulate or any(size != 1 for size in source.stored):
        raise Unsupported("it writes more than one number")
    mask: Any = True
    for axis, index in given.items():
        if index.dtype != BOOL:
            if any(size != 1 for size in index.shape):
                raise Unsupported("it writes at a list of places")
            index = compare(
                "equal", places(x.shape[axis:], 0), _wrapped(reshape(index, ()), x.shape[axis])
            )
        index = reshape(index, index.shape + (1,) * (len(x.shape) - axis - len(index.shape)))
        mask = arithmetic("logical_and", BOOL, mask, index)
    return choose(out.dtype, mask, Value.of(source.tensor, ()), x)
