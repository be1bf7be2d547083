"""Kernels that reduce runs of rows."""

import math
from typing import Any, NamedTuple

from ...arrays import Array
from ...dtypes import FLOATS, INT32
from ...limits import WORK_PER_NUMBER
from ...lod import Level
from ...primitives import Reduction
from ..jit.kernel import inlined, kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import lanes, load, load_like, prefetch, spaced, store, zeros
from ..jit.parameters import Fixed, Int32s, Int64s, Numbers, Part, Vec
from ..jit.vectors import beats, filled, lane_max, lane_sum, maximum, positions, where
from ..launcher import Launcher
from .rows import copy, fill

SUM, AVERAGE, SQRT, MAX = range(4)
CODES = {"sum": SUM, "average": AVERAGE, "sqrt": SQRT, "max": MAX}

# A long run is summed in blocks of rows, which keeps float32 from drifting.
BLOCK_ROWS = 256
_FEW_ROWS = 4
WIDE_REGISTERS = 4
_NUMBERS_AHEAD, _ROWS_AHEAD = 1024, 8


class InputRows(NamedTuple):
    """The rows of `x`; or those that an index picks from it, with `blank_row` for `blank`."""

    x: Any
    width: int
    index: Any
    last_row: int
    blank: int
    blank_row: Any


@inlined
def _picked(source: InputRows, row: int) -> Any:
    """The row that the index names, and a later one that is worth prefetching."""
    chosen = source.index[row]
    upcoming = source.index[min(row + _ROWS_AHEAD, source.last_row)]
    first = source.blank_row if chosen == source.blank else source.x + chosen * source.width
    return first, source.x + upcoming * source.width


class Block(NamedTuple):
    """Rows to reduce into a result, which holds that of the rows before them if resuming."""

    start: int
    stop: int
    take_max: bool
    resume: bool
    divisor: float


@inlined
def _write(result: Vec, block: Block, out: Numbers, count: int) -> None:
    if block.resume:
        earlier = load_like(out, result, count)
        result = maximum(result, earlier) if block.take_max else result + earlier
    store(out, result if block.divisor == 1 else result / block.divisor, count)


@inlined
def _combine(result: Vec, x: Numbers, count: int, take_max: bool) -> Vec:
    values = load_like(x, result, count)
    return maximum(result, values) if take_max else result + values


@inlined
def _reduce_in_registers(
    source: InputRows, block: Block, column: int, count: int, half: Fixed, out: Numbers
) -> None:
    """Reduce `count` columns as two halves of `half` registers, which overlap to avoid a mask."""
    x, width, inside = source.x + column, source.width, half * lanes(out)
    if half == 1:
        inside = min(count, inside)
    apart = count - inside
    result = filled(zeros(spaced(x, apart, 2, 2), half), -math.inf if block.take_max else 0.0)
    if source.index:
        for row in range(block.start, block.stop):
            first, upcoming = _picked(source, row)
            prefetch(upcoming + column, half)
            prefetch(upcoming + (column + apart), half)
            result = _combine(result, spaced(first + column, apart, 2, 2), inside, block.take_max)
    else:
        at = block.start * width
        while at < block.stop * width:  # LLVM would unroll a `for`, to the cost of short runs
            if half <= 2:
                prefetch(x + (at + _NUMBERS_AHEAD), 4)
            elif REGISTER_BYTES == 64 and block.stop - block.start > _FEW_ROWS:
                # Narrower registers do better without, and so do short windows that overlap.
                prefetch(x + (at + _NUMBERS_AHEAD), 8)
            result = _combine(result, spaced(x + at, apart, 2, 2), inside, block.take_max)
            at += width
    _write(result, block, spaced(out + column, apart, 2, 2), inside)


@inlined
def _reduce_in_cache(source: InputRows, block: Block, scratch: Numbers, out: Numbers) -> None:
    """Memory is far quicker to read in order than a strip of columns at a time.

    The CPU foresees such reads best when nothing is prefetched for it.
    """
    width, step = source.width, WIDE_REGISTERS * lanes(out)
    fill(scratch, width + step, -math.inf if block.take_max else 0.0)
    for row in range(block.start, block.stop):
        first = source.x + row * width
        if source.index:
            first, upcoming = _picked(source, row)
            for column in range(0, width, step):
                prefetch(upcoming + column, WIDE_REGISTERS)
        for column in range(0, width, step):
            result = load(scratch + column, WIDE_REGISTERS)
            store(
                scratch + column, _combine(result, first + column, width - column, block.take_max)
            )
    for column in range(0, width, step):
        _write(load(scratch + column, WIDE_REGISTERS), block, out + column, width - column)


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
    for block in range(0, count, BLOCK_ROWS * step):
        sums = load(x + block, 1, count - block)
        for at in range(block + step, min(block + BLOCK_ROWS * step, count), step):
            prefetch(x + (at + _NUMBERS_AHEAD), 1)
            sums += load(x + at, 1, count - at)
        total += lane_sum(sums)
    return total


