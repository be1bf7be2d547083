"""The primitives that ops are made of, in plain NumPy: the definition that other back ends meet."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Array
from .dtypes import INT32, INT64, DType
from .lod import Level
from .primitives import (
    SPLITMIX64,
    Arithmetic,
    Attention,
    ChannelTerms,
    Comparison,
    Function,
    GRUCell,
    LayerActivation,
    LSTMCell,
    Packed,
    Patches,
    Projection,
    Reduction,
    RNNCell,
    Windows,
)
from .sizes import Shape
from .sliding import Sliding

_ROWS_AT_ONCE = 128  # so that memory follows the rows, not the square of a length
_GATHERED_AT_ONCE = 2**22  # numbers, of the windows over images


def _gelu(x: Array) -> Array:
    tails = np.fromiter(map(math.erfc, (x * -math.sqrt(0.5)).flat), x.dtype, x.size)
    out: Array = x * (0.5 * tails.reshape(x.shape))
    return out


_ACTIVATIONS: dict[LayerActivation, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_swish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
}


class NumpyPrimitives:
    """They check nothing, and never write to an argument.

    Their arrays are contiguous, on their back end, and have passed an op's rule. Offsets stay on
    the host.
    """

    xp: ModuleType = np  # the array library, for the dense ops that need no primitive

    # Rows and segments

    def gather_rows(
        self, x: Array, index: Array, blank: int = -1, fill: Array | None = None
    ) -> Array:
        """`x[index]`, with the row `fill` (or zeros) where the index is `blank`.

        `index` is a vector of int64, on the host or on this back end.
        """
        out = np.zeros((len(index), *x.shape[1:]), x.dtype)
        found = index != blank
        out[found] = x[index[found]]
        if fill is not None:
            out[~found] = fill
        return out

    def gather_runs(self, x: Array, level: Level, firsts: Array, step: int = 1) -> Array:
        """Sequence `i` of `level` reads `x` from row `firsts[i]`, backwards if `step` is -1."""
        rows = level.count_from(firsts) if step == 1 else -level.count_from(-firsts)
        return self.gather_rows(x, rows)

    def segment_end(self, x: Array, level: Level, last: bool, empty: float = 0.0) -> Array:
        """The first or the last row of each sequence."""
        fill = np.full(x.shape[1:], empty, x.dtype)
        return self.gather_rows(x, end_rows(level, last), fill=fill)

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        joined: Array = self.xp.concatenate(arrays, axis)
        return joined

    def segment_broadcast(self, x: Array, level: Level) -> Array:
        """Row `i` of `x`, once for each item of sequence `i`."""
        return level.spread(x)

    def segment_reduce(
        self,
        x: Array,
        level: Level,
        how: Reduction,
        empty: float = 0.0,
        index: Array | None = None,
        blank: int = -1,
    ) -> Array:
        """One row for each sequence of `x`, or of `gather_rows(x, index, blank)` given an index."""
        if index is not None:
            x = self.gather_rows(x, index, blank)
        out = np.full((level.count, *x.shape[1:]), empty, x.dtype)
        for sequence, rows in _filled(level):
            if how == "max":
                out[sequence] = x[rows].max(axis=0)
            else:
                length = rows.stop - rows.start
                divisor = {"sum": 1, "average": length, "sqrt": math.sqrt(length)}[how]
                out[sequence] = x[rows].sum(axis=0, dtype=np.float64) / divisor
        return out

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
        """`segment_reduce` of the rows that `ids` pick, times any column of `weights`."""
        rows = self.gather_rows(table, ids, blank)
        return self.segment_reduce(rows if weights is None else rows * weights, level, how, empty)

    def segment_argmax(self, x: Array, level: Level, empty: float = 0.0) -> tuple[Array, Array]:
        """Each sequence's maximum, and the row of its first occurrence (int32, -1 if empty)."""
        index = np.full((level.count, *x.shape[1:]), -1, INT32)
        for sequence, rows in _filled(level):
            index[sequence] = rows.start + x[rows].argmax(axis=0)
        return self.segment_reduce(x, level, "max", empty), index

    def segment_softmax(self, x: Array, level: Level) -> Array:
        """Softmax within each sequence, for each column by itself."""
        out = np.empty_like(x)
        for _, rows in _filled(level):
            out[rows] = self.softmax(x[rows], axis=0)
        return out

    def segment_scatter_add(self, x: Array, level: Level, columns: Array, updates: Array) -> Array:
        """`x` with each update of sequence `i` added, in order, at row `i` and its column."""
        out = x.copy()
        np.add.at(out, (level.spread(np.arange(level.count)), columns), updates)
        return out

    # Selection

    def segment_lengths(self, level: Level) -> Array:
        lengths: Array = self.xp.asarray(level.lengths)
        return lengths

    def segment_truncate(self, x: Array, level: Level, kept: Level, last: bool) -> Array:
        """The first or the last rows of each sequence: as many as it has in `kept`."""
        return self.gather_runs(x, kept, level.stops - kept.lengths if last else level.starts)

    def segment_top_k(self, x: Array, level: Level, kept: Level) -> Array:
        """The places of the greatest numbers in each sequence: as many as it has in `kept`.

        The greatest comes first, the earlier of equals, and a NaN before any other.
        """
        xp, starts = self.xp, self.segment_broadcast(self.xp.asarray(level.starts), level)
        by_value = len(x) - 1 - xp.argsort(x[::-1], kind="stable")[::-1]
        rows = by_value[xp.argsort(starts[by_value], kind="stable")]
        return self.segment_truncate(rows - starts, level, kept, last=False)

    def segment_rows(self, level: Level, places: Array, chosen: Level) -> Array:
        """The row at each place in a sequence of `level`. `chosen` is the level of the places."""
        rows: Array = places + self.segment_broadcast(self.xp.asarray(level.starts), chosen)
        return rows

    # Ids

    def to_int64(self, x: Array) -> Array:
        return x.astype(INT64, copy=False)

    def hash_bucket(self, ids: Array, buckets: int) -> Array:
        """The remainder of each SplitMix64 hash, for a vector of int64."""
        increment, first, second = SPLITMIX64
        z = ids.view(np.uint64) + increment
        z = (z ^ (z >> 30)) * first
        z = (z ^ (z >> 27)) * second
        out: Array = (z ^ (z >> 31)) % np.uint64(buckets)
        return out.view(INT64)

    # Windows

    def window_reduce(self, x: Array, windows: Windows, how: Reduction) -> Array:
        """The "average" or "max" of each window along axis 1 of `x [outer, length, inner]`."""
        out = np.empty((x.shape[0], windows.count, x.shape[2]), x.dtype)
        for j, (start, stop, divisor) in enumerate(zip(*windows.bounds(), strict=True)):
            window = x[:, start:stop]
            out[:, j] = window.max(1) if how == "max" else window.sum(1, dtype=np.float64) / divisor
        return out

    def window_argmax(self, x: Array, windows: Windows) -> tuple[Array, Array]:
        """Each window's maximum, and the position of its first occurrence (int32)."""
        index = np.empty((x.shape[0], windows.count, x.shape[2]), INT32)
        for j, (start, stop, _) in enumerate(zip(*windows.bounds(), strict=True)):
            index[:, j] = start + x[:, start:stop].argmax(axis=1)
        return self.window_reduce(x, windows, "max"), index

    def sliding_reduce(
        self, x: Array, level: Level, windows: Level, sliding: Sliding, how: Reduction
    ) -> Array:
        """`window_reduce` of each sequence of the matrix `x`. `windows` says how many each has."""
        out = np.empty((windows.total, x.shape[1]), x.dtype)
        for rows, each, results in _lines(level, windows, sliding):
            out[results] = self.window_reduce(x[None, rows], each, how)[0]
        return out

    def sliding_argmax(
        self, x: Array, level: Level, windows: Level, sliding: Sliding
    ) -> tuple[Array, Array]:
        """`window_argmax` of each sequence."""
        index = np.empty((windows.total, x.shape[1]), INT32)
        for rows, each, results in _lines(level, windows, sliding):
            index[results] = self.window_argmax(x[None, rows], each)[1][0]
        return self.sliding_reduce(x, level, windows, sliding, "max"), index

    def convolve(
        self,
        x: Array,
        level: Level,
        windows: Level,
        sliding: Sliding,
        groups: int,
        weight: Packed,
        bias: Array | None,
        act: LayerActivation,
    ) -> Array:
        """`context_linear` for each group of columns of `x`, with its own of `weight`."""
        if groups == 1:
            return self.context_linear(x, level, windows, sliding, weight, bias, act)
        inputs, outputs, results = x.shape[1] // groups, weight.shape[1] // groups, []
        for group in range(groups):
            rows = x[:, group * inputs : (group + 1) * inputs].copy()
            columns = slice(group * outputs, (group + 1) * outputs)
            layer = weight[:, columns].copy(), None if bias is None else bias[columns].copy(), act
            results.append(self.context_linear(rows, level, windows, sliding, *layer))
        return self.concatenate(results, 1)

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
        """`linear` of each window's rows side by side, with zeros outside its sequence."""
        out = np.empty((windows.total, weight.shape[1]), x.dtype)
        for block, rows in _taps(level, windows, sliding):
            contexts = self.gather_rows(x, rows.reshape(-1)).reshape(len(rows), weight.shape[0])
            out[block] = self.linear(contexts, weight, bias, act)
        return out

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
        """For each window, the sum of `row * weight[tap]` over the taps inside its sequence."""
        out = np.zeros((windows.total, x.shape[1]), x.dtype)
        for block, rows in _taps(level, windows, sliding):
            for tap in np.flatnonzero((rows >= 0).any(0)):
                inside = rows[:, tap] >= 0
                out[block][inside] += x[rows[inside, tap]] * weight[tap]
        return self.activate(out if bias is None else out + bias, act)

    # Images

    def gather_patches(self, x: Array, pixels: Array) -> Array:
        """A view `[N, C, taps, windows]` of these `Patches.pixels` of `x [N, C, H, W]`."""
        planes = self.xp.array(x.reshape(-1, x.shape[2] * x.shape[3]).swapaxes(0, 1), order="C")
        gathered = self.gather_rows(planes, pixels.reshape(-1))
        return gathered.reshape(*pixels.shape, *x.shape[:2]).transpose(2, 3, 0, 1)

    def conv2d(
        self,
        x: Array,
        weight: Array,
        patches: Patches,
        groups: int,
        terms: ChannelTerms,
        act: LayerActivation,
    ) -> Array:
        """The product of each filter of `weight [M, C/groups, kh, kw]` with each window of `x`."""
        shape = len(x), len(weight), patches.down.count, patches.across.count
        if not len(x):
            return self.xp.empty(shape, x.dtype)  # type: ignore[no-any-return]
        filters, sums = weight.reshape(groups, len(weight) // groups, -1), []
        at_once = max(max(_GATHERED_AT_ONCE, x.size) // (x.shape[1] * patches.size), 1)
        for top in range(0, len(x), at_once):
            images, blocks = x[top : top + at_once], []
            step = at_once // len(images)
            for first in range(0, patches.count, step):
                windows = self.gather_patches(images, patches.pixels(slice(first, first + step)))
                blocks.append(filters @ windows.reshape(len(images), groups, filters.shape[2], -1))
            sums.append(self.xp.concatenate(blocks, 3))
        out = self.xp.concatenate(sums).reshape(shape)
        for how, term in zip((np.add, np.subtract, np.multiply, np.add), terms, strict=True):
            out = out if term is None else how(out, term.reshape(-1, 1, 1))
        return self.activate(self.xp.array(out, order="C"), act)

    # Dense

    def slice_axes(self, x: Array, starts: Shape, shape: Shape) -> Array:
        """The part of `x` that has this `shape`, from `starts[i]` on along each axis `i`."""
        return x[tuple(slice(at, at + size) for at, size in zip(starts, shape, strict=True))]

    def transpose(self, x: Array, order: Shape) -> Array:
        return x.transpose(order)

    def tile(self, x: Array, copies: Shape) -> Array:
        """`copies` has a number for each axis of `x`."""
        tiled: Array = self.xp.tile(x, copies)
        return tiled

    def reduce_axes(self, x: Array, axes: Shape, how: Reduction) -> Array:
        """The "sum", "average" or "max" over `axes`, which stay, with a size of 1."""
        if how == "max":
            greatest: Array = x.max(axes, keepdims=True)
            return greatest
        # NumPy adds along an outer axis naively, and float32 would drift.
        total: Array = x.sum(axes, np.float64 if x.dtype.kind == "f" else x.dtype, keepdims=True)
        total = total if how == "sum" else total / math.prod(x.shape[axis] for axis in axes)
        return total.astype(x.dtype)

    def combine(self, x: Array, y: Any, how: Arithmetic, shape: Shape) -> Array:
        """Arithmetic on `x` and an array or a NumPy scalar `y`, which broadcast to `shape`."""
        result: Array = getattr(self.xp, how)(x, y)
        return result

    def compare(self, x: Array, y: Any, how: Comparison, shape: Shape) -> Array:
        """As `combine`, but the result is bool."""
        result: Array = getattr(self.xp, how)(x, y)
        return result

    def choose(self, condition: Array, x: Any, y: Any, shape: Shape) -> Array:
        """`x` where `condition` is true, else `y`: arrays or NumPy scalars, as for `combine`."""
        result: Array = self.xp.where(condition, x, y)
        return result

    def linear(
        self, x: Array, weight: Packed, bias: Array | None = None, act: LayerActivation = "identity"
    ) -> Array:
        """`act(x @ weight + bias)` for `x [..., D]`."""
        out = x @ weight
        return self.activate(out if bias is None else out + bias.reshape(-1), act)

    def activate(self, x: Array, act: LayerActivation) -> Array:
        return _ACTIVATIONS[act](x)

    def apply(self, x: Array, function: Function, alpha: float = 0.0) -> Array:
        """A function of each number, of those that no layer takes as its activation."""
        if function == "erf":
            return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)
        if function in ("leaky_relu", "elu"):
            below = self.xp.expm1(x) if function == "elu" else x
            return self.choose(x > 0, x, below * alpha, x.shape)
        if function != "approximate_gelu":
            result: Array = getattr(self.xp, function)(x)
            return result
        z = x.reshape(-1)
        odd_part = self.activate(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z), "tanh")
        out: Array = 0.5 * z * (1 + odd_part)
        return out.reshape(x.shape)

    def to_floats(self, x: Array, dtype: DType) -> Array:
        """The nearest float to each integer."""
        return x.astype(dtype)

    def layer_norm(
        self,
        x: Array,
        residual: Array | None,
        weight: Array | None,
        bias: Array | None,
        epsilon: float,
    ) -> Array:
        """Each row of the matrix `x + residual`, standardised, times `weight`, plus `bias`."""

        def mean(rows: Array) -> Array:
            means: Array = rows.sum(1, np.float64, keepdims=True) / rows.shape[1]
            return means.astype(x.dtype)

        out = x if residual is None else x + residual
        out = out - mean(out)
        out /= np.sqrt(mean(out * out) + epsilon)
        out = out if weight is None else out * weight.reshape(-1)
        return out if bias is None else out + bias.reshape(-1)

    def argmax(self, x: Array, axis: int) -> Array:
        """The position (int64) of the first maximum, or of the first NaN."""
        first: Array = x.argmax(axis)
        return first

    def softmax(self, x: Array, axis: int) -> Array:
        if not x.size:
            return x
        weights: Array = self.xp.exp(x - x.max(axis=axis, keepdims=True))
        weights /= weights.sum(axis=axis, keepdims=True, dtype=np.float64).astype(x.dtype)
        return weights

    def log_softmax(self, x: Array, axis: int) -> Array:
        if not x.size:
            return x
        shifted: Array = x - x.max(axis=axis, keepdims=True)
        total = self.xp.exp(shifted).sum(axis=axis, keepdims=True, dtype=np.float64)
        return shifted - self.xp.log(total).astype(x.dtype)  # type: ignore[no-any-return]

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
        """`bias [2R + 1, heads]` is added to a score by how far its key is after its query."""
        out = np.zeros((len(query), value.shape[1]), query.dtype)
        q, k, v, results = (
            each.reshape(len(each), how.heads, each.shape[1] // how.heads).swapaxes(0, 1)
            for each in (query, key, value, out)
        )
        for sequence, count in enumerate(how.attending(level, key_level)):
            start, (key_start, key_stop) = level.offsets[sequence], key_level.offsets[sequence:][:2]
            for top in range(0, count, _ROWS_AT_ONCE):
                i = np.arange(top, min(top + _ROWS_AT_ONCE, count))
                stop = min(i[-1] + 1 + how.after, key_stop - key_start)
                j = np.arange(max(top - how.before, 0), stop)
                scores = q[:, start + i] @ k[:, key_start + j].swapaxes(1, 2) * how.scale
                apart = j - i[:, None]
                if bias is not None:
                    scores += bias.T[:, (apart + len(bias) // 2).clip(0, len(bias) - 1)]
                scores[:, (apart < -how.before) | (apart > how.after)] = -np.inf
                results[:, start + i] = self.softmax(scores, 2) @ v[:, key_start + j]
        return out

    def positions(
        self, level: Level, start: int, ids: Array | None = None, blank: int = -1
    ) -> Array:
        """Each row's place in its sequence. One whose id is `blank` is given that, uncounted."""
        counted = np.ones(level.total, bool) if ids is None else ids != blank
        out = np.full(level.total, blank, INT64)
        out[counted] = level.keeping(counted).count_from(np.full(level.count, start))
        return out

    def rotate(self, x: Array, places: Array, table: Array, heads: int) -> Array:
        """Turn the two halves of each head by the cosines and the sines in `table[places]`."""
        a, b = np.split(x.reshape(len(x), heads, table.shape[1]), 2, axis=2)
        cos, sin = np.split(table[places, None], 2, axis=2)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=2).reshape(x.shape)

    # Recurrences

    def lstm_gates(self, gates: Array, cell_prev: Array, forget_bias: float) -> tuple[Array, Array]:
        """The new hidden and cell states, from the gates input, forget, output and candidate."""
        i, f, o, g = np.split(gates, 4, axis=1)
        cell = self.activate(f + forget_bias, "sigmoid") * cell_prev
        cell += self.activate(i, "sigmoid") * np.tanh(g)
        return self.activate(o, "sigmoid") * np.tanh(cell), cell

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
        """The hidden state, and if wanted the cell state, after each row of `x [T, 4H]`."""
        width = x.shape[1] // 4
        bias, peepholes = np.split(cell.bias[0], [4 * width])
        hiddens, cells = (np.empty((len(x), n), x.dtype) for n in (cell.weight.shape[0], width))
        h, c = _initial(h_0, level, hiddens), _initial(c_0, level, cells)
        for live, rows in _steps(level, reverse):
            g, i, f, o = np.split(x[rows] + h[live] @ cell.weight + bias, 4, axis=1)
            if cell.use_peepholes:
                i = i + peepholes[:width] * c[live]
                f = f + peepholes[width : 2 * width] * c[live]
            admitted = self.activate(g, cell.candidate_activation) * self.activate(
                i, cell.gate_activation
            )
            kept = c[live] * self.activate(f, cell.gate_activation)
            cells[rows] = c[live] = _clipped(admitted + kept, cell.cell_clip)
            if cell.use_peepholes:
                o = o + peepholes[2 * width :] * c[live]
            shown = self.activate(c[live], cell.cell_activation)
            hidden = self.activate(o, cell.gate_activation) * shown
            if projection:
                hidden = self.linear(hidden, projection.weight, None, projection.activation)
                hidden = _clipped(hidden, projection.clip)
            hiddens[rows] = h[live] = hidden
        return hiddens, cells if want_cells else None

    def gru_step(self, x: Array, h: Array, cell: GRUCell) -> tuple[Array, Array, Array]:
        """One step from `x [B, 3H]`: the new state, the reset old state, and the three gates."""
        width = h.shape[1]
        x = x if cell.bias is None else x + cell.bias
        gates = self.activate(
            x[:, : 2 * width] + self.linear(h, cell.gate_weight), cell.gate_activation
        )
        update, reset = gates[:, :width], gates[:, width:]
        reset_h = reset * h
        if cell.reset_after:
            recalled = reset * self.linear(h, cell.candidate_weight, cell.recurrent_bias)
        else:
            recalled = self.linear(reset_h, cell.candidate_weight, cell.recurrent_bias)
        candidate = self.activate(x[:, 2 * width :] + recalled, cell.candidate_activation)
        gated, rest = (h, candidate) if cell.origin_mode else (candidate, h)
        return (
            update * gated + (1 - update) * rest,
            reset_h,
            self.concatenate([gates, candidate], 1),
        )

    def gru(self, x: Array, level: Level, cell: GRUCell, h_0: Array | None, reverse: bool) -> Array:
        """The hidden state after each row of `x [T, 3H]`."""
        width = x.shape[1] // 3
        hiddens = np.empty((len(x), width), x.dtype)
        h = _initial(h_0, level, hiddens)
        for live, rows in _steps(level, reverse):
            hiddens[rows] = h[live] = self.gru_step(x[rows], h[live], cell)[0]
        return hiddens

    def rnn(self, x: Array, level: Level, cell: RNNCell, h_0: Array | None, reverse: bool) -> Array:
        """The hidden state after each row of `x [T, H]`."""
        hiddens = np.empty_like(x)
        h = _initial(h_0, level, hiddens)
        for live, rows in _steps(level, reverse):
            summed = x[rows] + self.linear(h[live], cell.weight, cell.bias)
            hiddens[rows] = h[live] = self.activate(summed, cell.activation)
        return hiddens

    # Decoding

    def viterbi(self, emissions: Array, level: Level, transition: Array) -> tuple[Array, Array]:
        """The best tags (int64 `[T, 1]`), and each sequence's score. Ties go to the lowest tag."""
        first, last, step = transition[0], transition[1], transition[2:]
        path = np.empty((len(emissions), 1), INT64)
        predecessors = np.empty(emissions.shape, INT32)
        totals = np.zeros(level.count, emissions.dtype)
        for sequence, rows in _filled(level):
            scores = first + emissions[rows.start]
            for t in range(rows.start + 1, rows.stop):
                candidates = scores[:, None] + step
                predecessors[t] = candidates.argmax(axis=0)
                scores = candidates.max(axis=0) + emissions[t]
            path[rows.stop - 1] = (scores + last).argmax()
            totals[sequence] = (scores + last).max()
            for t in range(rows.stop - 1, rows.start, -1):
                path[t - 1] = predecessors[t, path[t]]
        return path, totals

    def edit_distance(self, x: Array, x_level: Level, y: Array, y_level: Level) -> Array:
        """The Levenshtein distance (int64) between each pair of sequences in two int64 vectors."""
        distances = np.empty(x_level.count, INT64)
        pairs = zip(np.split(x, x_level.stops)[:-1], np.split(y, y_level.stops)[:-1], strict=True)
        for sequence, pair in enumerate(pairs):
            shorter, longer = sorted(pair, key=len)
            costs = positions = np.arange(len(longer) + 1)
            for token in shorter:
                edited = np.minimum(costs[1:] + 1, costs[:-1] + (longer != token))
                costs = np.concatenate([costs[:1] + 1, edited])
                costs = np.minimum.accumulate(costs - positions) + positions  # insertions
            distances[sequence] = costs[-1]
        return distances


def end_rows(level: Level, last: bool) -> Array:
    """The first or last row of each sequence, or -1 for an empty one."""
    starts, stops = level.starts, level.stops
    return np.where(stops > starts, stops - 1 if last else starts, -1)


def neighbours(level: Level, shift: int | Array) -> Array:
    """For each row `t`, row `t + shift`, or -1 if that is outside its sequence.

    A vector of shifts gives a column for each.
    """
    rows = np.add.outer(shift, np.arange(level.total))
    inside = (rows >= level.spread(level.starts)) & (rows < level.spread(level.stops))
    return np.where(inside, rows, -1).T


def _filled(level: Level) -> Iterator[tuple[int, slice]]:
    """The number and the rows of each sequence that has any."""
    for sequence, (start, stop) in enumerate(pairwise(level.offsets.tolist())):
        if stop > start:
            yield sequence, slice(start, stop)


def _initial(given: Array | None, level: Level, states: Array) -> Array:
    """A state to update in place: a row like those of `states` for each sequence."""
    return np.zeros((level.count, states.shape[1]), states.dtype) if given is None else given.copy()


def _clipped(x: Array, bound: float) -> Array:
    return x.clip(-bound, bound) if bound else x


def _lines(
    level: Level, windows: Level, sliding: Sliding
) -> Iterator[tuple[slice, Windows, slice]]:
    """For each sequence that has any windows: its rows, those, and the rows that they give."""
    for sequence, results in _filled(windows):
        start, stop = level.offsets[sequence : sequence + 2].tolist()
        yield slice(start, stop), sliding.over(stop - start, results.stop - results.start), results


def _taps(level: Level, windows: Level, sliding: Sliding) -> Iterator[tuple[slice, Array]]:
    """Blocks of windows, with the row of each tap: -1 if that is outside the sequence."""
    firsts = sliding.firsts(level, windows)
    starts, stops = (windows.spread(each)[:, None] for each in (level.starts, level.stops))
    for top in range(0, windows.total, _ROWS_AT_ONCE):
        block = slice(top, top + _ROWS_AT_ONCE)
        rows = np.add.outer(firsts[block], np.arange(sliding.size) * sliding.dilation)
        yield block, np.where((rows >= starts[block]) & (rows < stops[block]), rows, -1)


def _steps(level: Level, reverse: bool) -> Iterator[tuple[Array, Array]]:
    """For each time step, the sequences that have not ended and the row that each one reads."""
    lengths = level.lengths
    live = np.arange(level.count)
    for step in range(level.longest):
        live = live[lengths[live] > step]
        yield live, level.stops[live] - 1 - step if reverse else level.starts[live] + step
