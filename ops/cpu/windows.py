"""Kernels that pool windows along axis 1 of `x [outer, length, inner]`.

Window `j` runs from `starts[j]` to `stops[j]`. Averages come with `divisors`, maxima without, and
`mask` is null unless the positions of the maxima are wanted.
"""

import math
from typing import Any

from .kernels import Int32s, Int64s, Numbers, Part, inlined, kernel
from .memory import as_int32s, lanes, load, load_like, prefetch, square, store, zeros
from .rows import copy, fill
from .segments import Source, argmax_rows, first_maxima, reduce_rows
from .vectors import evens, filled, maximum, square_like, transposed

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
    scratch: Numbers,
    part: Part,
) -> None:
    """A window is a run of rows, and the lanes of a register are neighbours along `inner`."""
    for outer in range(part.start, part.stop):
        source = Source(x + outer * length * inner, inner, no_index, 0, -1, x)
        for j in range(count):
            at = (outer * count + j) * inner
            if mask:
                argmax_rows(source.x, inner, starts[j], stops[j], out + at, mask + at)
            else:
                take_max, divisor = (False, float(divisors[j])) if divisors else (True, 1.0)
                reduce_rows(source, starts[j], stops[j], take_max, divisor, out + at, scratch)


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

    A line is dealt out to a plane for each phase of the stride, between paddings that change no
    result. The same position of all windows is then a run of one plane.
    """
    step, phase_bits = SLIDING_REGISTERS * lanes(x), stride - 1
    pitch, padding = count + size + 2 * step, 0.0 if divisors else -math.inf
    used = min(length, (count - 1) * stride + size - before)
    fill(scratch, stride * pitch, padding)
    for line in range(part.start, part.stop):
        first = x + line * length
        if stride == 1:
            copy(first, used, scratch + before)
        else:
            _deal(first, used, scratch + (before % 2 * pitch + before // 2), padding)
            _deal(first + 1, used - 1, scratch + (~before % 2 * pitch + (before + 1) // 2), padding)
        for j in range(0, count, step):
            upcoming = first + (j * stride + _NUMBERS_AHEAD)
            prefetch(upcoming, SLIDING_REGISTERS)
            prefetch(upcoming + phase_bits * step, SLIDING_REGISTERS)
            pooled = load(scratch + j, SLIDING_REGISTERS)
            for tap in range(1, size):
                plane = scratch + (tap & phase_bits) * pitch
                values = load(plane + (j + (tap >> phase_bits)), SLIDING_REGISTERS)
                pooled = pooled + values if divisors else maximum(pooled, values)
            if divisors:
                pooled /= load(divisors + j, SLIDING_REGISTERS, count - j)
            # What spills into the next line is written over in its turn, and needs no mask.
            at = line * count + j
            store(out + at, pooled, part.stop * count - at)


@inlined
def _deal(x: Numbers, length: int, plane: Numbers, padding: float) -> None:
    """Copy every other number, and mend the padding after them."""
    for at in range(0, length, 4 * lanes(x)):
        store(plane + at // 2, evens(load(x + at, 4, length - at)))
    store(plane + (length + 1) // 2, filled(zeros(x, 2), padding))
