"""Kernels that copy rows. They move 32-bit words, and so serve every dtype."""

from .kernels import Int64s, Numbers, Part, Words, inlined, integer_kernel
from .memory import finish_streaming, lanes, load, prefetch, store, stream
from .vectors import filled

_ROWS_AHEAD = 8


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
def clear(target: Numbers, count: int) -> None:
    for at in range(0, count, lanes(target)):
        store(target + at, filled(load(target, 1, 0), 0), count - at)


@inlined
def copy_or_clear(source: Numbers, first: int, count: int, target: Numbers) -> None:
    """Copy from `source + first`; a null source stands for zeros."""
    if source:
        copy(source + first, count, target)
    else:
        clear(target, count)


@inlined
def _write_row(source: Numbers, width: int, target: Numbers, streaming: bool) -> None:
    if streaming:
        for at in range(0, width, lanes(source)):
            stream(target + at, load(source + at, 1))
    else:
        copy(source, width, target)


@integer_kernel
def gather_rows(
    x: Words,
    width: int,
    index: Int64s,
    blank: int,
    fill: Words,
    out: Words,
    streaming: bool,
    part: Part,
) -> None:
    for row in range(part.start, part.stop):
        upcoming = x + index[min(row + _ROWS_AHEAD, part.stop - 1)] * width
        for at in range(0, min(width, 32 * lanes(x)), 2 * lanes(x)):
            prefetch(upcoming + at, 2)
        if index[row] == blank:
            copy_or_clear(fill, 0, width, out + row * width)
        else:
            _write_row(x + index[row] * width, width, out + row * width, streaming)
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
    streaming: bool,
    part: Part,
) -> None:
    """Each sequence reads from its row in `firsts`: forwards, backwards, or on the spot."""
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        source = x + firsts[sequence] * width
        if step == 1:
            _write_row(source, (stop - start) * width, out + start * width, streaming)
            continue
        for row in range(start, stop):
            _write_row(source, width, out + row * width, streaming)
            source += step * width
    if streaming:
        finish_streaming()
