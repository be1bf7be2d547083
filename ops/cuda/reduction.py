"""Shares out reductions over sequences and windows, however uneven their lengths."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..dtypes import INT32
from ..lod import Level
from ..primitives import Windows
from ..sliding import Sliding
from .device import Device, Grid
from .launch import IN_FLIGHT, ceil_div, columns_for, row_size, vector_module
from .sources import Module
from .transfer import offsets_of, send, windows_of

DIVISORS = {"sum": 0, "max": 0, "average": 1, "sqrt": 2}  # as in segments.cu

_SECTOR_BYTES = 32  # the least that the device reads from its memory
_NO_LIMIT = 1 << 62
_ROWS_IN_INT32 = 1 << 31


def state_bytes(module: Module) -> int:
    """The size of `States` in reduce.cuh."""
    small = module.reducer == "Sum" or (module.reducer, module.real) == ("Max", "float")
    return module.lanes * (8 if small else 16)


class _Crews:
    """The ways in which a block can be split into crews for rows of `width` vectors."""

    def __init__(self, device: Device, module: Module, width: int) -> None:
        tuning = device.tuning
        self._device, self._module, self._width = device, module, width
        self._across = columns_for(width, min(tuning.reduce_columns, tuning.threads))
        self.deepest = 1 << (tuning.threads // self._across).bit_length() - 1

    def depth(self, spans: int, usual: float, longest: int) -> int:
        """How many threads should share each span."""
        device, module = self._device, self._module
        row_bytes = self._width * module.lanes * (4 if module.real == "float" else 8)
        depth = 1
        while depth < self.deepest and (
            usual > depth * device.tuning.usual_rows
            or (depth * row_bytes < _SECTOR_BYTES and usual > 2 * depth)
            or (
                spans * self._width * depth < device.resident_threads
                and longest > depth * IN_FLIGHT
            )
        ):
            depth *= 2
        return depth

    def grid(self, spans: int, depth: int) -> Grid:
        per_block = self._device.tuning.threads // self._across // depth
        blocks = ceil_div(spans, per_block) * ceil_div(self._width, self._across)
        slots = self._across * per_block * depth if depth > 1 else 0
        return Grid(blocks, (self._across, per_block * depth), slots * state_bytes(self._module))


class _Round(NamedTuple):
    """One launch's spans. The last round for a sequence names it, and the others leave partials."""

    starts: Array
    stops: Array
    sequences: Array | None = None


def reduce_segments(
    device: Device,
    x: Array,
    level: Level,
    reducer: str,
    divisor: int = 0,
    empty: float = 0.0,
    index: Array | None = None,
    blank: int = -1,
    weights: Array | None = None,
    with_extras: bool = False,
) -> tuple[Array, Array | None]:
    """Each sequence's value and, if asked for, the reducer's extra."""
    xp, tuning = device.xp, device.tuning
    module, width = vector_module("segments", row_size(x), x, reducer=reducer)
    out = xp.empty((level.count, *x.shape[1:]), x.dtype)
    extras = xp.empty(out.shape, INT32 if reducer == "Max" else x.dtype) if with_extras else None
    if not out.size:
        return out, extras
    offsets, crews = offsets_of(device, level), _Crews(device, module, width)
    results = offsets, width, divisor, float(empty), out, extras

    def run(
        source: Array | None, spans: _Round, depth: int, most_rows: int, partials: Array | None
    ) -> None:
        name, inputs = (
            ("merge_partials", [source])
            if source is not None
            else ("reduce_rows", [x])
            if index is None
            else ("reduce_indexed_rows", [x, index, blank, weights])
        )
        count = len(spans.starts)
        work = spans.starts, spans.stops, count, most_rows, depth, partials, spans.sequences
        device.launch(module, name, crews.grid(count, depth), *inputs, *work, *results)

    longest = longest_of(level)
    depth = crews.depth(level.count, level.total / level.count, longest)
    most_rows = depth * tuning.most_rows
    run(None, _Round(offsets[:-1], offsets[1:]), depth, most_rows, None)
    if longest > most_rows:
        source = None
        for spans in _long_rounds(device, level, most_rows, crews.deepest * tuning.piece_rows):
            size = len(spans.starts) * width * state_bytes(module)
            partials = xp.empty(size, np.uint8) if spans.sequences is None else None
            run(source, spans, crews.deepest, _NO_LIMIT, partials)
            source = partials
    return out, extras


def longest_of(level: Level) -> int:
    if "longest" not in level.derived:
        level.derived["longest"] = level.longest
    longest: int = level.derived["longest"]
    return longest


def _long_rounds(device: Device, level: Level, most_rows: int, piece: int) -> list[_Round]:
    """The launches, on the device, that reduce the sequences of more than `most_rows` rows."""
    key = f"cuda rounds {most_rows} {piece}"
    if key not in level.derived:
        long = np.flatnonzero(level.lengths > most_rows)
        cuts = _cut_into_pieces(level.starts[long], level.stops[long], piece)
        *bounds, sequences = send(device, [*(bound for cut in cuts for bound in cut), long])
        *early, last = zip(bounds[::2], bounds[1::2], strict=True)
        level.derived[key] = [*(_Round(*cut) for cut in early), _Round(*last, sequences)]
    rounds: list[_Round] = level.derived[key]
    return rounds


