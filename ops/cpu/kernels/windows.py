"""Kernels that pool windows along sequences, or along axis 1 of `x [outer, length, inner]`.

Window `j` runs from `starts[j]` to `stops[j]`. Averages come with `divisors`, maxima without, and
`mask` is null unless the positions of the maxima are wanted.
"""

import functools
import math
from typing import Any

from ...arrays import Array
from ...dtypes import INT32
from ...limits import WORK_PER_NUMBER
from ...lod import Level
from ...primitives import (
    Reduction,
    Windows,
)
from ...sliding import Sliding
from ..jit.kernel import inlined, kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import (
    as_int32s,
    lanes,
    load,
    load_like,
    load_narrow,
    prefetch,
    spaced,
    square,
    store,
    zeros,
)
from ..jit.parameters import Fixed, Int32s, Int64s, Numbers, Part, Vec
from ..jit.vectors import evens, maximum, square_like, transposed
from ..launcher import Launcher
from .rows import copy, fill
from .segments import WIDE_REGISTERS, InputRows, argmax_rows, first_maxima, reduce_rows
from .sliding import Line, Sequences, line_of, sequence_of

MAX_WINDOWS_KEPT = 4096
SLIDING_REGISTERS = 4
_TWICE_AS_MANY = 2 * SLIDING_REGISTERS
_NUMBERS_AHEAD = 2048
_WINDOWS_ABREAST = 4
_SMALLEST_REGISTER = 16  # bytes; a wider one straddles cache lines, even where it is masked


@inlined
def _window(line: Line, j: int, sliding: Sliding) -> Any:
    """Its first position, the one after its last, and an average's divisor."""
    if not sliding.size:
        start = j * line.length // line.windows
        stop = ((j + 1) * line.length + line.windows - 1) // line.windows
        return start, stop, stop - start
    first = j * sliding.stride - line.before
    start, stop = max(first, 0), min(first + sliding.size, line.length)
    padded = min(sliding.size, line.length + line.after - first)
    return start, stop, padded if sliding.counts_padding else stop - start


@inlined
def _pool_abreast(
    x: Any, inner: int, count: int, room: Fixed, size: int, take_max: bool, divisor: int, out: Any
) -> None:
    """`size` rows that fit `room` bytes, from one address or several. It moves `count` numbers."""
    pooled, at = load_narrow(x, room, count), inner
    while at < size * inner:  # LLVM would unroll a `for`, to the cost of small windows
        values = load_like(x + at, pooled, count)
        pooled = maximum(pooled, values) if take_max else pooled + values
        at += inner
    store(out, pooled if take_max else pooled / divisor, count)


