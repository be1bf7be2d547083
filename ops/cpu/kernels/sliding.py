"""Finds a window's rows inside a kernel, as `ops/sliding.py` lays them out."""

from typing import Any, NamedTuple

from ...sliding import Sliding
from ..jit.kernel import inlined


class Sequences(NamedTuple):
    """Where each of `count` sequences starts: by `offsets`, or if that is null `length` apart."""

    offsets: Any
    count: int  # type: ignore[assignment]
    length: int


class Line(NamedTuple):
    """One sequence: its rows, its windows, and its padding."""

    start: int
    length: int
    first_window: int
    windows: int
    before: int
    after: int


@inlined
def start_of(sequences: Sequences, sequence: int) -> int:
    return sequences.offsets[sequence] if sequences.offsets else sequence * sequences.length


@inlined
def sequence_of(sequences: Sequences, item: int) -> int:
    low, high = 0, sequences.count
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if start_of(sequences, middle) <= item else (low, middle)
    return low


@inlined
def line_of(rows: Sequences, windows: Sequences, sequence: int, sliding: Sliding) -> Line:
    start, first_window = start_of(rows, sequence), start_of(windows, sequence)
    length = start_of(rows, sequence + 1) - start
    count = start_of(windows, sequence + 1) - first_window
    before, after = sliding.before, sliding.after
    if sliding.is_same:
        last_tap = (count - 1) * sliding.stride + (sliding.size - 1) * sliding.dilation
        total = max(last_tap + 1 - length, 0)
        before, after = total // 2, total - total // 2
    return Line(start, length, first_window, count, before, after)


@inlined
def taps_inside(line: Line, window: int, sliding: Sliding) -> Any:
    """The row of a window's tap 0, and from which tap to which it is inside its sequence."""
    first, gap = (window - line.first_window) * sliding.stride - line.before, sliding.dilation
    low = (gap - 1 - first) // gap if first < 0 else 0
    is_cut = first + (sliding.size - 1) * gap >= line.length
    high = (line.length - first + gap - 1) // gap if is_cut else sliding.size
    return line.start + first, low, high
