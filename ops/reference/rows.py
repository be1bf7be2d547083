"""Primitives that move, choose and reduce the rows of sequences."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..dtypes import INT32, INT64
from ..lod import Level
from ..primitives import (
    SPLITMIX64,
    Reduction,
)
from .dense import DensePrimitives

ROWS_AT_ONCE = 128  # so that memory follows the rows, not the square of a length


class RowPrimitives(DensePrimitives):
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
        for sequence, rows in filled(level):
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
        for sequence, rows in filled(level):
            index[sequence] = rows.start + x[rows].argmax(axis=0)
        return self.segment_reduce(x, level, "max", empty), index

    def segment_softmax(self, x: Array, level: Level) -> Array:
        """Softmax within each sequence, for each column by itself."""
        out = np.empty_like(x)
        for _, rows in filled(level):
            out[rows] = self.softmax(x[rows], axis=0)
        return out

    def segment_scatter_add(self, x: Array, level: Level, columns: Array, updates: Array) -> Array:
        """`x` with each update of sequence `i` added, in order, at row `i` and its column."""
        out = x.copy()
        np.add.at(out, (level.spread(np.arange(level.count)), columns), updates)
        return out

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


def filled(level: Level) -> Iterator[tuple[int, slice]]:
    """The number and the rows of each sequence that has any."""
    for sequence, (start, stop) in enumerate(pairwise(level.offsets.tolist())):
        if stop > start:
            yield sequence, slice(start, stop)
