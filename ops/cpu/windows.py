"""Kernels that pool windows along axis 1 of `x [outer, length, inner]`.

Window `j` runs from `starts[j]` to `stops[j]`. Averages come with `divisors`, maxima without, and
`mask` is null unless the positions of the maxima are wanted.
"""

import math
from typing import Any

from .kernels import Int32s, Int64s, Numbers, Part, Vec, inlined, kernel
from .memory import as_int32s, lanes, load, load_like, prefetch, square, store, zeros
from .rows import copy, fill
from .segments import argmax_rows, first_maxima, reduce_rows, source_of
from .vectors import evens, maximum, square_like, transposed

SLIDING_REGISTERS = 4
_NUMBERS_AHEAD = 2048


@kernel
def pool_rows(
    x: Numbers,
    length: int,
    inner: int,
    starts: Int64s,
    stops: Int64s,
    divisors: Int64s,
    count: int,
    no_index: Int64s,
    out: Numbers,
    mask: Int32s,
    part: Part,
) -> None:
    """A window is a run of rows, and the lanes of a register are neighbours along `inner`."""
    for outer in range(part.start, part.stop):
        source = source_of(x + outer * length * inner, inner, no_index, -1, length)
        for j in range(count):
            at = (outer * count + j) * inner
            if mask:
                argmax_rows(source.x, inner, starts[j], stops[j], out + at, mask + at)
            elif divisors:
                reduce_rows(source, starts[j], stops[j], False, float(divisors[j]), out + at)
            else:
                reduce_rows(source, starts[j], stops[j], True, 1.0, out + at)


@inlined
def _write_lines(pooled: Any, count: int, lines: int, like: Numbers, out: Any) -> None:
    step, block = lanes(like), square_like(zeros(like, 1))
    for j in range(0, count, step):
        block_of_lines = transposed(load_like(pooled + j * step, block))
        store(square(out + j, count, lines, like), block_of_lines, count - j)


@kernel
def pool_lines(
    x: Numbers,
    length: int,
    starts: Int64s,
    stops: Int64s,
    divisors: Int64s,
    count: int,
    out: Numbers,
    mask: Int32s,
    scratch: Numbers,
    part: Part,
) -> None:
    """For an `inner` of 1. Lines are transposed so that each gets a lane, whatever the windows."""
    step = lanes(x)
    pooled = scratch + (length + step) * step
    found = as_int32s(pooled + (count + step) * step)
    for line in range(part.start, part.stop, step):
        lines, first = part.stop - line, x + line * length
        for at in range(0, length, step):
            block = load(square(first + at, length, lines, x), 1, length - at)
            store(scratch + at * step, transposed(block))
        upcoming = first + step * length
        for j in range(count):
            start, stop = starts[j], stops[j]
            if mask:
                result, places = first_maxima(scratch, step, start, stop, 1, step)
                store(found + j * step, places)
            elif divisors:
                result = load(scratch + start * step, 1)
                for at in range(start + 1, stop):
                    prefetch(upcoming + at * step, 1)
                    result += load(scratch + at * step, 1)
                result /= divisors[j]
            else:
                result = load(scratch + start * step, 1)
                for at in range(start + 1, stop):
                    prefetch(upcoming + at * step, 1)
                    result = maximum(result, load(scratch + at * step, 1))
            store(pooled + j * step, result)
        _write_lines(pooled, count, lines, x, out + line * count)
        if mask:
            _write_lines(found, count, lines, x, mask + line * count)


@kernel
def pool_sliding(
    x: Numbers,
    length: int,
    size: int,
    stride: int,
    before: int,
    count: int,
    divisors: Numbers,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    """For an `inner` of 1 and a stride of 1 or 2, where neighbouring windows share a register.

    Each line is copied between paddings that change no result. A window is pooled at every
    position, and a stride of 2 then keeps every other one.
    """
    step, reach = SLIDING_REGISTERS * lanes(x), count * stride
    fill(scratch, reach + step + size, 0.0 if divisors else -math.inf)
    for line in range(part.start, part.stop):
        copy(x + line * length, min(length, reach + size - before), scratch + before)
        for at in range(0, reach, step):
            prefetch(x + (line * length + at + _NUMBERS_AHEAD), SLIDING_REGISTERS)
            pooled = load(scratch + at, SLIDING_REGISTERS)
            for tap in range(1, size):
                values = load(scratch + (at + tap), SLIDING_REGISTERS)
                pooled = pooled + values if divisors else maximum(pooled, values)
            if stride == 1:
                _finish(pooled, divisors, at, count, out + line * count)
            else:
                _finish(evens(pooled), divisors, at // 2, count, out + line * count)


@inlined
def _finish(pooled: Vec, divisors: Numbers, first: int, count: int, out: Numbers) -> None:
    if divisors:
        pooled /= load_like(divisors + first, pooled, count - first)
    store(out + first, pooled, count - first)