@inlined
def reduce_rows(
    source: InputRows,
    start: int,
    stop: int,
    take_max: bool,
    divisor: float,
    out: Numbers,
    scratch: Numbers,
) -> None:
    """The maximum, or the sum over `divisor`, of rows `start` to `stop`: at least one.

    `scratch` holds a row, and `WIDE_REGISTERS` to spare.
    """
    width, step = source.width, lanes(out)
    if width == 1 and stop - start >= step and not source.index:
        out[0] = _reduce_column(source.x + start, stop - start, take_max) / divisor
        return
    for top in range(start, stop, BLOCK_ROWS):
        bottom = min(top + BLOCK_ROWS, stop)
        block = Block(top, bottom, take_max, top > start, divisor if bottom == stop else 1.0)
        if width <= 2 * step:
            _reduce_in_registers(source, block, 0, width, 1, out)
        elif width <= 4 * step:
            _reduce_in_registers(source, block, 0, width, 2, out)
        elif width <= 8 * step:
            _reduce_in_registers(source, block, 0, width, 4, out)
        elif width <= 16 * step or stop - start <= _FEW_ROWS:
            strip = min(width, 16 * step)
            for column in range(0, width, strip):
                _reduce_in_registers(source, block, min(column, width - strip), strip, 8, out)
        else:
            _reduce_in_cache(source, block, scratch, out)


@inlined
def first_maxima(
    x: Numbers, pitch: int, start: int, stop: int, registers: Fixed, count: int
) -> Any:
    """For `count` columns, the maximum of rows `start` to `stop` and the first row that has it."""
    best = load(x + start * pitch, registers, count)
    best_rows = positions(best, start)
    for row in range(start + 1, stop):
        prefetch(x + (row + _ROWS_AHEAD) * pitch, registers)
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
    scratch: Numbers,
    part: Part,
) -> None:
    blank_row = scratch + (width + 2 * WIDE_REGISTERS * lanes(x))
    if blank >= 0:
        fill(blank_row, width, 0.0)
    source = InputRows(x, width, index, offsets[part.stop] - 1, blank, blank_row)
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        if start == stop:
            fill(out + sequence * width, width, empty)
            continue
        length = float(stop - start)
        divisor = length if how == AVERAGE else math.sqrt(length) if how == SQRT else 1.0
        reduce_rows(source, start, stop, how == MAX, divisor, out + sequence * width, scratch)


@kernel
def segment_end(
    x: Numbers, width: int, offsets: Int64s, last: bool, empty: float, out: Numbers, part: Part
) -> None:
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        if start == stop:
            fill(out + sequence * width, width, empty)
        else:
            copy(x + (stop - 1 if last else start) * width, width, out + sequence * width)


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


class SegmentLauncher(Launcher):
    def segment_end(self, x: Array, level: Level, last: bool, empty: float = 0.0) -> Array:
        if x.dtype not in FLOATS:
            return super().segment_end(x, level, last, empty)
        out = self.allocate((level.count, *x.shape[1:]), x.dtype)
        self.launch(
            segment_end,
            x.dtype,
            level.count,
            work=WORK_PER_NUMBER * out.size,
            args=(x, math.prod(x.shape[1:]), level.offsets, last, empty, out),
        )
        return out

    def segment_reduce(
        self,
        x: Array,
        level: Level,
        how: Reduction,
        empty: float = 0.0,
        index: Array | None = None,
        blank: int = -1,
    ) -> Array:
        out, width = self.allocate((level.count, *x.shape[1:]), x.dtype), math.prod(x.shape[1:])
        self.launch(
            segment_reduce,
            x.dtype,
            level,
            work=WORK_PER_NUMBER * width * level.total,
            args=(x, width, index, blank, level.offsets, CODES[how], empty, out),
            scratch=2 * width + WIDE_REGISTERS * REGISTER_BYTES,
        )
        return out

    def segment_argmax(self, x: Array, level: Level, empty: float = 0.0) -> tuple[Array, Array]:
        shape = (level.count, *x.shape[1:])
        out, index = self.allocate(shape, x.dtype), self.allocate(shape, INT32)
        self.launch(
            segment_argmax,
            x.dtype,
            level,
            work=WORK_PER_NUMBER * x.size,
            args=(x, math.prod(shape[1:]), level.offsets, empty, out, index),
        )
        return out, index