def _cut_into_pieces(starts: Array, stops: Array, piece: int) -> Iterator[tuple[Array, Array]]:
    """Spans of at most `piece` rows, then spans of those, until one is left for each span given."""
    while (stops - starts).max() > piece:
        pieces = Level.from_lengths(-((starts - stops) // piece))
        firsts = pieces.spread(starts) + piece * pieces.count_from(np.zeros_like(starts))
        yield firsts, np.minimum(firsts + piece, pieces.spread(stops))
        starts, stops = pieces.starts, pieces.stops
    yield starts, stops


def reduce_windows(
    device: Device, x: Array, windows: Windows, reducer: str, with_extras: bool = False
) -> tuple[Array, Array | None]:
    """Each window's average or maximum and, if asked for, the maximum's position."""
    lines, length, size = x.shape
    tuning = device.tuning
    too_long = length * min(size, tuning.reduce_columns) > tuning.threads * tuning.most_rows
    if too_long and 0 < lines * length < _ROWS_IN_INT32 and _is_whole_line(windows):
        return _reduce_lines(device, x, reducer, with_extras)
    out = device.xp.empty((lines, windows.count, size), x.dtype)
    extras = device.xp.empty(out.shape, INT32) if with_extras else None
    if not out.size:
        return out, extras
    spans, rest = lines * windows.count, (*windows, out, extras)
    widest = min(windows.size or ceil_div(windows.length, windows.count) + 1, windows.length)
    if size == 1 and (staging := _staging(device, windows, widest, x.itemsize)):
        per_block, shared_bytes = staging
        module, _ = vector_module("windows", 16, x, reducer=reducer)  # only the start of x matters
        grid = Grid(ceil_div(spans, per_block), (tuning.threads, 1), shared_bytes)
        device.launch(module, "reduce_staged_windows", grid, x, lines, per_block, *rest)
    else:
        module, width = vector_module("windows", size, x, reducer=reducer)
        crews = _Crews(device, module, width)
        depth = crews.depth(spans, widest, widest)
        grid = crews.grid(spans, depth)
        device.launch(module, "reduce_windows", grid, x, lines, width, depth, *rest)
    return out, extras


def reduce_sequence_windows(
    device: Device,
    x: Array,
    level: Level,
    windows: Level,
    sliding: Sliding,
    reducer: str,
    with_extras: bool = False,
) -> tuple[Array, Array | None]:
    out = device.xp.empty((windows.total, x.shape[1]), x.dtype)
    extras = device.xp.empty(out.shape, INT32) if with_extras else None
    if out.size:
        module, width = vector_module("windows", x.shape[1], x, reducer=reducer)
        widest = min(sliding.size or ceil_div(level.total, len(out)) + 1, longest_of(level))
        crews = _Crews(device, module, width)
        depth = crews.depth(len(out), widest, widest)
        arguments = x, width, depth, *windows_of(device, level, windows, sliding), out, extras
        device.launch(module, "reduce_sequence_windows", crews.grid(len(out), depth), *arguments)
    return out, extras


def _is_whole_line(windows: Windows) -> bool:
    whole = [0, windows.length, windows.length]
    return windows.count == 1 and [bound.item() for bound in windows.bounds()] == whole


def _reduce_lines(
    device: Device, x: Array, reducer: str, with_extras: bool
) -> tuple[Array, Array | None]:
    """Global pooling, with each line as a sequence: a window gets one block, a sequence many."""
    lines, length, size = x.shape
    rows, level = x.reshape(lines * length, 1, size), Level(np.arange(lines + 1) * length)
    divisor = DIVISORS["average"]  # which a maximum ignores
    out, extras = reduce_segments(device, rows, level, reducer, divisor, with_extras=with_extras)
    return out, None if extras is None else extras % length


def _staging(
    device: Device, windows: Windows, widest: int, itemsize: int
) -> tuple[int, int] | None:
    """The outputs and the shared bytes for a block of `reduce_staged_windows`, if that suits."""
    tuning = device.tuning
    if widest > tuning.staged_window:
        return None
    length, count = windows.length, windows.count
    # The most by which a window starts after the one before: within a line, and across two.
    step = min(windows.stride, length) if windows.size else ceil_div(length, count)
    last_start = (count - 1) * step - windows.before if windows.size else length - step
    wrap = length - max(last_start, 0)
    for each in (16, 8, 4, 2, 1):
        moves = each * tuning.threads - 1
        numbers = moves * step + ceil_div(moves, count) * max(wrap - step, 0) + widest
        shared_bytes = numbers * itemsize + 16  # the copy starts at a whole vector
        if shared_bytes <= tuning.staged_bytes:
            return moves + 1, shared_bytes
    return None
