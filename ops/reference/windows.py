"""Pools and convolutions."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..dtypes import INT32
from ..lod import Level
from ..primitives import (
    ChannelTerms,
    LayerActivation,
    Packed,
    Patches,
    Reduction,
    Windows,
)
from ..sliding import Sliding
from .rows import ROWS_AT_ONCE, RowPrimitives, filled

_GATHERED_AT_ONCE = 2**22  # numbers, of the windows over images


class WindowPrimitives(RowPrimitives):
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


def _lines(
    level: Level, windows: Level, sliding: Sliding
) -> Iterator[tuple[slice, Windows, slice]]:
    """For each sequence that has any windows: its rows, those, and the rows that they give."""
    for sequence, results in filled(windows):
        start, stop = level.offsets[sequence : sequence + 2].tolist()
        yield slice(start, stop), sliding.over(stop - start, results.stop - results.start), results


def _taps(level: Level, windows: Level, sliding: Sliding) -> Iterator[tuple[slice, Array]]:
    """Blocks of windows, with the row of each tap: -1 if that is outside the sequence."""
    firsts = sliding.firsts(level, windows)
    starts, stops = (windows.spread(each)[:, None] for each in (level.starts, level.stops))
    for top in range(0, windows.total, ROWS_AT_ONCE):
        block = slice(top, top + ROWS_AT_ONCE)
        rows = np.add.outer(firsts[block], np.arange(sliding.size) * sliding.dilation)
        yield block, np.where((rows >= starts[block]) & (rows < stops[block]), rows, -1)