@inlined
def _pool_narrow(
    x: Numbers, inner: int, line: Line, js: Any, sliding: Sliding, take_max: bool, out: Numbers
) -> None:
    """Short windows over a few channels, where choosing how to reduce each would dominate."""
    j, size, stride = js.start, sliding.size, sliding.stride
    whole_stop = min((line.length + line.before - size) // stride + 1, js.stop)
    while j < js.stop:
        first, target = j * stride - line.before, out + j * inner
        if first >= 0 and j + _WINDOWS_ABREAST <= whole_stop:
            sources = spaced(x + first * inner, stride * inner, _WINDOWS_ABREAST, _WINDOWS_ABREAST)
            targets = spaced(target, inner, _WINDOWS_ABREAST, _WINDOWS_ABREAST)
            # What spills into later windows is written over in their turn, and needs no mask.
            count = lanes(x) if (whole_stop - j - _WINDOWS_ABREAST) * inner >= lanes(x) else inner
            if inner * REGISTER_BYTES <= _SMALLEST_REGISTER * lanes(x):
                _pool_abreast(
                    sources, inner, count, _SMALLEST_REGISTER, size, take_max, size, targets
                )
            else:
                _pool_abreast(sources, inner, count, REGISTER_BYTES, size, take_max, size, targets)
            j += _WINDOWS_ABREAST
        else:
            start, stop, divisor = _window(line, j, sliding)
            source = x + start * inner
            _pool_abreast(
                source, inner, inner, REGISTER_BYTES, stop - start, take_max, divisor, target
            )
            j += 1


@kernel
def pool_rows(
    x: Numbers,
    inner: int,
    offsets: Int64s,
    window_offsets: Int64s,
    outer: int,
    length: int,
    count: int,
    size: int,
    stride: int,
    dilation: int,
    before: int,
    after: int,
    is_same: bool,
    counts_padding: bool,
    take_max: bool,
    no_index: Int64s,
    out: Numbers,
    mask: Int32s,
    scratch: Numbers,
    part: Part,
) -> None:
    """A window is a run of rows, and the lanes of a register are neighbours along `inner`.

    Without offsets, each sequence has `length` rows and `count` windows. An item is a window.
    """
    rows, windows = Sequences(offsets, outer, length), Sequences(window_offsets, outer, count)
    sliding = Sliding(size, stride, dilation, before, after, is_same, counts_padding)
    is_narrow = inner <= lanes(x) and 0 < size < 2 * lanes(x) and not mask
    sequence, window = sequence_of(windows, part.start), part.start
    while window < part.stop:
        line = line_of(rows, windows, sequence, sliding)
        source = InputRows(x + line.start * inner, inner, no_index, 0, -1, x)
        js = range(window - line.first_window, min(line.windows, part.stop - line.first_window))
        first = line.first_window * inner
        if is_narrow:
            _pool_narrow(source.x, inner, line, js, sliding, take_max, out + first)
        else:
            for j in js:
                (start, stop, divisor), at = _window(line, j, sliding), first + j * inner
                if mask:
                    argmax_rows(source.x, inner, start, stop, out + at, mask + at)
                else:
                    scale = 1.0 if take_max else float(divisor)
                    reduce_rows(source, start, stop, take_max, scale, out + at, scratch)
        sequence, window = sequence + 1, line.first_window + line.windows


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

    A line that needs padding is first copied between numbers that change no result.
    """
    step, end = SLIDING_REGISTERS * lanes(x), (count - 1) * stride + size - before
    reach = (count + step) * stride + size  # what the loads for a line may touch
    is_padded = before > 0 or end > length
    fill(scratch, reach, 0.0 if divisors else -math.inf)
    for line in range(part.start, part.stop):
        first = x + line * length
        upcoming = first + _NUMBERS_AHEAD
        if is_padded or (part.stop - line) * length < reach:
            copy(first, min(length, end), scratch + before)
            first = scratch
        for j in range(0, count, step):
            prefetch(upcoming + j * stride, SLIDING_REGISTERS)
            if stride == 1:
                pooled = _slide(first + j, size, not divisors, SLIDING_REGISTERS)
            else:
                prefetch(upcoming + (2 * j + step), SLIDING_REGISTERS)
                pooled = evens(_slide(first + 2 * j, size, not divisors, _TWICE_AS_MANY))
            if divisors:
                pooled /= load(divisors + j, SLIDING_REGISTERS, count - j)
            # What spills into the next line is written over in its turn, and needs no mask.
            at = line * count + j
            store(out + at, pooled, part.stop * count - at)


@inlined
def _slide(x: Numbers, size: int, take_max: bool, registers: Fixed) -> Vec:
    """The maximum or the sum of the window that starts at each position."""
    pooled, tap = load(x, registers), 1
    while tap < size:  # LLVM would unroll a `for`, to the cost of small windows
        values = load(x + tap, registers)
        pooled = maximum(pooled, values) if take_max else pooled + values
        tap += 1
    return pooled


class WindowLauncher(Launcher):
    def window_reduce(self, x: Array, windows: Windows, how: Reduction) -> Array:
        return self._pool(x, windows, how == "average", None)

    def window_argmax(self, x: Array, windows: Windows) -> tuple[Array, Array]:
        mask = self.allocate((x.shape[0], windows.count, x.shape[2]), INT32)
        return self._pool(x, windows, False, mask), mask

    def sliding_reduce(
        self, x: Array, level: Level, windows: Level, sliding: Sliding, how: Reduction
    ) -> Array:
        out = self.allocate((windows.total, x.shape[1]), x.dtype)
        sequences = level.offsets, windows.offsets, level.count, 0, 0
        self._pool_rows(x, sequences, sliding, how == "average", out, None)
        return out

    def sliding_argmax(
        self, x: Array, level: Level, windows: Level, sliding: Sliding
    ) -> tuple[Array, Array]:
        out, mask = (self.allocate((windows.total, x.shape[1]), each) for each in (x.dtype, INT32))
        sequences = level.offsets, windows.offsets, level.count, 0, 0
        self._pool_rows(x, sequences, sliding, False, out, mask)
        return out, mask

    def _pool_rows(
        self,
        x: Array,
        sequences: tuple[Any, ...],
        sliding: Sliding,
        average: bool,
        out: Array,
        mask: Array | None,
    ) -> None:
        if inner := x.shape[-1]:
            self.launch(
                pool_rows,
                x.dtype,
                math.prod(out.shape[:-1]),
                work=_work(x, out, sliding.size),
                args=(x, inner, *sequences, *sliding, not average, None, out, mask),
                scratch=inner + WIDE_REGISTERS * REGISTER_BYTES,
            )

    def _bounds(self, windows: Windows) -> tuple[Array, Array, Array]:
        return _kept_bounds(windows) if windows.count <= MAX_WINDOWS_KEPT else windows.bounds()

    def _pool(self, x: Array, windows: Windows, average: bool, mask: Array | None) -> Array:
        (outer, length, inner), count, dtype = x.shape, windows.count, x.dtype
        out = self.allocate((outer, count, inner), dtype)
        if not out.size:
            return out
        work = _work(x, out, min(windows.size, length))
        lanes = REGISTER_BYTES // dtype.itemsize
        fills_registers = mask is None and (windows.size or length // count) >= 6 * lanes
        is_narrow = mask is None and windows.stride in (1, 2) and windows.size <= 2 * lanes
        if inner == 1:  # a batch of another size may take another kernel
            for each in (pool_sliding, pool_lines, pool_rows):
                each.expect(dtype)
        if inner == 1 and is_narrow and count >= 2 * lanes:
            form = windows.size, windows.stride, windows.before, count
            room = windows.stride * (count + windows.size + 2 * SLIDING_REGISTERS * lanes)
            scales = self._bounds(windows)[2].astype(dtype) if average else None
            self.launch(
                pool_sliding,
                dtype,
                outer,
                work=work,
                args=(x, length, *form, scales, out),
                scratch=room,
            )
        elif inner == 1 and 4 * outer > lanes and not fills_registers:
            starts, stops, divisors = self._bounds(windows)
            bounds = starts, stops, divisors if average else None, count
            room = (length + 2 * count + 3 * lanes) * lanes
            self.launch(
                pool_lines,
                dtype,
                outer,
                work=work,
                args=(x, length, *bounds, out, mask),
                multiple=lanes,
                scratch=room,
            )
        else:
            after, counts_padding = windows.padded_stop - length, bool(windows.padded_stop)
            sliding = Sliding(
                windows.size, windows.stride, 1, windows.before, after, False, counts_padding
            )
            self._pool_rows(x, (None, None, outer, length, count), sliding, average, out, mask)
        return out


def _work(x: Array, out: Array, size: int) -> int:
    return WORK_PER_NUMBER * (x.size + out.size) + 4 * out.size * size


_kept_bounds = functools.lru_cache(64)(Windows.bounds)
