"""Kernels that copy rows. They move 32-bit words, and so serve every dtype but bool."""

import math
from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...dtypes import INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...lod import Level
from ..jit.kernel import inlined, integer_kernel
from ..jit.machine import CACHE_LINE_BYTES, REGISTER_BYTES
from ..jit.memory import address_of, finish_streaming, lanes, load, prefetch, store, stream, zeros
from ..jit.parameters import Int64s, Numbers, Part, Words
from ..jit.vectors import filled
from ..launcher import Launcher

WORD_BYTES = 4
_ROWS_AHEAD = 8
_ROWS_WORTH_REUSING = 100
_STREAMED_BYTES = 16 << 20
_LINE_WORDS, _LINE_REGISTERS = CACHE_LINE_BYTES // 4, CACHE_LINE_BYTES // REGISTER_BYTES


@inlined
def copy(source: Numbers, count: int, target: Numbers) -> None:
    step = lanes(source)
    if count < step:
        for at in range(count):
            target[at] = source[at]
        return
    for at in range(0, count - step, step):
        store(target + at, load(source + at, 1))
    # Going over some numbers twice is quicker than a masked store.
    store(target + (count - step), load(source + (count - step), 1))


@inlined
def fill(target: Numbers, count: int, value: float) -> None:
    for at in range(0, count, lanes(target)):
        store(target + at, filled(zeros(target, 1), value), count - at)


@inlined
def copy_or_clear(source: Numbers, first: int, count: int, target: Numbers) -> None:
    """Copy from `source + first`; a null source stands for zeros."""
    if source:
        copy(source + first, count, target)
    else:
        fill(target, count, 0.0)


@inlined
def _is_streamed(out: Words, out_bytes: int) -> bool:
    """Whether to write past the caches, where a large result would only push other data out."""
    return out_bytes >= _STREAMED_BYTES and address_of(out) % CACHE_LINE_BYTES == 0


@inlined
def _write_rows(source: Words, rows: int, width: int, target: Words, streaming: bool) -> None:
    if streaming and width % lanes(source) == 0:  # so that every row starts on a register
        for at in range(0, rows * width, lanes(source)):
            stream(target + at, load(source + at, 1))
    else:
        copy(source, rows * width, target)


@inlined
def _stream_repeats(out: Words, start: int, written: int, stop: int, width: int) -> None:
    """Go on from `written` to `stop` with the copies of a row that begin at `start`.

    Whole cache lines are streamed wherever the rows end, each from its place in the first copies.
    """
    first_line, last_line = written - written % _LINE_WORDS, stop - stop % _LINE_WORDS
    place = (first_line - start) % width
    for line in range(first_line, last_line, _LINE_WORDS):
        stream(out + line, load(out + (start + place), _LINE_REGISTERS))
        place += _LINE_WORDS
        while place >= width:
            place -= width
    copy(out + (start + place), stop - last_line, out + last_line)


@integer_kernel
def gather_rows(
    x: Words,
    width: int,
    index: Int64s,
    blank: int,
    blank_row: Words,
    out: Words,
    out_bytes: int,
    part: Part,
) -> None:
    streaming = _is_streamed(out, out_bytes)
    for row in range(part.start, part.stop):
        upcoming = x + index[min(row + _ROWS_AHEAD, part.stop - 1)] * width
        for at in range(0, min(width, 32 * lanes(x)), 2 * lanes(x)):
            prefetch(upcoming + at, 2)
        if index[row] == blank:
            copy_or_clear(blank_row, 0, width, out + row * width)
        else:
            _write_rows(x + index[row] * width, 1, width, out + row * width, streaming)
    if streaming:
        finish_streaming()


