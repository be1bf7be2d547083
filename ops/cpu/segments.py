"""Kernels that reduce runs of rows, a strip of columns at a time, in registers."""

import math
from typing import Any, NamedTuple

from .kernels import Fixed, Int32s, Int64s, Numbers, Part, Vec, inlined, kernel
from .memory import lanes, load, prefetch, store, zeros
from .rows import fill
from .vectors import beats, lane_max, lane_sum, maximum, positions, where

SUM, AVERAGE, SQRT, MAX = range(4)
CODES = {"sum": SUM, "average": AVERAGE, "sqrt": SQRT, "max": MAX}

# A long run is summed in blocks of rows, which keeps float32 from drifting.
_BLOCK_ROWS = 256
_NUMBERS_AHEAD, _LEAST_ROWS_AHEAD = 1024, 8


class Source(NamedTuple):
    """The rows of `x`; or those that an index picks from it, with zeros for `blank`."""

    x: Any
    width: int
    index: Any
    blank: int
    last_row: int
    rows_ahead: int  # how far to prefetch


@inlined
def source_of(x: Numbers, width: int, index: Int64s, blank: int, rows: int) -> Source:
    ahead = max(_NUMBERS_AHEAD // max(width, 16), _LEAST_ROWS_AHEAD)
    return Source(x, width, index, blank, rows - 1, ahead)


@inlined
def _read(source: Source, row: int, column: int, registers: Fixed, count: int) -> Vec:
    x, upcoming = source.x + column, row + source.rows_ahead
    if source.index:
        row, upcoming = source.index[row], source.index[min(upcoming, source.last_row)]
        if row == source.blank:
            return zeros(x, registers)
    prefetch(x + upcoming * source.width, registers)
    return load(x + row * source.width, registers, count)


@inlined
def _reduce_strip(
    source: Source,
    start: int,
    stop: int,
    column: int,
    take_max: bool,
    resume: bool,
    divisor: float,
    out: Numbers,
    registers: Fixed,
    count: int,
) -> int:
    """Reduce `count` columns into `out`, with what is there if resuming. Gives the next column."""
    result = _read(source, start, column, registers, count)
    if take_max:
        for row in range(start + 1, stop):
            result = maximum(result, _read(source, row, column, registers, count))
    else:
        for row in range(start + 1, stop):
            result += _read(source, row, column, registers, count)
    if resume:
        earlier = load(out + column, registers, count)
        result = maximum(result, earlier) if take_max else result + earlier
    store(out + column, result if divisor == 1 else result / divisor, count)
    return column + count


@inlined
def _reduce_column(x: Numbers, count: int, take_max: bool) -> float:
    """Rows of one number lie side by side, so they share a register. They fill at least one."""
    step = lanes(x)
    if take_max:
        greatest = load(x + (count - step), 1)
        for at in range(0, count - step, step):
            prefetch(x + (at + _NUMBERS_AHEAD), 1)
            greatest = maximum(greatest, load(x + at, 1))
        return float(lane_max(greatest))
    total = 0.0
    for block in range(0, count, _BLOCK_ROWS * step):
        sums = load(x + block, 1, count - block)
        for at in range(block + step, min(block + _BLOCK_ROWS * step, count), step):
            prefetch(x + (at + _NUMBERS_AHEAD), 1)
            sums += load(x + at, 1, count - at)
        total += lane_sum(sums)
    return total


@inlined
def reduce_rows(
    source: Source, start: int, stop: int, take_max: bool, divisor: float, out: Numbers
) -> None:
    """The maximum, or the sum over `divisor`, of rows `start` to `stop`: at least one."""
    width, step = source.width, lanes(out)
    if width == 1 and stop - start >= step and not source.index:
        out[0] = _reduce_column(source.x + start, stop - start, take_max) / divisor
        return
    for top in range(start, stop, _BLOCK_ROWS):
        bottom = min(top + _BLOCK_ROWS, stop)
        resume, by = top > start, divisor if bottom == stop else 1.0
        at = 0
        while width - at >= 8 * step:
            at = _reduce_strip(source, top, bottom, at, take_max, resume, by, out, 8, 8 * step)
        if width - at >= 4 * step:
            at = _reduce_strip(source, top, bottom, at, take_max, resume, by, out, 4, 4 * step)
        if width - at >= 2 * step:
            at = _reduce_strip(source, top, bottom, at, take_max, resume, by, out, 2, 2 * step)
        while at < width:
            left = min(width - at, step)
            at = _reduce_strip(source, top, bottom, at, take_max, resume, by, out, 1, left)


@inlined
def first_maxima(
    x: Numbers, pitch: int, start: int, stop: int, registers: Fixed, count: int
) -> Any:
    """For `count` columns, the maximum of rows `start` to `stop` and the first row that has it."""
    best = load(x + start * pitch, registers, count)
    best_rows = positions(best, start)
    for row in range(start + 1, stop):
        prefetch(x + (row + _LEAST_ROWS_AHEAD) * pitch, registers)
        values = load(x + row * pitch, registers, count)
        wins = beats(values, best)
        best, best_rows = where(wins, values, best), where(wins, row, best_rows)
    return best, best_rows


@inlined
def argmax_rows(x: Numbers, width: int, start: int, stop: int, out: Numbers, rows: Int32s) -> None:
    for column in range(0, width, 4 * lanes(x)):
        left = width - column
        best, best_rows = first_maxima(x + column, width, start, stop, 4, left)
        store(out + column, best, left)
        store(rows + column, best_rows, left)


@kernel
def segment_reduce(
    x: Numbers,
    width: int,
    index: Int64s,
    blank: int,
    offsets: Int64s,
    how: int,
    empty: float,
    out: Numbers,
    part: Part,
) -> None:
    source = source_of(x, width, index, blank, offsets[part.stop])
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        if start == stop:
            fill(out + sequence * width, width, empty)
            continue
        length = float(stop - start)
        divisor = length if how == AVERAGE else math.sqrt(length) if how == SQRT else 1.0
        reduce_rows(source, start, stop, how == MAX, divisor, out + sequence * width)


@kernel
def segment_argmax(
    x: Numbers, width: int, offsets: Int64s, empty: float, out: Numbers, rows: Int32s, part: Part
) -> None:
    for sequence in range(part.start, part.stop):
        start, stop, at = offsets[sequence], offsets[sequence + 1], sequence * width
        if start == stop:
            fill(out + at, width, empty)
            fill(rows + at, width, -1.0)
        else:
            argmax_rows(x, width, start, stop, out + at, rows + at)
