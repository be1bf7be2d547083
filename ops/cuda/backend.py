"""The primitives on a GPU."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

from ..arrays import Array
from ..backend import Backend, Progress
from ..dtypes import FLOATS, INT8, INT32, INT64
from ..errors import BackendError
from ..lod import Level
from ..primitives import (
    ACTIVATION_CODES,
    Attention,
    Function,
    GRUCell,
    LayerActivation,
    LSTMCell,
    Packed,
    Projection,
    Reduction,
    RNNCell,
    Windows,
)
from ..sliding import Sliding
from ..tensor import Constant, LoDTensor
from . import attention, recurrence, reduction, rows, transfer
from .device import Device, Grid
from .launch import IN_FLIGHT, row_size, scalar_module, tiles, vector_module, walking_tiles
from .sources import MODULES, Module
from .transfer import offsets_of, windows_of
from .tuning import Tuning

_WARP = 32
_FUNCTION_CODES = ACTIVATION_CODES | {"erf": len(ACTIVATION_CODES)}


class CudaBackend(Backend):
    """The `cuda` back end. Raises `BackendError` if CuPy, the driver or a device is missing."""

    name = "cuda"
    work_per_second = 1e12  # a cautious guess, not a measurement
    on_host = False

    def __init__(self, tuning: Tuning | None = None) -> None:
        self.device = Device(tuning or Tuning())
        self.xp = self.device.xp

    def enter_thread(self) -> None:
        self.xp.cuda.Stream.ptds.use()  # it waits for the default stream, which brings the weights

    # Failures

    def check_health(self) -> None:
        self.device.check_health()

    def reporting_memory(self) -> AbstractContextManager[None]:
        return self.device.reporting_memory()

    # Moving data

    def warm_up(self, progress: Progress | None = None) -> None:
        for done, module in enumerate(MODULES):
            if progress:
                progress(str(module), done, len(MODULES))
            self.device.compile(module)

    def upload(self, tensors: Sequence[LoDTensor]) -> list[LoDTensor]:
        return transfer.upload(self.device, tensors)

    def download(self, tensors: Sequence[LoDTensor]) -> list[LoDTensor]:
        return transfer.download(self.device, tensors)

    def synchronize(self) -> None:
        self.xp.cuda.Device().synchronize()

    def keep(self, weight: Constant) -> Constant:
        if weight.dtype == INT8:
            raise BackendError("the cuda back end has no int8: use cpu, or the float32 model")
        return transfer.keep(self.device, weight)

    def asarray(self, host: Array) -> Array:
        return rows.placed(self.device, host)

    # Rows and segments

    def gather_rows(
        self, x: Array, index: Array, blank: int = -1, fill: Array | None = None
    ) -> Array:
        return rows.gather(self.device, x, index, blank, fill)

    def gather_runs(self, x: Array, level: Level, firsts: Array, step: int = 1) -> Array:
        return rows.gather_runs(self.device, x, level, firsts, step)

    def segment_end(self, x: Array, level: Level, last: bool, empty: float = 0.0) -> Array:
        return rows.gather_ends(self.device, x, level, last, empty)

    def segment_broadcast(self, x: Array, level: Level) -> Array:
        return rows.gather_runs(self.device, x, level, None, 0)

    def segment_reduce(
        self,
        x: Array,
        level: Level,
        how: Reduction,
        empty: float = 0.0,
        index: Array | None = None,
        blank: int = -1,
    ) -> Array:
        index = None if index is None else self.asarray(index)
        reducer, divisor = _reducer(how), reduction.DIVISORS[how]
        return reduction.reduce_segments(
            self.device, x, level, reducer, divisor, empty, index, blank
        )[0]

    def pool_lookups(
        self,
        table: Array,
        ids: Array,
        blank: int,
        weights: Array | None,
        level: Level,
        how: Reduction,
        empty: float,
    ) -> Array:
        reducer, divisor = _reducer(how), reduction.DIVISORS[how]
        return reduction.reduce_segments(
            self.device, table, level, reducer, divisor, empty, ids, blank, weights
        )[0]

    def segment_argmax(self, x: Array, level: Level, empty: float = 0.0) -> tuple[Array, Array]:
        return _both(
            reduction.reduce_segments(self.device, x, level, "Max", empty=empty, with_extras=True)
        )

    def segment_softmax(self, x: Array, level: Level) -> Array:
        device, out = self.device, self._empty_like(x)
        sums = reduction.reduce_segments(device, x, level, "ExpSum", with_extras=True)
        grid, turns = walking_tiles(device, len(x), row_size(x))
        arguments = x, *self._sequences(level), *sums, row_size(x), turns, out
        device.launch(scalar_module("pointwise", x), "normalise", grid, *arguments)
        return out

    def segment_scatter_add(self, x: Array, level: Level, columns: Array, updates: Array) -> Array:
        out, grid = x.copy(), tiles(self.device, level.count, _WARP)
        arguments = columns, updates, *self._sequences(level), _WARP, x.shape[1], out
        self.device.launch(scalar_module("pointwise", x), "scatter_add", grid, *arguments)
        return out

    # Windows

    def window_reduce(self, x: Array, windows: Windows, how: Reduction) -> Array:
        return reduction.reduce_windows(self.device, x, windows, _reducer(how))[0]

    def window_argmax(self, x: Array, windows: Windows) -> tuple[Array, Array]:
        return _both(reduction.reduce_windows(self.device, x, windows, "Max", with_extras=True))

    def sliding_reduce(
        self, x: Array, level: Level, windows: Level, sliding: Sliding, how: Reduction
    ) -> Array:
        where = level, windows, sliding
        return reduction.reduce_sequence_windows(self.device, x, *where, _reducer(how))[0]

    def sliding_argmax(
        self, x: Array, level: Level, windows: Level, sliding: Sliding
    ) -> tuple[Array, Array]:
        where = level, windows, sliding
        return _both(reduction.reduce_sequence_windows(self.device, x, *where, "Max", True))

    def context_linear(
        self,
        x: Array,
        level: Level,
        windows: Level,
        sliding: Sliding,
        weight: Packed,
        bias: Array | None,
        act: LayerActivation,
    ) -> Array:
        device = self.device
        out: Array = self.xp.empty((windows.total, weight.shape[1]), x.dtype)
        slab = device.tuning.context_bytes // (len(weight) * x.itemsize or 1) or 1
        for start in range(0, len(out), slab):
            part = range(start, min(start + slab, len(out)))
            contexts = rows.gather_context(device, x, level, windows, sliding, part)
            device.matmul(contexts, weight, out[start : part.stop])
        return self._finish(out, bias, act)

    def depthwise(
        self,
        x: Array,
        level: Level,
        windows: Level,
        sliding: Sliding,
        weight: Array,
        bias: Array | None,
        act: LayerActivation,
    ) -> Array:
        module, width = vector_module("pointwise", x.shape[1], x, weight)
        out = self.xp.empty((windows.total, x.shape[1]), x.dtype)
        arguments = x, *windows_of(self.device, level, windows, sliding), weight, width, out
        self.device.launch(module, "depthwise", tiles(self.device, len(out), width), *arguments)
        return self._finish(out, bias, act)

    # Dense

    def linear(
        self, x: Array, weight: Packed, bias: Array | None = None, act: LayerActivation = "identity"
    ) -> Array:
        *outer, inputs = x.shape
        out = self.device.matmul(x.reshape(math.prod(outer), inputs), weight)
        return self._finish(out, bias, act).reshape(*outer, weight.shape[1])

    def activate(self, x: Array, act: LayerActivation) -> Array:
        return x if act == "identity" else self._apply(act, x, None, self._empty_like(x))

    def apply(self, x: Array, function: Function, alpha: float = 0.0) -> Array:
        if function in _FUNCTION_CODES:
            return self._apply(function, x, None, self._empty_like(x))
        return super().apply(x, function, alpha)

    def layer_norm(
        self,
        x: Array,
        residual: Array | None,
        weight: Array | None,
        bias: Array | None,
        epsilon: float,
    ) -> Array:
        return attention.layer_norm(self.device, x, residual, weight, bias, epsilon)

    def softmax(self, x: Array, axis: int) -> Array:
        return attention.softmax(self.device, x, axis)

    def argmax(self, x: Array, axis: int) -> Array:
        if x.dtype not in FLOATS:
            first: Array = x.argmax(axis)
            return first
        # Among several NaNs, CuPy's own argmax does not pick the first.
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        lines = x.reshape(math.prod(before), length, math.prod(after))
        positions = self.window_argmax(lines, Windows(length, 1))[1]
        return positions.astype(INT64).reshape((*before, *after))

    def _finish(self, product: Array, bias: Array | None, act: LayerActivation) -> Array:
        if bias is None and act == "identity":
            return product
        return self._apply(act, product, bias, product)

    def _apply(self, function: str, x: Array, bias: Array | None, out: Array) -> Array:
        if not x.size:
            return out
        # Without a bias the rows mean nothing, and may be cut to suit the vectors.
        size = math.gcd(x.size, 16 // x.itemsize) if bias is None else bias.size
        module, width = vector_module("pointwise", size, x, bias)
        grid = tiles(self.device, x.size // size, width, IN_FLIGHT)
        arguments = x, bias, _FUNCTION_CODES[function], x.size // size, width, out
        self.device.launch(module, "activate", grid, *arguments)
        return out

    # Attention

    def attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        bias: Array | None,
        level: Level,
        key_level: Level,
        how: Attention,
    ) -> Array:
        return attention.attend(self.device, query, key, value, bias, level, key_level, how)

    def positions(
        self, level: Level, start: int, ids: Array | None = None, blank: int = -1
    ) -> Array:
        return attention.positions(self.device, level, start, ids, blank)

    def rotate(self, x: Array, places: Array, table: Array, heads: int) -> Array:
        return attention.rotate(self.device, x, places, table, heads)

    # Recurrences

    def lstm_gates(self, gates: Array, cell_prev: Array, forget_bias: float) -> tuple[Array, Array]:
        states = self._empty_like(cell_prev), self._empty_like(cell_prev)
        grid = tiles(self.device, *cell_prev.shape)
        arguments = gates, cell_prev, float(forget_bias), *cell_prev.shape, *states
        self.device.launch(scalar_module("steps", gates), "lstm_gates", grid, *arguments)
        return states

    def lstm(
        self,
        x: Array,
        level: Level,
        cell: LSTMCell,
        h_0: Array | None,
        c_0: Array | None,
        reverse: bool,
        want_cells: bool,
        projection: Projection | None = None,
    ) -> tuple[Array, Array | None]:
        return recurrence.lstm(
            self.device, x, level, cell, h_0, c_0, reverse, want_cells, projection
        )

    def gru_step(self, x: Array, h: Array, cell: GRUCell) -> tuple[Array, Array, Array]:
        return recurrence.gru_step(self.device, x, h, cell)

    def gru(self, x: Array, level: Level, cell: GRUCell, h_0: Array | None, reverse: bool) -> Array:
        return recurrence.gru(self.device, x, level, cell, h_0, reverse)

    def rnn(self, x: Array, level: Level, cell: RNNCell, h_0: Array | None, reverse: bool) -> Array:
        return recurrence.rnn(self.device, x, level, cell, h_0, reverse)

    # Decoding

    def viterbi(self, emissions: Array, level: Level, transition: Array) -> tuple[Array, Array]:
        xp, tags = self.xp, emissions.shape[1]
        grid, spill = self._block_each(level, tags), None
        if (score_bytes := 2 * tags * emissions.itemsize) <= self.device.tuning.score_bytes:
            grid = grid._replace(shared_bytes=score_bytes)
        else:
            spill = xp.empty((grid.blocks, 2, tags), emissions.dtype)
        results = xp.empty((len(emissions), 1), INT64), xp.empty(level.count, emissions.dtype)
        predecessors = xp.empty(emissions.shape, INT32)
        arguments = emissions, *self._sequences(level), transition, tags, spill, predecessors
        self.device.launch(
            scalar_module("decoding", emissions), "viterbi", grid, *arguments, *results
        )
        return results

    def edit_distance(self, x: Array, x_level: Level, y: Array, y_level: Level) -> Array:
        distances: Array = self.xp.empty(x_level.count, INT64)
        scratch = self.xp.empty(3 * (len(x) + x_level.count), INT64)
        grid = self._block_each(x_level, min(x_level.longest, y_level.longest) + 1)
        pairs = x, offsets_of(self.device, x_level), y, *self._sequences(y_level)
        module = Module("decoding", "float")
        self.device.launch(module, "edit_distance", grid, *pairs, scratch, distances)
        return distances

    def _block_each(self, level: Level, useful_threads: int) -> Grid:
        """Blocks that take a sequence at a time, as many as fill the device."""
        threads = min(useful_threads + -useful_threads % _WARP, self.device.tuning.threads)
        return Grid(min(level.count, self.device.resident_threads // threads), (threads, 1))

    def _sequences(self, level: Level) -> tuple[Array, int]:
        return offsets_of(self.device, level), level.count

    def _empty_like(self, x: Array) -> Array:
        out: Array = self.xp.empty(x.shape, x.dtype)
        return out


def _reducer(how: Reduction) -> str:
    return "Max" if how == "max" else "Sum"


def _both(results: tuple[Array, Array | None]) -> tuple[Array, Array]:
    values, extras = results
    assert extras is not None
    return values, extras
