"""Ops that join tensors, pad one, or write into a part of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..... import ops
from .....ops.dtypes import INT64
from ..operands import OfLengths, fixed, value
from ..values import (
    Axis,
    Result,
    Time,
    Unsupported,
    Value,
    around,
    as_sequences,
    broadcast,
    cast,
    features,
    filled,
    for_each_sequence,
    from_sequences,
    length_of,
    reshape,
    resized,
)
from .elementwise import arithmetic
from .indexing import is_open, slice_, steps_between, take
from .table import lowers

_MOST_PADDING = 2**20  # each sequence gets a filler of the longest, which is then cut


def _join(parts: Sequence[Value], axis: int, size: Axis) -> Value:
    parts = [each for each in parts if 0 not in each.shape]
    shape = resized(parts[0].shape, axis, size)
    if len(parts) == 1:
        return parts[0]
    if times := [steps for each in parts if isinstance(steps := each.shape[axis], Time)]:
        ragged = [each.tensor for each in parts if each.tensor.levels]
        peer = ragged[0] if ragged else times[0].like
        tensor = ops.sequence_concat([as_sequences(each, axis, peer) for each in parts])
        return from_sequences(tensor, shape, axis)
    tensors, places = zip(*(around(each, axis) for each in parts), strict=True)
    peers = [each.tensor for each in parts if not each.is_constant]
    if peers:
        tensors = tuple(for_each_sequence(each, peers[0]) for each in tensors)
    return Value.of(ops.concat(list(tensors), axis=places[0]), shape)


@lowers("cat")
def _cat(out: Result, tensors: Sequence[Any], dim: int = 0) -> Value:
    parts = [cast(value(each), out.dtype) for each in tensors]
    return _join(parts, dim % len(out.shape), out.shape[dim])


@lowers("stack")
def _stack(out: Result, tensors: Sequence[Any], dim: int = 0) -> Value:
    shape = resized(out.shape, dim % len(out.shape), 1)
    return _cat(out, [reshape(value(each), shape) for each in tensors], dim)


@lowers("repeat")
def _repeat(out: Result, x: Any, _: Any) -> Value:
    x = value(x)
    x = reshape(x, (1,) * (len(out.shape) - len(x.shape)) + x.shape)
    for axis, (size, wanted) in enumerate(zip(x.shape, out.shape, strict=True)):
        if size == 1 or size == wanted:
            x = broadcast(x, resized(x.shape, axis, wanted))
        elif isinstance(size, int) and isinstance(wanted, int):
            x = _join([x] * (wanted // size), axis, wanted)
        else:
            raise Unsupported("it repeats a sequence")
    return value(x)


@lowers("constant_pad_nd")
def _pad(out: Result, x: Any, amounts: Sequence[Any], fill: float = 0) -> Value:
    x = value(x)
    for place in range(len(amounts) // 2):
        axis = len(x.shape) - 1 - place
        before, after = amounts[2 * place : 2 * place + 2]
        if (value(before).number, value(after).number) != (0, 0):
            x = _pad_axis(x, axis, before, after, fill, out.shape[axis])
    return value(x)


def _pad_axis(x: Value, axis: int, before: Any, after: Any, fill: float, size: Axis) -> Value:
    def filler(count: Axis) -> Value:
        return broadcast(cast(value(fill), x.dtype), resized(x.shape, axis, count))

    def padding(amount: Any) -> Any:
        """A filler whose length depends on the sequence's."""
        most = _extremes(amount)[1]
        count = size if isinstance(size, Time) and size.first is not None else most
        if isinstance(count, int) and count > _MOST_PADDING:
            raise Unsupported("it pads by ever more steps as the sequence grows")
        return steps_between(as_sequences(filler(count), axis, rows), 0, _above_zero(amount))

    own, shape = x.shape[axis], resized(x.shape, axis, size)
    amounts = [value(each).number for each in (before, after)]
    if None in amounts:
        rows = as_sequences(x, axis, x.tensor)
        ends = [[padding(each)] if _extremes(each)[1] > 0 else [] for each in (before, after)]
        if min(_extremes(before)[0], _extremes(after)[0]) < 0:  # which cuts
            first, last = (
                _above_zero(arithmetic("multiply", INT64, n, -1)) for n in (before, after)
            )
            length = length_of(own) if isinstance(own, Time) else own
            kept = arithmetic("subtract", INT64, length, arithmetic("add", INT64, first, last))
            rows = steps_between(rows, first, kept)
        return from_sequences(ops.sequence_concat([*ends[0], rows, *ends[1]]), shape, axis)
    before, after = amounts
    if min(amounts) < 0:
        cuts = max(-before, 0) + max(-after, 0)
        if isinstance(own, Time):
            left: Axis = Time(tuple(max(each - cuts, 0) for each in own.lengths))
        else:
            left = own - cuts
        result = Result(resized(x.shape, axis, left), x.dtype)
        x = slice_(result, filled(x), axis, max(-before, 0), after if after < 0 else None)
    padded = _join([filler(max(before, 0)), x, filler(max(after, 0))], axis, size)
    is_zeros = isinstance(own, Time) and fill == 0 and min(amounts) >= 0
    return Value(padded.tensor, shape, shape, (x, before, after) if is_zeros else None)


def _extremes(amount: Any) -> tuple[int, int]:
    samples = amount.samples if isinstance(amount, OfLengths) else [amount]
    return int(min(samples)), int(max(samples))


def _above_zero(amount: Any) -> Any:
    return arithmetic("maximum", INT64, amount, 0)


@lowers("slice_scatter")
def _write_slice(
    out: Result,
    x: Any,
    source: Any,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Value:
    source, axis = cast(value(source), out.dtype), dim % len(out.shape)
    size = out.shape[axis]
    if source.shape == out.shape:
        return source
    x = filled(value(x))
    if isinstance(size, int):
        index = np.arange(size)
        index[slice(*fixed([start, end, step]))] = size + np.arange(
            features([source.shape[axis]])[0]
        )
        return take(_join([x, source], axis, int(index.max()) + 1), axis, Value.constant(index))
    if step != 1:
        raise Unsupported("it writes every few steps")
    # The lengths of the two ends are never compared with others.
    part = Result(resized(out.shape, axis, Time(())), out.dtype)
    head = [slice_(part, x, axis, 0, start)] if start else []
    tail = [] if is_open(end) else [slice_(part, x, axis, end)]
    return _join([*head, source, *tail], axis, size)