@integer_kernel
def gather_runs(
    x: Words,
    width: int,
    offsets: Int64s,
    firsts: Int64s,
    step: int,
    out: Words,
    out_bytes: int,
    part: Part,
) -> None:
    """Each sequence reads from its row in `firsts`: forwards, backwards, or on the spot.

    Without `firsts`, sequence `i` reads from row `i`.
    """
    pattern_rows, streaming = 2 + 2 * _LINE_WORDS // width, _is_streamed(out, out_bytes)
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        source = x + (firsts[sequence] if firsts else sequence) * width
        if step == 1:
            _write_rows(source, stop - start, width, out + start * width, streaming)
        elif step == 0 and streaming and width % lanes(x) and stop - start > 4 * pattern_rows:
            for row in range(start, start + pattern_rows):
                copy(source, width, out + row * width)
            _stream_repeats(out, start * width, (start + pattern_rows) * width, stop * width, width)
        else:
            for row in range(start, stop):
                _write_rows(source, 1, width, out + row * width, streaming)
                source += step * width
    if streaming:
        finish_streaming()


@integer_kernel
def place_columns(x: Words, width: int, out: Words, first: int, pitch: int, part: Part) -> None:
    """Copy each row of `x` into that of a wider `out`, from its column `first`."""
    for row in range(part.start, part.stop):
        prefetch(out + ((row + _ROWS_AHEAD) * pitch + first), 4)  # too far apart to be foreseen
        copy(x + row * width, width, out + (row * pitch + first))


@integer_kernel
def count_strays(ids: Int64s, limit: int, part: Part) -> int:
    """How many ids are outside `0 .. limit - 1`."""
    strays = 0
    for at in range(part.start, part.stop):
        strays += (ids[at] < 0) | (ids[at] >= limit)
    return strays


@integer_kernel
def count_differences(offsets: Int64s, others: Int64s, part: Part) -> int:
    differences = 0
    for at in range(part.start, part.stop):
        differences += offsets[at] != others[at]
    return differences


class RowLauncher(Launcher):
    def gather_rows(
        self, x: Array, index: Array, blank: int = -1, fill: Array | None = None
    ) -> Array:
        if x.itemsize < WORD_BYTES:
            return super().gather_rows(x, index, blank, fill)
        count = index.shape[0]
        out = self.allocate((count, *x.shape[1:]), x.dtype)
        if out.size:
            self.launch(
                gather_rows,
                INT32,
                count,
                work=WORK_PER_NUMBER * out.size,
                args=(
                    x,
                    _row_words(x),
                    index.astype(INT64, "C", copy=False),
                    blank,
                    fill,
                    out,
                    out.nbytes,
                ),
            )
        return out

    def gather_runs(self, x: Array, level: Level, firsts: Array | None, step: int = 1) -> Array:
        if x.itemsize < WORD_BYTES:
            firsts = np.arange(level.count) if firsts is None else firsts[: level.count]
            return x[level.spread(firsts) + step * level.count_from(np.zeros_like(firsts))]
        out = self.allocate((level.total, *x.shape[1:]), x.dtype)
        if out.size:
            self.launch(
                gather_runs,
                INT32,
                level,
                work=WORK_PER_NUMBER * out.size,
                args=(x, _row_words(x), level.offsets, firsts, step, out, out.nbytes),
            )
        return out

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        first = arrays[0]
        is_short = type(first) is np.ndarray and len(first) < _ROWS_WORTH_REUSING
        if is_short or first.itemsize < WORD_BYTES:
            return np.concatenate(arrays, axis)
        total = sum([array.shape[axis] for array in arrays])
        out = self.allocate((*first.shape[:axis], total, *first.shape[axis + 1 :]), first.dtype)
        count, column = math.prod(first.shape[:axis]), 0
        for array in arrays if out.size else ():
            self.launch(
                place_columns,
                INT32,
                count,
                work=WORK_PER_NUMBER * array.size,
                args=(
                    array,
                    (width := _row_words(array, axis)),
                    out,
                    column,
                    _row_words(out, axis),
                ),
            )
            column += width
        return out

    def segment_broadcast(self, x: Array, level: Level) -> Array:
        return self.gather_runs(x, level, None, 0)


def _row_words(x: Array, axis: int = 1) -> int:
    """The 32-bit words in the axes from `axis` on."""
    return math.prod(x.shape[axis:]) * (x.itemsize // WORD_BYTES)
