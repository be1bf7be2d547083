"""Maps each primitive to a kernel: allocates its results, and divides its work."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..arrays import INT32, INT64, Array
from ..limits import WORK_PER_NUMBER
from ..lod import Level
from ..primitives import Activation, GRUCell, LSTMCell, Reduction, Windows
from ..reference import Backend, Progress
from ..tensor import Constant, Tensor
from . import activations, dense, paths, recurrent, rows, segments
from . import windows as pooling
from .buffers import allocate
from .kernels import all_variants
from .machine import CACHE_LINE_BYTES, REGISTER_BYTES
from .product import PANEL_BYTES, TILE_ROWS
from .threads import Span, split, split_sequences
from .weights import Matrix, block_rows

_ACTIVATION_WORK = 32
_STREAMED_BYTES = 16 << 20  # a result this large would only push other data out of the cache
_ROWS_WORTH_PACKING = 24
_ROWS_WORTH_REUSING = 100
_FIRST = np.zeros(1, INT64)


class CpuBackend(Backend):
    name = "cpu"

    def warm_up(self, progress: Progress | None = None) -> None:
        missing = [
            (kernel, dtype) for kernel, dtype in all_variants() if not kernel.is_ready(dtype)
        ]
        for done, (kernel, dtype) in enumerate(missing):
            if progress:
                progress(f"{kernel.name} ({dtype})", done, len(missing))
            kernel[dtype]

    def pack(self, weight: Tensor, start: int = 0, shape: tuple[int, int] | None = None) -> Matrix:
        return weight.derive(
            (self.name, start, shape),
            lambda _: Matrix(
                Backend.pack(self, weight, start, shape), isinstance(weight, Constant)
            ),
        )

    # Rows and segments

    def gather_rows(
        self, x: Array, index: Array, blank: int = -1, fill: Array | None = None
    ) -> Array:
        out = allocate((len(index), *x.shape[1:]), x.dtype)
        if out.size:
            width, index = out.nbytes // len(out) // 4, np.ascontiguousarray(index, INT64)
            rows.gather_rows.run(
                INT32,
                split(len(out), WORK_PER_NUMBER * out.size),
                *(x, width, index, blank, fill, out, out.nbytes >= _STREAMED_BYTES),
            )
        return out

    def gather_runs(self, x: Array, level: Level, firsts: Array, step: int = 1) -> Array:
        out = allocate((level.total, *x.shape[1:]), x.dtype)
        if out.size:
            rows.gather_runs.run(
                INT32,
                split_sequences(level, WORK_PER_NUMBER * out.size),
                *(x, x.nbytes // len(x) // 4, level.offsets, firsts, step),
                *(out, out.nbytes >= _STREAMED_BYTES),
            )
        return out

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        if len(arrays[0]) < _ROWS_WORTH_REUSING:
            return np.concatenate(arrays, axis)
        shape = list(arrays[0].shape)
        shape[axis] = sum([array.shape[axis] for array in arrays])
        return np.concatenate(arrays, axis, out=allocate(tuple(shape), arrays[0].dtype))

    def segment_broadcast(self, x: Array, level: Level) -> Array:
        return self.gather_runs(x, level, np.arange(level.count), 0)

    def segment_reduce(
        self,
        x: Array,
        level: Level,
        how: Reduction,
        empty: float = 0.0,
        index: Array | None = None,
        blank: int = -1,
    ) -> Array:
        out = allocate((level.count, *x.shape[1:]), x.dtype)
        width = out.size // (level.count or 1)
        numbers = x.size if index is None else len(index) * width
        segments.segment_reduce.run(
            x.dtype,
            split_sequences(level, WORK_PER_NUMBER * numbers),
            *(x, width, index, blank, level.offsets, segments.CODES[how], empty, out),
            scratch=2 * width + segments.WIDE_REGISTERS * REGISTER_BYTES,
        )
        return out

    def segment_argmax(self, x: Array, level: Level, empty: float = 0.0) -> tuple[Array, Array]:
        shape = (level.count, *x.shape[1:])
        out, index = allocate(shape, x.dtype), allocate(shape, INT32)
        segments.segment_argmax.run(
            x.dtype,
            split_sequences(level, WORK_PER_NUMBER * x.size),
            *(x, math.prod(shape[1:]), level.offsets, empty, out, index),
        )
        return out, index

    def segment_softmax(self, x: Array, level: Level) -> Array:
        out = allocate(x.shape, x.dtype)
        parts = split_sequences(level, 2 * _ACTIVATION_WORK * x.size)
        activations.softmax.run(x.dtype, parts, x, level.offsets, 0, out)
        return out

    # Windows

    def window_reduce(self, x: Array, windows: Windows, how: Reduction) -> Array:
        return _pool(x, windows, how == "average", None)

    def window_argmax(self, x: Array, windows: Windows) -> tuple[Array, Array]:
        mask = allocate((x.shape[0], windows.count, x.shape[2]), INT32)
        return _pool(x, windows, False, mask), mask

    def context_linear(
        self,
        x: Array,
        level: Level,
        first: int,
        size: int,
        weight: Matrix,
        bias: Array | None,
        act: Activation,
    ) -> Array:
        out = allocate((len(x), weight.columns), x.dtype)
        block = min(weight.block_rows, len(x) or 1)
        dense.context_linear.run(
            x.dtype,
            split_sequences(level, out.size * weight.depth),
            *(x, x.shape[1], level.offsets, first, size, weight.panels, weight.columns),
            *(bias, activations.CODES[act], block, out),
            scratch=block * weight.depth,
        )
        return out

    def lookahead(self, x: Array, level: Level, weight: Array, act: Activation) -> Array:
        out = allocate(x.shape, x.dtype)
        dense.lookahead.run(
            x.dtype,
            split_sequences(level, x.size * (_ACTIVATION_WORK + 2 * len(weight))),
            *(x, x.shape[1], level.offsets, weight, len(weight), activations.CODES[act], out),
        )
        return out

    # Dense

    def linear(
        self, x: Array, weight: Matrix, bias: Array | None = None, act: Activation = "identity"
    ) -> Array:
        depth, columns, dtype = weight.depth, weight.columns, x.dtype
        out = allocate((*x.shape[:-1], columns), dtype)
        count = out.size // (columns or 1)
        parts = split(count, out.size * depth + WORK_PER_NUMBER * (x.size + out.size), TILE_ROWS)
        layer = depth, columns, bias, activations.CODES[act]
        if weight.is_kept or count >= _ROWS_WORTH_PACKING:
            dense.linear.run(dtype, parts, x, weight.panels, *layer, weight.block_rows, out)
        else:
            room = dense.SLICE_DEPTH * columns + PANEL_BYTES
            dense.linear_unpacked.run(dtype, parts, x, weight.plain, *layer, out, scratch=room)
        return out

    def activate(self, x: Array, act: Activation) -> Array:
        if act == "identity":
            return x
        out = allocate(x.shape, x.dtype)
        parts = split(x.size, _ACTIVATION_WORK * x.size, CACHE_LINE_BYTES)
        activations.activate.run(x.dtype, parts, x, activations.CODES[act], out)
        return out

    def erf(self, x: Array) -> Array:
        out = allocate(x.shape, x.dtype)
        activations.erf.run(x.dtype, split(x.size, 16 * _ACTIVATION_WORK * x.size), x, out)
        return out

    def softmax(self, x: Array, axis: int) -> Array:
        if not x.size or math.prod(x.shape[axis:]) != x.shape[axis]:
            return super().softmax(x, axis)
        out, width = allocate(x.shape, x.dtype), x.shape[axis]
        parts = split(x.size // width, 2 * _ACTIVATION_WORK * x.size)
        activations.softmax.run(x.dtype, parts, x, None, width, out)
        return out

    # Recurrences

    def lstm_gates(self, gates: Array, cell_prev: Array, forget_bias: float) -> tuple[Array, Array]:
        (count, width), dtype = cell_prev.shape, gates.dtype
        hidden, cell = allocate((count, width), dtype), allocate((count, width), dtype)
        parts = split(count, _ACTIVATION_WORK * gates.size)
        recurrent.lstm_gates.run(dtype, parts, gates, cell_prev, width, forget_bias, hidden, cell)
        return hidden, cell

    def lstm(
        self,
        x: Array,
        level: Level,
        cell: LSTMCell,
        h_0: Array | None,
        c_0: Array | None,
        reverse: bool,
        want_cells: bool,
    ) -> tuple[Array, Array | None]:
        width, code = cell.weight.depth, activations.CODES
        hiddens = allocate((len(x), width), x.dtype)
        cells = allocate(hiddens.shape, x.dtype) if want_cells else None
        parts, order, group = _schedule(x, level, width)
        recurrent.lstm.run(
            x.dtype,
            parts,
            *(x, width, level.offsets, order, group, reverse),
            *(cell.weight.panels, cell.bias, cell.use_peepholes, code[cell.gate_activation]),
            *(code[cell.cell_activation], code[cell.candidate_activation]),
            *(h_0, c_0, hiddens, cells),
            scratch=recurrent.LSTM_SCRATCH * group * width,
        )
        return hiddens, cells

    def gru(self, x: Array, level: Level, cell: GRUCell, h_0: Array | None, reverse: bool) -> Array:
        width, code = cell.gate_weight.depth, activations.CODES
        hiddens = allocate((len(x), width), x.dtype)
        parts, order, group = _schedule(x, level, width)
        recurrent.gru.run(
            x.dtype,
            parts,
            *(x, width, level.offsets, order, group, reverse),
            *(cell.gate_weight.panels, cell.candidate_weight.panels),
            *(cell.bias, cell.recurrent_bias, cell.origin_mode, cell.reset_after),
            *(code[cell.gate_activation], code[cell.candidate_activation], h_0, hiddens),
            scratch=recurrent.GRU_SCRATCH * group * width,
        )
        return hiddens

    # Dynamic programmes

    def viterbi(self, emissions: Array, level: Level, transition: Array) -> Array:
        count, tags = emissions.shape
        path = allocate((count, 1), INT64)
        paths.viterbi.run(
            emissions.dtype,
            split_sequences(level, count * (8 * tags * tags + 500)),
            *(emissions, tags, level.offsets, transition, allocate((count, tags), INT32), path),
            scratch=2 * (tags + REGISTER_BYTES),
        )
        return path

    def edit_distance(self, x: Array, x_level: Level, y: Array, y_level: Level) -> Array:
        distances = allocate((x_level.count,), INT64)
        paths.edit_distance.run(
            INT32,
            split_sequences(x_level, 64 * len(x) * y_level.longest),
            *(x, x_level.offsets, y, y_level.offsets, allocate(y.shape, INT64), distances),
        )
        return distances


def _schedule(x: Array, level: Level, width: int) -> tuple[Sequence[Span], Array, int]:
    """A recurrence's parts, the sequences of each from the longest down, and a group's size."""
    work = x.size * (width + _ACTIVATION_WORK)
    if level.count <= 1:
        return split(level.count, work), _FIRST, 1
    parts = split_sequences(level, work)
    key = "longest first", *parts
    if key not in level.derived:
        shortness = level.starts - level.stops
        orders = [shortness[start:stop].argsort(kind="stable") + start for start, stop, _ in parts]
        level.derived[key] = np.concatenate(orders)
    return parts, level.derived[key], min(level.count, block_rows(4 * width * x.itemsize))


_remembered_bounds = functools.lru_cache(64)(Windows.bounds)


def _pool(x: Array, windows: Windows, average: bool, mask: Array | None) -> Array:
    (outer, length, inner), count, dtype = x.shape, windows.count, x.dtype
    out = allocate((outer, count, inner), dtype)
    if not out.size:
        return out
    starts, stops, divisors = _remembered_bounds(windows) if count <= 4096 else windows.bounds()
    bounds = starts, stops, divisors if average else None, count
    work = WORK_PER_NUMBER * (x.size + out.size) + 4 * out.size * min(windows.size, length)
    lanes = REGISTER_BYTES // dtype.itemsize
    fills_registers = mask is None and (windows.size or length // count) >= 6 * lanes
    is_narrow = mask is None and windows.stride in (1, 2) and windows.size <= 2 * lanes
    if inner == 1 and is_narrow and count >= 2 * lanes:
        form = windows.size, windows.stride, windows.before, count
        room = windows.stride * (count + windows.size + 2 * pooling.SLIDING_REGISTERS * lanes)
        scales = divisors.astype(dtype) if average else None
        pooling.pool_sliding.run(
            dtype, split(outer, work), x, length, *form, scales, out, scratch=room
        )
    elif inner == 1 and 4 * outer > lanes and not fills_registers:
        parts, room = split(outer, work, lanes), (length + 2 * count + 3 * lanes) * lanes
        pooling.pool_lines.run(dtype, parts, x, length, *bounds, out, mask, scratch=room)
    else:
        parts, room = split(outer, work), inner + segments.WIDE_REGISTERS * lanes
        pooling.pool_rows.run(
            dtype, parts, x, length, inner, *bounds, None, out, mask, scratch=room
        )
    return out
